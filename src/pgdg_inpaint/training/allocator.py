"""Tuning of the C library's memory allocator for CPU training."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def configure_malloc() -> None:
    """Make glibc reuse large blocks. Mapping new pages for every tensor takes a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_MAX, 0)
