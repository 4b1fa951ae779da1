import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.documents.features import word_vectors
from archivesift.documents.features.word_vectors import (
    DIMENSIONS,
    WordVectors,
    load_vectors,
    read_matrix,
    read_word2vec,
)
from archivesift.errors import InputError, MissingToolError
from archivesift.messages import SetOption
from tests.messages import raises_error

WORDS, TABLE = ["bee", "Müller"], np.array([[1, 2.5, -3], [0, 10, 32]], dtype="<f4")
LINES = "bee 1 2.5 -3\nMüller 0 10 32\n".encode()
RECORDS = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, TABLE, strict=True)]
BINARY = b"2 3\n" + b"".join(RECORDS)
FILES = {
    "text.txt": b"2 3\n" + LINES,
    "windows.vec": b"\xef\xbb\xbf2 3\r\n" + LINES.replace(b"\n", b" \r\n") + b"\r\n",
    "glove.txt": LINES,
    "gensim.bin": BINARY,
    "google.bin": b"2 3\n" + b"\n".join(RECORDS) + b"\n",
    "google.bin.gz": gzip.compress(BINARY, mtime=0),
}


def write_file(directory, name, content):
    (directory / name).write_bytes(content)
    return directory / name


@pytest.mark.parametrize("name", FILES)
def test_every_word2vec_format_gives_the_same_table(tmp_path, name):
    words, table = read_word2vec(write_file(tmp_path, name, FILES[name]))
    assert (words, table.tolist()) == (WORDS, TABLE.tolist())


def test_a_file_truncated_at_any_offset_is_refused(tmp_path):
    for size in range(len(BINARY)):
        with raises_error(InputError, path=tmp_path / "cut.bin"):
            read_word2vec(write_file(tmp_path, "cut.bin", BINARY[:size]))


@pytest.mark.parametrize("content", [b"2 5000\n", b"a 1 nan\nb 1 2\n", b"a 1 2\nb 1\n", b"%PDF-1.4\nx\n"])
def test_a_file_that_is_no_table_of_vectors_is_refused(tmp_path, content):
    with raises_error(InputError, path=tmp_path / "v"):
        read_word2vec(write_file(tmp_path, "v", content))


def test_only_the_first_words_of_a_huge_file_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(word_vectors, "MAX_WORDS", 2)
    assert read_word2vec(write_file(tmp_path, "v", b"3000000 3\n" + LINES))[0] == WORDS


@given(content=st.binary(max_size=60) | st.text("12 .\nab", max_size=30).map(str.encode))
def test_any_bytes_give_vectors_or_one_clear_error(tmp_path, content):
    path = write_file(tmp_path, "v", content)
    with pytest.raises(InputError):
        read_matrix(path, "weight")
    try:
        words, table = read_word2vec(path)
    except InputError:
        return
    assert len(words) == len(table) >= 2


def test_a_word_is_the_mean_of_its_known_parts():
    vectors = WordVectors(["bee", "Bee", "keep", "##ing", "*"], np.float16([[1], [2], [4], [8], [16]]))
    words = ["Bee", "BEE,", "bee-keep", "keeping", "**", "wasp", ""]
    assert vectors.embed_words(words).ravel().tolist() == [2, 1, 2.5, 6, 16, 0, 0]


def encode_field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_a_models_token_table_is_read_from_its_directory(tmp_path):
    tensor = b"\x08\x02\x08\x03\x10\x01" + encode_field(8, b"word_embeddings.weight") + encode_field(9, TABLE.tobytes())
    network = write_file(
        tmp_path,
        "model.onnx",
        b"\x08\x07" + encode_field(7, encode_field(5, encode_field(8, b"x")) + encode_field(5, tensor)),
    )
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"b": 1, "a": 0}}}))
    assert read_matrix(network, "embeddings.weight").tolist() == TABLE.tolist()
    assert load_vectors(str(tmp_path)).tokens == ["a", "b"]


def test_missing_vectors_raise_with_a_remedy(tmp_path):
    with raises_error(MissingToolError, remedy=SetOption("vectors")):
        load_vectors(str(tmp_path))


def test_the_hub_models_vectors_have_sensible_neighbours():
    try:
        vectors = load_vectors(None)
    except MissingToolError:
        pytest.skip("needs the default model from the Hugging Face Hub")
    thesis, dissertation, lunch = vectors.embed_words(["thesis", "Dissertation,", "lunch"])
    assert len(thesis) == DIMENSIONS
    assert thesis @ dissertation > 2 * abs(thesis @ lunch)
