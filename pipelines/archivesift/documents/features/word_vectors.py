"""Pretrained word vectors, from a word2vec or GloVe file or from the token table of a hub model."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from archivesift.documents.features.embedding import HUB_MODEL, resolve_model_file
from archivesift.errors import InputError, MissingToolError
from archivesift.files.paths import is_file
from archivesift.messages import SetOption

MAX_WORDS = 100_000
"""The files are sorted by frequency, so the rest of Google News' three million words would add little."""
MAX_DIMENSIONS = 4096
_MAX_WORD_BYTES = 1000
_MAX_LINE_BYTES = 32 * MAX_DIMENSIONS

Entry = tuple[bytes, NDArray[np.float32]]

Floats = NDArray[np.float32]

DIMENSIONS = 128
"""Wider vectors are reduced by PCA, which bounds training time and model size."""
MEAN_NORM = 30
"""Adam's step size is fixed, so with long vectors the papers' learning rate needs far fewer epochs."""
_CONTINUATION = "##"
_PARTS = re.compile(r"[^\W_]{1,40}")


def read_matrix(path: Path, name_suffix: str) -> NDArray[np.float32]:
    """Return the float initializer whose name ends in `name_suffix`, from the ONNX model at `path`."""
    import onnx  # Imported lazily. ONNX Runtime does not expose weights.
    from google.protobuf.message import DecodeError

    with suppress(DecodeError):
        for tensor in onnx.load_model_from_string(path.read_bytes()).graph.initializer:
            if tensor.name.endswith(name_suffix) and tensor.data_type == onnx.TensorProto.FLOAT:
                return onnx.numpy_helper.to_array(tensor)
    raise InputError(t"{path} has no float matrix named {name_suffix}. Use an unquantised BERT-style model.")


