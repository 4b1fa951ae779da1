import csv
import gzip
import io
from types import NoneType

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.errors import InputError
from archivesift.files import tabular
from archivesift.files.containers import iter_stream_members
from archivesift.files.tabular import Columns, MissingColumnError, parse_numbers, read_member, read_uri_list
from tests.builders.packing import make_workbook
from tests.messages import raises_error

COLUMNS = Columns({"uri_r": ["url"], "count": [], "note": []}, required=["uri_r", "count"])
ROWS = [("http://a.test/ü,1", "2"), ("http://b.test/", None)]
CLEAN = 'uri_r,count\n"http://a.test/ü,1",2\nhttp://b.test/,\n'


def read_table(data):
    data = data.encode() if isinstance(data, str) else data
    return pl.concat(frame for m in iter_stream_members(io.BytesIO(data), "sheet") for frame in read_member(m, COLUMNS))


def make_parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


FILES_BY_FORMAT = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\nURL;Count\nhttp://a.test/ü,1;2\nhttp://b.test/;",
    "tabs": "Count\tURI-R\n2\thttp://a.test/ü,1\n\thttp://b.test/\n",
    "spaces": "url   count\nhttp://a.test/ü,1 2\nhttp://b.test/\n",
    "title": f"URL count report, May\n,\n{CLEAN}\n,\n",
    "padded": 'uri_r , count\n "http://a.test/ü,1", 2 \nhttp://b.test/ , ,\n',
    "joined": 'uri_r,count\n"http://a.test/ü,1",2\nuri_r,count\nhttp://b.test/,\n',
    "workbook": make_workbook([["Notes"]], [["Title"], [], ["URL", "Count"], [ROWS[0][0], 2], [ROWS[1][0]]]),
    "json lines": '{"URL": "http://a.test/ü,1", "count": 2}\n\n{"URL": "http://b.test/"}\n',
    "parquet": make_parquet(pl.DataFrame({"url": [uri for uri, _ in ROWS], "count": [2, None]})),
}


@pytest.mark.parametrize("form", FILES_BY_FORMAT)
def test_a_table_reads_the_same_however_it_was_saved(form):
    frame = read_table(FILES_BY_FORMAT[form])
    assert frame.columns == ["line", "uri_r", "count", "fault"]
    assert frame.drop("line").rows() == [(*row, None) for row in ROWS]


def test_line_numbers_count_titles_blanks_and_breaks_inside_cells(monkeypatch):
    monkeypatch.setattr(tabular, "CHUNK_ROWS", 2)
    assert read_table('Title\nurl,count,note\na,1,"two\nlines"\n\nb,2\nc,3\n')["line"].to_list() == [3, 6, 7]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("url,count\nhttp://a.test/1,2,3\nb,1\n", tabular.EXTRA_CELLS),
        ('url,count\n"a"b,1\nb,1\n', tabular.INVALID_CSV),
        ('{"url": "a", "count": \n{"url": "b", "count": 1}\n', tabular.INVALID_JSON),
    ],
)
def test_an_invalid_row_has_an_error_and_the_next_is_read(text, expected):
    bad, good = read_table(text).rows(named=True)
    assert bad["fault"].startswith(expected)
    assert (good["uri_r"], good["fault"]) == ("b", None)


@pytest.mark.parametrize(
    ("data", "error_type", "cause_type", "parameters"),
    [
        ("url;total\na;1\n", MissingColumnError, NoneType, {"name": "count", "headings": "'url', 'total'"}),
        ("", MissingColumnError, NoneType, {"name": None}),
        ("\n" * tabular.MAX_TITLE_LINES + CLEAN, MissingColumnError, NoneType, {"name": None}),
        ('url,count\n"a,1\nb,2\n', InputError, csv.Error, {"line": 2}),
        (CLEAN.encode("latin-1"), InputError, UnicodeDecodeError, {}),
        ("x" * 2**21 + ",url,count\n", MissingColumnError, NoneType, {"name": "uri_r"}),
        ('[{"url": "a", "count": 1}]', InputError, NoneType, {}),
        (b"PAR1 and nothing else", InputError, pl.exceptions.PolarsError, {}),
        (b"\xd0\xcf\x11\xe0", InputError, NoneType, {}),
    ],
    ids=["no column", "empty", "late header", "open quote", "latin-1", "long line", "json array", "parquet", "xls"],
)
def test_an_unreadable_table_raises_with_its_cause(data, error_type, cause_type, parameters):
    with raises_error(error_type, **parameters) as raised:
        read_table(data)
    assert type(raised.value) is error_type and isinstance(raised.value.__cause__, cause_type)


def test_a_missing_column_has_its_own_error():
    with pytest.raises(MissingColumnError):
        read_table(make_workbook([["url"], ["a"]]))


CELL = st.text('ab,;|\t"\n é', min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("url", "count"), *rows])
    assert read_table(text.getvalue()).select("uri_r", "count").rows() == rows


def test_number_formats():
    cells = pl.Series(["0.5", "0,5", "1,234.5", "1.234,5", "1 234", "1e-3", "fast"]).to_frame("cell")
    numbers = cells.select(parse_numbers(pl.col("cell"))).to_series()
    assert numbers.to_list() == [0.5, 0.5, 1234.5, 1234.5, 1234, 0.001, None]


@pytest.mark.parametrize(
    "data",
    [
        b"http://a.test/1,2\n\n# a comment\n  b.test \r\n",
        b'Asked in May\nURL\n"http://a.test/1,2"\nb.test',
        b"id;url\n1;http://a.test/1,2\n;\n2;b.test\n",
        gzip.compress("http://a.test/1,2\nb.test\n".encode("utf-16")),
        make_workbook([["url"], ["http://a.test/1,2"], ["b.test"]]),
    ],
    ids=["plain", "titled", "table", "packed", "workbook"],
)
def test_a_list_of_uris_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "list").write_bytes(data)
    assert pl.concat(read_uri_list(tmp_path / "list"))["uri_r"].to_list() == ["http://a.test/1,2", "b.test"]
