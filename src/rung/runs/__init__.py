"""One fit, its folder and its record."""
