"""The Scale: the user's own labels, in order. Indices exist only inside Rung."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rung._core.arrays import Array
from rung._core.cut import Cut
from rung._core.errors import RungError, listing
from rung._core.results import Level as Level
from rung._disk.spreadsheets import undo_spreadsheet_text
from rung.reading.cells import key, tidy
from rung.scales.labels import Labels

MAX_LEVELS = 512
UNLABELLED = -1
_CONDITION = re.compile("([<>]=?|[\u2264\u2265])(.+)")
_SIGNS = {"\u2264": "<=", "\u2265": ">="}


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

    def referred(self, condition: str) -> Cut:
        """What a value of `--refer` means. A level wins, even one such as "<=50K"."""
        sign, index = ">=", self.find(condition)
        if index is None and (parts := _CONDITION.fullmatch(condition.strip())):
            sign, index = _SIGNS.get(parts[1], parts[1]), self.find(parts[2])
        if index is None:
            raise RungError(
                f"--refer {condition!r} is not on the scale. Choose from: "
                f"{listing(self.levels[1:], 20)}. For the low end, write '<={self.levels[0]}'."
            )
        cut = Cut(index + (sign in ("<=", ">")), is_low=sign.startswith("<"))
        if not 0 < cut.above < len(self):
            whom = "every" if (cut.above == 0) != cut.is_low else "no"
            raise RungError(
                f"--refer {condition!r} would refer {whom} row. Choose another level; "
                f"'<={self.levels[0]}' is the lowest alone, and {self.levels[-1]!r} the highest."
            )
        return cut

    @property
    def is_numeric(self) -> bool:
        return not isinstance(self.levels[0], str | bool)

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
