import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.errors import InputError
from archivesift.memento.uris import get_uri_key
from archivesift.routing.evaluation.uri_filter import BlockList
from tests.messages import raises_error


def read_block_list(tmp_path, text):
    path = tmp_path / "blocked.txt"
    path.write_bytes(text.encode())
    return BlockList.read(path)


@pytest.mark.parametrize(
    ("entry", "uri", "is_blocked"),
    [
        ("example.com", "https://WWW.Example.com:8080/a", True),
        ("example.com", "http://shop.example.com", True),
        ("example.com", "http://notexample.com", False),
        ("example.com", "http://example.com.au/example.com", False),
        ("*.example.com  # adult", "http://a.example.com", True),
        ("0.0.0.0 example.com", "http://example.com/a", True),
        (".xxx", "http://a.xxx/b", True),
        ("bücher.de", "http://xn--bcher-kva.de/", True),
        ("http://example.com/a", "https://www.example.com/a", True),
        ("example.com/a/", "http://example.com/a/b?c", True),
        ("example.com/a/*", "http://example.com/a?b", True),
        ("example.com/a", "http://example.com/about", False),
        ("example.com/watch?v=1", "http://example.com/watch?v=1&t=2", True),
        ("example.com/watch?v=1", "http://example.com/watch?v=12", False),
    ],
)
def test_what_an_entry_blocks(tmp_path, entry, uri, is_blocked):
    assert read_block_list(tmp_path, entry).is_blocked(get_uri_key(uri)) is is_blocked


def test_a_list_saved_from_a_spreadsheet(tmp_path):
    saved = read_block_list(tmp_path, '\ufeffDomain\r\n\r\n"Example.com"\r\n# comment\r\n b.org/x \r\n')
    assert saved == read_block_list(tmp_path, "example.com\nb.org/x")


@pytest.mark.parametrize("entry", ["not a host", "*porn*", "casino", "a.com/*/b"])
def test_an_entry_that_would_block_nothing_names_its_line(tmp_path, entry):
    with raises_error(InputError, path=tmp_path / "blocked.txt", line=2):
        read_block_list(tmp_path, f"example.com\n{entry}\n")


@given(st.from_regex(r"https?://[a-z]{1,5}\.(com|co\.uk)(/[a-z/?&=]{0,8})?", fullmatch=True))
def test_a_listed_uri_blocks_itself_and_no_other_site(tmp_path, uri):
    block_list = read_block_list(tmp_path, uri)
    assert block_list.is_blocked(get_uri_key(uri))
    assert not block_list.is_blocked(get_uri_key(uri.replace("://", "://x", 1)))
