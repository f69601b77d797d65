"""Showing things in a notebook, with nothing but IPython, which any kernel has."""

import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def before_importing_tqdm() -> None:
    """Libraries import it for bars that Rung turns off, and it complains of missing ipywidgets."""
    if in_notebook():
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            import_module("tqdm.auto")


def show(html: str, text: str, place: Any = None) -> Any:
    """`text` is for front ends without HTML. Returns a `place`, for a later call to overwrite."""
    content = {"text/html": html, "text/plain": text}
    if place:
        place.update(content, raw=True)
        return place
    return sys.modules["IPython"].display.display(content, raw=True, display_id=True)
