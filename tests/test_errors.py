import ctypes

import pytest

from archivesift.errors import explain_error
from archivesift.messages import RunShellCommand


@pytest.mark.parametrize("library", ["libgomp.so.1", "libomp.dylib"])
def test_a_missing_openmp_library_comes_with_its_install_command(tmp_path, library):
    with pytest.raises(OSError, match="omp") as raised:
        ctypes.CDLL(str(tmp_path / library))
    remedies = explain_error(raised.value).remedies
    assert {RunShellCommand("apt install libgomp1"), RunShellCommand("brew install libomp")} <= set(remedies)
