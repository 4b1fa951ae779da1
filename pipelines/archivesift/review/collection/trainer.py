"""Retrains the ranker in a background thread. Requests read the latest ranking without waiting for a fit."""

import threading
import time
import zipfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from archivesift.arrays import Scores
from archivesift.documents.features.build import load_or_predict_kinds
from archivesift.documents.search.policy import CollectingPolicy
from archivesift.documents.search.search import rank_by_policy
from archivesift.errors import ArchivesiftError, log_background_error
from archivesift.files.atomic_io import hash_text
from archivesift.messages import MessageLike
from archivesift.progress import use_display
from archivesift.review.collection.pdf_list import DecisionIndex, PdfList
from archivesift.review.collection.queue import POLICY_LABEL_LIMIT, Ranking
from archivesift.review.collection.ranker import Ranker, RankerReasons, Weights
from archivesift.review.collection.ranker_features import FEATURES_VERSION, Features, select_readable_terms
from archivesift.store.definitions import load_query
from archivesift.store.workspace import Workspace

MAX_SMALL_CORPUS_SIZE = 2000
"""Up to this size, features take seconds: requests wait for them, and they are not cached on disk."""
FIRST_MODEL_TIMEOUT_SECONDS = 10
NO_POSITIVE_STATUS = "The model starts once one PDF is in scope."


class _StoppedError(Exception):
    pass