def read_word2vec(path: Path) -> tuple[list[str], NDArray[np.float32]]:
    """Return the first `MAX_WORDS` words of the file at `path`, and their vectors as rows."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            entries = list(islice(_iter_entries(file), MAX_WORDS))
        table = np.stack([vector for _, vector in entries])
        if len(table) < 2 or not table.size or not np.isfinite(table).all():
            raise ValueError("it contains no valid vectors")
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(
            t"{path} is not a valid word2vec file ({str(error)[:100]}). Give one in word2vec's binary or "
            t"text format, such as gensim's save_word2vec_format writes."
        ) from error
    return [word.decode(errors="replace") for word, _ in entries], table


def _iter_entries(file: BufferedIOBase) -> Iterator[Entry]:
    header = file.readline(_MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf").split()
    if len(header) != 2:
        file.seek(0)
        yield from _iter_text_entries(file, len(header) - 1)
        return
    count, dimensions = map(int, header)
    if not 0 < dimensions <= MAX_DIMENSIONS:
        raise ValueError(f"vectors may have up to {MAX_DIMENSIONS} dimensions, not {dimensions}")
    start = file.tell()
    is_text = _is_text_entry(file.readline(_MAX_LINE_BYTES), dimensions)
    file.seek(start)
    entries = _iter_text_entries(file, dimensions) if is_text else _iter_binary_entries(file, dimensions)
    for _ in range(count):
        if (entry := next(entries, None)) is None:
            raise ValueError(f"it ends before the {count:,} words that its header declares")
        yield entry


def _is_text_entry(line: bytes, dimensions: int) -> bool:
    try:
        return len([float(number) for number in line.split()[1:]]) == dimensions
    except ValueError:
        return False


def _iter_text_entries(file: BufferedIOBase, dimensions: int) -> Iterator[Entry]:
    while line := file.readline(_MAX_LINE_BYTES):
        if line.strip():
            word, *numbers = line.rsplit(maxsplit=dimensions)
            yield word, np.array(numbers, dtype=np.float32)


def _iter_binary_entries(file: BufferedIOBase, dimensions: int) -> Iterator[Entry]:
    while word := b"".join(islice(iter(lambda: file.read(1), b" "), _MAX_WORD_BYTES)):
        yield word.strip(), np.frombuffer(file.read(4 * dimensions), dtype="<f4", count=dimensions)


@dataclass(frozen=True)
class WordVectors:
    """A table with a row for each word, or for each WordPiece."""

    tokens: list[str]
    table: NDArray[np.float16]

    @classmethod
    def from_table(cls, tokens: list[str], table: Floats) -> Self:
        """Centre `table`, reduce it by PCA, and scale its rows to a mean norm of `MEAN_NORM`."""
        centred = table - table.mean(axis=0)
        with threadpool_limits(1):  # Rounding depends on the thread count, and must be reproducible.
            _, axes = np.linalg.eigh(centred.T @ centred)
            projected = centred @ axes[:, -DIMENSIONS:]
        mean_norm = np.linalg.norm(projected, axis=1).mean()
        return cls(tokens, (projected * (MEAN_NORM / max(mean_norm, 1e-12))).astype(np.float16))

    def embed_words(self, words: Sequence[str]) -> Floats:
        """Return a vector for each of `words`: the mean of its known subwords, or zeros if it has none."""
        rows = [self._find_rows(word) for word in words]
        sizes = np.array([len(word_rows) for word_rows in rows], dtype=np.intp)
        weights = np.repeat(1 / np.maximum(sizes, 1), sizes).astype(np.float32)
        csr_arrays = (weights, np.fromiter(chain.from_iterable(rows), np.intp), np.append(0, sizes.cumsum()))
        return np.asarray(csr_array(csr_arrays, shape=(len(words), len(self.tokens))) @ self._float32_table)

    def _find_rows(self, word: str) -> list[int]:
        if (row := self._index.get(word)) is not None:
            return [row]
        return [row for part in _PARTS.findall(word) or word[:1] for row in self._iter_part_rows(part)]

    def _iter_part_rows(self, part: str) -> Iterator[int]:
        for variant in (part, part.lower()):
            if variant in self._index:
                yield self._index[variant]
                return
        if self._has_wordpieces:
            yield from self._iter_wordpiece_rows(part.lower())

    def _iter_wordpiece_rows(self, suffix: str) -> Iterator[int]:
        """Yield the rows of the WordPiece tokens of `suffix`, by greedy longest match."""
        prefix = ""
        while size := next((n for n in range(len(suffix), 0, -1) if prefix + suffix[:n] in self._index), 0):
            yield self._index[prefix + suffix[:size]]
            prefix, suffix = _CONTINUATION, suffix[size:]

    @cached_property
    def _index(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.tokens)}

    @cached_property
    def _has_wordpieces(self) -> bool:
        return f"{_CONTINUATION}ing" in self._index

    @cached_property
    def _float32_table(self) -> Floats:
        return self.table.astype(np.float32)


def load_vectors(source: str | None) -> WordVectors:
    """Load `source`: a word2vec file, a model directory or a hub model, by default `HUB_MODEL`."""
    source = source or HUB_MODEL
    if is_file(path := Path(source)):
        return _load_word2vec(path.resolve(), path.stat().st_mtime_ns)
    try:
        tokenizer = resolve_model_file("tokenizer.json", source=source)
        return _load_token_table(tokenizer, resolve_model_file("onnx/model.onnx", "model.onnx", source=source))
    except MissingToolError as error:
        raise MissingToolError(
            t"The CNN needs word vectors, and {source!r} is neither a file nor a model that "
            t"could be downloaded. For a word2vec file, {SetOption('vectors')}. Or run this once with "
            t"access to the Hugging Face Hub."
        ) from error


@lru_cache(maxsize=1)
def _load_word2vec(path: Path, mtime_ns: int) -> WordVectors:
    return WordVectors.from_table(*read_word2vec(path))


@lru_cache(maxsize=1)
def _load_token_table(tokenizer: Path, network: Path) -> WordVectors:
    try:
        rows = json.loads(tokenizer.read_bytes())["model"]["vocab"]
        tokens = sorted(rows, key=rows.get)
        table = read_matrix(network, "word_embeddings.weight")[[rows[token] for token in tokens]]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            t"{tokenizer.parent} has no WordPiece token table. Give a BERT-style model or a word2vec file."
        ) from error
    return WordVectors.from_table(tokens, table)
