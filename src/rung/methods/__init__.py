"""Ordinal heads for any network. This package needs torch alone."""

from rung.methods import _softmax_heads, _threshold_heads, functional  # noqa: F401 (they register)
from rung.methods._method import Method, Range, create, names, register

__all__ = ["Method", "Range", "create", "functional", "names", "register"]
