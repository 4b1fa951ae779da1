import polars as pl
import pytest

from tests.aggregator.conftest import archives, empty_snapshot, reports, serve, workspace  # noqa: F401
from tests.builders.archives import write_archive_list


@pytest.fixture
def run_lookup(cli, tmp_path):
    def run(fake_archives, *arguments):
        list_path = write_archive_list(tmp_path / "archives.json", fake_archives)
        return cli("lookup", "--archives", list_path, "--rate", 10_000, "--contact", "tests", *arguments)

    return run


@pytest.fixture
def run_batch(run_lookup, tmp_path):
    """Look up a file with this text, and return the command's result with the rows that it wrote."""

    def run(fake_archives, text, *options):
        (tmp_path / "in.csv").write_text(text)
        result = run_lookup(fake_archives, "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv", *options)
        return result, pl.read_csv(tmp_path / "out.csv", infer_schema=False)

    return run
