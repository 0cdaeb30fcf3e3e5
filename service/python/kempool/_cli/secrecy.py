"""Keeps this process's memory, which holds keys, off the disk."""

import ctypes
import os
import resource

_PR_SET_DUMPABLE = 4


def keep_memory_off_disk() -> None:
    """Turn core dumps off for good, and allow as much locked memory as the system does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The kernel ignores that limit when it pipes dumps to a program, such as systemd-coredump.
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot turn core dumps off: {os.strerror(number)}")
    _, most = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
