import polars as pl
import pytest

from archivesift.errors import InputError
from archivesift.files.outputs import check_output, format_csv, write_frames
from tests.messages import raises_error

CELLS = ["=1+1", " @x", "a;-2;+3", "http://a.test/?b=-1"]
ESCAPED = ["'=1+1", "' @x", "a;'-2;'+3", "http://a.test/?b=-1"]


def test_no_csv_holds_a_formula_and_parquet_stays_exact(tmp_path):
    frame = pl.DataFrame({"url": CELLS, "margin": -1})
    for name in ("rows.csv", "rows.parquet"):
        write_frames([frame], tmp_path / name)
    assert pl.read_csv(tmp_path / "rows.csv").rows() == [(cell, -1) for cell in ESCAPED]
    assert pl.read_csv(format_csv(["url"], [[cell] for cell in CELLS]))["url"].to_list() == ESCAPED
    assert pl.read_parquet(tmp_path / "rows.parquet").equals(frame)


@pytest.mark.parametrize("output", ["in/labels.csv", "in/../in/labels.csv", "link.csv"])
@pytest.mark.parametrize("source", ["in/labels.csv", "in"])
def test_an_output_is_never_one_of_the_inputs(tmp_path, output, source):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/labels.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in/labels.csv")
    check_output(tmp_path / "in/new.csv", inputs=[tmp_path / source, "s3://bucket/crawl", None])
    with raises_error(InputError, output=tmp_path / output):
        check_output(tmp_path / output, inputs=[tmp_path / source])
