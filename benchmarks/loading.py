"""The speed and memory of `documents load`, on real PDFs packed into WARCs among other records.

    python benchmarks/loading.py DATA speed links pages pdfbox passing growth

Each part times its own baseline in the same run. Every copy of a PDF ends in a comment of its own, so that
none is skipped as an exact copy. `pdfbox` needs Debian's libpdfbox2-java and a JDK.
"""

import argparse
import gzip
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import psutil
from isal import igzip
from warcio.archiveiterator import ArchiveIterator

from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.crawls.sources.readers import scan_source
from archivesift.documents.synthetic.corpus import build_warc_record, make_pdfs

COMMAND = Path(sys.executable).with_name("archivesift")

SITES_PER_FILE = 20
FOOTER_URL = "http://example.test/terms.pdf"
FOOTER = f'<p>Read our <a href="{FOOTER_URL}">terms of use</a>.</p>'.encode()

BASELINE_SCRIPT = """
import pathlib, sys, pypdfium2
paths = sorted(pathlib.Path(sys.argv[1]).glob("*/*.pdf"))
for path in paths * int(sys.argv[2]):
    with pypdfium2.PdfDocument(path) as document:
        texts = [page.get_textpage().get_text_range() for page in document]
"""

PDFBOX_SOURCE = """
import java.nio.file.*;
import org.apache.pdfbox.pdmodel.PDDocument;
import org.apache.pdfbox.text.PDFTextStripper;

public class Loop {
    public static void main(String[] args) throws Exception {
        java.util.logging.LogManager.getLogManager().reset();
        long start = System.nanoTime();
        for (Path path : Files.walk(Path.of(args[0])).filter(p -> p.toString().endsWith(".pdf")).toList()) {
            try (PDDocument document = PDDocument.load(path.toFile())) {
                new PDFTextStripper().getText(document);
            } catch (java.io.IOException | RuntimeException error) {
                System.err.println(path + ": " + error);
            }
        }
        System.out.println((System.nanoTime() - start) / 1e9);
    }
}
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The resident memory of the process and its children together."""


def measure_command(*command: object) -> Measurement:
    started, peak, cpu = time.perf_counter(), 0, os.times()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children()]))
            process.wait(0.5)
        except psutil.TimeoutExpired, psutil.NoSuchProcess:
            continue
    if process.returncode:
        sys.exit(f"{command} failed")
    return Measurement(time.perf_counter() - started, sum(os.times()[2:4]) - sum(cpu[2:4]), peak / 1e6)


