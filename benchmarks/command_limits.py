"""The limits on options, sheets and requests, each tried just past its value under caps on memory and time.

    python -m benchmarks.command_limits

All data is synthetic, and the archives are fakes on loopback. `dumps.py` and `load_limits.py` try the
limits on dumps and crawls.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from aiohttp import web

from archivesift.documents.synthetic.corpus import write_corpus
from archivesift.routing.synthetic import write_dumps
from benchmarks.dumps import CAP_SECONDS, COMMAND, make_limiter, run_command
from tests.builders.archives import LINK_FORMAT, FakeArchive, FakeArchivePool, make_delay_handler, write_archive_list

TOKEN = "a-benchmark-token"
MIB = 1 << 20
URI = "http://example.test/"
COLLECTION = ("--collection", "reports")


def write_sheet(name: str, header: str, rows: list[str]) -> str:
    Path(name).write_text("\n".join([header, *rows]))
    return name


def prepare_workspace(directory: Path) -> str:
    """Fill a workspace with both kinds of data and a router. Return the hash of a PDF that is in scope."""
    crawl, dumps = (write_corpus(directory / "crawl", count=60), write_dumps(directory / "dumps", uri_count=1200))
    for arguments in (
        ("documents", "load", crawl.warc, "--corpus", "crawl"),
        ("documents", "label", crawl.labels, *COLLECTION),
        ("documents", "describe", *COLLECTION),
        ("routing", "load", dumps.train, "--dataset", "cache"),
        ("routing", "train", "--train", "cache", "--method", "linear"),
    ):
        if (result := run_command(directory, *arguments)).status:
            raise SystemExit(result.output)
    return next(pdf.sha256 for pdf in crawl.documents if pdf.in_scope)


def iter_routing_commands(directory: Path, archive: FakeArchive) -> Iterator[tuple[str, tuple[object, ...]]]:
    archive_list = write_archive_list(directory / "one.json", [archive])
    yield "a name of 201 bytes", ("routing", "train", "--train", "cache", "--name", "x" * 201)
    times = write_sheet("times.csv", "archive_id,seconds", ["ia,1", "ia,3601"])
    yield "a response time of 3,601 seconds", ("routing", "load-latencies", times)
    rows = [f"http://site{n}.test/,archive{n % 201}" for n in range(4020)]
    run_command(directory, "routing", "load", write_sheet("many.csv", "uri_r,archive_id", rows), "--dataset", "many")
    yield "201 archives in a router", ("routing", "train", "--train", "many", "--name", "many")
    yield "a URI of 8,193 characters to predict", ("routing", "predict", URI.ljust(8193, "x"))
    datasets = ("--train", "cache", "--calibrate", "many", "--test", "cache")
    yield "21 folds", ("routing", "study", *datasets, "--folds", 21)
    Path("long.json").write_text(archive_list.read_text().ljust(4 * MIB + 1))
    yield "an archive list of 4,194,305 characters", ("lookup", URI, "--archives", "long.json")
    Path("201.json").write_text(json.dumps([archive.entry | {"id": f"a{n}"} for n in range(201)]))
    yield "201 archives in the list", ("lookup", URI, "--archives", "201.json")
    links = write_sheet("links.csv", "url", [f"{URI}{n}" for n in range(1_000_001)])
    yield ("1,000,001 rows to look up", ("lookup", "--input", links, "--output", "o.csv", "--archives", archive_list))


def iter_document_commands(sha256: str) -> Iterator[tuple[str, tuple[object, ...]]]:
    sample = ("documents", "sample", "--corpus", "crawl", "--output", "sample.csv")
    yield "a sample of 100,001", (*sample, "--size", 100_001)
    yield "a description of 10,001 characters", ("documents", "search", "x" * 10_001, "--corpus", "crawl")
    holds = write_sheet("holds.csv", "file", [f"{n}.pdf" for n in range(2_000_001)])
    yield "a hold sheet of 2,000,001 rows", ("documents", "hold", holds, *COLLECTION)
    vectors = write_sheet("vectors.txt", "1 4097", ["word" + " 0.1" * 4097])
    yield "word vectors of 4,097 dimensions", ("documents", "study", *COLLECTION, "--vectors", vectors)
    small_sheet = write_sheet("few.csv", "sha256,label", [f"{sha256},yes"])
    run_command(Path.cwd(), "documents", "label", small_sheet, "--collection", "few")
    yield "a study of too few labels", ("documents", "study", "--collection", "few")
    yield "training on too few labels", ("documents", "train", "--collection", "few")
    describe = ("documents", "describe", *COLLECTION)
    titles = write_sheet("titles.csv", "sha256,title", [f"{sha256},{'x' * 8193}"])
    yield "a correction of 8,193 characters", (*describe, "--corrections", titles)
    authors = write_sheet("authors.csv", "sha256,authors", [sha256 + "," + "; ".join(map("N{}".format, range(101)))])
    yield "a correction of 101 authors", (*describe, "--corrections", authors)
    yield "a constant of 8,193 characters", (*describe, "--constant", "rights=" + "x" * 8193)
    mapping = write_sheet("mapping.csv", "column,value", [f"c{n},{{title}}" for n in range(1001)])
    export = ("documents", "export", *COLLECTION, "--format", "folder", "--output", "deposit")
    yield "a mapping of 1,001 rows", (*export, "--mapping", mapping)
    signs = ("documents", "signs", *COLLECTION)
    yield "a pattern of 501 characters", (*signs, "--add", "x" * 501)
    yield "201 patterns", (*signs, *(f"--add=word{n}" for n in range(201)))


def run_commands(directory: Path, commands: Iterator[tuple[str, tuple[object, ...]]]) -> None:
    for name, arguments in commands:
        result = run_command(directory, *arguments, cap_seconds=CAP_SECONDS)
        output_tail = " ".join(result.output.split())[-150:]
        print(f"{name}: exit {result.status}, {result.seconds:.1f} CPU s, {result.peak_mb:.0f} MB: {output_tail}")


@contextmanager
def start_server(*arguments: object) -> Iterator[httpx.Client]:
    """Run the command `arguments` as a server on a free port, under the resource limits."""
    command = [COMMAND, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=make_limiter(CAP_SECONDS)
    ) as server:
        try:
            address = next(word for line in server.stdout for word in line.split() if "://127" in word)
            with httpx.Client(base_url=address.rstrip("/."), timeout=60) as client:
                yield client
        finally:
            server.terminate()


@contextmanager
def measure_time(name: str) -> Iterator[list[object]]:
    """Print the block's duration and the items that it appends to the yielded list."""
    started_at, outcome = time.monotonic(), []
    yield outcome
    print(f"{name}: {time.monotonic() - started_at:.1f} s:", *outcome)


