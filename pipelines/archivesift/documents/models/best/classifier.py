"""The estimator of the method `best`."""

import logging
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from archivesift.arrays import Mask, Rows, Scores, State
from archivesift.documents.features.document_types import KindModel, load_bundled_kind_model
from archivesift.documents.features.embedding import HUB_MODEL, Encoder
from archivesift.documents.features.terms import READABLE_TEXT, TERM_KINDS, count_terms, get_term_column
from archivesift.documents.models.base import DocumentClassifier, Prediction
from archivesift.documents.models.best.prior_blend import HeldOut, PriorBlend, convert_to_margins, fit_policy_share
from archivesift.documents.models.best.reasons import Explainer, NeighbourIndex
from archivesift.documents.models.best.ridge import BlockColumns, ColumnBlock
from archivesift.documents.models.best.stacking import CORE_BLOCKS, OPTIONAL_BLOCKS, Stack, fit_stack
from archivesift.documents.models.methods import MethodOptions
from archivesift.documents.models.splits import assign_groups
from archivesift.documents.search.policy import CollectingPolicy
from archivesift.documents.search.policy_scores import score_documents
from archivesift.errors import MissingToolError
from archivesift.messages import Message
from archivesift.serialization import deserialize, serialize

log = logging.getLogger(__name__)

MARGIN_SCALE = 2.0
"""Spreads margins of about ±1 over the range of scores. Calibration sets the final scale."""
CUE_NORM = 3.0
"""The typical L2 norm of a row of cues. Dividing by it gives them the scale of the other blocks."""
MIN_SITES_PER_CLASS = 2
"""With fewer, holding out one site can leave only one class."""

_BLOCK_DESCRIPTIONS = {
    "words": "words and word pairs from both ends",
    "opening": "the opening",
    "shapes": "the pattern of capitals, numbers and punctuation",
    "traits": "structure and layout",
    "cues": "wording that marks a kind of document",
    "kinds": "the kind of document that it seems to be",
    "policy": "its score by the collection's policy",
    "links": "the words of the links to it",
    "metadata": "metadata and font names",
    "embedding": "a sentence embedding",
    "url": "the words of the URL",
}


