"""Care for the processes that Rung starts."""

import os
import sys
import threading
import time
from contextlib import suppress


def end_with_parent(parent: int) -> None:
    """Make this process exit when its parent does, even after `kill -9`."""

    def watch() -> None:
        _wait_for_the_end_of(parent)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _wait_for_the_end_of(parent: int) -> None:
    if sys.platform == "win32":  # There, a process keeps its parent's id for good.
        import _winapi

        with suppress(OSError):  # It has ended already.
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(0.2)
