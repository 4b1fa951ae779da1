"""Starts and stops the child processes of `archivesift up`, with their descendants."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from archivesift.errors import ArchivesiftError
from archivesift.files.atomic_io import write_file_atomically

log = logging.getLogger("archivesift.flows")

STOP_TIMEOUT_SECONDS = 10
PID_DIRECTORY = "processes"
"""The directory, next to the logs, that has a file for each running process."""


@dataclass(frozen=True)
class ChildProcess:
    name: str
    process: subprocess.Popen[bytes]
    log_path: Path

    def check_running(self) -> None:
        """Raise `ArchivesiftError` if the process has exited."""
        if self.process.poll() is not None:
            raise self.make_error()

    def make_error(self) -> ArchivesiftError:
        log_tail = "\n".join(self.log_path.read_text(errors="replace").splitlines()[-8:])
        return ArchivesiftError(t"The {self.name} stopped. Its log, {self.log_path}, ends:\n{log_tail}")


@contextmanager
def start_process(
    name: str, module: list[str], *, environment: Mapping[str, str], log_directory: Path, cwd: Path
) -> Iterator[ChildProcess]:
    """Run `python -m` with the arguments `module`, and stop its process tree when the block exits."""
    log_directory.mkdir(parents=True, exist_ok=True)
    log_path = log_directory / f"{name.lower().replace(' ', '-')}.log"
    with log_path.open("wb") as output:
        # A new session does not receive Ctrl-C, so the parent controls the shutdown order.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *module],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
    pid_file = log_directory.parent / PID_DIRECTORY / str(process.pid)
    try:
        write_file_atomically(pid_file, f"{os.getpid()} {psutil.Process(process.pid).create_time()}")
        yield ChildProcess(name, process, log_path)
    finally:
        if process.poll() is None:
            _stop_process_tree(psutil.Process(process.pid))
        process.wait()
        pid_file.unlink(missing_ok=True)


def stop_orphans(home: Path) -> None:
    """Stop the processes recorded under `home` whose parent has been killed."""
    for pid_file in (home / PID_DIRECTORY).glob("[0-9]*"):
        parent_pid, created_at = pid_file.read_text().split()
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(int(pid_file.name))
            if process.create_time() == float(created_at):  # Otherwise the pid has been reused.
                if process.ppid() == int(parent_pid):
                    continue
                log.info("Stopping process %d, which a killed `archivesift up` left running.", process.pid)
                _stop_process_tree(process)
        pid_file.unlink(missing_ok=True)


def _stop_process_tree(parent: psutil.Process) -> None:
    processes = [parent, *parent.children(recursive=True)]
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
        _, processes = psutil.wait_procs(processes, timeout=STOP_TIMEOUT_SECONDS)
