"""The scale: the order of labels, and the wordings and languages that Rung knows."""
