"""The files from which training resumes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rung._disk.drafts import staged
from rung._disk.files import damaged


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory, since torch reports a full disk as a bare RuntimeError.
    packed = io.BytesIO()
    torch.save(state, packed)
    with staged(path) as draft:
        draft.write_bytes(packed.getbuffer())


@contextmanager
def read_checkpoint(path: Path) -> Iterator[dict[str, Any]]:
    """Give the state. If it cannot be read or used, the file is called damaged."""
    try:
        yield torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises zip, pickle and key errors alike.
        raise damaged(path, error) from None
