"""Each write of each loading command fails in turn with ENOSPC. A second run must lose nothing.

An audit hook sees every file or directory that Python creates or renames, in any module.
"""

import errno
import gzip
import os
import shutil
import sys
from contextlib import nullcontext
from itertools import count
from random import Random

import polars.selectors as cs
import pytest

from archivesift.crawls.workers import start_local_workers
from archivesift.maintenance.verification import verify_workspace
from archivesift.store.workspace import Workspace
from tests.builders.crawls import compress_members, format_sha1_field, make_pdf, make_response, make_revisit
from tests.builders.packing import make_tar, make_zip

pytestmark = pytest.mark.slow

SEED = 0
# In order: each starts from the state that the previous ones left.
COMMANDS = {
    "routing load {}/dump.tar.gz {}/timemap.link --asked {}/asked.txt --dataset d": "outcomes holdings uris",
    "routing load {}/index.cdx --archive own --dataset d": "outcomes holdings uris",
    "routing load-latencies {}/times.csv": "latencies",
    "documents load {}/crawl.warc.gz --corpus c": "documents captures texts clusters links page_tags",
    "documents label {}/labels.csv --collection reports": "label_history",
}


class FailingDisk:
    """Fails the write that follows `remaining_writes` successful ones."""

    remaining_writes = None

    def write(self):
        if self.remaining_writes is not None:
            self.remaining_writes -= 1
            if self.remaining_writes == -1:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def audit(self, event, arguments):
        if self.remaining_writes is None or event not in ("open", "os.mkdir", "os.rename"):
            return
        path = str(arguments[0])
        if event == "open":
            is_write = arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int)
        else:
            is_write = event == "os.rename" or not os.path.isdir(path)  # noqa: PTH112
        if is_write and "__pycache__" not in path and path != os.devnull:
            self.write()


def write_inputs(directory, random):
    uris = [f"http://site{number}.test/" for number in random.sample(range(1000), 8)]

    def make_csv(rows):
        return ("url,archive\n" + "".join(f"{uri},{random.choice(['ia', 'pt'])}\n" for uri in rows)).encode()

    inner = make_tar({"inner.zip": make_zip({"b.csv": make_csv([*uris[2:5], "not a uri"])})})
    a, b = (make_pdf(" ".join(random.choices(uris, k=9))) for _ in range(2))
    page = b'<meta name="DC.Title" content="A"><a href="a.pdf">Report</a>'
    records = [
        make_response(page, "Content-Type: text/html", url="http://example.test/"),
        make_response(a),
        make_response(b, url="http://example.test/b.pdf"),
        make_revisit("http://example.test/c.pdf", WARC_Payload_Digest=format_sha1_field(a)),
        b"junk",
    ]
    files = {
        "dump.tar.gz": gzip.compress(make_tar({"a.csv": make_csv(uris[:2]), "inner.tar": inner})),
        "timemap.link": f'<{uris[5]}>; rel="original", <http://archive.ph/20200101000000/x>; rel="memento"',
        "asked.txt": "\n".join(uris),
        "index.cdx": "".join(f"key 20200101000000 {uri} text/html 200 X 1\n" for uri in [*uris[6:], "dns:x"]),
        "times.csv": f"archive,seconds\nia,{random.random()}\npt,slow\n",
        "crawl.warc.gz": compress_members(records),
        "labels.csv": "file,label\na.pdf,yes\nb.pdf,no\nabsent.pdf,no\n",
    }
    for name, content in files.items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def read_views(root, views):
    with Workspace.open(root).open_reader() as reader:
        frames = {view: reader.query(f"from {view}").drop(cs.datetime()) for view in [*views.split(), "rejects"]}
    return {view: sorted(map(repr, frame.rows())) for view, frame in frames.items()}


def list_files(root):
    """Return the depth and file name of each path under `root`. Batch names contain times, and are omitted."""
    return sorted((len(path.parts), path.name if path.is_file() else "") for path in root.rglob("*"))


def test_no_space_at_any_write_loses_nothing(workspace, cli, tmp_path, monkeypatch):
    write_inputs(tmp_path, Random(SEED))
    disk, root, start = FailingDisk(), workspace.root, tmp_path / "start"
    sys.addaudithook(disk.audit)

    def run(words, *, failing_write=None):
        disk.remaining_writes = failing_write
        try:
            return cli(*words), failing_write is not None and disk.remaining_writes < 0
        finally:
            disk.remaining_writes = None

    with start_local_workers(1) as workers:  # One worker for all the runs, since it is slow to start.
        monkeypatch.setattr("archivesift_flows.cluster.open_workers", lambda *_, **__: nullcontext(workers))
        for command, views in COMMANDS.items():
            words = [word.format(tmp_path) for word in command.split()]
            shutil.rmtree(start, ignore_errors=True)
            shutil.copytree(root, start)
            assert run(words)[0].exit_code == 0
            expected, seen_states = read_views(root, views), []
            assert all(expected.values())
            for write in count():
                shutil.rmtree(root)
                shutil.copytree(start, root)
                result, has_failed = run(words, failing_write=write)
                if not has_failed:
                    break
                # A failure after the commit, during compaction, only warns.
                assert result.exit_code == 0 or "No space left" in result.stderr, (command, write)
                if (disk_state := (result.exit_code, list_files(root))) not in seen_states:
                    seen_states.append(disk_state)
                    assert result.exit_code == 0 or run(words)[0].exit_code == 0, (command, write)
                    assert read_views(root, views) == expected, (command, write)
            assert write >= 5, command
    verify_workspace(Workspace.open(root))
