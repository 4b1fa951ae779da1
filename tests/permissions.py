"""Makes a path unreadable, even for tests that run as root."""

import ctypes
import os
import stat
from contextlib import contextmanager

CAPABILITY_VERSION_3 = 0x20080522
DAC_OVERRIDE_AND_READ_SEARCH = 0b110


@contextmanager
def deny_access(path, mode=0):
    """Give `path` the permission bits `mode`, and make them bind this thread and those that it starts."""
    original_mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode)
    try:
        with _drop_root_capabilities():
            yield
    finally:
        path.chmod(original_mode)


@contextmanager
def _drop_root_capabilities():
    if os.geteuid() != 0:
        yield
        return
    libc = ctypes.CDLL(None)
    header, capabilities = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, capabilities) == 0
    effective = capabilities[0]
    capabilities[0] &= ~DAC_OVERRIDE_AND_READ_SEARCH
    assert libc.capset(header, capabilities) == 0
    try:
        yield
    finally:
        capabilities[0] = effective
        assert libc.capset(header, capabilities) == 0
