"""A study's validated inputs, and their 60/20/20 splits."""

import logging
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from archivesift.arrays import Mask, Rows
from archivesift.documents.features.examples import get_labels, read_examples, read_labels
from archivesift.documents.features.word_vectors import load_vectors
from archivesift.documents.models.papers.bag_of_words import BagOfWords
from archivesift.documents.models.papers.cnn import Cnn
from archivesift.documents.models.papers.structural import Structural
from archivesift.documents.models.papers.tuning import BaseClassifier, Sample, Split, require_both_classes
from archivesift.documents.models.splits import assign_groups, partition_groups
from archivesift.errors import InputError, MissingToolError, TrainingDataError
from archivesift.messages import Message, MessageLike, Operation, RunOperation, UnsetOption
from archivesift.store.reader import Reader

RANDOM, BY_SITE = "random", "site"

log = logging.getLogger(__name__)

MIN_LABELS_PER_CLASS = 15
"""Three of each class for the development set, and three for the test set."""
MIN_RELIABLE_TEST_POSITIVES = 10

Bases = dict[str, BaseClassifier]
"""The unfitted base classifiers by name. Without word vectors there is no CNN."""


@dataclass(frozen=True)
class Partition:
    """One seed's training, development and test sets, and the supplemental training positives."""

    kind: str
    seed: int
    training: pl.DataFrame
    development: pl.DataFrame
    test: pl.DataFrame
    supplement: pl.DataFrame

    @classmethod
    def from_examples(cls, examples: pl.DataFrame, supplement: pl.DataFrame, *, kind: str, seed: int) -> Self:
        """Split `examples` by class, grouping near-duplicates, and also sites if `kind` is `BY_SITE`.

        Rows of `supplement` that share a group with a held-out document are excluded.
        """
        groups = assign_groups(pl.concat([examples, supplement]), by_site=kind == BY_SITE)
        groups, supplement_groups = np.split(groups, [len(examples)])
        development, test = _select_held_out_rows(get_labels(examples), groups, seed)
        held_out = np.append(development, test)
        parts = {
            "training": examples[np.setdiff1d(np.arange(len(examples)), held_out)],
            "development": examples[development],
            "test": examples[test],
        }
        for name, part in parts.items():
            require_both_classes(get_labels(part), name)
        return cls(kind, seed, **parts, supplement=supplement.filter(~np.isin(supplement_groups, groups[held_out])))

    def build_split(self, ratio: str) -> Split:
        """Return a `Split` without the test labels. Only the training set depends on `ratio`."""
        labels = get_labels(self.training)
        sample = Sample.from_documents(self.training, labels, ratio, seed=self.seed, supplement=self.supplement)
        held_out = pl.concat([self.development, self.test]).drop("in_scope")
        return Split(sample, held_out, get_labels(self.development))

    def list_members(self) -> pl.DataFrame:
        """Return the `sha256`, `in_scope` and `part` of each document."""
        parts = {part: frame for part, frame in vars(self).items() if isinstance(frame, pl.DataFrame)}
        return pl.concat(frame.select("sha256", "in_scope", part=pl.lit(part)) for part, frame in parts.items())


def _select_held_out_rows(is_in_scope: Mask, groups: Rows, seed: int) -> tuple[Rows, Rows]:
    """Return the development and the test rows.

    Large groups make the five parts uneven, and identical for every seed. So `seed` rotates among the three parts that
    are closest to a fifth of both classes.
    """

    def compute_imbalance(rows: Rows) -> float:
        fractions = np.array([side[rows].sum() / side.sum() for side in (is_in_scope, ~is_in_scope)])
        return float(np.abs(np.log(5 * fractions)).max()) if fractions.all() else np.inf

    fifths = sorted(partition_groups(is_in_scope, groups, [1] * 5, seed=seed), key=compute_imbalance)
    rotation_length = 3 if compute_imbalance(fifths[2]) < np.inf else 2
    return fifths[(seed + 1) % rotation_length], fifths[seed % rotation_length]


