from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archivesift.errors import InputError
from archivesift.files.dates import DateReader, parse_date
from tests.messages import raises_error


def read_dates(*cells, order=None):
    frame = pl.DataFrame({"day": cells}, {"day": pl.String}).with_row_index("line", offset=2)
    return DateReader("polls.csv", order).read(frame, ["day"])["day"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        *("2024-02-01T13:30:00Z", "2024-02-01 14:30:00+01:00", "2024-02-01 13:30:00.000", "2024/02/01 13:30"),
        *("Thu, 01 Feb 2024 13:30:00 GMT", "February 1, 2024 1:30 PM", "1-Feb-24 13:30", "01.02.2024 13:30"),
        *("20240201133000", "1706794200", "1706794200000", "45323.5625"),
    ],
)
def test_formats_of_one_timestamp(text):
    assert read_dates(text) == [datetime(2024, 2, 1, 13, 30)]


@pytest.mark.parametrize("text", ["soon", "May", "2024-13-01", "31/31/2024", "13:30", "7", "1 May 2024 9:00 XYZ"])
def test_an_incomplete_date_gets_no_defaults(text):
    assert parse_date(text) is None


def test_one_unambiguous_date_determines_the_column_order():
    assert read_dates("01/02/2024", "13/02/2024", None) == [datetime(2024, 2, 1), datetime(2024, 2, 13), None]
    assert read_dates("01/02/2024", "02/13/2024") == [datetime(2024, 1, 2), datetime(2024, 2, 13)]


@pytest.mark.parametrize("cells", [["01/02/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"]])
def test_an_ambiguous_order_raises(cells):
    with raises_error(InputError, source="polls.csv", line=2, value="01/02/2024"):
        read_dates(*cells)
    assert read_dates(*cells, order="mdy")[0] == datetime(2024, 1, 2)


@given(st.text("0123456789-/.:, TZ+MayPM٣", max_size=24))
def test_no_text_raises(text):
    timestamp = parse_date(text)
    assert timestamp is None or timestamp.tzinfo is None
