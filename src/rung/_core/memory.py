"""Keeping freed memory for the next batch."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of `mallopt`'s settings, from malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# glibc cannot report its settings. By itself it arrives at these, once large blocks were freed.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 65_536}
# Small results that are kept leave holes between them, which would add up to gigabytes.
_SECONDS_BETWEEN_TRIMS = 10
_in_force = threading.Lock()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from returning large blocks to the system, which has to clear them for each use.

    That takes a third of the time of a network's training. The memory is returned now and then.
    """
    if platform.libc_ver()[0] != "glibc" or not _in_force.acquire(blocking=False):
        yield
        return
    libc = ctypes.CDLL(None)
    has_ended = threading.Event()

    def trim_now_and_then() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_TRIMS):
            libc.malloc_trim(0)

    trimmer = threading.Thread(target=trim_now_and_then, daemon=True)
    trimmer.start()
    try:
        for setting, value in _KEEPING.items():
            libc.mallopt(setting, value)
        yield
    finally:
        has_ended.set()
        trimmer.join()
        for setting, value in _USUAL.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
        _in_force.release()
