"""Rung's own files: where they go, and how none is ever left half written."""
