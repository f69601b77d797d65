"""The one error and the one warning that Rung raises, and help with wording them."""

import difflib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

from rung._core.text import printable

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
# What to install for a module that `rung-slim` lacks. Any other comes with the whole of Rung.
_EXTRAS = {
    **dict.fromkeys(("numpy", "pandas", "pydantic", "cyclopts", "rich", "PIL", "filelock"), "core"),
    **dict.fromkeys(
        ("scipy", "sklearn", "matplotlib", "jinja2", "cloudpickle", "formulaic"), "tables"
    ),
    **dict.fromkeys(("fastapi", "uvicorn", "python_multipart", "onnxruntime"), "serve"),
    "torch": "losses",
}
_ALONE = (
    "openpyxl",
    "xlrd",
    "xlsxwriter",
    "fsspec",
    "pyarrow",
    "pyreadstat",
    "pydicom",
    "rdata",
    "tokenizers",
    "optuna",
    "torchmetrics",
)


class RungError(ValueError):
    """A mistake that the user can mend. The message names the place and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class Interruption(RungError):
    """A fault of the machine, such as a full disk. The work so far is kept for `--resume`."""


class MissingLibrary(RungError, ImportError):
    """A feature's library is not installed."""

    @classmethod
    def of(cls, module: str) -> "MissingLibrary":
        name = module.partition(".")[0]
        if name == "pillow_heif":
            return cls("HEIC images need a decoder. Install rung[heic], or convert them to JPEG.")
        whole = "the whole of Rung, in place of rung-slim"
        remedy = (
            f"rung-slim[{_EXTRAS[name]}]" if name in _EXTRAS else name if name in _ALONE else whole
        )
        return cls(f"This needs {name}, which is not installed. Install {remedy}.")


def require(*modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise MissingLibrary.of(module)


class RungWarning(UserWarning):
    """Something that may make a result misleading."""


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(printable(message), RungWarning, stacklevel=3)
    else:
        collected.append(printable(message))


def warn_of_crash(message: str, error: Exception) -> None:
    """Go on after a fault in Rung itself. With RUNG_DEBUG set, as in the tests, it is raised."""
    if os.environ.get("RUNG_DEBUG"):
        raise error
    warn(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Unlike Python's own filters, this is safe among threads."""
    found: list[str] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def gist(message: str) -> str:
    """What stays the same when each chunk of a file has this to say, with its own examples."""
    return re.sub(r"such as '[^']*'|('[^']*')|\d+", r"\1", message)


def by_owner(messages: Mapping[str, Iterable[str]]) -> list[str]:
    """The messages of each target, once. One that not all of them have says whose it is."""
    owners: dict[str, list[str]] = {}
    for name, own in messages.items():
        for message in dict.fromkeys(own):
            owners.setdefault(message, []).append(repr(name))
    return [
        message if len(names) == len(messages) else f"For {listing(names)}: {message}"
        for message, names in owners.items()
    ]


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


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
    return f"{guess}Choose from: {listing(names.values(), most=30)}."
