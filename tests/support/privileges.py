"""Lets root run tests of file permissions, which do not otherwise bind it."""

import ctypes
from contextlib import contextmanager

CAPABILITY_VERSION_3 = 0x20080522
# CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
BYPASS_PERMISSIONS = 0b110
PR_SET_SECUREBITS, SECBIT_NOROOT, SECBIT_NO_SETUID_FIXUP = 28, 1, 4


@contextmanager
def bound_by_permissions():
    """Takes root's right to ignore file modes from this thread and the programs that it starts. Linux only."""
    libc = ctypes.CDLL(None)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    # The first word holds the capabilities that are in effect. The others keep the right to take them back.
    sets = (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective = sets[0]
    # Without these bits, root gets every capability again in a new program, and in a call to access().
    if libc.prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NO_SETUID_FIXUP, 0, 0, 0) != 0:
        yield
        return
    sets[0] = effective & ~BYPASS_PERMISSIONS
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] = effective
        assert libc.capset(header, sets) == 0
        assert libc.prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) == 0
