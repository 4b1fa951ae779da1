"""Serves a PDF's bytes, page images and text."""

import textwrap
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.crawls.source_files import read_pdf
from archivesift.errors import ArchivesiftError
from archivesift.review.page_images import PAGE_WIDTH, THUMBNAIL_WIDTH
from archivesift.review.pages.common import ServiceDependency, render_template
from archivesift.review.renderer import render_for_page
from archivesift.review.service import ReviewService
from archivesift.store.definitions import load_query

Sha256 = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
Page = Annotated[int, Path(ge=1, le=DEFAULT_LIMITS.max_pages)]

CACHE_HEADERS = {"Cache-Control": "private, max-age=86400, immutable"}

router = APIRouter(prefix="/pdfs")


@router.get("/{sha256}.pdf")
def serve_pdf(service: ServiceDependency, sha256: Sha256) -> Response:
    # The default Content-Security-Policy would block a browser's PDF viewer.
    headers = {"Content-Security-Policy": "frame-ancestors 'none'"}
    return Response(read_pdf(service.workspace, sha256), media_type="application/pdf", headers=headers)


@router.get("/{sha256}/pages/{page}")
def serve_page_image(request: Request, service: ServiceDependency, sha256: Sha256, page: Page) -> Response:
    return _build_image_response(request, service, sha256, page, PAGE_WIDTH)


@router.get("/{sha256}/thumbnail")
def serve_thumbnail(request: Request, service: ServiceDependency, sha256: Sha256) -> Response:
    return _build_image_response(request, service, sha256, 1, THUMBNAIL_WIDTH)


@router.get("/{sha256}/text")
def show_text(request: Request, service: ServiceDependency, sha256: Sha256) -> Response:
    texts = service.workspace.query(load_query("review/text"), sha256=sha256)["text"]
    return render_template(request, "text.html", text="".join(texts.drop_nulls()).replace("\f", "\n\n").strip())


def _build_image_response(request: Request, service: ReviewService, sha256: str, page: int, width: int) -> Response:
    """Return `page` as a JPEG, or an SVG with the error message if it cannot be rendered."""
    try:
        image = service.page_images.get_image(sha256, page, width)
        return Response(image, media_type="image/jpeg", headers=CACHE_HEADERS)
    except ArchivesiftError as error:
        lines = textwrap.wrap(render_for_page(error.message), 56 if width == PAGE_WIDTH else 26, max_lines=10)
        response = render_template(request, "image_error.svg", lines=lines, size=24 if width == PAGE_WIDTH else 54)
        response.headers["Content-Type"] = "image/svg+xml"
        return response
