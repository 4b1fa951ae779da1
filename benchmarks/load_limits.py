"""Tests each default limit of `documents load` and `label` with a synthetic file that just exceeds it.

    python -m benchmarks.load_limits

Each file is loaded with a valid PDF, and each process has memory and CPU limits.
"""

import gzip
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import zstandard

from archivesift.crawls.extraction.result import DEFAULT_LIMITS, MIB
from archivesift.crawls.links import MAX_REDIRECTS
from archivesift.crawls.sources.blocks import MAX_LENGTH_ERROR_BYTES
from archivesift.crawls.sources.html import MAX_PAGE_BYTES
from archivesift.crawls.sources.warc_records import MAX_HEADER_BYTES
from archivesift.documents.labels.sheet import MAX_ROWS
from archivesift.documents.synthetic.corpus import build_warc_record, make_pdfs
from archivesift.documents.synthetic.typesetting import PageLayout, assemble_pdf, build_stream_object
from archivesift.files.containers import MAX_DICTIONARY_BYTES, MAX_NESTING, ZSTD_DICTIONARY_MAGIC
from archivesift.store.workspace import Workspace
from benchmarks.dumps import make_limiter
from tests.builders.crawls import make_endless_pdf, make_http_block, make_one_page_pdf, make_response
from tests.builders.packing import make_zip

COMMAND = Path(sys.executable).with_name("archivesift")
CAP_BYTES, CAP_SECONDS = 3072 * MIB, 150
OUTCOMES = """
    select concat_ws(': ', status, problem) from documents
    union all select reason from rejects
    union all select 'a link' from links
"""
VALID_PDF, OTHER_PDF = (each.data for each in make_pdfs(2))
SITE = "http://example.test/"


def compress_padded(head, megabytes):
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    return (
        compressor.compress(head)
        + b"".join(compressor.compress(bytes(MIB)) for _ in range(megabytes))
        + compressor.flush()
    )


def make_oversized_pdf():
    return compress_padded(VALID_PDF, DEFAULT_LIMITS.max_bytes // MIB)


def make_oversized_body():
    block = b"HTTP/1.1 200 OK\r\nContent-Encoding: zstd\r\n\r\n" + make_oversized_pdf()
    return gzip.compress(build_warc_record("http://example.test/a.pdf", block))


def make_too_many_pages():
    sheets = PageLayout()
    for _ in range(DEFAULT_LIMITS.max_pages):
        sheets.add_page()
    return sheets.to_pdf()


def make_inflating_page():
    compressor = zlib.compressobj(1)
    compressed = b"".join(compressor.compress(b" " * MIB) for _ in range(1500)) + compressor.flush()
    return make_one_page_pdf(
        b"<< /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream" % (len(compressed), compressed)
    )


def make_expanding_tar():
    member = tarfile.TarInfo("zeros")
    member.size = 1100 * MIB  # It packs into about 40 kB, which may unpack to 1,070 MiB.
    return compress_padded(member.tobuf(), 1100)


def make_nested_zip():
    data = VALID_PDF
    for _ in range(MAX_NESTING + 1):
        data = make_zip({"inner.zip": data}, zipfile.ZIP_STORED)
    return data


def make_too_much_text():
    page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources << %b >> >>"
    font = b"/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
    count = DEFAULT_LIMITS.max_characters // 10_000 + 1
    lines = b"".join(b"(%04d %b) ' " % (line, b"word " * 18 + b"end") for line in range(100))
    kids = b" ".join(b"%d 0 R" % (5 + number) for number in range(count + 2))
    tree = b"<< /Type /Pages /Count %d /Kids [%b] >>" % (count + 2, kids)
    content = build_stream_object(b"BT /F 5 Tf 7 TL 9 780 Td %b ET" % lines)
    return assemble_pdf([b"<< /Type /Catalog /Pages 2 0 R >>", tree, b"<< >>", content, *[page % font] * (count + 2)])


def make_slow_pdf():
    return make_endless_pdf()


def make_long_warc_header():
    return make_response(OTHER_PDF, Padding="x" * MAX_HEADER_BYTES)


def make_long_http_header():
    return make_response(OTHER_PDF, "Content-Type: application/pdf", "Padding: " + "x" * MIB)


def make_wrong_length():
    return make_response(
        OTHER_PDF + bytes(5000) + b"%%EOF",
        Content_Length=str(len(make_http_block(OTHER_PDF)) + 5004 - MAX_LENGTH_ERROR_BYTES),
    )


def make_large_dictionary():
    return ZSTD_DICTIONARY_MAGIC + (size := MAX_DICTIONARY_BYTES + 1).to_bytes(4, "little") + bytes(size)


def make_long_page():
    """The link after the limit is not seen."""
    return make_linking_page("a.pdf", b"<p>words" * (MAX_PAGE_BYTES // 8)) + make_response(OTHER_PDF)


def make_deep_page():
    """Its elements nest so deeply that the parser may not finish in time."""
    return make_linking_page("a.pdf", b"<div>" * 1_000_000) + make_response(OTHER_PDF)


def make_too_many_redirects():
    targets = [*map(str, range(1, MAX_REDIRECTS + 1)), "a.pdf"]
    hops = (
        make_response(b"", f"Location: {target}", url=f"{SITE}{index}", status="302 Found")
        for index, target in enumerate(targets)
    )
    return make_linking_page("0") + b"".join(hops) + make_response(OTHER_PDF)


def make_linking_page(target, before=b""):
    return make_response(before + f"<a href={target}>Link</a>".encode(), "Content-Type: text/html", url=SITE)


def run_with_limits(directory, *arguments) -> str:
    """Run the command with `arguments` in `directory`, and return its exit code, CPU time and peak memory."""
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(
        [COMMAND, *arguments], cwd=directory, preexec_fn=make_limiter(CAP_SECONDS, CAP_BYTES), **streams
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"exit {child.returncode}, {cpu_seconds:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MB"


def run_load_case(make_file) -> None:
    options = ["--timeout", "3"] if make_file is make_slow_pdf else []
    with tempfile.TemporaryDirectory() as name:
        Path(name, "awkward").write_bytes(make_file())
        Path(name, "sound.pdf").write_bytes(VALID_PDF)
        cost = run_with_limits(name, "documents", "load", "awkward", "sound.pdf", "--corpus", "limits", *options)
        results = Workspace.open(f"{name}/workspace").query(OUTCOMES).to_series().to_list()
    print(f"{make_file.__name__}: {cost}, {results}", flush=True)


def run_label_case(row_count) -> None:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "sound.pdf").write_bytes(VALID_PDF)
        lines = (f"{number}.pdf,no\n" for number in range(row_count - 1))
        Path(name, "labels.csv").write_text("file,label\nsound.pdf,yes\n" + "".join(lines))
        run_with_limits(name, "documents", "load", "sound.pdf", "--corpus", "c")
        cost = run_with_limits(name, "documents", "label", "labels.csv", "--collection", "c")
        print(f"{row_count:,} label rows: {cost}")


if __name__ == "__main__":
    for case in (
        make_oversized_pdf,
        make_oversized_body,
        make_too_many_pages,
        make_inflating_page,
        make_too_much_text,
        make_slow_pdf,
        make_expanding_tar,
        make_nested_zip,
        make_long_warc_header,
        make_long_http_header,
        make_wrong_length,
        make_large_dictionary,
        make_long_page,
        make_deep_page,
        make_too_many_redirects,
    ):
        run_load_case(case)
    run_label_case(MAX_ROWS + 1)
