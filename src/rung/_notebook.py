"""Showing things in a notebook, with nothing but IPython, which any kernel has."""

import sys
from typing import Any


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def show(html: str, text: str, place: Any = None) -> Any:
    """`text` is for front ends without HTML. Returns a `place`, for a later call to overwrite."""
    content = {"text/html": html, "text/plain": text}
    if place:
        place.update(content, raw=True)
        return place
    return sys.modules["IPython"].display.display(content, raw=True, display_id=True)
