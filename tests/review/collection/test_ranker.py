import numpy as np
import polars as pl
import pytest

from archivesift.review.collection import ranker_features
from archivesift.review.collection.ranker import Ranker
from archivesift.review.collection.ranker_features import Features
from tests.builders import pdf_rows
from tests.builders.review import decide, make_index


def compute_features(documents):
    documents = documents.drop("sha256").with_row_index("sha256")
    return Features.from_documents(documents.iter_slices(50), documents["sha256"])


def fit_ranker(features, *, positives, negatives=(), site_ranks=None):
    decisions = make_index(len(features.rows))
    ranker = Ranker(features, np.zeros_like(features.rows) if site_ranks is None else site_ranks)
    for verdict, rows in ("in", positives), ("out", negatives):
        for row in rows:
            decide(decisions, row, verdict)
    return ranker, ranker.fit(decisions)


def predict_scores(features, *, positives, negatives=()):
    ranker, weights = fit_ranker(features, positives=positives, negatives=negatives)
    return ranker.predict_scores(weights, len(features.rows))


@pytest.mark.parametrize(("site_count", "expected"), [(2, ["its site or folder"]), (1, [])])
def test_labels_set_a_site_weight_that_is_reported_as_a_reason(site_count, expected):
    documents = pdf_rows.make_frame([pdf_rows.make_document("same", True)] * 20)
    ranker, weights = fit_ranker(
        compute_features(documents), positives=[0, 2], negatives=[1, 3], site_ranks=np.arange(20) % site_count
    )
    scores, terms = ranker.predict_scores(weights, 20), ranker_features.select_readable_terms(documents[:1])[:0]
    assert (scores[18] > scores[19] + 0.1) == bool(expected)
    assert ranker.explain_score(weights, 18, terms).positive == expected
    assert ranker.explain_score(weights, 19, terms).negative == expected


def test_a_label_carries_over_to_the_same_subject_in_other_words(monkeypatch):
    monkeypatch.setattr(ranker_features, "TOPIC_COUNT", 2)
    texts = ["aquifer", "borehole", "sonata"] + ["aquifer borehole", "sonata violin"] * 10
    documents = pdf_rows.make_frame([pdf_rows.make_document("same", True)] * len(texts))
    scores = predict_scores(compute_features(documents.with_columns(text=pl.Series(texts))), positives=[0])
    assert scores[1] > 2 * scores[2]


def test_unread_negatives_score_low_although_nearly_every_label_is_positive():
    documents = pdf_rows.make_documents(150)
    scores = predict_scores(compute_features(documents), positives=range(0, 120, 3), negatives=[1, 2])[120:]
    assert np.array_equal(scores > 0.5, documents["in_scope"][120:])


@pytest.mark.parametrize("texts", [["alone"], [""], ["", ""], ["same", "same"], ["one", "", "two"]])
def test_a_degenerate_corpus_gets_finite_scores(texts, tmp_path):
    documents = pdf_rows.make_documents(len(texts)).with_columns(text=pl.Series(texts))
    compute_features(documents).save(tmp_path / "features.npz")
    scores = predict_scores(Features.load(tmp_path / "features.npz"), positives=[0])
    assert np.isfinite(scores).all() and scores[0] == scores.max()


def test_the_most_frequent_terms_are_retained_and_no_pair_spans_two_documents():
    documents = pl.DataFrame({"text": ["river lake lake", "", "Lake river"], "status": "ok"})
    terms = ranker_features.hash_terms(documents, limit=3)
    names = pl.concat(map(ranker_features.select_readable_terms, documents.iter_slices(1))).unique("term")
    named = terms.join(names, on="column", how="left", maintain_order="left")
    assert named["row"].to_list() == [0, 0, 0, 2, 2, 2]
    assert named["term"].to_list() == ["river", "lake", "river lake", "lake", "river", "lake river"]
    assert named["value"].to_list() == pytest.approx([1, 1 + np.log(2), 1, 1, 1, 1])


def test_features_do_not_depend_on_the_block_size(monkeypatch):
    expected = compute_features(pdf_rows.make_documents(20))
    monkeypatch.setattr(ranker_features, "ROWS_PER_BLOCK", 7)
    features = compute_features(pdf_rows.make_documents(20))
    assert np.allclose((features.words @ expected.words.T).diagonal(), 1, atol=0.01)
    assert np.allclose(features.topics @ features.topics.T, expected.topics @ expected.topics.T, atol=0.01)
