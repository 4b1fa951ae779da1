"""Time and memory of `routing load` on synthetic dumps, and its limits under a cap on both.

    python benchmarks/dumps.py timemap|cache|directory|limits|size

Each load is a process of its own. Growth is the CPU time of a load over that of one a quarter its size,
both less the time of loading next to nothing; 4 is linear.
"""

import bz2
import gzip
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from archivesift.routing.loading.timemaps import MAX_TIMEMAP_BYTES

COMMAND = str(Path(sys.executable).with_name("archivesift"))
HOSTS = ("web.archive.org/web", "archive.ph", "arquivo.pt/wayback", "wayback.archive-it.org/all")
CAP_BYTES, CAP_SECONDS = 2 * 2**30, 60


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    status: int
    output: str


def make_limiter(cpu_seconds: int, memory_bytes: int = CAP_BYTES) -> Callable[[], None]:
    """Return a `preexec_fn` that limits a child process to `cpu_seconds` and `memory_bytes`."""

    def apply_limits() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))

    return apply_limits


def run_command(directory: Path, *arguments: object, cap_seconds: int | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        command = [COMMAND, *map(str, arguments), "--workspace", str(directory / "workspace")]
        child = subprocess.Popen(
            command, stdout=output, stderr=output, preexec_fn=make_limiter(cap_seconds) if cap_seconds else None
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, child.returncode, output.read())


def load_dump(path: Path, *, directory: Path | None = None) -> Run:
    result = run_command(directory or path.parent, "routing", "load", path, "--dataset", path.name)
    if result.status:
        sys.exit(result.output)
    return result


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(lines)
    return path


def iter_mementos(count: int, uri_r: str) -> Iterator[tuple[str, str]]:
    for n in range(count):
        day, time = n // 86_400 + 1, f"{n // 3600 % 24:02}:{n // 60 % 60:02}:{n % 60:02}"
        uri_m = f"https://{HOSTS[n % 4]}/202001{day:02}{time.replace(':', '')}/{uri_r}"
        yield uri_m, f"Wed, {day:02} Jan 2020 {time} GMT"


def iter_link_format(count: int, uri_r: str = "http://example.test/") -> Iterator[str]:
    yield f'<{uri_r}>; rel="original"'
    yield from (f',\n<{uri}>; rel="memento"; datetime="{http_date}"' for uri, http_date in iter_mementos(count, uri_r))


def iter_json(count: int, uri_r: str = "http://example.test/") -> Iterator[str]:
    yield f'{{"original_uri": "{uri_r}", "mementos": {{"list": ['
    for n, (uri, http_date) in enumerate(iter_mementos(count, uri_r)):
        yield f'{"," if n else ""}{{"datetime": "{http_date}", "uri": "{uri}"}}'
    yield "]}}"


def iter_cdxj(count: int, uri_r: str = "http://example.test/") -> Iterator[str]:
    yield f'!meta {{"original_uri": "{uri_r}"}}\n'
    yield from (
        f"20200101000000 {json.dumps({'uri': uri, 'datetime': http_date})}\n"
        for uri, http_date in iter_mementos(count, uri_r)
    )


def iter_cache_rows(count: int) -> Iterator[str]:
    """Yield a table like the paper's: 17 archives, and about one hit a URI."""
    yield "uri_r,archive_id,memento_count,polled_at\n"
    for n in range(count):
        archives = [] if n % 5 == 0 else ["ia"] if n % 3 else ["ia", f"archive{n // 3 % 16}"]
        uri_r = f"http://www.site{n % (count // 4)}.com/articles/{n}/title"
        yield from (f"{uri_r},{archive},{int(bool(archive))},2015-09-08\n" for archive in archives or [""])


def measure_startup(directory: Path) -> float:
    load_dump(write_lines(directory / "first", iter_link_format(1)))
    return load_dump(write_lines(directory / "tiny", iter_link_format(2))).seconds


def print_growth(name: str, small: Run, large: Run, startup_seconds: float) -> None:
    growth = (large.seconds - startup_seconds) / (small.seconds - startup_seconds)
    print(f"{name}: {large.seconds:.1f} CPU s, peak {large.peak_mb:.0f} MB, growth {growth:.1f}", flush=True)


def measure_timemap(directory: Path) -> None:
    startup_seconds = measure_startup(directory)
    for write in (iter_link_format, iter_json, iter_cdxj):
        small, large = (
            load_dump(write_lines(directory / f"{write.__name__}{n}", write(n))) for n in (250_000, 1_000_000)
        )
        print_growth(f"A million mementos, {write.__name__}", small, large, startup_seconds)


def measure_cache(directory: Path) -> None:
    startup_seconds = measure_startup(directory)
    small, large = (load_dump(write_lines(directory / f"cache{n}", iter_cache_rows(n))) for n in (300_000, 1_200_000))
    print_growth("A table of 1.2 million URIs", small, large, startup_seconds)
    reload = load_dump(directory / "cache1200000")
    print(f"Loading it again: {reload.seconds:.1f} CPU s, {reload.seconds / large.seconds:.2f} of the first time")
    sql = "select count(*), sum(is_held::int), max(polled_at) from outcomes where dataset = 'cache1200000'"
    scan = run_command(directory, "sql", sql, "--format", "csv")
    print(f"Scanning its outcomes: {scan.seconds:.1f} CPU s, peak {scan.peak_mb:.0f} MB\n{scan.output}")


def measure_directory(directory: Path) -> None:
    startup_seconds = measure_startup(directory)
    for count in (5000, 20_000):
        (directory / str(count)).mkdir()
        for n in range(count):
            write_lines(directory / f"{count}/{n}", iter_link_format(n % 20, f"http://site{n}.test/"))
    small, large = load_dump(directory / "5000"), load_dump(directory / "20000")
    print_growth("A directory of 20,000 TimeMaps", small, large, startup_seconds)
    reload = load_dump(directory / "20000")
    print(f"Loading it again: {reload.seconds:.1f} CPU s, {reload.seconds / large.seconds:.2f} of the first time")


def make_repeating_gzip(start: bytes, part: bytes, megabytes: int) -> bytes:
    """Return gzip members that unpack to `start` and then `part` over and over."""
    return gzip.compress(start) + gzip.compress(part * (2**20 // len(part))) * megabytes


def iter_hostile_files() -> Iterator[tuple[str, bytes]]:
    original, header = b'<http://a.test/>; rel="original",\n', b"uri_r,archive_id\n"
    nested, row = b"x", b"http://a.test/,ia\n"
    for _ in range(9):
        nested = gzip.compress(nested)
    with zipfile.ZipFile(workbook := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        entry = archive.open("xl/workbook.xml", "w")
        entry.writelines([bytes(2**20)] * 1100)
        entry.close()
    yield "9 layers of gzip", nested
    yield "10 GB of spaces, gzipped twice", gzip.compress(make_repeating_gzip(original, b" ", 10_000))
    yield "a workbook that unpacks 100,000 times", workbook.getvalue()
    yield "700 kB of gzipped blank lines", make_repeating_gzip(header, b"\n", 700)
    yield "700 kB of gzipped junk rows", make_repeating_gzip(header, b"x\n", 700)
    yield ("a small bz2 of long rows", bz2.compress(header) + bz2.compress((b"x" * 100_000 + b",ia\n") * 10) * 1000)
    yield "100 lines above the header", b"title\n" * 100 + header + row
    yield "a line one character too long", header + row + b"x" * (2**20 + 1)
    yield "a link of 65,537 characters", original + b'<%b>; rel="memento"' % (b"x" * 65_537)
    yield "JSON nested 17 deep", b'{"mementos": ' + b"[" * 16 + b"]" * 16 + b"}"
    yield "1,001 damaged links", original + b'<http://a.test/>; rel="memento",' * 1001
    yield "a table with a 1 GB line", make_repeating_gzip(header, b"x", 1000)
    yield "a table with a 1 GB quoted cell", make_repeating_gzip(header + b'"', b"x" * 99 + b"\n", 1000)
    yield "a table under 1 GB of title", make_repeating_gzip(b"", b"title\n", 1000)
    yield "a 1 GB link", make_repeating_gzip(original + b"<", b"x", 1000)
    yield "1 GB of unclosed links", make_repeating_gzip(original, b"<a>;,", 1000)
    yield "1 GB of quotes in a link", make_repeating_gzip(original + b"<a>;", b'""', 1000)
    yield "JSON nested a billion deep", make_repeating_gzip(b'{"mementos": ', b"[", 1000)
    yield "a 1 GB JSON string", make_repeating_gzip(b'{"mementos": {"list": "', b"x", 1000)
    hosts = (b'<http://h%d.test/20200101000000/x>; rel="memento",' % n for n in range(1001))
    yield "a TimeMap on 1,001 hosts", original + b"".join(hosts)
    pages = (b'<http://a.test/%d>; rel="timemap",' % n for n in range(100_001))
    yield "an index of 100,001 TimeMaps", original + b"".join(pages)
    yield "a URI of 8,193 characters", header + row + b"http://a.test/".ljust(8193, b"x") + b",ia\n"


def measure_size_limit(directory: Path) -> None:
    """Load a gzipped TimeMap just over `MAX_TIMEMAP_BYTES`, whose first million mementos are distinct."""
    text = "".join(iter_link_format(1_000_000)).encode()
    (path := directory / "timemap").write_bytes(gzip.compress(text, 1) * (MAX_TIMEMAP_BYTES // len(text) + 1))
    del text  # The child's peak memory would include it.
    measure_startup(directory)
    print(run_command(directory, "routing", "load", path, "--dataset", "large", cap_seconds=CAP_SECONDS))


def measure_limits(directory: Path) -> None:
    measure_startup(directory)
    for number, (name, data) in enumerate(iter_hostile_files()):
        (path := directory / f"file{number}").write_bytes(data)
        result = run_command(directory, "routing", "load", path, "--dataset", number, cap_seconds=CAP_SECONDS)
        lines = [" ".join(line.split()) for line in result.output.replace(str(path), "FILE").splitlines()]
        message = lines[-1] if result.status else lines[-3]
        verdict = "CRASHED" if result.status not in (0, 1) or "Traceback" in result.output else "refused"
        print(f"{name}: {verdict} in {result.seconds:.1f} CPU s, {result.peak_mb:.0f} MB: {message[:100]}", flush=True)


if __name__ == "__main__":
    parts = {
        "timemap": measure_timemap,
        "cache": measure_cache,
        "directory": measure_directory,
        "limits": measure_limits,
        "size": measure_size_limit,
    }
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch))
