import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from archivesift.crawls import workers
from archivesift.crawls.subprocess_worker import CrashError, SubprocessWorker
from tests.builders.crawls import kill_own_process, make_pdf, raise_stale_handle, read_or_crash


@pytest.mark.slow
def test_a_crash_or_timeout_fails_only_its_call():
    with SubprocessWorker() as worker:
        with pytest.raises(CrashError, match="Segmentation fault"):
            worker.call(signal.raise_signal, signal.SIGSEGV)
        with pytest.raises(TimeoutError):
            worker.call(time.sleep, 600, timeout_seconds=0.05)
        with pytest.raises(MemoryError):
            worker.call(bytearray, 1 << 30, max_memory_bytes=1 << 28)
        with pytest.raises(ZeroDivisionError):
            worker.call(divmod, 1, 0)
        child = worker.call(os.getpid)
    assert not psutil.pid_exists(child)


@pytest.mark.slow
def test_a_busy_subprocess_exits_when_its_parent_is_killed():
    script = """if True:
        import os, time
        from archivesift.crawls.subprocess_worker import SubprocessWorker
        worker = SubprocessWorker()
        print(worker.call(os.getpid), flush=True)
        worker.call(time.sleep, 600)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        assert psutil.Process(int(parent.stdout.readline())).is_running()
        parent.kill()
        # The child shares the pipe, which therefore closes only when it has gone too.
        assert parent.communicate(timeout=120) == (b"", b"")


@pytest.mark.slow
def test_a_pdf_that_crashes_its_worker_affects_no_other(workspace, load, monkeypatch):
    monkeypatch.setattr(workers, "_fetch_and_extract_pdf", read_or_crash)
    loaded = load(
        {"1.pdf": make_pdf("Before"), "fatal.pdf": make_pdf("This one crashes"), "last.pdf": make_pdf("After")}
    )
    assert loaded.corpus_counts == {"ok": 2, "damaged": 1}
    assert "crashed" in workspace.query("select max(problem) from documents").item()


@pytest.mark.parametrize("function_name", ["_scan_file", "_fetch_and_extract_pdf"])
def test_a_stale_file_handle_stops_the_run_and_rejects_no_file(workspace, load, monkeypatch, function_name):
    with monkeypatch.context() as patch:
        patch.setattr(workers, function_name, raise_stale_handle)
        with pytest.raises(OSError, match=r"Stale.*a\.pdf"):
            load({"a.pdf": make_pdf("Sound")})
    assert workspace.query("select 1 from documents union all select 1 from rejects").is_empty()
    assert load().corpus_counts == {"ok": 1}


@pytest.mark.slow
def test_a_killed_worker_leaves_its_pdf_for_the_next_run(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "_fetch_and_extract_pdf", kill_own_process)
        loaded = load({"a.pdf": make_pdf("Sound")})
    assert (loaded.corpus_counts, len(loaded.failures)) == ({}, 1)
    assert load().corpus_counts == {"ok": 1}
