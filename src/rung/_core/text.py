"""Users' text on its way to a terminal, a page or a file."""

import re

# What a terminal obeys, what turns the direction of writing, and half of a surrogate pair.
# Joiners and other invisible marks stay, since Persian and emoji are spelled with them.
_CONTROLS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: object) -> str:
    """The text with a space for each control character but the line feed."""
    return _CONTROLS.sub(" ", str(text))


def well_formed(text: str) -> str:
    """The text with a replacement mark for half an emoji, which no encoding can write."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
