"""Reading files, the Scale, splits, known data sets and the audit."""