def send_partial_request(client: httpx.Client, request_prefix: str) -> str:
    """Send only `request_prefix`, and return the status line of the response."""
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
        connection.sendall(request_prefix.encode())
        return connection.makefile().readline().strip() or "closed"


async def exceed_limit(request: web.Request) -> web.StreamResponse | None:
    """Return a response that exceeds the limit that the URI-R names."""
    name, _, count = request.raw_path.rpartition("/")[2].partition("-")
    next_path = f"{request.raw_path.rpartition('/')[0]}/{name}-{int(count or 0) + 1}"
    if name == "large":
        return web.Response(body=f'<{URI}large>; rel="original",'.ljust(100 * MIB + 1), content_type=LINK_FORMAT)
    if name == "redirects" and int(count or 0) < 6:
        return web.Response(status=302, headers={"Location": next_path})
    if name == "pages":
        page = f',<http://{request.host}{next_path}>; rel="timemap"; type="{LINK_FORMAT}"'
        text = f'<{URI}pages>; rel="original"{page if int(count or 0) < 100 else ""}'
        return web.Response(text=text, content_type=LINK_FORMAT)
    return await make_delay_handler(31)(request) if name == "slow" else None


def measure_aggregator(directory: Path) -> None:
    with start_server("serve", "--archives", "one.json", "--ask-everyone", "--rate", 1000) as client:
        with measure_time("a URI of 8,193 characters") as outcome:
            outcome.append(client.get(f"/timemap/link/{URI.ljust(8193, 'x')}").status_code)
        with measure_time("headers of over 64 KiB") as outcome:
            outcome.append(send_partial_request(client, "GET / HTTP/1.1\r\nPadding: ".ljust(65_537, "x")))
        for name in ("large", "pages", "redirects", "slow"):
            with measure_time(f"an archive's answer, {name}") as outcome:
                outcome.append(client.get(f"/timemap/link/{URI}{name}").status_code)
    print(run_command(directory, "sql", "select uri_r, outcome, reason from lookups", "--format", "csv").output)


def measure_review_page() -> None:
    with start_server("review", "--token", TOKEN) as client:
        for kind, limit in (("application/x-www-form-urlencoded", MIB), ("multipart/form-data", 128 * MIB)):
            head = f"Host: {client.base_url.netloc.decode()}\r\nContent-Type: {kind}\r\n"
            head += f"Authorization: Bearer {TOKEN}\r\n"
            with measure_time(f"a form of {limit + 1:,} bytes") as outcome:
                request_prefix = f"POST /name HTTP/1.1\r\n{head}Content-Length: {limit + 1}\r\n\r\n"
                outcome.append(send_partial_request(client, request_prefix))


def main() -> None:
    with tempfile.TemporaryDirectory() as name, closing(FakeArchivePool()) as archives:
        os.chdir(directory := Path(name))
        sha256 = prepare_workspace(directory)
        run_commands(directory, iter_routing_commands(directory, archives.add("a", handler=exceed_limit)))
        run_commands(directory, iter_document_commands(sha256))
        measure_aggregator(directory)
        measure_review_page()


if __name__ == "__main__":
    main()
