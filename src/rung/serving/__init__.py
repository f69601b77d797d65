"""A model over HTTP, with a page for people who do not program."""
