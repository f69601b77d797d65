"""Rung in the shape of other libraries, so that their users change little more than an import."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rung.compat import coral

if TYPE_CHECKING:
    from rung.compat import torchmetrics as torchmetrics
    from rung.compat import transformers as transformers

__all__ = ["coral"]


def __getattr__(name: str) -> Any:
    if name in ("torchmetrics", "transformers"):  # These need more than torch.
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