@dataclass
class StudyInputs:
    examples: pl.DataFrame
    supplement: pl.DataFrame
    caveats: list[MessageLike] = field(default_factory=list)

    @classmethod
    def read(cls, reader: Reader, collection: str, *, supplement: str | None) -> StudyInputs:
        examples = read_examples(reader, collection)
        _require_labels(examples, collection)
        extra = examples.clear() if supplement is None else _read_supplement(reader, supplement, examples)
        unreadable_count = len(read_labels(reader, collection)) - len(examples)
        return cls(examples, extra, _list_caveats(examples, unreadable_count))

    def build_partitions(self, seed_count: int) -> list[Partition]:
        """Return `seed_count` random splits, and as many by site if the labels have enough sites."""
        partitions = self._build_partitions(RANDOM, range(seed_count))
        if self.examples["site"].is_null().all():
            return partitions
        try:
            return partitions + self._build_partitions(BY_SITE, range(seed_count))
        except TrainingDataError:
            self._warn("There are no results for unseen sites: that needs PDFs of each class from at least five sites.")
            return partitions

    def _build_partitions(self, kind: str, seeds: range) -> list[Partition]:
        return [Partition.from_examples(self.examples, self.supplement, kind=kind, seed=seed) for seed in seeds]

    def build_bases(self, *, vectors: str | None, is_full_search: bool) -> Bases:
        """Return the base classifiers, omitting the CNN if the default word vectors are unavailable."""
        bases: Bases = {"bow": BagOfWords(), "structure": Structural()}
        try:
            load_vectors(vectors)
        except MissingToolError as error:
            if vectors:
                raise
            self._warn(t"The CNN was left out, and so was every method that builds on it. {error.message}")
            return bases
        return {**bases, "cnn": Cnn(vectors=vectors, search="full" if is_full_search else "coarse")}

    def _warn(self, caveat: MessageLike) -> None:
        log.warning(Message(caveat))
        self.caveats.append(caveat)


def _require_labels(examples: pl.DataFrame, collection: str) -> None:
    in_scope = int(examples["in_scope"].sum())
    if min(in_scope, len(examples) - in_scope) < MIN_LABELS_PER_CLASS:
        raise TrainingDataError(
            t"A study needs {MIN_LABELS_PER_CLASS} readable PDFs in scope and {MIN_LABELS_PER_CLASS} out of scope. "
            t"Collection {collection!r} has {in_scope} and {len(examples) - in_scope}. "
            t"To label more, {RunOperation(Operation.REVIEW)}."
        )


def _read_supplement(reader: Reader, supplement: str, examples: pl.DataFrame) -> pl.DataFrame:
    extra = read_examples(reader, supplement).filter("in_scope").join(examples, on="sha256", how="anti")
    if extra.is_empty():
        raise InputError(
            t"Collection {supplement!r} has no in-scope PDF that the study lacks. Label the supplemental "
            t"PDFs in scope in a collection of their own, or {UnsetOption('supplement')}."
        )
    return extra.sort("sha256")


def _list_caveats(examples: pl.DataFrame, unreadable_count: int) -> list[MessageLike]:
    test_positive_count = round(int(examples["in_scope"].sum()) / 5)
    no_text_count = len(examples.filter(pl.col("status") != "ok"))
    caveats = {
        f"Each test set has only about {test_positive_count} PDFs in scope, so one mistake moves F1 a long way. More "
        "labels in scope would narrow the intervals most.": test_positive_count < MIN_RELIABLE_TEST_POSITIVES,
        f"Labelled PDFs with no usable text, such as scans: {no_text_count:,}. The papers dropped theirs; these are "
        "kept, as your crawl has them too.": no_text_count,
        f"Labelled PDFs that could not be opened, and were left out: {unreadable_count:,}.": unreadable_count,
        "The scores hold for PDFs like the labelled ones. If those were picked rather than drawn at random "
        "from the crawl, expect other scores there.": not examples["is_random"].all(),
    }
    return [caveat for caveat, applies in caveats.items() if applies]
