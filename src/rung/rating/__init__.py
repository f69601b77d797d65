"""`rung raters`: what several raters' ratings say of the raters and of the items."""