class LoadBenchmark:
    def __init__(self, data_directory: Path, directory: Path, others_per_pdf: int) -> None:
        self.pdfs, self.directory, self.others_per_pdf = (data_directory / "data" / "pdfs", directory, others_per_pdf)
        self.paths = sorted(self.pdfs.glob("*/*.pdf"))
        self.crawls = sorted((data_directory / "data" / "crawls").glob("*.warc.gz"))
        self.seconds_per_copy = 0.0

    @cached_property
    def other_records(self) -> list[bytes]:
        """Gzip members of requests, pages and pictures, which average about 6 kB a URI."""
        rng = random.Random(0)
        words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(3000)]
        members = []
        for number in range(500):
            size = int(rng.lognormvariate(8.8, 1))
            page = f"<!doctype html><p>{' '.join(rng.choices(words, k=size // 6))}".encode()
            media_type, body = ("text/html", page) if number % 3 else ("image/jpeg", rng.randbytes(size))
            members.append(_make_exchange(f"http://example.test/{number}", media_type, body))
        return members

    def write_warcs(self, count: int) -> list[Path]:
        """Return WARCs that each hold every other shared PDF, so that two make one copy."""
        warcs = [self.directory / f"{part:02}.warc.gz" for part in range(count)]
        for part, warc in enumerate(warcs):
            if not warc.exists():
                rng = random.Random(part)
                with warc.open("wb") as file:
                    for path in self.paths[part % 2 :: 2]:
                        data = path.read_bytes() + b"\n%% copy %d\n" % part
                        file.write(_make_exchange(f"http://example.test/{part}/{path.name}", "application/pdf", data))
                        file.writelines(rng.choices(self.other_records, k=self.others_per_pdf))
        os.sync()  # Or the load's first commit would wait for all this to reach the disk.
        return warcs

    def load(self, count: int) -> Measurement:
        print(f"about {count * len(self.paths) // 2:,} PDFs", end=": ")
        return self.load_files(self.write_warcs(count))

    def load_files(self, warcs: list[Path], *options: str) -> Measurement:
        with tempfile.TemporaryDirectory(dir=self.directory) as workspace:
            common_options = ("--corpus", "crawl", "--workers", 2, "--workspace", workspace)
            result = measure_command(COMMAND, "documents", "load", *warcs, *common_options, *options)
            stored_bytes = sum(path.stat().st_size for path in Path(workspace).rglob("*.parquet"))
        print(
            f"load of {sum(warc.stat().st_size for warc in warcs) / 1e6:,.0f} MB {' '.join(options)}: "
            f"{result.seconds:.1f} s, {result.cpu_seconds:.2f} CPU s, {result.peak_mb:.0f} MB of memory, "
            f"{stored_bytes / 1e6:.1f} MB of tables"
        )
        return result

    def measure_speed(self, copies: int, rounds: int) -> None:
        """Time the bare loop and the load in turn. One round's ratio can be off by a few hundredths."""
        self.write_warcs(2 * copies)
        ratios = []
        for _ in range(rounds):
            baseline = measure_command(sys.executable, "-c", BASELINE_SCRIPT, self.pdfs, copies)
            print(f"bare pypdfium2 loop: {baseline.seconds:.1f} s, {baseline.cpu_seconds:.1f} CPU s")
            full = self.load(2 * copies)
            self.seconds_per_copy = full.seconds / copies
            ratios.append(baseline.seconds / full.seconds)
        print(f"the load is {median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")

    def measure_links(self) -> None:
        """Load the real crawls with and without links, in turn, and compare the medians."""
        pairs = [[self.load_files(self.crawls, *flag) for flag in ([], ["--no-links"])] for _ in range(5)]
        with_links, without_links = (median(run.cpu_seconds for run in runs) for runs in zip(*pairs, strict=True))
        print(f"keeping links adds {with_links / without_links - 1:.1%} to the CPU time")

    def measure_pages(self) -> None:
        """Load the real crawls' pages under many host names. Each host has one small PDF."""
        pages, pdf_urls = _read_pages_and_pdf_urls(self.crawls)
        print(f"{len(pages)} pages of {sum(map(len, pages.values())) / len(pages) / 1e3:.1f} kB on average")
        unmodified = [self._write_sites(f"real{n}", pages, pdf_urls[3 * n]) for n in range(40)]
        with_footer = {url: page + FOOTER for url, page in pages.items()}
        all_linking = [self._write_sites(f"footer{n}", with_footer, FOOTER_URL) for n in range(20)]
        crawls = {"a quarter": unmodified[:10], "as they are": unmodified, "each linking to a PDF": all_linking}
        for name, warcs in crawls.items():
            result, count = self.load_files(warcs), len(warcs) * SITES_PER_FILE * len(pages)
            print(f"{count:,} pages, {name}: {count / result.cpu_seconds:,.0f} a CPU second, start-up included")

    def _write_sites(self, name: str, pages: dict[str, bytes], pdf_url: str) -> Path:
        small = make_pdfs(1)[0].data
        with (path := self.directory / f"{name}.warc.gz").open("wb") as file:
            for host in (f"://{name}-{site}." for site in range(SITES_PER_FILE)):
                file.writelines(
                    _make_exchange(url.replace("://", host), "text/html", page) for url, page in pages.items()
                )
                url = pdf_url if pdf_url == FOOTER_URL else pdf_url.replace("://", host)
                file.write(_make_exchange(url, "application/pdf", small))
        return path

    def measure_pdfbox(self) -> None:
        """One copy is minutes of work for PDFBox. Its JVM's start is left out, and our command's is not."""
        (source := self.directory / "Loop.java").write_text(PDFBOX_SOURCE)
        jars = ":".join(f"/usr/share/java/{name}.jar" for name in ("pdfbox2", "fontbox2", "commons-logging"))
        seconds = float(subprocess.check_output(["java", "-cp", jars, source, self.pdfs]))
        print(f"PDFBox on {len(self.paths):,} PDFs: {seconds:.1f} s")
        elapsed_seconds = self.seconds_per_copy or self.load(2).seconds
        print(f"speed against PDFBox: {seconds / elapsed_seconds:.1f} times")

    def measure_skipping(self) -> None:
        for name, members in {
            "gzip": self.other_records,
            "plain": list(map(gzip.decompress, self.other_records)),
        }.items():
            (path := self.directory / f"others.{name}").write_bytes(b"".join(members) * 40)
            started = time.process_time()
            with path.open("rb") as file:
                count = sum(1 for _ in ArchiveIterator(file))
            halfway = time.process_time()
            scan_result = scan_source(str(path), size := path.stat().st_size, DEFAULT_LIMITS.max_bytes)
            elapsed_seconds, warcio_seconds = time.process_time() - halfway, halfway - started
            if scan_result.skipped_record_count != count:
                sys.exit(f"Passed over {scan_result.skipped_record_count} records of {count}")
            print(
                f"passing over {count:,} {name} records: {count / elapsed_seconds:,.0f} a second, "
                f"{size / elapsed_seconds / 1e6:.0f} MB/s, {warcio_seconds / elapsed_seconds:.2f} times warcio"
            )

    def measure_growth(self) -> None:
        small, large = self.load(1), self.load(10)
        print(f"ten times the input: {large.seconds / small.seconds:.1f} times the time")
        print(f"ten times the input: {large.peak_mb / small.peak_mb:.2f} times the memory")


