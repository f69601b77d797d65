"""Fitted preprocessing from columns to NumPy arrays, for tables, images and text."""
