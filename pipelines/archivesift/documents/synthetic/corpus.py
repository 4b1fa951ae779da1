"""A synthetic crawl: publications among minutes, forms and letters, with their labels."""

import csv
import gzip
import hashlib
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from archivesift.documents.synthetic.genres import GENRES, INSTITUTIONS, Writer
from archivesift.files.atomic_io import write_atomically, write_file_atomically

REPRINT_EVERY = 15
"""Every nth PDF is a near-duplicate: an earlier one with a cover page added."""


@dataclass(frozen=True)
class SyntheticPdf:
    """One generated PDF and its ground truth."""

    data: bytes = field(repr=False)
    url: str
    site: str
    title: str
    kind: str
    in_scope: bool
    year: int

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class SyntheticCorpus:
    """The same PDFs as a WARC and as a directory. The labels have both URLs and file names."""

    warc: Path
    pdfs: Path
    labels: Path
    documents: tuple[SyntheticPdf, ...]


def make_pdfs(count: int, *, seed: int = 0) -> list[SyntheticPdf]:
    """Return `count` distinct PDFs, about 30% in scope. A larger `count` starts with the same PDFs."""
    return [_make_pdf(seed, number) for number in range(count)]


def write_corpus(directory: Path, *, seed: int = 0, count: int = 240) -> SyntheticCorpus:
    """Write `crawl.warc.gz`, `pdfs/` and `labels.csv` (url, file, label, site) into `directory`."""
    documents = tuple(make_pdfs(count, seed=seed))
    corpus = SyntheticCorpus(directory / "crawl.warc.gz", directory / "pdfs", directory / "labels.csv", documents)
    corpus.pdfs.mkdir(parents=True, exist_ok=True)
    for pdf in documents:
        (corpus.pdfs / pdf.file_name).write_bytes(pdf.data)
    records = (record for pdf in documents for record in _build_crawl_records(pdf))
    write_file_atomically(corpus.warc, b"".join(gzip.compress(record, mtime=0) for record in records))
    with write_atomically(corpus.labels) as temporary_path, temporary_path.open("w", newline="") as file:
        rows = [(pdf.url, pdf.file_name, int(pdf.in_scope), pdf.site) for pdf in documents]
        csv.writer(file).writerows([("url", "file", "label", "site"), *rows])
    return corpus


def build_warc_record(url: str, block: bytes, fields: Mapping[str, str] | None = None) -> bytes:
    """Return an uncompressed WARC response record. `fields` extend or override its header."""
    header = {
        "WARC-Type": "response",
        "WARC-Record-ID": f"<{uuid.uuid5(uuid.NAMESPACE_URL, f'{url} {fields}').urn}>",
        "WARC-Date": "2024-05-01T12:00:00Z",
        "WARC-Target-URI": url,
        "Content-Type": "application/http; msgtype=response",
        "Content-Length": str(len(block)),
        **(fields or {}),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in header.items())
    return f"WARC/1.1\r\n{lines}\r\n".encode() + block + b"\r\n\r\n"


def _make_pdf(seed: int, number: int) -> SyntheticPdf:
    is_reprint = number % REPRINT_EVERY == REPRINT_EVERY - 1
    work_number = number - REPRINT_EVERY // 2 if is_reprint else number
    rng = Random(f"{seed} {work_number}")
    (kind,) = rng.choices(list(GENRES), [genre.weight for genre in GENRES.values()])
    genre, writer = GENRES[kind], Writer(rng.choice(INSTITUTIONS), rng)
    title, layout = genre.draft(writer)
    if is_reprint:
        layout.set_columns(1)
        layout.add_page()
        layout.y -= 160
        layout.write(title, size=22, bold=True, centred=True)
        layout.write(f"Reissued by the {writer.institution.name}", size=13, centred=True)
        layout.pages.insert(0, layout.pages.pop())
    metadata_title = title if rng.random() < 0.6 else f"Microsoft Word - draft{number}.doc"
    created = f"D:{writer.year}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
    data = layout.to_pdf(
        Title=metadata_title, Author=writer.institution.name, CreationDate=created, Subject=f"Synthetic {seed}-{number}"
    )
    directory = genre.directory if rng.random() < 0.6 else "files"
    name = "-".join(re.findall(r"\w+", title.lower())[:5])
    url = f"https://{writer.institution.host}/{directory}/{name}-{work_number}{'-r' if is_reprint else ''}.pdf"
    return SyntheticPdf(data, url, writer.institution.host, title, kind, genre.in_scope, writer.year)


def _build_crawl_records(pdf: SyntheticPdf) -> list[bytes]:
    """Return the records of a page that links to the PDF, and of the PDF."""
    date = {"WARC-Date": f"{pdf.year + 1}-03-{1 + len(pdf.title) % 28:02}T09:30:00Z"}
    page = f'<!doctype html><title>Synthetic page</title><a href="{pdf.url}">{pdf.title}</a>'.encode()
    response = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\n\r\n%b"
    return [
        build_warc_record(pdf.url.removesuffix(".pdf"), response % (b"text/html", page), date),
        build_warc_record(pdf.url, response % (b"application/pdf", pdf.data), date),
    ]
