import gzip
import io
from datetime import datetime

import polars as pl
import pytest

from archivesift.errors import InputError, TrainingDataError
from archivesift.files.containers import UnpackingError
from archivesift.messages import SetOption
from archivesift.routing.loading import dump_files
from archivesift.routing.loading.load import count_invalid_uris
from archivesift.store.checks import run_checks
from tests.builders.packing import make_tar, make_workbook
from tests.messages import assert_message, get_error


def make_table(*rows, header="uri_r,archive_id,memento_count,polled_at"):
    return "\n".join([header, *(f"http://{row[0]}.test/{row[1:]}" for row in rows)])


HITS = make_table("a,ia,2,2020-01-01", "a,pt,1,2020-01-01", "b,ia,1,2020-01-01", "c,,0,2020-01-01")
FRAME = pl.read_csv(HITS.encode(), try_parse_dates=True)
FRAME.write_parquet(PARQUET := io.BytesIO())
FORMATS = {
    "csv": HITS,
    "gzip": gzip.compress(HITS.encode()),
    "parquet": PARQUET.getvalue(),
    "json lines": FRAME.write_ndjson(),
    "workbook in a tar": make_tar({"x": make_workbook([FRAME.columns, *FRAME.rows()])}),
    "typed by hand": make_table(
        *("a;Internet Archive;2,0;1 Jan 2020", "a;arquivo.pt;1;01/01/2020", "b;IA;1;20200101", "c;NULL;;1.1.2020"),
        header="Cache export\n\nURL;Archive;Mementos;Polled",
    ),
}


@pytest.mark.parametrize("form", FORMATS)
def test_absent_pairs_are_misses_in_every_format(form, save, load, outcomes, workspace):
    load(save("misleading.link", FORMATS[form]))
    assert outcomes() == {"a": "+ia +pt", "b": "+ia -pt", "c": "-ia -pt"}
    holdings = workspace.query("select memento_count, polled_at from holdings order by uri_r, archive_id")
    assert holdings.rows() == [(count, datetime(2020, 1, 1)) for count in (2, 1, 1)]


def test_a_dump_says_nothing_of_an_archive_with_no_hit_in_it(save, load, outcomes):
    load(save("1", make_table("a,pt,1,2020-01-01")), save("2", make_table("a,ia,1,2021-01-01", "b,ia,1,2021-01-01")))
    assert outcomes() == {"a": "+ia +pt", "b": "+ia"}


@pytest.mark.parametrize("step", [1, -1])
def test_a_newer_poll_supersedes_whichever_is_loaded_first(step, save, load, outcomes, workspace):
    newer = make_table("a,ia,5,2021-01-01", "b,,0,2021-01-01", "c,pt,1,2021-01-01")
    load(*[save("old", HITS), save("new", newer)][::step])
    assert outcomes() == {"a": "+ia -pt", "b": "-ia -pt", "c": "-ia +pt"}
    assert workspace.query("select memento_count from holdings order by uri_r").to_series().to_list() == [5, 1]


def test_a_dump_of_misses_alone_answers_for_the_datasets_archives(save, load, outcomes):
    load(save("old", HITS), save("new", make_table("a,,0,2021-01-01", "d,,0,2021-01-01")))
    assert outcomes() == {"a": "-ia -pt", "b": "+ia -pt", "c": "-ia -pt", "d": "-ia -pt"}


def test_rows_of_one_table_do_not_supersede_each_other(save, load, outcomes):
    load(save("dump", make_table("a,ia,1,2020-01-01", "a,pt,1,2020-01-05")))
    assert outcomes() == {"a": "+ia +pt"}


def test_with_explicit_misses_an_error_or_absent_row_is_unknown(save, load, outcomes):
    rows = ("a,ia,hit", "a,pt,miss", "b,ia,error", "b,pt,hit", "c,ia,miss", "d,ia,error")
    load(save("dump", make_table(*rows, header="uri_r,archive_id,outcome")))
    assert outcomes() == {"a": "+ia -pt", "b": "+pt", "c": "-ia"}


def test_a_table_for_one_archive_needs_no_archive_column(save, load, outcomes):
    load(save("old", HITS))
    load(save("pt", make_table("a,0", "d,3", header="url,captures")), archive="pt")
    assert outcomes() == {"a": "+ia -pt", "b": "+ia -pt", "c": "-ia -pt", "d": "+pt"}


