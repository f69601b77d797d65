"""Ordinal heads for any network. This package needs torch alone."""

# ruff: noqa: E402
from rung._core.errors import require as _require

_require("torch")

from rung.methods import _distribution_heads, _softmax_heads, _threshold_heads, functional  # noqa: F401 (they register)
from rung.methods._method import Method, Range, create, names, register

# For the rest of Rung. They are not public.
from rung.methods._method import adopt as adopt
from rung.methods._method import default_options as default_options
from rung.methods._method import lookup as lookup
from rung.methods._method import median as median
from rung.methods._method import recorded_defaults as recorded_defaults
from rung.methods._method import unknown as unknown
from rung.methods._softmax_heads import Softmax as Softmax

__all__ = ["Method", "Range", "create", "functional", "names", "register"]