class BestClassifier(DocumentClassifier):
    """See `fit_stack`. `encoder` is used only if it lowers the held-out loss, or if `requires_embedding`.

    The prior of `PriorBlend` is a mix of the score by `policy` and the probability of a paper or report.
    """

    def __init__(
        self,
        *,
        policy: CollectingPolicy | None = None,
        encoder: Encoder | None = None,
        requires_embedding: bool = False,
        seed: int = 0,
    ) -> None:
        self.policy = policy
        self.encoder = encoder
        self.requires_embedding = requires_embedding
        self.seed = seed

    @classmethod
    def build(cls, options: MethodOptions) -> Self:
        construct = partial(cls, policy=options.policy, seed=options.seed)
        if options.embedding == "none":
            return construct()
        if options.embedding != "auto":
            return construct(encoder=Encoder.load(options.embedding), requires_embedding=True)
        try:
            return construct(encoder=Encoder.load(HUB_MODEL))
        except MissingToolError as error:
            log.warning(Message(t"Training continues without a sentence embedding. {error.message}"))
            return construct()

    def get_term_kinds(self) -> list[str]:
        return list(TERM_KINDS)

    def prepare_features(self, documents: pl.DataFrame, *, cache_directory: Path | None = None) -> pl.DataFrame:
        names = [*self.stack_.linear.weights, "policy"] if hasattr(self, "stack_") else self._list_candidate_blocks()
        return self._add_block_columns(names, documents, cache_directory)

    def fit(self, documents: pl.DataFrame, is_in_scope: Mask) -> Self:
        self.kinds_: KindModel | None = load_bundled_kind_model()
        documents = self._add_block_columns(self._list_candidate_blocks(), documents, None)
        is_in_scope = np.asarray(is_in_scope, dtype=bool)
        self.columns_ = BlockColumns.fit(documents)
        blocks = {name: self.columns_.build_block(documents, name) for name in self._list_candidate_blocks()}
        core = CORE_BLOCKS | ({"embedding": OPTIONAL_BLOCKS["embedding"]} if self.requires_embedding else {})
        self.policy_share_ = 0.0
        if self.policy:
            policy_priors, publication_priors = (
                _get_column_values(documents, name) for name in ("policy", "publication")
            )
            self.policy_share_ = fit_policy_share(policy_priors, publication_priors, is_in_scope)
        groups, sites = assign_groups(documents), _get_site_groups(documents, is_in_scope)
        sizes, priors = _get_sizes_bytes(documents), self._get_priors(documents)
        self.neighbours_ = NeighbourIndex.from_blocks(documents["sha256"], is_in_scope, blocks)
        with threadpool_limits(1):  # On small matrices, more threads only add contention.
            self.stack_, margins, url_margins = fit_stack(
                blocks, is_in_scope, groups, sites=sites, sizes=sizes, core=core, seed=self.seed
            )
            similarities = self.neighbours_.compute_held_out_similarities(groups, groups if sites is None else sites)
        blend = PriorBlend.fit(margins, similarities, priors, is_in_scope, sites)
        self.prior_blend_: PriorBlend | None = blend
        by_cluster = margins.by_cluster + blend.compute_adjustments(margins.by_cluster, priors, similarities.by_cluster)
        by_site = margins.by_site + blend.compute_adjustments(margins.by_site, priors, similarities.by_site)
        self.held_out_margins_ = HeldOut(by_cluster + url_margins.by_cluster, by_site + url_margins.by_site)
        self.__dict__.pop("_explainer", None)
        return self

    def get_held_out_scores(self, *, by_site: bool = False) -> Scores:
        return _convert_to_scores(self.held_out_margins_.by_site if by_site else self.held_out_margins_.by_cluster)

    def predict_scores(self, documents: pl.DataFrame) -> Scores:
        if documents.is_empty():
            return np.empty(0)
        documents = self.prepare_features(documents)
        return self._score_blocks(documents, self._build_blocks(documents))[0]

    def predict_with_reasons(self, documents: pl.DataFrame) -> Prediction:
        documents = self.prepare_features(documents)
        blocks = self._build_blocks(documents)
        scores, prior_adjustments = self._score_blocks(documents, blocks)
        shares = {"policy": self.policy_share_, "kinds": 1 - self.policy_share_}
        adjustments = {name: share * prior_adjustments for name, share in shares.items()}
        reasons = self._explainer.explain(documents, blocks, adjustments)
        return Prediction(scores, reasons, self.neighbours_.find_nearest(documents["sha256"], blocks))

    def predict_kinds(self, documents: pl.DataFrame) -> Scores:
        probabilities: Scores = np.square(self._add_block_columns(["cues"], documents, None)["kinds"].to_numpy())
        return probabilities

    def describe_fit(self) -> list[str]:
        sources = "; ".join(_BLOCK_DESCRIPTIONS.get(name, name) for name in self.stack_.linear.weights)
        positive_words, negative_words = (", ".join(words) or "none" for words in self._explainer.get_top_words(12))
        return [
            f"A linear model reads {sources}. LightGBM on the traits has a weight of {self.stack_.tree_weight:.0%}.",
            *self._describe_prior(),
            self._describe_embedding(),
            f"Words with the most positive weight: {positive_words}.",
            f"Words with the most negative weight: {negative_words}.",
        ]

    def to_state(self) -> State:
        block_names = self.stack_.linear.weights
        return {
            "columns": self.columns_.to_state(block_names),
            "stack": self.stack_.to_state(),
            "neighbours": serialize(self.neighbours_),
            "kinds": serialize(self.kinds_),
            "policy": serialize(self.policy),
            "policy_share": self.policy_share_,
            "prior_blend": serialize(self.prior_blend_),
            "encoder": self.encoder.to_state() if self.encoder and "embedding" in block_names else None,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        restored = cls(
            policy=deserialize(CollectingPolicy, state.get("policy")), encoder=deserialize(Encoder, state["encoder"])
        )
        restored.policy_share_ = state.get("policy_share", 0.0)
        restored.prior_blend_ = deserialize(PriorBlend, state.get("prior_blend"))
        restored.columns_ = BlockColumns.from_state(state["columns"])
        restored.kinds_ = deserialize(KindModel, state["kinds"])
        restored.stack_ = Stack.from_state(state["stack"])
        restored.neighbours_ = NeighbourIndex(**state["neighbours"])
        return restored

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.stack_, self.columns_)

    def _list_candidate_blocks(self) -> list[str]:
        optional_inputs = {"policy": self.policy, "embedding": self.encoder}
        return [*TERM_KINDS, "traits", "cues", "kinds", *(name for name, value in optional_inputs.items() if value)]

    def _add_block_columns(
        self, names: Iterable[str], documents: pl.DataFrame, cache_directory: Path | None
    ) -> pl.DataFrame:
        for name in names:
            if name in TERM_KINDS and get_term_column(name) not in documents:
                documents = documents.with_columns(count_terms(documents, name))
            elif name == "cues" and name not in documents:
                documents = add_kind_columns(documents, getattr(self, "kinds_", None) or load_bundled_kind_model())
            elif name == "policy" and self.policy and name not in documents:
                scores = score_documents(
                    self.policy, documents.select(READABLE_TEXT).to_series(), self.predict_kinds(documents)
                )
                documents = documents.with_columns(pl.Series(name, convert_to_margins(scores)[:, None]))
            elif name == "embedding" and self.encoder and name not in documents:
                texts = documents.select(READABLE_TEXT).to_series().to_list()
                vectors = self.encoder.embed(texts, cache_directory=cache_directory)
                documents = documents.with_columns(pl.Series(name, vectors))
        return documents

    def _build_blocks(self, documents: pl.DataFrame) -> dict[str, ColumnBlock]:
        prepared = self.prepare_features(documents)
        return {name: self.columns_.build_block(prepared, name) for name in self.stack_.linear.weights}

    def _score_blocks(self, documents: pl.DataFrame, blocks: dict[str, ColumnBlock]) -> tuple[Scores, Scores]:
        """Return the scores of the prepared `documents`, and the prior's contributions to their margins."""
        margins, adjustments = (
            self.stack_.predict_margins(blocks, _get_sizes_bytes(documents)),
            np.zeros(len(documents)),
        )
        if self.prior_blend_:
            url_margins = self.stack_.linear.compute_contribution("url", blocks["url"]) if "url" in blocks else 0.0
            similarities = self.neighbours_.compute_max_similarities(blocks)
            adjustments = self.prior_blend_.compute_adjustments(
                margins - url_margins, self._get_priors(documents), similarities
            )
        return _convert_to_scores(margins + adjustments), adjustments

    def _get_priors(self, documents: pl.DataFrame) -> Scores:
        publication_priors = _get_column_values(documents, "publication")
        if self.policy is None:
            return publication_priors
        return publication_priors + self.policy_share_ * (_get_column_values(documents, "policy") - publication_priors)

    def _describe_prior(self) -> list[str]:
        if self.prior_blend_ is None:
            return []
        weight, share = self.prior_blend_.max_weight, self.policy_share_
        policy_clause = f", and the collection's policy of {weight * share:.0%}" if self.policy else ""
        return [
            "For a PDF that is unlike every labelled one, as on a new site, its resemblance to a paper or report "
            f"has a weight of {weight * (1 - share):.0%}{policy_clause}."
        ]

    def _describe_embedding(self) -> str:
        if self.encoder is None:
            return "The sentence embedding was not used: it was not requested, or could not be downloaded."
        if "embedding" in self.stack_.linear.weights:
            return f"The sentence embedding was used: {self.encoder.name}, of which this model contains a copy."
        return (
            f"The sentence embedding was not used: {self.encoder.name} was tried, and did not measurably "
            "help on these labels. An embedding that is chosen by name is always used."
        )


