import calendar
import hashlib

import polars as pl
import pytest

from archivesift.crawls import versions
from archivesift.crawls.version_matching import PdfText, is_copy, is_same_work
from archivesift.crawls.versions import find_superseded_versions, find_versions
from archivesift.crawls.work_identifiers import parse_work_identifiers
from archivesift.deposit.export.sensitive import BUILT_IN_RULES, find_signs
from archivesift.deposit.records.extract_metadata import describe_pdfs
from tests.builders.deposits import hash_name, make_library, make_prose, revise_text

BODY = make_prose(0, 480)
PLAN = f"Water Plan\nJune 2019\n{BODY}"


def make_texts(*pair):
    return [PdfText(text.split("\f")) for text in pair]


@pytest.mark.parametrize("word_length", range(2, 14))
def test_heading_tokens_are_complete_for_short_and_long_words(word_length):
    word = "x" * word_length
    text = PdfText([f"{word} " * 118 + "Last revised on Wednesday, 12th of September 2018 end 4 May 2020 more"])
    assert text.heading_tokens == [word] * 118 + ["end", "@4_may_2020"]


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Council agenda\nMeeting of {}\n", ("March 3, 2020", "April 7, 2020")),
        ("May 4, 2020\n{}\nDear Sir or Madam,\n", ("Acme Tools Inc.", "Birch Paper Company")),
        ("Permit No. {}\n", ("2020-114", "2020-115")),
        ("Annual Report {}\n", (2019, 2020)),
        ("Soil Survey of {} County\n", ("Adams", "Brown")),
    ],
)
def test_documents_from_one_template_are_not_versions(template, values):
    first, second = make_texts(*(template.format(value) + BODY for value in values))
    assert not is_same_work(first, second)
    assert not is_same_work(first, PdfText(second.pages, is_ocr=True))


def test_a_scan_is_a_copy_despite_ocr_errors_and_unread_pages():
    pages = [PLAN, make_prose(1), make_prose(2), make_prose(3)]
    misread = PLAN.replace("Water", "7GFP Vvater").replace("bad", "bacl")
    assert is_copy(PdfText([misread, pages[1], "", pages[3]], is_ocr=True), PdfText(pages))


@pytest.mark.parametrize(
    ("other", "is_copy_expected"),
    [
        (f"State Library\nDeposited in May 2021\f{PLAN}", True),
        (f"{make_prose('cover', 72)}\n{PLAN}", True),
        (f"{PLAN}\nDownloaded from library.example on 3 May 2021", True),
        (revise_text(PLAN), False),
        (f"{PLAN}\n{make_prose('addition', 72)}", False),
        (f"{PLAN}\nRevised May 2020", False),
        (PLAN.replace("June 2019", "May 2020"), False),
    ],
    ids=["cover sheet", "preface", "stamp", "new ending", "addition", "revision note", "new date"],
)
def test_copies_and_revisions_are_versions(other, is_copy_expected):
    for pair in (make_texts(PLAN, other), make_texts(other, PLAN)):
        assert (is_same_work(*pair), is_copy(*pair)) == (True, is_copy_expected)


def test_a_draft_whose_day_is_not_filled_in_is_a_version_of_the_release():
    draft, final = make_texts(*(f"Media release\n{day} March 2024\n{BODY}" for day in ("XX", 4)))
    assert is_same_work(draft, final)


def test_every_month_day_and_season_is_a_date_token():
    dates = [f"{name} 2020" for name in (*calendar.month_name[1:], "Spring", "Summer", "Fall", "Autumn", "Winter")]
    for date in (*dates, *(f"{name}, May 4" for name in calendar.day_name)):
        assert PdfText([date]).heading_tokens == ["@" + "_".join(date.lower().replace(",", "").split())]


def test_every_version_statement_is_left_out_of_the_heading():
    changes = ("last revised", "updated", "amended", "corrected", "modified", "reviewed", "reissued", "rev.")
    statements = [
        *(f"{change} May 2020" for change in changes),
        *(f"{label} 2.1" for label in ("Version", "Draft", "Edition", "rev", "ver.", "v")),
        *(f"{ordinal} edition" for ordinal in ("6th", "First", "Second", "Third", "Fourth", "Fifth")),
        *("Final", "Approved", "Unapproved", "Preliminary"),
    ]
    assert PdfText([", ".join([*statements, "Plan"])]).heading_tokens == ["Plan"]


