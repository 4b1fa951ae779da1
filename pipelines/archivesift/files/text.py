"""Incremental decoding and line splitting."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import polars as pl
import webencodings

from archivesift.errors import InputError
from archivesift.files.containers import Member
from archivesift.files.escapes import PERCENT as PERCENT

MAX_LINE_CHARACTERS = 2**20
_SEPARATORS_TO_UNDERSCORES = dict.fromkeys(b' \t,;|"', "_")
_CHUNK_BYTES = 2**18
_CHUNKS_PER_FRAME = 32


class LongLineError(InputError):
    """A line exceeds `MAX_LINE_CHARACTERS`."""


def decode(chunks: Iterable[bytes], *, errors: str = "strict") -> Iterator[str]:
    """Decode `chunks` as UTF-8, or in the encoding of their byte-order mark.

    `errors` is as for `bytes.decode`, or `PERCENT` for text that contains URIs.
    """
    text: Iterator[str] = webencodings.iter_decode(chunks, "utf-8", errors=errors)[0]
    return text


def read_text(member: Member, *, errors: str = "strict") -> Iterator[str]:
    """Yield the decoded text of `member` in chunks."""
    try:
        yield from decode(iter(partial(member.stream.read, _CHUNK_BYTES), b""), errors=errors)
    except UnicodeDecodeError as error:
        raise InputError(
            t"{member.source} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8)."
        ) from error


def decode_head(member: Member) -> str:
    """Decode `member.head` for format detection, without consuming the stream."""
    return "".join(decode([member.head], errors="replace"))


def align_to_lines(chunks: Iterable[str], source: str, *, is_table: bool = False) -> Iterator[str]:
    """Regroup `chunks` so that each ends in a newline, with universal newline translation.

    An overlong line raises `LongLineError`. If `is_table`, it is truncated to one cell, to be rejected later.
    """
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    partial_line = ""
    for chunk in map(newlines.decode, chunks):
        line_tail, newline, remainder = chunk.partition("\n")
        capacity = MAX_LINE_CHARACTERS + 1 - len(partial_line)
        partial_line += line_tail[:capacity]
        if 0 < capacity <= len(line_tail):
            if not is_table:
                raise LongLineError(
                    t"{source} has a line of over {MAX_LINE_CHARACTERS:,} characters. Is it the right file?"
                )
            partial_line = partial_line.translate(_SEPARATORS_TO_UNDERSCORES)
        if newline:
            lines, newline, partial_line = f"{partial_line}\n{remainder}".rpartition("\n")
            yield lines + newline
    if partial_line:
        yield partial_line + "\n"


def split_lines(chunks: Iterable[str], source: str, *, is_table: bool = False) -> Iterator[str]:
    """Yield each line of `chunks`, with its newline. See `align_to_lines` for `is_table`."""
    for chunk in align_to_lines(chunks, source, is_table=is_table):
        yield from io.StringIO(chunk)


def read_lines(member: Member, *, errors: str = "strict") -> Iterator[pl.DataFrame]:
    """Yield `member` as frames of the 1-based `line` and its stripped `text`."""
    chunks = align_to_lines(read_text(member, errors=errors), member.source, is_table=True)
    first_line = 1
    while text := "".join(islice(chunks, _CHUNKS_PER_FRAME)):
        lines = pl.Series(text[:-1].split("\n"), dtype=pl.String).str.strip_chars()
        yield pl.DataFrame({"line": pl.int_range(first_line, first_line + len(lines), eager=True), "text": lines})
        first_line += len(lines)
