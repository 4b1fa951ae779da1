import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from archivesift.documents.features.examples import get_labels
from archivesift.documents.models.best.classifier import BestClassifier
from archivesift.documents.models.best.prior_blend import HeldOut, PriorBlend, fit_policy_share
from archivesift.documents.models.best.reasons import BLOCK_TOTAL_DESCRIPTIONS
from archivesift.documents.search.policy import CollectingPolicy, Topics
from archivesift.store.registry import pack_state, unpack_files
from tests.builders.pdf_rows import few_trees, make_document, make_documents, make_frame  # noqa: F401

IS_IN_SCOPE = np.arange(120) % 3 == 0
TARGETS, SITES = np.where(IS_IN_SCOPE, 1.0, -1.0), np.arange(120) // 20
NOISE = np.random.default_rng(0).normal(scale=0.3, size=120)
SIMILARITIES = HeldOut(np.full(120, 0.8), np.full(120, 0.2))
POLICY = CollectingPolicy(Topics([], ["groundwater", "aquifer"]), Topics([], []))


def fit_blend(site_margins, priors, sites=SITES):
    return PriorBlend.fit(HeldOut(TARGETS, site_margins), SIMILARITIES, priors, IS_IN_SCOPE, sites)


def make_site(site, subject, count=12):
    """Return PDFs whose other words occur on no other site. Those in scope mention `subject`."""
    endings = [subject, "x" * len(subject), "x" * len(subject)]
    texts = (f"{site}{'abc'[n % 3]} {site} " * 20 + f"{endings[n % 3]} " * 3 for n in range(count))
    return make_frame(make_document(f"{site}{n}", n % 3 == 0, text=text, site=site) for n, text in enumerate(texts))


def test_the_prior_has_more_weight_if_the_model_fails_on_held_out_sites():
    priors = TARGETS / 2 + NOISE[::-1]
    assert fit_blend(NOISE, priors).max_weight > fit_blend(TARGETS + NOISE, priors).max_weight + 0.2


@pytest.mark.parametrize("sites", [SITES, None])
def test_a_prior_that_the_labels_contradict_has_no_weight(sites):
    assert fit_blend(NOISE, -TARGETS, sites).max_weight == 0


def test_without_sites_a_prior_that_agrees_with_the_labels_has_a_third_of_the_weight():
    assert fit_blend(TARGETS, TARGETS, None).max_weight == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("policy_sign", "publication_sign", "expected_share"), [(1, 1, 0.5), (1, -1, 1), (-1, 1, 0), (-1, -1, 0)]
)
def test_the_policy_shares_the_prior_by_its_agreement_with_the_labels(policy_sign, publication_sign, expected_share):
    assert fit_policy_share(policy_sign * TARGETS, publication_sign * TARGETS, IS_IN_SCOPE) == expected_share


def test_the_weight_falls_from_the_similarity_across_sites_to_that_within_them():
    blend = fit_blend(TARGETS, TARGETS, None)
    adjustments = blend.compute_adjustments(np.zeros(5), np.ones(5), np.array([0, 0.2, 0.5, 0.8, 1]))
    assert adjustments == pytest.approx(np.array([1, 1, 0.5, 0, 0]) / 3)


@pytest.mark.parametrize("sites", [["alpha"], ["alpha", "beta"], ["alpha", "beta", "gamma", "delta"]])
def test_the_policy_ranks_a_new_site_on_a_subject_that_no_label_has(sites):
    examples, new = pl.concat(make_site(site, "groundwater") for site in sites), make_site("omega", "aquifer")
    classifier = BestClassifier(policy=POLICY).fit(examples, get_labels(examples))
    restored = BestClassifier.from_state(unpack_files(pack_state(classifier.to_state())))
    prediction = restored.predict_with_reasons(new)
    assert np.array_equal(prediction.scores, classifier.predict_scores(new))
    assert roc_auc_score(get_labels(new), prediction.scores) == 1
    assert roc_auc_score(get_labels(new), BestClassifier().fit(examples, get_labels(examples)).predict_scores(new)) < 1
    weights = [{entry["reason"]: entry["weight"] for entry in reasons} for reasons in prediction.reasons]
    assert [row[BLOCK_TOTAL_DESCRIPTIONS["policy"]] > 0 for row in weights] == get_labels(new).tolist()


def test_held_out_scores_show_that_words_of_one_site_do_not_transfer():
    examples = pl.concat(make_site(site, "") for site in ("alpha", "beta", "gamma", "delta"))
    classifier = BestClassifier().fit(examples, get_labels(examples))
    by_cluster, by_site = (classifier.get_held_out_scores(by_site=by_site) for by_site in (False, True))
    assert roc_auc_score(get_labels(examples), by_cluster) > 0.95
    assert roc_auc_score(get_labels(examples), by_site) < 0.7


def test_held_out_scores_do_not_leak_labels_without_signal():
    examples = make_documents(240, signal=0).with_columns(url=pl.format("https://a.example/{}", "sha256"))
    classifier = BestClassifier().fit(examples, get_labels(examples))
    assert roc_auc_score(get_labels(examples), classifier.get_held_out_scores()) < 0.6