def test_invalid_rows_are_rejected_and_imply_no_misses(save, load, outcomes, workspace):
    rows = ("a,ia,1,", "a,pt,many,", "b,pt,1,", "c,ia,1,someday", "d,ia,1,2999-01-01", "e,,2,", " ,ia,1,,9")
    result = load(save("dump", make_table(*rows) + "\nhttp://bad:port/,ia,1,"))
    assert outcomes() == {"a": "+ia", "b": "-ia +pt"}
    assert workspace.query("select position from rejects order by all").to_series().to_list() == [3, 5, 6, 7, 8, 9]
    assert (result.counts.accepted_count, result.counts.rejected.total()) == (2, 6)
    with workspace.open_reader() as reader:
        assert count_invalid_uris(reader, "d") == 1


def test_uris_are_stored_as_given_with_a_shared_key(save, load, workspace):
    load(save("dump", "url,archive\nhttps://WWW.a.co.uk:443/x%2F,ia\na.co.uk/x%2F,\n"))
    assert workspace.query("select uri_r, uri_key, domain from uris order by all").rows() == [
        (uri_r, "a.co.uk/x%2F", "a.co.uk") for uri_r in ("a.co.uk/x%2F", "https://WWW.a.co.uk:443/x%2F")
    ]


def test_loading_the_same_content_again_changes_nothing_and_reads_nothing(save, load, workspace, monkeypatch):
    first, copy = save("dump", HITS), save("copy", HITS)
    assert load(first).is_changed
    batches = workspace.read_catalog().list_live()
    assert not load(copy).is_changed
    monkeypatch.setattr(dump_files, "hash_file", None)
    assert load(first, copy).files_skipped == 2
    assert workspace.read_catalog().list_live() == batches


def test_a_truncated_file_loads_nothing_until_it_is_complete(save, load, outcomes, monkeypatch):
    monkeypatch.setattr("archivesift.files.tabular.CHUNK_ROWS", 5000)
    complete = gzip.compress((HITS + "\nhttp://a.test/,ia,2,2020-01-01" * 20_000).encode())
    with pytest.raises(InputError) as raised:
        load(save("dump", complete[:-9]))
    assert (type(raised.value.__cause__), outcomes()) == (UnpackingError, {})
    assert load(save("dump", complete)).size.pairs == 3


def test_an_unrelated_file_in_a_directory_is_rejected_once(save, load, workspace):
    directory = save("dumps/good", HITS).parent
    save("dumps/notes.txt", "Collected in May")
    assert load(directory).is_changed
    assert not load(directory).is_changed
    assert not load(*directory.iterdir(), strict=False).is_changed
    assert workspace.query("select source from rejects").rows() == [(str(directory / "notes.txt"),)]


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        (None, None),
        ("uri_r,count\nhttp://a.test/,1", None),
        (make_table("a,ia,1,01/02/2020"), SetOption("date_order", "dmy")),
        ("test,a)/ 20200101000000 http://a.test/ text/html 200 X 1", SetOption("archive")),
    ],
)
def test_bad_input_gives_one_message_every_time(content, remedy, save, cli, tmp_path):
    path = save("dump", content) if content else tmp_path / "absent"
    for _ in range(2):
        result = cli("routing", "load", path, "--dataset", "d")
        assert (result.exit_code, result.stdout) == (1, "")
        assert str(path) in result.stderr
        assert_message(get_error(result).message, remedy=remedy)


def test_the_command_reports_the_dataset(save, cli, workspace):
    path = save("dump", make_table("a,ia,1,01/02/2020", "b,,0,01/02/2020"))
    result = cli("routing", "load", path, "--dataset", "d", "--date-order", "dmy")
    assert "2 URIs, 1 held somewhere" in result.stdout
    assert workspace.query("select polled_at from holdings").item() == datetime(2020, 2, 1)
    run_checks(workspace, "routing", dataset="d")


def test_a_column_of_ids_in_place_of_archives_stops_training(save, load, workspace):
    load(save("dump", make_table(*(f"a{n},memento{n},1," for n in range(200)))))
    with pytest.raises(TrainingDataError, match="swapped_columns"):
        run_checks(workspace, "routing", dataset="d")


@pytest.mark.realdata
def test_the_real_cache(shared, load):
    size = load(shared / "data/routing/cache-2015.csv.gz").size
    assert (size.uris, size.uris_held, size.pairs) == (32_121, 8_151, 11_203)
