"""A vectorized parser for the canonical links of a long link-format TimeMap."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from archivesift.memento.datetimes import MIN_DATETIME
from archivesift.memento.memento_list import MementoList
from archivesift.memento.timemap_readers import detect_syntax, read_link_format

CHUNK_BYTES = 2**19
_PREFIX_BYTES = 2**14

# A canonical link after its "<": an ASCII URL, `rel`, `datetime`, other parameters and a comma.
_CANONICAL_LINK = (
    r'^https?://[!#-;=?-~]+>[ \r\n]*;[ ]*rel="memento"[ \r\n]*;[ ]*'
    r'datetime="[A-Z][a-z]{2}, [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9]{2}:[0-9]{2}:[0-5][0-9] GMT"'
    r'(?:[ \r\n]*;[ ]*[a-z]+="[ !#-;=?-\[\]-~]*")*,[ \r\n]*$'
)
_MAX_LINK_BYTES = 2**14


def parse_canonical_links(body: Iterable[bytes]) -> tuple[list[MementoList], bytes]:
    """Return the mementos of the canonical links in the chunks of `body`, and the remainder for `parse_timemap`.

    A link is consumed only if it follows a canonical one. The remainder thus lists a memento, and each other link keeps
    its successor, which determines where a damaged link ends.
    """
    first_chunk = next(chunks := _split_at_links(body))
    if detect_syntax(first_chunk[:_PREFIX_BYTES].decode(errors="replace")) is not read_link_format:
        return [], b"".join([first_chunk, *chunks])
    lists, remainder = [], []
    for chunk in chain([first_chunk], chunks):
        # Latin-1 round-trips any bytes.
        links = _read_links(pl.Series("text", [chunk.decode("latin-1")]).str.split("<")[0])
        lists.append(MementoList.from_frame(links.filter("is_consumed")))
        remainder.append("<".join(links.filter(~pl.col("is_consumed"))["text"]).encode("latin-1"))
    return lists, b"".join(remainder)


def _split_at_links(body: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `body` in chunks of at least `CHUNK_BYTES`, of which all but the first start with "<"."""
    buffer = bytearray()
    for chunk in body:
        buffer += chunk
        while (stop := buffer.find(b"<", CHUNK_BYTES)) > 0:
            yield bytes(buffer[:stop])
            del buffer[:stop]
    yield bytes(buffer)


def _read_links(texts: pl.Series) -> pl.DataFrame:
    text = pl.col("text")
    parts = text.str.splitn(">", 2).struct
    declared_datetime = parts[1].str.splitn(", ", 2).struct[1].str.head(len("01 Jun 2018 00:00:00"))
    captured_at = declared_datetime.str.to_datetime("%d %b %Y %H:%M:%S", time_unit="ms", strict=False, cache=False)
    links = texts.to_frame("text").with_columns(uri_m=parts[0], seconds=captured_at.dt.epoch("s"))
    is_canonical = (
        text.str.contains(_CANONICAL_LINK)
        & (text.str.len_bytes() < _MAX_LINK_BYTES)
        & pl.col("seconds").is_between(MIN_DATETIME.timestamp(), time.time())
    )
    links = links.with_columns(is_canonical=is_canonical.fill_null(value=False))
    return links.with_columns(is_consumed=pl.col("is_canonical") & pl.col("is_canonical").shift(fill_value=False))
