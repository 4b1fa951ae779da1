"""Sentence embeddings of the start of a text, computed with ONNX Runtime."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from archivesift.errors import InputError, MissingToolError, WorkspaceError
from archivesift.files.paths import is_directory, is_file

HUB_MODEL = "Xenova/all-MiniLM-L6-v2"
HUB_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
HUB_PROBE_TIMEOUT_SECONDS = 4
NETWORK_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
"""Candidate paths of a model's ONNX file, fastest and smallest first."""

MAX_HUB_TIMEOUT_SECONDS = 3600
MAX_TOKENS = 128
MAX_CHARACTERS = 1200

Vectors = NDArray[np.float32]


def resolve_model_file(*names: str, source: str = HUB_MODEL) -> Path:
    """Return the first of `names` in `source`, a directory or a hub model. Downloads are cached."""
    locate = _find_local_file if is_directory(source) else _fetch_hub_file
    path = next(filter(None, (locate(source, name) for name in names)), None)
    if path is None:
        raise MissingToolError(
            t"Could not get {names[0]} from {source!r}, as a directory or from the Hugging Face Hub. "
            t"Connect to the hub once, or name a directory that contains the model's files."
        )
    return path


def _find_local_file(directory: str, name: str) -> Path | None:
    return path if is_file(path := Path(directory, name)) else None


def _fetch_hub_file(repository: str, name: str) -> Path | None:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

    constants.HF_HUB_DISABLE_TELEMETRY = True
    # The client prefers the environment's timeouts to its arguments, and a socket overflows on a large one.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    revision = HUB_REVISION if repository == HUB_MODEL else None
    for is_cached in True, False:
        with suppress(Exception):  # The client's exceptions share no base class.
            if not is_cached:  # Probe first: a download retries an unreachable hub for minutes.
                get_hf_file_metadata(hf_hub_url(repository, name, revision=revision), timeout=HUB_PROBE_TIMEOUT_SECONDS)
            return Path(hf_hub_download(repository, name, revision=revision, local_files_only=is_cached))
    return None


@dataclass(frozen=True)
class Encoder:
    """A sentence model stored as bytes, so that a published classifier includes it and works offline."""

    name: str
    network: bytes = field(repr=False)
    tokenizer: bytes = field(repr=False)

    @classmethod
    def load(cls, source: str = HUB_MODEL) -> Self:
        """Load `tokenizer.json` and an ONNX network from `source`, and validate them with one inference."""
        tokenizer = resolve_model_file("tokenizer.json", source=source).read_bytes()
        network = resolve_model_file(*NETWORK_FILES, source=source).read_bytes()
        encoder = cls(Path(source).resolve().name if is_directory(source) else source, network, tokenizer)
        try:
            encoder.embed(["A trial."])
        except Exception as error:  # ONNX Runtime's errors derive from Exception alone.
            raise InputError(t"{source!r} is not a sentence model that ONNX Runtime can run: {error}") from error
        return encoder

    def to_state(self) -> dict[str, Any]:
        arrays = {key: np.frombuffer(getattr(self, key), np.uint8) for key in ("network", "tokenizer")}
        return {"name": self.name, **arrays}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["name"], state["network"].tobytes(), state["tokenizer"].tobytes())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # scikit-learn copies an estimator's arguments for every fit.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.network, self.tokenizer)

    def embed(self, texts: Sequence[str], *, cache_directory: Path | None = None) -> Vectors:
        """Return a unit vector for the start of each of `texts`, or zeros for an empty text.

        Vectors are cached in `cache_directory`, keyed on hashes of the model and of the input.
        """
        prefixes = [" ".join(text[: 2 * MAX_CHARACTERS].split())[:MAX_CHARACTERS] for text in texts]
        blobs = self._embed_cached(prefixes, cache_directory) if cache_directory else map(self._embed_one, prefixes)
        return np.frombuffer(b"".join(blobs), np.float16).reshape(len(texts), self.dimension_count).astype(np.float32)

    @cached_property
    def dimension_count(self) -> int:
        return len(self._run_network("width"))

    def _embed_cached(self, prefixes: list[str], cache_directory: Path) -> list[bytes]:
        path = cache_directory / f"embeddings-{self._fingerprint}.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database:
                database.execute("create table if not exists vectors (key blob primary key, vector blob)")
                keys = [hashlib.sha256(prefix.encode()).digest() for prefix in prefixes]
                query = "select key, vector from vectors where key = ?"
                stored = dict(row for key in keys for row in database.execute(query, (key,)).fetchall())
                missing = {key: text for key, text in zip(keys, prefixes, strict=True) if key not in stored}
                computed = {key: self._embed_one(text) for key, text in missing.items()}
                with database:
                    database.executemany("insert or ignore into vectors values (?, ?)", computed.items())
        except sqlite3.Error as error:
            raise WorkspaceError(
                t"Cannot use the stored embeddings in {path}: {error}. Check the disk, or delete that file."
            ) from error
        return [stored.get(key) or computed[key] for key in keys]

    def _embed_one(self, prefix: str) -> bytes:
        # Batch size 1: a quantised network scales per batch, so other texts would change the result.
        vector = self._run_network(prefix) if prefix else np.zeros(self.dimension_count)
        return vector.astype(np.float16).tobytes()

    def _run_network(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        feed = {node.name: inputs[node.name] for node in self._session.get_inputs()}
        output = self._session.run(None, feed)[0]
        mean = output.reshape(-1, output.shape[-1]).mean(axis=0)
        return np.asarray(mean / max(float(np.linalg.norm(mean)), 1e-9), dtype=np.float32)

    @cached_property
    def _fingerprint(self) -> str:
        return hashlib.sha256(self.network + self.tokenizer + str(MAX_TOKENS).encode()).hexdigest()[:16]

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_str(self.tokenizer.decode())
        tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
        return tokenizer.compile()

    @cached_property
    def _session(self) -> Any:
        # The import itself writes a device ID and queues telemetry unless this variable is set.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The caller's program may have imported it earlier.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.network, options, providers=["CPUExecutionProvider"])
