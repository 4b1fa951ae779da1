"""The names by which people know a PDF: finding it by hash, URL or file name, and choosing its title."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import polars as pl

from archivesift.store.definitions import query_text
from archivesift.store.reader import Reader

_HASH = re.compile(r"(?:sha-?256:)?([0-9a-f]{64})", re.IGNORECASE)
_URL_START = re.compile(
    r"(?:https?://\S+?/\d{14}[a-z_]*/(?=https?:))?(?:https?://)?(?:www\.)?", re.IGNORECASE
)

MAX_TITLE_CHARACTERS = 250

_LEFT_BY_A_PROGRAM = re.compile(
    r"""
      ^microsoft\ (word|powerpoint|excel)\ -
    | \.(pdf|docx?|rtf|txt|tex|dvi|e?ps|pptx?|xlsx?|odt|wpd?
        |qx[dp]|indd|p65|pm\d|fm|cdr|pub|tiff?|jpe?g|html?)$
    | ^(untitled|unknown|none|no\ title|no\ job\ name|no\ slide\ title|title|document|slide|presentation
        |powerpoint\ presentation|layout|scan|scanned\ document|print|please\ wait)[\s\d._-]*$
    | ^[a-z]:\\ | ^(file|https?)://
    | ^[!-~]*[_\d][!-~]*$
    """,
    re.IGNORECASE | re.VERBOSE,
)


def as_hash(name: str) -> str | None:
    """Return the SHA-256 that a name spells, if it is one."""
    found = _HASH.fullmatch(name)
    return found[1].lower() if found else None


def find_pdfs(reader: Reader, names: Iterable[str]) -> dict[str, set[str]]:
    """Return the hashes that each name may mean: none, one, or several.

    A name as spelled outranks a loose match, and PDFs that opened outrank cut or damaged ones of that name.
    """
    hashes = {name: as_hash(name) for name in names}
    wanted = pl.DataFrame({"sha256": list(filter(None, hashes.values()))}, {"sha256": pl.String})
    loaded = set(
        reader.frame("select sha256 from documents semi join wanted using (sha256)", wanted=wanted)["sha256"]
    )
    found = {name: {sha256} if sha256 in loaded else set() for name, sha256 in hashes.items() if sha256}
    if others := [name for name, sha256 in hashes.items() if not sha256]:
        index = _index(reader, {_stem(name) for name in others})
        found |= {name: _best(index, name) for name in others}
    return found


def _index(reader: Reader, stems: set[str]) -> dict[str, dict[str, bool]]:
    """Map every key of the captures with one of these stems to their PDFs, and to whether each opened."""
    index: dict[str, dict[str, bool]] = defaultdict(dict)
    for captures in reader.frames(query_text("documents/capture_names")):
        for sha256, place, is_opened in captures.iter_rows():
            if _stem(place) in stems:
                for key in _keys_of_capture(place):
                    index[key][sha256] = is_opened or index[key].get(sha256, False)
    return index


def _best(index: dict[str, dict[str, bool]], name: str) -> set[str]:
    pdfs = next((index[key] for key in _keys_of_name(name) if key in index), {})
    return {sha256 for sha256, is_opened in pdfs.items() if is_opened} or set(pdfs)


def _keys_of_capture(place: str) -> Iterator[str]:
    yield f"={place}"
    for spelling in (_plain(place), _loose(place), _loose(place).partition("?")[0]):
        parts = spelling.split("/")
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def _keys_of_name(name: str) -> Iterator[str]:
    yield from (f"={name}", _plain(name), _loose(name))
    # A path on the labeller's own computer shares only its end with ours.
    if "://" not in name and re.match(r"[a-zA-Z]:|[/\\~.]", name):
        parts = _loose(name).split("/")
        yield from ("/".join(parts[start:]) for start in range(1, len(parts)))


def _plain(name: str) -> str:
    """Drop what differs between spellings of a URL: replay prefix, scheme, `www.`, escapes, fragment."""
    address = name.partition("#")[0] if "://" in name else name
    start = _URL_START.match(address)
    return unicodedata.normalize("NFC", unquote(address[start.end() if start else 0 :])).replace("\\", "/")


def _loose(name: str) -> str:
    return _plain(name).casefold().removesuffix(".pdf")


def _stem(name: str) -> str:
    return _loose(name).partition("?")[0].rpartition("/")[2].removesuffix(".pdf")


def choose_title(stated: str | None, heading: str | None, place: str | None) -> str:
    """Return the metadata's title if a person wrote it, else the first page's heading, else the file's name.

    `place` is the PDF's URL or path.
    """
    file_name = unquote((place or "").partition("?")[0].rstrip("/").rpartition("/")[2])
    title = next((text for text in (stated, heading) if text and is_sensible(text)), file_name)
    return " ".join(title.split())[:MAX_TITLE_CHARACTERS] or "Untitled"


def is_sensible(title: str | None) -> bool:
    """Say whether it reads like a title, and not like something that a program left behind."""
    title = (title or "").strip()
    return sum(map(str.isalpha, title)) >= 3 and not _LEFT_BY_A_PROGRAM.search(title)


def with_places(reader: Reader, rows: pl.DataFrame, *, corpus: str | None = None) -> pl.DataFrame:
    """Add each PDF's `title`, and its `source`: the URL if it was crawled, else the path."""
    places = reader.frame(
        query_text("documents/places"), wanted=rows.select("sha256").unique(), corpus=corpus
    )
    titles = [choose_title(*row) for row in places.select("title", "heading", "source").iter_rows()]
    named = places.select("sha256", "source", title=pl.Series(titles, dtype=pl.String))
    return rows.join(named, on="sha256", maintain_order="left")


def for_reading(rows: pl.DataFrame) -> pl.DataFrame:
    """Fit rows with places into a terminal's width, and write a `label` as in or out."""
    if "label" in rows:
        rows = rows.with_columns(label=pl.when("label").then(pl.lit("in")).otherwise(pl.lit("out")))
    return rows.select(
        pl.col("sha256").str.head(12), pl.col("title").str.head(60), pl.exclude("sha256", "title", "source")
    )
