import bz2
import gzip
import lzma
import zipfile

import pytest
import zstandard

from archivesift.files import containers
from tests.builders.crawls import compress_members, make_pdf, make_response, scan_and_fetch
from tests.builders.packing import make_tar, make_zip

A, B, C = (make_pdf(f"Document {name}") for name in "ABC")
FILES = {"a.pdf": A, "notes.txt": b"hello", "__MACOSX/._a.pdf": b"fork", "deep/no extension": B}
WARC = [make_response(A), make_response(b"<html>"), make_response(B)]

CONTAINERS = {
    "zip": make_zip(FILES),
    "stored zip": make_zip(FILES, zipfile.ZIP_STORED),
    "tar": make_tar(FILES),
    "tar.gz": gzip.compress(make_tar(FILES)),
    "tar.bz2": bz2.compress(make_tar(FILES)),
    "tar.xz": lzma.compress(make_tar(FILES)),
    "tar.zst": zstandard.compress(make_tar(FILES)),
    "wacz": make_zip({"datapackage.json": b"{}", "archive/data.warc.gz": compress_members(WARC)}, zipfile.ZIP_STORED),
    "deflated wacz": make_zip({"archive/data.warc": b"".join(WARC)}),
    "tar of warcs": make_tar({"1.warc.gz": compress_members(WARC[:1]), "2.warc": b"".join(WARC[1:])}),
    "zip in tar.gz": gzip.compress(make_tar({"inner.zip": make_zip(FILES)})),
    "pdf.gz in zip": make_zip({"a.pdf.gz": gzip.compress(A), "b.pdf": B}),
    "warc.gz gzipped again": gzip.compress(compress_members(WARC)),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "download"


@pytest.mark.parametrize("data", CONTAINERS.values(), ids=CONTAINERS)
def test_pdfs_are_found_and_fetched_through_any_container(path, data):
    result, pdfs = scan_and_fetch(path, data)
    assert (pdfs, result.rejects) == ([A, B], [])


@pytest.mark.parametrize("data", CONTAINERS.values(), ids=CONTAINERS)
def test_a_damaged_container_never_gives_wrong_bytes(path, data):
    for offset in range(4, len(data), len(data) // 12):
        assert set(scan_and_fetch(path, data[:offset])[1]) <= {A, B}, offset
        if data not in (
            CONTAINERS["tar"],
            CONTAINERS["tar of warcs"],
            CONTAINERS["tar.zst"],
        ):  # These have no checksum.
            altered = data[:offset] + bytes([data[offset] ^ 0x55]) + data[offset + 1 :]
            result, pdfs = scan_and_fetch(path, altered)
            assert set(pdfs) <= {A, B}, offset
            assert len(pdfs) == 2 or result.rejects, offset


def test_a_compressed_crawl_that_is_truncated_between_records_is_reported(path):
    result, pdfs = scan_and_fetch(path, zstandard.compress(WARC[0]) + zstandard.compress(WARC[2])[:-20])
    assert (pdfs, len(result.rejects), bool(result.damage)) == ([A], 1, True)


def test_a_capture_names_its_member(path):
    result, _ = scan_and_fetch(path, CONTAINERS["zip in tar.gz"])
    assert [capture.locator.member for capture in result.captures] == ["inner.zip/a.pdf", "inner.zip/deep/no extension"]


def test_only_the_damaged_zip_member_is_rejected(path):
    data = make_zip({"a.pdf": A, "b.pdf": B, "c.pdf": C}, zipfile.ZIP_STORED).replace(B, B[:-3] + b"???")
    result, pdfs = scan_and_fetch(path, data)
    assert (pdfs, [reject.locator.member for reject in result.rejects]) == ([A, C], ["b.pdf"])


def test_a_damaged_tar_header_rejects_only_its_member(path):
    result, pdfs = scan_and_fetch(path, make_tar({"a.pdf": A, "b.pdf": B, "c.pdf": C}).replace(b"b.pdf", b"x.pdf"))
    assert (pdfs, len(result.rejects)) == ([A, C], 1)


def test_a_truncated_tar_keeps_its_complete_members(path):
    data = make_tar({"a.pdf": A, "b.pdf": B})
    result, pdfs = scan_and_fetch(path, data[: data.index(B) + 600])
    assert (pdfs, result.captures[1].is_truncated, len(result.rejects)) == ([A], True, 1)


def test_a_failed_checksum_retracts_the_captures_of_its_layer(path):
    data = gzip.compress(make_tar({"a.pdf": A, "padding": bytes(1 << 20)}))
    result, pdfs = scan_and_fetch(path, data[:-8] + bytes(4) + data[-4:])
    assert (pdfs, [reject.locator.member for reject in result.rejects]) == ([], ["a.pdf", None])


def test_nesting_is_limited(path):
    data = A
    for _ in range(9):
        data = make_zip({"inner.zip": data})
    result, pdfs = scan_and_fetch(path, data)
    assert (pdfs, result.rejects[0].reason) == ([], "It is packed more than 8 layers deep.")


def test_expansion_is_limited(path, monkeypatch):
    monkeypatch.setattr(containers, "BASE_EXPANSION_BYTES", 0)
    result, _ = scan_and_fetch(path, zstandard.compress(make_tar({"zeros": bytes(20 << 20), "a.pdf": A})))
    assert "unpacks to over 1100 times" in result.rejects[0].reason


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>Not found</html>", "not a PDF")])
def test_a_file_of_unknown_format_is_rejected(path, data, reason):
    result, _ = scan_and_fetch(path, data)
    assert reason in result.rejects[0].reason
