import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from archivesift.errors import InputError
from archivesift.memento.uris import get_domain, is_valid_uri
from archivesift.routing.features.uri_features import RoutingVocabulary, compute_counts, parse_site, split_uris
from archivesift.routing.prediction.predict import are_valid
from tests.messages import raises_error

TABLE_4 = split_uris(pl.Series(["http://www.dailymail.co.uk/science-tech/index.html"]))


def extract_terms(kind, part):
    return set(RoutingVocabulary.fit_transform(TABLE_4, kind, part)[0].terms)


def test_counts_are_those_of_the_papers_example():
    counts = compute_counts(TABLE_4).row(0, named=True)
    assert len(counts) == 44
    assert [counts[name] for name in ("len(uri)", "len(host)", "count(., uri)", "count(., path)")] == [50, 19, 4, 1]


def test_terms_are_those_of_the_papers_example():
    assert extract_terms("suffix", "uri") == {"co.uk"}
    assert extract_terms("3-gram", "host") == {"www", "dai", "ail", "ily", "lym", "yma", "mai"}
    assert extract_terms("5-gram", "path") == {"scien", "cienc", "ience", "index"}
    assert extract_terms("token", "uri") == {"www", "dailymail", "co", "uk", "science", "tech", "index", "html"}


def test_tokens_have_two_to_ten_characters():
    parts = split_uris(pl.Series(["http://a.org/ab/abcdefghij/abcdefghijk"]))
    assert RoutingVocabulary.fit_transform(parts, "token", "path")[0].terms.to_list() == ["ab", "abcdefghij"]


def test_a_matrix_marks_known_terms_once_and_ignores_the_rest():
    vocabulary = RoutingVocabulary("token", "path", pl.Series(["news", "blog"]))
    parts = split_uris(pl.Series(["http://a.org/blog/blog/x1", "http://news.org/", "http://a.org/NEWS"]))
    assert vocabulary.transform(parts).toarray().tolist() == [[0, 1], [0, 0], [1, 0]]


def test_an_unknown_term_kind_is_rejected():
    with raises_error(InputError, kind="trigram"):
        RoutingVocabulary.fit_transform(TABLE_4, "trigram")


HOSTS = st.lists(st.sampled_from(["www", "bbc", "co", "uk", "blogspot", "com", "", "-", "7", "Ü"]), max_size=5)


@given(HOSTS.map(".".join), st.text("/?#a %\x00é", max_size=4))
def test_the_fast_path_for_canonical_hosts_matches_the_parser(host, suffix):
    assert are_valid(pl.Series([f"http://{host}{suffix}"])).item() == is_valid_uri(f"http://{host}{suffix}")
    assert parse_site(host)[1] == (get_domain(f"http://{host}") or "")