def test_versions_are_found_across_batches_and_each_text_is_parsed_about_once(workspace, monkeypatch):
    library = make_library(workspace, monkeypatch)
    agendas = {f"day{day}": f"Council agenda\nMarch {day}, 2020\n{BODY}" for day in range(1, 29)}
    library.load(**agendas, revised=revise_text(agendas["day2"]))
    loaded_sha256s, read_texts = [], versions._read_texts
    monkeypatch.setattr(versions, "MAX_LOADED_TEXTS", 10)
    monkeypatch.setattr(versions, "_read_texts", lambda *args: loaded_sha256s.extend(args[1]) or read_texts(*args))
    rejected = {hash_name(f"day{day}") for day in (1, 2, 3)}
    with workspace.open_reader() as reader:
        found = find_versions(reader, library.names.keys() - rejected, among=rejected)
    assert found == {hash_name("revised"): [hash_name("day2")]}
    assert len(loaded_sha256s) < 1.5 * len(library.names)


def test_a_chapter_is_no_version_of_its_book():
    assert not is_same_work(*make_texts(PLAN, f"{PLAN}\f{make_prose(1, 1200)}"))


def test_many_versions_are_superseded_by_the_latest_non_draft(workspace, monkeypatch):
    library = make_library(workspace, monkeypatch)
    library.load(**{f"v{number}": f"Water Plan\nVersion 1.{number}\n{BODY}" for number in range(25)})
    library.load(next=f"Water Plan\nDRAFT\nVersion 2.0\n{BODY}")
    with library.workspace.open_reader() as reader:
        superseded = find_superseded_versions(reader, list(library.names))
    assert (len(superseded), set(superseded.values())) == (25, {hash_name("v24")})


@pytest.mark.parametrize(
    ("field", "first", "second", "is_conflict"),
    [
        ("file_name", "annual_2023.pdf", "annual_2024.pdf", True),
        ("file_name", "minutes-2024-03-04.pdf", "minutes-2024-04-03.pdf", True),
        ("file_name", "lettre_fevrier.pdf", "lettre_ao%C3%BBt.pdf", True),
        ("file_name", "survey-part-II.pdf", "survey-part-III.pdf", True),
        ("link_text", "First quarter", "Second quarter", True),
        ("number", "TR-17", "TR-18", True),
        ("doi", "10.1/a", "10.1/b", True),
        ("date", "2024-03", "2024-03-04", False),
        ("file_name", "minutes20240304.pdf", "minutes_2024_3_4.pdf", False),
        ("file_name", "plan%202024_v1.pdf", "Plan-2024-v2.1 (1).pdf", False),
        ("file_name", "8b290b953571a6e7.pdf", "470aa70bfb09c50d.pdf", False),
        ("file_name", "release_draft.pdf", "release_final_2024.pdf", False),
        ("link_text", "Plan 2024 (PDF, 230 KB)", "Plan 2024 (PDF, 1.2 MB)", False),
    ],
)
def test_different_numbers_identify_different_works(field, first, second, is_conflict):
    first, second = (parse_work_identifiers([(field, value)]) for value in (first, second))
    assert first.conflicts_with(second) == second.conflicts_with(first) == is_conflict


def test_a_year_in_a_file_name_conflicts_with_another_in_a_record():
    by_name = parse_work_identifiers([("file_name", "annual_2023.pdf")])
    assert by_name.conflicts_with(parse_work_identifiers([("title", "Statistics 2024")]))


def test_a_pdf_without_numbers_supersedes_neither_of_two_volumes(workspace, monkeypatch):
    library = make_library(workspace, monkeypatch)
    library.load(annual_2023=BODY, annual_2024=BODY, annual=f"{BODY}\nRevised May 2025")
    with workspace.open_reader() as reader:
        assert find_superseded_versions(reader, list(library.names)) == {}
        # A hold or a rejection still makes the other volume wait.
        assert find_versions(reader, [hash_name("annual_2024")], among=[hash_name("annual_2023")])


def test_a_corrected_record_separates_two_works(workspace, monkeypatch):
    library = make_library(workspace, monkeypatch)
    library.load(old=PLAN, new=revise_text(PLAN))
    with workspace.open_reader() as reader:
        assert len(find_superseded_versions(reader, list(library.names))) == 1
    corrections = {"sha256": list(library.names), "field": "number", "value": ["7", "8"]}
    with workspace.open_batch({"derived": "records"}) as batch:
        batch.write("record_corrections", pl.DataFrame(corrections))
    with workspace.open_reader() as reader:
        assert find_superseded_versions(reader, list(library.names)) == {}


@pytest.mark.realdata
@pytest.mark.slow
def test_real_volumes_are_separate_works_and_an_embargoed_draft_is_a_version(workspace, load, shared):
    paths = [
        shared / "data" / "government" / f"{name}.pdf"
        for name in ("annual_2023", "annual_2024", "release_draft", "release_final")
    ]
    load({path.name: path.read_bytes() for path in paths})
    sha256s = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    describe_pdfs(workspace, sha256s)
    with workspace.open_reader() as reader:
        assert find_superseded_versions(reader, sha256s) == {sha256s[2]: sha256s[3]}
        signs = find_signs(reader, pl.Series(sha256s), BUILT_IN_RULES)
    assert signs.select("sha256", "kind").rows() == [(sha256s[2], "marking")]