def _read_pages_and_pdf_urls(crawls: list[Path]) -> tuple[dict[str, bytes], list[str]]:
    pages, pdf_urls = {}, []
    for crawl in crawls:
        with crawl.open("rb") as file:
            for record in ArchiveIterator(file):
                if record.rec_type == "response" and record.http_headers.get_statuscode() == "200":
                    url, media_type = (record.rec_headers["WARC-Target-URI"], record.http_headers["Content-Type"])
                    if "html" in media_type:
                        pages[url] = record.content_stream().read()
                    elif "pdf" in media_type:
                        pdf_urls.append(url)
    return pages, pdf_urls


def _make_exchange(url: str, media_type: str, body: bytes) -> bytes:
    request = build_warc_record(url, b"GET / HTTP/1.1\r\nHost: example.test\r\n\r\n", {"WARC-Type": "request"})
    block = f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    response = build_warc_record(url, block, {"WARC-Payload-Digest": f"sha1:{hashlib.sha1(body).hexdigest()}"})
    return igzip.compress(request, mtime=0) + igzip.compress(response, mtime=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="+", choices=["speed", "links", "pages", "pdfbox", "passing", "growth"])
    parser.add_argument("--copies", type=int, default=4, help="of the shared PDFs, for `speed`")
    parser.add_argument("--rounds", type=int, default=3, help="for `speed`")
    parser.add_argument("--others", type=int, default=2, help="URIs for each PDF; the Texas crawl has 14")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = LoadBenchmark(options.shared.resolve(), Path(directory), options.others)
        parts = {
            "speed": lambda: benchmark.measure_speed(options.copies, options.rounds),
            "links": benchmark.measure_links,
            "pages": benchmark.measure_pages,
            "pdfbox": benchmark.measure_pdfbox,
            "passing": benchmark.measure_skipping,
            "growth": benchmark.measure_growth,
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
