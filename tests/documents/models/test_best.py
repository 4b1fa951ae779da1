import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import estimator_checks

from archivesift.crawls.extraction.structure import FEATURE_NAMES
from archivesift.documents.features.examples import get_labels
from archivesift.documents.features.numeric_features import TRAITS
from archivesift.documents.features.terms import count_terms
from archivesift.documents.models.best import ridge, stacking
from archivesift.documents.models.best.classifier import BestClassifier
from archivesift.documents.models.best.large_pdf_calibration import LargePdfCalibration
from archivesift.documents.models.best.ridge import ColumnBlock
from archivesift.store.registry import pack_state, unpack_files
from tests.builders.pdf_rows import CLASS_WORDS, make_document, make_documents, make_frame


def fit_classifier(examples, **options):
    return BestClassifier(**options).fit(examples, get_labels(examples))


def compute_auc(classifier, unseen):
    return roc_auc_score(get_labels(unseen), classifier.predict_scores(unseen))


def choose_by_class(is_in_scope, positive_value, negative_value):
    return pl.when(is_in_scope).then(pl.lit(positive_value)).otherwise(pl.lit(negative_value))


@pytest.fixture(scope="module")
def model():
    return fit_classifier(make_documents(45))


@pytest.fixture(scope="module")
def unseen():
    return make_documents(60, prefix="unseen")


def count_text_terms(text, kind):
    [entries] = count_terms(make_frame([make_document("a", True, text=text)]), kind).to_list()
    return {entry["term"]: entry["value"] for entry in entries}


def test_words_are_lowercased_counted_and_normalized():
    counted = count_text_terms("Table 12 table", "words")
    assert set(counted) == {"table", "00", "table 00", "00 table"}
    assert counted["table"] / counted["00"] == pytest.approx(1 + np.log(2))
    assert sum(value**2 for value in counted.values()) == pytest.approx(1)


def test_shapes_keep_the_pattern_of_a_citation():
    assert {"Aa , A", "( 0000 )"} <= set(count_text_terms("Smith, J. (1999)", "shapes"))


def test_scripts_without_spaces_are_read_a_character_at_a_time():
    assert "報 告" in count_text_terms("年次報告", "words")


def test_both_ends_of_a_long_text_are_read():
    counted = count_text_terms("first " + "filler " * 5000 + "middle " + "filler " * 5000 + "last", "words")
    assert {"first", "last"} <= set(counted)
    assert "middle" not in counted


def test_every_structural_feature_but_the_file_size_is_a_trait():
    assert set(FEATURE_NAMES) - set(TRAITS) == {"fileSize"}


def test_held_out_margins_equal_a_refit_without_the_group():
    rng = np.random.default_rng(0)
    block = ColumnBlock(rng.normal(size=(12, 5)), np.ones(12, dtype=bool))
    targets, groups = np.sign(rng.normal(size=12)), np.array([0, 0, 0, *range(1, 10)])
    solution = ridge.Ridge({"x": block}, targets > 0, groups, seed=0).solve({"x": 1.0}, targets, penalty=0.3)
    design = np.column_stack([block.matrix - block.matrix.mean(axis=0), np.ones(12)])

    def refit(rows):
        return design @ np.linalg.solve(design[rows].T @ design[rows] + 0.3 * np.eye(6), design[rows].T @ targets[rows])

    assert solution.linear.predict_margins({"x": block}) == pytest.approx(refit(groups >= 0))
    for group in 0, 5:
        assert solution.held_out[groups == group] == pytest.approx(refit(groups != group)[groups == group])


def test_block_weights_add_to_those_of_the_base():
    rng = np.random.default_rng(0)
    block, targets = ColumnBlock(rng.normal(size=(20, 3)), np.ones(20, bool)), np.tile([1.0, -1.0], 10)
    solver = ridge.Ridge({"x": block}, targets > 0, np.arange(20), seed=0)
    summed = solver.solve({"x": 0.8}, targets, penalty=5, base=solver.solve({"x": 0.2}, targets, penalty=5))
    assert summed.linear.weights["x"] == pytest.approx(solver.solve({"x": 1}, targets, penalty=5).linear.weights["x"])


