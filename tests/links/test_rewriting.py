import re
from datetime import UTC, datetime

import bibtexparser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from archivesift.errors import InputError
from archivesift.links.rewriting.annotations import ArchivedCopy, annotate_document
from archivesift.links.rewriting.copies import plan_copies
from tests.messages import raises_error

URI, ABSENT = "http://example.test/a_b", "http://example.test/absent"
URI_M = f"http://archive.test/20150101000000/{URI}"
ANNOTATIONS = {
    "html": f' data-originalurl="{URI}" data-versionurl="{URI_M}" data-versiondate="2015-01-01"',
    "markdown": f" ([archived]({URI_M}))",
    "bibtex": f"\r?\n  archiveurl = {{{URI_M}}},\r?\n  archivedate = {{2015-01-01}},",
}
PIECES = {
    "html": [f'<a href="{URI}">', f"<A\nHREF={URI}>", "</a>", "<!--", "-->", "<script>", "</script>", "&amp;", "<"],
    "markdown": [
        f"[a]({URI})",
        f"<{URI}>",
        f" {URI} ",
        "[r]",
        f"\n\n[r]: {URI}\n",
        "```",
        "> ",
        "- ",
        "# ",
        *"`*[]!\\\t",
    ],
    "bibtex": [f"@misc{{k, url = {{{URI}}}}}", f'@misc(j,note="{URI}",)', "@comment{", "@misc{x,", *'{}",%'],
}


def annotate(data, format_name, uri_m=URI_M):
    copies = {(URI, None, None): ArchivedCopy(uri_m, datetime(2015, 1, 1, tzinfo=UTC))}
    return annotate_document(data, format_name, copies, None)


@pytest.mark.parametrize("format_name", PIECES)
@given(data=st.data())
def test_only_annotations_are_added_and_a_second_run_adds_none(format_name, data):
    common_pieces = ["\n", "\r\n", "\r", "\n\n", " ", "é", "\udce9", "\0", "word", f" {ABSENT} "]
    pieces = data.draw(st.lists(st.sampled_from(PIECES[format_name] * 2 + common_pieces), max_size=20))
    original = data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"])) + "".join(pieces).encode(errors="surrogateescape")
    annotated, count = annotate(original, format_name)
    pattern = re.sub(r"[()\[\]{}]", r"\\\g<0>", ANNOTATIONS[format_name]).encode()
    assert re.subn(pattern, b"", annotated) == (original, count)
    assert annotate(annotated, format_name) == (annotated, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_markdown_link_is_followed_by_its_memento(encoding):
    template = (
        f"---\r\nurl: {URI}\r\n---\r\n# é [a]({URI}){{0}} #\r\n"
        f"> - <{URI}>{{0}} `{URI}`\r\n>   *{URI}{{0}}*, [r]{{0}}.\r\n"
        f"\r\n[b]({URI_M}) [c]({ABSENT})\r\n\r\n    {URI}\r\n\r\n[r]: {URI}\r\n"
    )
    expected = template.format(ANNOTATIONS["markdown"]).encode(encoding)
    assert annotate(template.format("").encode(encoding), "markdown") == (expected, 4)


def test_a_uri_m_cannot_inject_markup():
    uri_m, expected = 'http://archive.test/"><b>) }&lt;', "http://archive.test/%22%3E%3Cb%3E)%20%7D&lt;"
    page = LexborHTMLParser(annotate(f"<a href={URI}>A</a>".encode(), "html", uri_m)[0])
    assert page.css_first("a").attributes["data-versionurl"] == expected
    page = LexborHTMLParser(MarkdownIt().render(annotate(URI.encode(), "markdown", uri_m)[0].decode()))
    assert page.css_first("a").attributes["href"] == expected
    (entry,) = bibtexparser.parse_string(
        annotate(f"@misc{{k,url={{{URI}}}}}".encode(), "bibtex", uri_m)[0].decode()
    ).entries
    assert (entry["archiveurl"], entry["url"]) == (expected, URI)


def test_a_directory_is_copied_with_its_mementos_and_a_second_run_changes_nothing(run_lookup, archives, tmp_path):
    archive = archives.add("a", {URI: ["20150101000000"]})
    (original := tmp_path / "site" / "part" / "a.md").parent.mkdir(parents=True)
    original.write_text(text := f"<{URI}> <{ABSENT}>")
    copy, modification_times = tmp_path / "copies" / "part" / "a.md", set()
    for _ in range(2):
        files = ("--input", tmp_path / "site", "--output", tmp_path / "site" / "out.csv")
        assert run_lookup([archive], *files, "--rewrite", tmp_path / "copies").exit_code == 0
        modification_times.add(copy.stat().st_mtime_ns)
    assert copy.read_text() == f"<{URI}> ([archived]({archive.get_uri_m('20150101000000', URI)})) <{ABSENT}>"
    assert original.read_text() == text and len(modification_times) == 1


@pytest.mark.parametrize(
    ("input_name", "directory_name"),
    [
        ("site", "site"),
        ("site", "site/new"),
        ("site/a.md", "site"),
        ("site/a.md", "symlink"),
        ("site/a.md", "site/a.md"),
    ],
)
def test_a_copy_can_never_replace_an_original(tmp_path, input_name, directory_name):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "a.md").write_text(URI)
    (tmp_path / "symlink").symlink_to(tmp_path / "site")
    with raises_error(InputError, directory=tmp_path / directory_name):
        plan_copies(tmp_path / input_name, tmp_path / directory_name)
