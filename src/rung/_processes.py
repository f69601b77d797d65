"""Care for the processes that Rung starts."""

import os
import threading
import time


def end_with_parent(parent: int) -> None:
    """After `kill -9` of a command, its helpers must not go on writing into its folder."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