@pytest.mark.parametrize(("predictive_block", "expected_weight"), [("kinds", 1.0), ("words", 0.2)])
def test_the_kinds_gain_weight_only_if_they_predict_held_out_sites(predictive_block, expected_weight):
    rng, targets = np.random.default_rng(0), np.tile([1.0, -1.0], 20)
    matrices = {name: rng.normal(scale=0.1, size=(40, 60)) for name in ("kinds", "words")}
    matrices[predictive_block][:, 0] = targets / 2
    blocks = {name: ColumnBlock(matrix, np.ones(40, bool)) for name, matrix in matrices.items()}
    solver = ridge.Ridge(blocks, targets > 0, np.arange(40), seed=0, sites=np.arange(40) // 10)
    solution = stacking.select_blocks_forward(solver, {"words": 1.0, "kinds": 0.2}, {}, targets)
    assert solution.block_weights == {"words": 1.0, "kinds": expected_weight}


def test_it_learns_from_words(model, unseen):
    assert compute_auc(model, unseen) > 0.98


def test_auc_is_near_half_without_signal():
    assert (
        0.35
        < compute_auc(fit_classifier(make_documents(60, signal=0)), make_documents(300, prefix="unseen", signal=0))
        < 0.65
    )


def test_many_labels_are_fitted_in_parts(monkeypatch, model, unseen):
    monkeypatch.setattr(ridge, "MAX_ROWS_SOLVED", 16)
    in_parts = fit_classifier(make_documents(45))
    assert compute_auc(in_parts, unseen) > 0.98
    assert not np.array_equal(in_parts.predict_scores(unseen), model.predict_scores(unseen))


@pytest.mark.parametrize("is_garbled", [False, True])
def test_documents_without_text_are_scored_from_their_layout(is_garbled):
    def make_scans(prefix):
        rows = make_documents(45, prefix=prefix, status="no_text", is_garbled=is_garbled, text="#$% &!" * is_garbled)
        return rows.with_columns(page_width=choose_by_class("in_scope", 612.0, 792.0))

    assert compute_auc(fit_classifier(make_scans("old")), make_scans("new")) > 0.98


def test_metadata_is_selected_only_if_it_lowers_the_loss(model):
    def make_titled(prefix):
        return make_documents(45, prefix=prefix, signal=0).with_columns(
            creator=choose_by_class("in_scope", "LaTeX", "Word")
        )

    assert compute_auc(fit_classifier(make_titled("old")), make_titled("new")) > 0.95
    assert "metadata" not in model.stack_.linear.weights


def add_urls(rows):
    directory = choose_by_class("in_scope", "publications", "meetings")
    return rows.with_columns(url=pl.format("https://town.example/{}/{}.pdf", directory, "name"))


def test_url_words_are_learnt_and_appear_in_reasons():
    classifier = fit_classifier(add_urls(make_documents(45, signal=0)))
    new = add_urls(make_documents(60, prefix="new", signal=0))
    assert compute_auc(classifier, new) > 0.95
    assert ("url", "publications") in [
        (entry["kind"], entry["reason"]) for entry in classifier.predict_with_reasons(new).reasons[0]
    ]


def test_a_pdf_without_a_url_scores_as_if_no_pdf_had_one(model, unseen):
    assert fit_classifier(add_urls(make_documents(45))).predict_scores(unseen) == pytest.approx(
        model.predict_scores(unseen)
    )


def test_having_a_url_is_no_evidence(unseen):
    only_positives = make_documents(45).with_columns(
        url=choose_by_class("in_scope", "https://town.example/files/a.pdf", None)
    )
    classifier = fit_classifier(only_positives)
    crawled = unseen.with_columns(url=pl.lit("https://town.example/files/a.pdf"))
    assert classifier.predict_scores(crawled) == pytest.approx(classifier.predict_scores(unseen))


def test_the_label_files_columns_are_not_features(model, unseen):
    relabelled = unseen.with_columns(in_scope=~pl.col("in_scope"), site=pl.lit("x"), is_random=True)
    assert np.array_equal(model.predict_scores(relabelled), model.predict_scores(unseen))


def test_reasons_name_the_class_words_and_neighbours_share_the_class(model, unseen):
    prediction = model.predict_with_reasons(unseen)
    for is_in_scope, reasons, similar in zip(get_labels(unseen), prediction.reasons, prediction.similar, strict=True):
        words = [reason["reason"] for reason in reasons if reason["kind"] == "word"]
        assert set(words[0 if is_in_scope else -1].split()) & set(CLASS_WORDS[is_in_scope])
        assert len(similar) == 3
    agreement = [similar[0]["in_scope"] for similar in prediction.similar] == get_labels(unseen)
    assert agreement.mean() > 0.85


def test_a_labelled_document_is_not_its_own_neighbour(model):
    first = make_documents(1)
    assert first["sha256"][0] not in [entry["sha256"] for entry in model.predict_with_reasons(first).similar[0]]


def test_predictions_are_independent_of_serialization_and_batch(model, unseen):
    restored = BestClassifier.from_state(unpack_files(pack_state(model.to_state())))
    assert np.array_equal(restored.predict_scores(unseen), model.predict_scores(unseen))
    assert restored.predict_with_reasons(unseen).reasons == model.predict_with_reasons(unseen).reasons
    assert restored.predict_scores(unseen[7:8])[0] == pytest.approx(model.predict_scores(unseen)[7], abs=1e-12)


def test_a_refit_is_identical(model, unseen):
    examples = make_documents(45)
    assert np.array_equal(
        clone(model).fit(examples, get_labels(examples)).predict_scores(unseen), model.predict_scores(unseen)
    )


@pytest.mark.parametrize(
    "check", ["no_attributes_set_in_init", "parameters_default_constructible", "get_params_invariance", "set_params"]
)
def test_scikit_learns_checks_that_need_no_numeric_matrix(check):
    getattr(estimator_checks, f"check_{check}")("BestClassifier", BestClassifier())


def test_link_words_are_selected_if_predictive_and_missing_ones_contribute_zero(model, unseen):
    linked = choose_by_class(pl.col("in_scope"), "Annual report", "Meeting papers").alias("link_text")
    classifier = fit_classifier(make_documents(45, signal=0).with_columns(linked))
    assert compute_auc(classifier, make_documents(30, prefix="new", signal=0).with_columns(linked)) > 0.95
    assert "links" not in model.stack_.linear.weights
    assert not classifier.stack_.linear.compute_contribution("links", classifier._build_blocks(unseen)["links"]).any()


def test_large_pdf_scores_are_shrunk_only_if_the_model_fails_on_new_sites(model, unseen):
    larger = unseen.with_columns(size_bytes=10**7)
    assert model.predict_scores(larger) == pytest.approx(model.predict_scores(unseen))
    sites = ["alpha", "beta", "gamma", "delta", "kappa", "sigma"]
    by_site = make_frame(
        make_document(f"{site}{n}", index < 2, text=f"{site} " * 9 + str(n), site=site)
        for index, site in enumerate(sites)
        for n in range(6)
    )
    classifier = fit_classifier(by_site)
    baseline, larger = (classifier.predict_scores(by_site.with_columns(size_bytes=size)) for size in (9000, 10**7))
    assert np.ptp(larger) < 0.8 * np.ptp(baseline)


def test_large_pdf_margins_are_never_amplified():
    is_in_scope, noise = np.arange(60) % 2 == 0, np.random.default_rng(0).normal(size=60)
    calibration = LargePdfCalibration.fit(np.ones(60), is_in_scope + noise, is_in_scope + noise / 9, is_in_scope)
    assert np.array_equal(calibration.adjust_margins(noise, np.full(60, 2)), noise)
