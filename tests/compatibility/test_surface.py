import subprocess
import sys

from tests.compatibility import surface


def test_the_reference_is_current():
    assert surface.REFERENCE.read_text() == surface.render_reference(), "run `make reference`"


def test_the_command_line_starts_without_heavy_imports():
    script = "import sys; from archivesift_flows.cli.app import app; app(standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).split())
    assert "archivesift_flows.cli.documents.export" in loaded
    assert loaded.isdisjoint({"prefect", "polars", "duckdb", "numpy", "sklearn", "starlette", "pypdfium2"})
