import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.links.reading.dates import AMBIGUOUS_DATE, UNREADABLE_DATE, parse_cited_date
from archivesift.links.reading.finder import find_cell_links, find_links
from archivesift.links.reading.pdf import read_pdf_pages
from archivesift.memento.uris import is_valid_uri

URI = "http://example.test/annual.pdf"
DOI = "https://doi.org/10.5555/coast.2021"


@pytest.mark.parametrize(
    ("cell", "expected_uri", "expected_cleanings"),
    [
        (f"{URI}.", URI, "punctuation"),
        (f"<{URI}>", URI, "punctuation"),
        (f"({URI}),", URI, "punctuation"),
        (f"“{URI}”", URI, "punctuation"),
        ("(example.test/annual.pdf).", URI, "punctuation"),
        (f"{URI}?a=1&amp;amp;b=2&copy=3", f"{URI}?a=1&b=2&copy=3", "entities"),
        ("http://exam\u200bple.test/annual.pdf", URI, "invisible_characters"),
        ("http://example.test/an\xadnual.pdf", URI, "hyphenation"),
        ("http:\n//example.test/annual.pdf", URI, "line_break"),
        ("http://example.test/\u02dcﬁ\u2010x", "http://example.test/~fi-x", "typography"),
        ("http://example.test/a\\_b", "http://example.test/a_b", "escapes"),
        ("http://example.test/ann\nual.pdf", URI, "line_break"),
        ("http://example.test/rep\norts", "http://example.test/reports", "line_break"),
        ("http://example.test/annual report.pdf", "http://example.test/annual%20report.pdf", "spaces"),
        (f"See Holt, Tides 4, {URI} (last visited Mar. 4, 2015)", URI, "surrounding_text"),
        (f"{URI}\nAccessed 4/3/2015", URI, "surrounding_text"),
        (f"https://login.ezproxy.uni.test/login?url={URI}", URI, "proxy"),
        ("https://ezp.uni.test/login?qurl=http%3A%2F%2Fexample.test%2Fannual.pdf", URI, "proxy"),
        ("https://www-jstor-org.ezproxy.uni.test/stable/1", "https://www.jstor.org/stable/1", "proxy"),
        ("http://www.jstor.org.uni.idm.oclc.org/stable/1", "http://www.jstor.org/stable/1", "proxy"),
        ("https://doi-org.proxy.uni.test/10.5555/coast.2021", DOI, "proxy"),
        ("doi: 10.5555/coast.2021", DOI, "doi"),
        ("10.5555/coast.2021", DOI, "doi"),
        ("http://dx.doi.org/10.5555%2Fcoast.2021", DOI, "doi"),
        (f"https://web.archive.org/web/2015/{URI}", URI, "memento"),
        (f"https://archive.test/all/20150101000000id_/{URI}", URI, "memento"),
    ],
)
def test_a_cell_is_cleaned_and_the_cleaning_is_reported(cell, expected_uri, expected_cleanings):
    (match,) = find_cell_links(cell)
    assert (match.link.uri_r, " ".join(match.link.cleanings)) == (expected_uri, expected_cleanings)


@pytest.mark.parametrize(
    "uri",
    [
        "http://example.test/a%2Fb?x=1%262",
        "http://example.test/wiki/Tide_(sea)",
        "http://example.test/wiki/Harbour_Inc.",
        "http://example.test/20150101000000/report.pdf",
        "http://example.test/go?to=http://other.test/",
        "http://example.test/?ids=1|2",
        "http://example.test/search?q=Tides+and+Trade.",
        "http://example.test/search?",
        "http://example.test/a,b;c",
        "http://my-app.proxy.example.test/",
        "http://bücher.test/é",
        "http://127.0.0.1:8080/",
        DOI,
    ],
)
def test_a_clean_uri_is_unchanged(uri):
    assert [match.link[:3] for match in find_cell_links(uri)] == [(uri, None, ())]


