import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.memento import uris


@pytest.mark.parametrize(
    "variant",
    [
        *("http://bücher.test", "https://www.bücher.test/", "HTTP://BÜCHER.TEST:80/#top", "bücher.test"),
        *("https://xn--bcher-kva.test:443", "http://b%C3%BCcher.test./", "http://reader@bücher.test"),
    ],
)
def test_variants_share_a_key(variant):
    assert uris.get_uri_key(variant) == "xn--bcher-kva.test/"


def test_what_changes_the_resource_changes_the_key():
    others = ["a.test/x", "a.test/X", "a.test/x/", "a.test/x?1", "a.test:81/x", "www2.a.test/x", "a.test/x%2F"]
    assert len({uris.get_uri_key(uri) for uri in others}) == len(others)


@pytest.mark.parametrize(
    ("uri_r", "domain"),
    [
        ("http://www3288.com/", "www3288.com"),
        ("http://www.com/", "www.com"),
        ("http://news.bbc.co.uk/", "bbc.co.uk"),
        ("http://192.0.2.1:8080/", "192.0.2.1"),
        ("http://[2001:DB8:0::1]/", "[2001:db8::1]"),
        ("http://i❤.ws/", "xn--i-7iq.ws"),
    ],
)
def test_registered_domains(uri_r, domain):
    assert uris.get_domain(uri_r) == domain


@pytest.mark.parametrize(
    "text",
    [
        *("", "two words", "word", "http://", "http://a.test:port/", "http://a.test:70000/", "http://a..test/"),
        *("http://[::/", "http://1.2.3.999/", "mailto:me@a.test", "dns:a.test", "http://a.test/\n", "file:///x"),
        "http://a.test/" + "x" * uris.MAX_URI_CHARACTERS,
    ],
    ids=lambda text: repr(text[:24]),
)
def test_an_invalid_uri_raises_nothing(text):
    assert not uris.is_valid_uri(text)
    assert uris.describe_uris(pl.Series([text])).row(0) == (None, None, None)


def test_only_a_uri_encoded_as_a_whole_is_unwrapped_and_only_once():
    raw_uris = ["http%3A%2F%2Fa.test%2F100%2525.pdf", "http://a.test/a%2Fb?x=1%262"]
    unwrapped = ["http://a.test/100%25.pdf", raw_uris[1]]
    assert list(map(uris.unwrap_uri, raw_uris)) == uris.unwrap_uris(pl.Series(raw_uris)).to_list() == unwrapped


URI_FRAGMENTS = [
    "http://",
    "HTTPS://",
    "//",
    "www.",
    "a",
    "ü",
    ".test",
    ".",
    ":80",
    ":",
    "@",
    "/",
    "?",
    "#",
    "%41",
    " ",
    "1",
]


@given(st.lists(st.lists(st.sampled_from(URI_FRAGMENTS), max_size=7).map("".join), min_size=1, max_size=30))
def test_a_column_is_read_as_its_uris_are_one_by_one(texts):
    expected = [(uris.get_uri_key(text), uris.get_host(text), uris.get_domain(text)) for text in texts]
    assert uris.describe_uris(pl.Series(texts)).rows() == expected
