"""Builders of small PDFs and WARC and ARC records, and injected worker faults."""

import base64
import errno
import gzip
import hashlib
import io
import os
import signal
from contextlib import closing
from pathlib import Path

import pypdfium2

from archivesift.crawls import workers
from archivesift.crawls.sources.fetch import Fetcher, Location
from archivesift.crawls.sources.files import translate_source_errors
from archivesift.crawls.sources.readers import scan_source
from archivesift.documents.synthetic.corpus import build_warc_record
from archivesift.documents.synthetic.typesetting import PageLayout, assemble_pdf, build_stream_object
from tests.builders.packing import make_zip

zipped = make_zip
CASES = Path(__file__).parents[1] / "cases"
VIEWS = ("documents", "captures", "texts", "layouts", "structural_features", "clusters", "rejects")


def make_pdf(*pages, size=11, **metadata):
    sheets = PageLayout(size=size)
    for number, text in enumerate(pages):
        if number:
            sheets.add_page()
        sheets.write(text)
    return sheets.to_pdf(**metadata)


def make_raw_pdf(content, resources=b"", *more_objects):
    """Return one page with this content. Further objects are numbered from 6."""
    return make_one_page_pdf(build_stream_object(content), resources, *more_objects)


def make_one_page_pdf(content_stream, resources=b"", *more_objects):
    page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 5 0 R /Resources << %b >> >>"
    root_objects = [b"<< /Type /Catalog /Pages 2 0 R >>", b"<< /Type /Pages /Count 1 /Kids [4 0 R] >>", b"<< >>"]
    return assemble_pdf([*root_objects, page % resources, content_stream, *more_objects])


def make_endless_pdf(depth=12):
    """Return a small PDF of `depth` nested forms that each draw the next ten times, so extraction hangs."""
    form = b"/Subtype /Form /BBox [0 0 9 9] /Resources << /XObject << /X %d 0 R >> >>"
    forms = [build_stream_object(b"/X Do " * 10, form % (7 + level)) for level in range(depth)]
    return make_raw_pdf(b"/X Do", b"/XObject << /X 6 0 R >>", *forms, b"null")


def rasterize_pdf(data):
    """Return an image-only PDF of the pages of `data`."""
    with pypdfium2.PdfDocument(data) as document:
        images = [page.render(scale=1.5, grayscale=True).to_pil() for page in document]
    images[0].save(file := io.BytesIO(), "PDF", save_all=True, append_images=images[1:], resolution=108)
    return file.getvalue()


def read_or_crash(location, *settings):
    """Replace the worker's extraction, and abort on `fatal.pdf` as pdfium might."""
    return os.abort() if location.address.endswith("fatal.pdf") else workers._fetch_and_extract_pdf(location, *settings)


def kill_own_process(*_):
    """Simulate the out-of-memory killer."""
    os.kill(os.getpid(), signal.SIGKILL)


def raise_stale_handle(*_):
    with translate_source_errors("/mnt/a.pdf"):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def format_sha1_field(data):
    return "sha1:" + base64.b32encode(hashlib.sha1(data).digest()).decode()


def make_http_block(body, *headers, status="200 OK"):
    return "\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode() + body


def make_response(body, *headers, url="http://example.test/a.pdf", status="200 OK", digests=False, **fields):
    """Return a response record. Its `fields` are named like `WARC_Date`."""
    block = make_http_block(body, *headers, status=status)
    digest_fields = (
        {"WARC-Block-Digest": format_sha1_field(block), "WARC-Payload-Digest": format_sha1_field(body)}
        if digests
        else {}
    )
    return build_warc_record(
        url, block, digest_fields | {name.replace("_", "-"): value for name, value in fields.items()}
    )


def make_revisit(url, **fields):
    return make_response(b"", url=url, WARC_Type="revisit", **fields)


def make_arc_records(*bodies):
    """Return the records of an ARC file."""
    version_block = b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n"
    records = [b"filedesc://a.arc 0.0.0.0 20050101000000 text/plain %d\n%b\n" % (len(version_block), version_block)]
    for number, block in enumerate(map(make_http_block, bodies)):
        line = b"http://example.test/my file %d.pdf 192.0.2.1 20050607080910 no-type %d" % (number, len(block))
        records.append(b"%b\n%b\n" % (line, block))
    return records


def compress_members(records):
    return b"".join(gzip.compress(record, mtime=0) for record in records)


def scan_and_fetch(path, data=None, *, max_bytes=1 << 24):
    """Return the scan result of `path`, after writing `data` to it, and its complete PDFs, fetched again."""
    if data is not None:
        path.write_bytes(data)
    scan_result = scan_source(str(path), path.stat().st_size, max_bytes)
    complete = [capture for capture in scan_result.captures if not capture.is_truncated]
    with closing(Fetcher()) as fetcher:
        return scan_result, [
            fetcher.fetch_pdf(Location(c.sha256, c.size_bytes, str(path), c.locator)) for c in complete
        ]


def read_loaded_tables(workspace):
    """Return the rows of `VIEWS`, without `loaded_at`."""
    query = "select columns(lambda name: name != 'loaded_at') from {} order by all"
    with workspace.open_reader() as reader:
        return {view: reader.query(query.format(view)).rows() for view in VIEWS}
