"""Keeping freed memory for the next batch."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The numbers of `mallopt`'s settings, from malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# glibc cannot report its settings. By itself it arrives at these, once large blocks were freed.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 65_536}
# Small results that are kept leave holes between them, which would add up to gigabytes.
# Memory that has stopped growing is left alone, since it would only be fetched again.
_SECONDS_BETWEEN_LOOKS = 5
_GROWTH_BEFORE_A_TRIM = 1.25
_in_force = threading.Lock()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from returning large blocks to the system, which has to clear them for each use.

    That takes a third of the time of a network's training. The memory is returned if it grows.
    """
    if platform.libc_ver()[0] != "glibc" or not _in_force.acquire(blocking=False):
        yield
        return
    libc = ctypes.CDLL(None)
    has_ended = threading.Event()

    def trim_as_it_grows() -> None:
        settled = 0
        while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            resident = int(Path("/proc/self/statm").read_text().split()[1])
            settled = settled or resident
            if resident > _GROWTH_BEFORE_A_TRIM * settled:
                libc.malloc_trim(0)
                settled = 0

    trimmer = threading.Thread(target=trim_as_it_grows, daemon=True)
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
