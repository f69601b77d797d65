"""The Scale: the user's own labels, in order. Indices exist only inside Rung."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung._core.results import Level as Level
from rung._disk.files import undo_spreadsheet_text
from rung.data.labels import Labels
from rung.reading.cells import key, tidy

MAX_LEVELS = 512
UNLABELLED = -1


@dataclass(frozen=True)
class Scale:
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            raise RungError(
                f"A scale needs 2 to {MAX_LEVELS} levels, and this has {len(self.levels)}: "
                f"{listing(self.levels, 5)}. Check --target and --order."
            )
        for label, count in Counter(map(tidy, self.levels)).items():
            if count > 1 or not label:
                raise RungError(
                    f"--order has the level {label!r} empty or twice. List each once, and "
                    'quote any that holds a comma: --order \'No,"Yes, a bit","Yes, a lot"\'.'
                )

    def __len__(self) -> int:
        return len(self.levels)

    def labels(self, indices: Array) -> Array:
        kind = object if isinstance(self.levels[0], str) else None
        return np.asarray(np.array(self.levels, dtype=kind)[indices])

    @cached_property
    def _indices(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {tidy(level): index for index, level in enumerate(self.levels)}
        sharing = Counter(map(key, self.levels))  # AA and Aa match by their spelling alone.
        return exact, {key(text): index for text, index in exact.items() if sharing[key(text)] == 1}

    def find(self, label: str) -> int | None:
        exact, loose = self._indices
        return exact.get(tidy(label), loose.get(key(label)))

    def require_referable(self, label: str) -> None:
        """Refuse a value of `--refer` that is off the scale, or that every row would reach."""
        index = self.find(label)
        if index is None or index == 0:
            fault = "is not on the scale" if index is None else "would refer every row"
            others = listing(self.levels[1:], 20)
            raise RungError(f"--refer {label!r} {fault}. Choose from: {others}.")

    def referred_level(self, label: str) -> int:
        """The index of the lowest level that `--refer` is to catch."""
        self.require_referable(label)
        return self.find(label) or 0

    def encode(self, labels: Labels) -> Array:
        """Each row's index, or UNLABELLED where its label is missing or ignored."""
        indices = []
        for text in labels.distinct:
            index = self.find(text)
            if index is None and not labels.is_absent(text):
                label = tidy(text)
                raise RungError(
                    f"{labels.place(text)}: the label {label!r} is not on the scale "
                    f"({listing(self.levels)}). Correct it, map it with --relabel "
                    f"{shlex.quote(label + '=LEVEL')}, skip such rows with --ignore-label "
                    f"{shlex.quote(label)}, or train with an --order that has it."
                )
            indices.append(UNLABELLED if index is None else index)
        return np.asarray(np.array(indices, np.int64)[labels.rows])


def is_numeric(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", label))


def scale_of(labels: Sequence[object]) -> Scale:
    """Numbers stay numbers, if all labels are numbers."""
    found = [key(label) for label in labels]
    if not all(map(is_numeric, found)):
        return Scale(tuple(undo_spreadsheet_text(tidy(label)) for label in labels))
    whole = all(label.lstrip("-").isdigit() for label in found)
    return Scale(tuple(int(label) if whole else float(label) for label in found))
