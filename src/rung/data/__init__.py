"""Labelled data: the Scale, the Schema, splits, known data sets and the audit."""
