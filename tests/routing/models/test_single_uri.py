"""The plain Python features of one URI must equal its row in a Polars frame."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.routing.features.uri_features import (
    COUNTS,
    PARTS,
    TERM_KINDS,
    RoutingVocabulary,
    compute_counts,
    split_uris,
)
from archivesift.routing.models.single_uri import SingleUriFeatures, split_uri
from tests.builders.lookups import get_fitted_router, make_synthetic_outcomes

EXACT_METHODS = ["best", "linear"]
URIS = [
    "",
    "://",
    "a",
    "HTTP://U:P@WWW.Bücher.test:80/İK?q=%20#x?y",
    "http://10.0.0.1/a\nb",
    "x.org?a=b/c",
    "https://news.example.co.uk/elections-2015/results?region=scotland",
]


@given(st.text("htp:/?#.aZé \n"))
def test_any_text_splits_the_same_alone_as_in_a_frame(text):
    assert split_uris(pl.Series([text])).row(0, named=True) == split_uri(text)


def test_one_uri_has_the_counts_of_its_row():
    features = SingleUriFeatures(list(COUNTS), ())
    assert [tuple(features.compute_counts(split_uri(uri))) for uri in URIS] == compute_counts(
        split_uris(pl.Series(URIS))
    ).rows()


@pytest.mark.parametrize("kind", TERM_KINDS)
@pytest.mark.parametrize("part", PARTS)
def test_one_uri_has_the_terms_of_its_row(kind, part):
    vocabulary, matrix = RoutingVocabulary.fit_transform(split_uris(pl.Series(URIS)), kind, part)
    features = SingleUriFeatures((), [vocabulary])
    assert [features.find_term_indices(split_uri(uri)) for uri in URIS] == list(map(sorted, matrix.tolil().rows))


@pytest.mark.parametrize("kind", TERM_KINDS)
@pytest.mark.parametrize("uris", [URIS, ["http://aaaaaaaaa.org/aa/aa"], [""], []])
def test_summed_weights_equal_the_matrix_product(kind, uris):
    vocabulary, _ = RoutingVocabulary.fit_transform(split_uris(pl.Series([*URIS, "aaaaaaaa.org/aa"])), kind)
    parts, weights = split_uris(pl.Series(uris, dtype=pl.String)), np.arange(len(vocabulary) * 2.0).reshape(-1, 2)
    assert np.array_equal(vocabulary.sum_weights(parts, weights), vocabulary.transform(parts) @ weights)


@pytest.mark.parametrize("method", EXACT_METHODS)
def test_one_uri_gets_exactly_its_row_of_a_batch(method):
    router, uris = get_fitted_router(method).router, make_synthetic_outcomes("test").uris["uri_r"]
    assert np.array_equal(router.predict_few(uris.to_list()), router.predict(uris))
    assert np.array_equal([router.predict_one(uri) for uri in uris], router.predict(uris))


@pytest.mark.parametrize("method", EXACT_METHODS)
@given(st.sampled_from(["", "http://", "HTTP://www.synthetic-harbour-0.com"]), st.text("/?#:.@-_%=$[]0aZİü \n"))
def test_any_text_gets_probabilities(method, prefix, suffix):
    router = get_fitted_router(method).router
    row = router.predict_one(prefix + suffix)
    assert np.array_equal(row, router.predict(pl.Series([prefix + suffix]))[0])
    assert ((row > 0) & (row <= 1)).all()