@pytest.mark.parametrize(
    "cell",
    ["Id.", "Id. at 4", "N/A", "n.d.", "TBD", "-", "12.5", "tides.pdf", "mailto:a@b.org", "a@b.org", "http://", "www."],
)
def test_a_placeholder_is_not_a_link(cell):
    assert find_cell_links(cell) == []


@pytest.mark.parametrize("separator", [" ", "\n", ";", ", ", " and ", "|"])
def test_a_cell_can_have_two_links(separator):
    links = [match.link for match in find_cell_links(f"{URI}#page=12{separator}{DOI}")]
    assert [link[:2] for link in links] == [(URI, "page=12"), (DOI, None)]


@given(
    st.lists(st.from_regex(r"https?://[a-z]{1,8}\.test(/[a-z0-9_%~-]{0,5}[a-z0-9]){0,3}", fullmatch=True), max_size=4),
    st.sampled_from(["{}", "({}).", "<{}>,", 'see "{}";', "[{}]", "_{}_", "**{}**", "voir « {} »"]),
)
def test_every_link_in_prose_is_found_at_its_position(uris, template):
    text = " and ".join(map(template.format, uris))
    assert [(text[start:end], link.uri_r) for start, end, link in find_links(text)] == [(uri, uri) for uri in uris]


@given(
    st.lists(st.sampled_from(["http://", "www.", "a.org", "doi:", "10.5555/", *"/\n.()#%\\@"]) | st.text(max_size=3))
)
def test_any_text_gives_valid_links_that_do_not_overlap(pieces):
    text, previous_end = "".join(pieces), 0
    for start, end, link in find_cell_links(text):
        assert previous_end <= start < end <= len(text) and is_valid_uri(link.uri_r) and "#" not in link.uri_r
        previous_end = end


@pytest.mark.parametrize("unit", ["http://", "a.", "www.", ")", "http://a.test/-\n", "doi:", "/", "=|"])
def test_time_is_linear_in_repetitive_text(unit):
    start_seconds = time.process_time()
    find_cell_links("http://a.test/" + unit * (60_000 // len(unit)))
    assert time.process_time() - start_seconds < 2


def test_a_pdf_page_gives_each_link_once_whether_in_text_or_in_an_annotation():
    text = (
        f"See http://example.test/an-\nnual.pdf (accessed 4 March 2015), and www.example.test/\nfees.html.\n{DOI}\nNext"
    )
    citations = read_pdf_pages([("", []), (text, [URI, URI, "mailto:a@b.org", "http://other.test/."])])
    assert [(citation.link.uri_r, citation.location, citation.date) for citation in citations] == [
        (URI, "page 2", "4 March 2015"),
        ("http://www.example.test/fees.html", "page 2", None),
        (DOI, "page 2", None),
        ("http://other.test/", "page 2", None),
    ]


def test_a_hyphen_at_a_line_end_is_removed_only_from_a_word_of_the_document():
    pages = [("The annual report", []), ("http://example.test/an-\nnual.pdf and http://example.test/in-\nnotes", [])]
    assert [citation.link.uri_r for citation in read_pdf_pages(pages)] == [URI, "http://example.test/in-notes"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("March 2015", (2015, 3, 1)),
        ("Sept. 2015", (2015, 9, 1)),
        ("03/2015", (2015, 3, 1)),
        ("2015-03", (2015, 3, 1)),
        ("2015", (2015, 1, 1)),
        ("(last visited Mar. 4, 2015)", (2015, 3, 4)),
        ("[Accessed 4th March 2015].", (2015, 3, 4)),
        ("cited 2015 Mar 4", (2015, 3, 4)),
        ("accessed 25/03/2015", (2015, 3, 25)),
    ],
)
def test_a_cited_date_is_parsed(text, expected):
    assert parse_cited_date(text, None) == (datetime(*expected, tzinfo=UTC), None)


def test_an_unusable_date_has_a_reason():
    assert parse_cited_date("February 30, 2015", None) == (None, UNREADABLE_DATE)
    assert parse_cited_date("accessed 01/02/2015", None) == (None, AMBIGUOUS_DATE)
