"""Renders one PDF page as a JPEG. This runs in a subprocess, since pdfium may crash or hang."""

import io

import pypdfium2

MAX_ASPECT_RATIO = 3


def render_page(data: bytes, page_number: int, width: int) -> bytes | None:
    """Return the 1-based `page_number` at `width` pixels, or None if pdfium cannot open it."""
    try:
        with pypdfium2.PdfDocument(data) as document:
            document.init_forms()
            pdf_page = document[page_number - 1]
            scale = width / max(pdf_page.get_width(), pdf_page.get_height() / MAX_ASPECT_RATIO, 1)
            buffer = io.BytesIO()
            pdf_page.render(scale=scale).to_pil().save(buffer, "JPEG", quality=82)
    except pypdfium2.PdfiumError, ValueError:
        return None
    return buffer.getvalue()
