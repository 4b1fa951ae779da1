import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import zipfile

import pytest
import zstandard

from archivesift.errors import InputError
from archivesift.files import containers
from archivesift.files.containers import UnpackingError, iter_members, iter_stream_members, list_files
from tests.builders.packing import make_tar, make_zip
from tests.messages import raises_error

FILES = {"a.txt": b"first", "deep/b.txt": b"second" * 20_000, "empty": b""}


def read_contents(data):
    return {m.source.partition("!")[2]: m.stream.read() for m in iter_stream_members(io.BytesIO(data), "given")}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
@pytest.mark.parametrize("pack", [make_tar, make_zip])
def test_any_packing_is_recognised_without_a_name(pack, compress):
    assert read_contents(compress(pack(FILES))) == FILES


def test_archives_inside_archives_are_opened():
    data = make_tar({"inner.bin": make_zip({"c.gz": gzip.compress(b"third")})})
    assert read_contents(data) == {"inner.bin!c.gz": b"third"}


def test_hidden_files_and_links_are_skipped():
    buffer = io.BytesIO(make_tar({"./a": b"1", "./._a": b"2", "__MACOSX/a": b"3"}))
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "a"
        archive.addfile(link)
    assert read_contents(buffer.getvalue()) == {"./a": b"1"}


def test_directories_are_listed_in_order_and_a_missing_path_raises(tmp_path):
    for name in ("b/2", "a/1", ".git/3", "a/.partial"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_files([tmp_path, tmp_path / "a/1"]) == ([tmp_path / "a/1", tmp_path / "b/2"], [])
    with raises_error(InputError, path=tmp_path / "absent"):
        list_files([tmp_path / "absent"])


@pytest.mark.parametrize("pack", [make_tar, make_zip, lambda files: gzip.compress(make_tar(files))])
def test_a_truncated_archive_raises(pack):
    files = {"a": b"x" * 600, "b": b"y" * 600}
    complete = pack(files)
    for length in range(min(300, len(complete) // 2), min(len(complete), 3072 + 512), 7):
        with pytest.raises(UnpackingError) as raised:
            read_contents(complete[:length])
        assert isinstance(raised.value.__cause__, containers.LayerError)


def test_a_damaged_member_is_skipped_with_on_damage(tmp_path):
    path = tmp_path / "dump"
    path.write_bytes(make_tar({"bad": gzip.compress(b"lost")[:-6], "good": b"kept"}))
    damaged = []
    payloads = [m.stream.read() for m in iter_members(path, on_damage=lambda source, _: damaged.append(source))]
    assert (payloads, damaged) == ([b"kept"], [f"{path}!bad"])


def test_a_pipe_is_unpacked_too():
    read_end, write_end = os.pipe()
    os.write(write_end, gzip.compress(make_zip({"a": b"first"})))
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        assert [member.stream.read() for member in iter_stream_members(pipe, "pipe")] == [b"first"]


def test_many_small_compressed_members_cost_one_pass(monkeypatch):
    generator = random.Random(0)
    files = {str(number): generator.randbytes(generator.randrange(3000)) for number in range(1500)}
    archive = make_tar({name: gzip.compress(data) for name, data in files.items()})
    monkeypatch.setattr(containers, "MAX_EXPANSION", 0)
    monkeypatch.setattr(containers, "BASE_EXPANSION_BYTES", len(archive) + sum(map(len, files.values())))
    assert read_contents(gzip.compress(archive, 1)) == files


def test_nesting_is_limited():
    data = b"core"
    for _ in range(containers.MAX_NESTING):
        data = gzip.compress(data)
    assert read_contents(data) == {"": b"core"}
    with raises_error(UnpackingError, MAX_NESTING=containers.MAX_NESTING):
        read_contents(gzip.compress(data))


def test_expansion_is_limited_over_all_members(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "BASE_EXPANSION_BYTES", 0)
    path = tmp_path / "bomb"
    path.write_bytes(gzip.compress(make_zip({str(n): bytes(200_000) for n in range(50)}, zipfile.ZIP_BZIP2)))
    with pytest.raises(containers.ExpansionError):
        list(iter_members(path, on_damage=lambda *_: None))
