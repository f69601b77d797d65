"""The one error and the one warning that Rung raises, and help with wording them."""

import difflib
import warnings
from collections.abc import Iterable


class RungError(ValueError):
    """A mistake that the user can mend. The message names the place and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class Interruption(RungError):
    """A fault of the machine, such as a full disk. The work so far is kept for `--resume`."""


class RungWarning(UserWarning):
    """Something that may make a result misleading."""


def printable(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(c if c == "\n" or c.isprintable() else " " for c in str(text))


def warn(message: str) -> None:
    warnings.warn(printable(message), RungWarning, stacklevel=3)


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def choices(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, then the list."""
    names = {each.casefold(): each for each in known}
    wanted = str(name).casefold()
    near = (
        difflib.get_close_matches(wanted, names, n=1)
        or [each for each in names if wanted and wanted in each][:5]
    )
    guess = f"Did you mean {' or '.join(repr(names[each]) for each in near)}? " if near else ""
    if any(len(each) > 30 or "," in each for each in names):  # Such as a survey's questions.
        return guess.strip() or f"Choose from: {listing(map(repr, names.values()), most=8)}."
    return f"{guess}Choose from: {listing(names.values(), most=20)}."