class BackgroundTrainer:
    """Call `request_training` after a new decision, or after setting `policy`."""

    def __init__(self, workspace: Workspace, collection: str, pdf_list: PdfList, decisions: DecisionIndex) -> None:
        self.ranking: Ranking | None = None
        self.label_count = 0
        self.policy: CollectingPolicy | None = None
        self.status: MessageLike = "The model is about to read the PDFs."
        """The message to display while `ranking` is None."""
        self._workspace, self._collection = workspace, collection
        self._pdfs, self._decisions = pdf_list.pdfs, decisions
        self._site_ranks = pdf_list.site_ranks
        self._read_count = 0
        self._ranked_policy: CollectingPolicy | None = None
        self._policy_scores: tuple[CollectingPolicy, Scores] | None = None
        self._model: tuple[Ranker, Weights] | None = None
        self._cached_terms = lru_cache(64)(self._read_terms)
        self._condition = threading.Condition()
        self._is_due, self._is_idle, self._is_stopping = True, False, False
        self._thread = threading.Thread(target=self._run, name="trainer", daemon=True)

    @property
    def is_training(self) -> bool:
        return self._thread.is_alive() and (self._is_due or not self._is_idle)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self.request_training()
        self._thread.join()

    def request_training(self) -> None:
        with self._condition:
            self._is_due = True
            self._condition.notify_all()

    def wait_for_first_model(self) -> None:
        """In a small corpus, block briefly for the first ranking, so that the queue need not be random."""

        def is_ready() -> bool:
            return (self.ranking is not None and self._ranked_policy == self.policy) or not self.is_training

        if len(self._pdfs) <= MAX_SMALL_CORPUS_SIZE and (self.policy or self._decisions.is_in.any()):
            with self._condition:
                self._condition.wait_for(is_ready, FIRST_MODEL_TIMEOUT_SECONDS)

    def explain_score(self, row: int) -> RankerReasons | None:
        if (model := self._model) is None or not self._decisions.is_readable[row]:
            return None
        ranker, weights = model
        terms = self._cached_terms(row)
        return None if terms is None else ranker.explain_score(weights, row, terms)

    def _read_terms(self, row: int) -> pl.DataFrame | None:
        document = self._workspace.query(load_query("review/text"), sha256=self._pdfs["sha256"][row])
        if document.is_empty():  # Its corpus was removed.
            return None
        return select_readable_terms(document.with_columns(status=pl.lit(self._pdfs["status"][row])))

    def _run(self) -> None:
        try:
            if self._decisions.is_readable.any():
                ranker = Ranker(self._load_features(), self._site_ranks)
                self.status = NO_POSITIVE_STATUS
                while self._wait_for_request():
                    self._train(ranker)
        except _StoppedError:
            pass
        except Exception as error:
            self.ranking, self.status = None, t"The model has stopped. {log_background_error(error)}"

    def _wait_for_request(self) -> bool:
        with self._condition:
            self._is_idle = True
            self._condition.notify_all()
            self._condition.wait_for(lambda: self._is_due)
            self._is_due = self._is_idle = False
        return not self._is_stopping

    def _train(self, ranker: Ranker) -> None:
        started_at = time.monotonic()
        label_count = int(self._decisions.is_labelled.sum())
        weights, policy = ranker.fit(self._decisions), self.policy
        scores = ranker.predict_scores(weights, len(self._pdfs)) if weights else None
        is_policy_used = scores is None or label_count < POLICY_LABEL_LIMIT
        policy_scores = self._get_policy_scores(policy) if policy and is_policy_used else None
        ranking = Ranking.from_scores(scores, policy_scores, label_count=label_count)
        with self._condition:
            self._model, self.label_count = (ranker, weights) if weights else None, label_count
            residuals = self.ranking.residuals if self.ranking and weights else None
            self.ranking, self._ranked_policy = ranking and replace(ranking, residuals=residuals), policy
            self._condition.notify_all()
        if ranking and weights:
            time.sleep(min(time.monotonic() - started_at, 1))  # Yield the CPU to requests.
            if not self._is_due:
                residuals = ranker.compute_residuals(self._decisions, self._pdfs["cluster"].to_numpy())
                self.ranking = replace(ranking, residuals=residuals)

    def _get_policy_scores(self, policy: CollectingPolicy) -> Scores:
        if self._policy_scores is None or self._policy_scores[0] != policy:
            self._policy_scores = policy, self._read_policy_scores(policy)
        return self._policy_scores[1]

    def _read_policy_scores(self, policy: CollectingPolicy) -> Scores:
        self.status = "The PDFs are being compared with the policy."
        with use_display(lambda description, total: nullcontext(self)):
            kinds = load_or_predict_kinds(self._workspace, self._pdfs["sha256"])
            ranked = rank_by_policy(self._workspace, policy, kinds)
        self.status = NO_POSITIVE_STATUS
        scores = np.full(len(self._pdfs), np.nan)
        scores[self._pdfs["sha256"].search_sorted(ranked["sha256"]).to_numpy()] = ranked["score"].to_numpy()
        return scores

    def _load_features(self) -> Features:
        """Return the features, from the disk cache if it has them for exactly these PDFs."""
        row_hashes = self._pdfs.select("status", "is_ocr", "ocr_page_count").hash_rows().to_numpy().tobytes()
        # Hashes differ between Polars versions.
        key = (self._decisions.pool, row_hashes, FEATURES_VERSION, pl.__version__)
        stem = f"review-{hash_text(self._collection)[:12]}"
        path = self._workspace.cache / f"{stem}-{hash_text(repr(key))[:12]}.npz"
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return Features.load(path)
        features = Features.read(self._workspace, self._pdfs["sha256"], advance=self._report_progress)
        if len(self._pdfs) > MAX_SMALL_CORPUS_SIZE:
            with suppress(OSError, ArchivesiftError):
                for stale in path.parent.glob(f"{stem}-*"):
                    stale.unlink()
                features.save(path)
        return features

    def advance(self, amount: float = 1, *, detail: str = "") -> None:
        """Implement `ProgressTask`, as a cancellation point for long steps."""
        if self._is_stopping:
            raise _StoppedError

    def _report_progress(self, count: int) -> None:
        self.advance()
        self._read_count += count
        self.status = f"The model is reading the PDFs: {self._read_count:,} of {len(self._pdfs):,} so far."