def add_kind_columns(documents: pl.DataFrame, model: KindModel) -> pl.DataFrame:
    """Add the blocks `cues` and `kinds`, and the prior `publication`.

    `kinds` has the square roots of the probabilities, which have unit L2 norm.
    """
    text_features = model.compute_text_features(documents)
    return documents.with_columns(
        cues=pl.Series(model.select_cues(text_features) / CUE_NORM),
        kinds=pl.Series(np.sqrt(model.predict_probabilities(documents, text_features))),
        publication=pl.Series(convert_to_margins(model.predict_publication_probabilities(documents, text_features))),
    )


def _get_site_groups(documents: pl.DataFrame, is_in_scope: Mask) -> Rows | None:
    """Return each document's site group, or None if a class has fewer than `MIN_SITES_PER_CLASS`."""
    if "site" not in documents or documents["site"].is_null().all():
        return None
    sites = assign_groups(documents, by_site=True)
    site_counts = (len(np.unique(sites[is_in_class])) for is_in_class in (is_in_scope, ~is_in_scope))
    return sites if min(site_counts) >= MIN_SITES_PER_CLASS else None


def _convert_to_scores(margins: Scores) -> Scores:
    return np.asarray(expit(MARGIN_SCALE * margins))


def _get_column_values(documents: pl.DataFrame, name: str) -> Scores:
    return np.asarray(documents[name].to_numpy()).ravel()


def _get_sizes_bytes(documents: pl.DataFrame) -> Scores:
    return documents["size_bytes"].to_numpy().astype(float)
