"""The Scale: the user's own labels, in order. Indices exist only inside Rung."""

import csv
import io
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung._errors import RungError, listing
from rung._files import undo_spreadsheet_text
from rung.data.wordings import recognise
from rung.reading.cells import MISSING, as_text, key, tidy
from rung.reading.tables import Table

Level = int | float | str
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
        for label, count in Counter(map(key, self.levels)).items():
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

    def encode(self, table: Table, column: str, ignored: Iterable[str] = ()) -> Array:
        """Each row's index, or UNLABELLED where its label is missing or ignored."""
        indices = dict.fromkeys([*MISSING, *map(key, ignored)], UNLABELLED)
        indices |= {key(level): index for index, level in enumerate(self.levels)}
        codes, texts = pd.factorize(label_texts(table, column))
        found = np.array([indices.get(key(text), -2) for text in texts], dtype=np.int64)[codes]
        if (found == -2).any():
            position = int((found == -2).argmax())
            label = tidy(texts[codes[position]])
            raise RungError(
                f"{table.place(position, column)}: the label {label!r} is not on the scale "
                f"({listing(self.levels)}). Correct it, skip such rows with "
                f"--ignore-label {shlex.quote(label)}, or train with an --order that has it."
            )
        return np.asarray(found)


def label_texts(table: Table, column: str) -> pd.Series:
    texts = as_text(table.cells[column])
    comma = r"^\s*(-?\d+),(\d+)\s*$" if table.decimal == "," else r"^\s*(-?\d+),(\d\d?|\d{4,})\s*$"
    return texts.str.replace(comma, r"\1.\2", regex=True)


def _is_numeric(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", label))


def scale_of(labels: Sequence[object]) -> Scale:
    """Numbers stay numbers, if all labels are numbers."""
    found = [key(label) for label in labels]
    if not all(map(_is_numeric, found)):
        return Scale(tuple(undo_spreadsheet_text(tidy(label)) for label in labels))
    whole = all(label.lstrip("-").isdigit() for label in found)
    return Scale(tuple(int(label) if whole else float(label) for label in found))


def find_scale(
    columns: Sequence[tuple[Table, str]], order: Sequence[object] | None, ignored: Iterable[str]
) -> tuple[Scale, str]:
    """The scale of some columns of labels, and where its order comes from."""
    if order is not None:
        return scale_of(order), "the given order"
    absent = MISSING | set(map(key, ignored))
    table, name = columns[0]
    kind = table.cells[name].dtype
    if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
        kept = [label for label in kind.categories if key(label) not in absent]
        return scale_of(kept), "the ordered categories"

    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for part in columns:
        for text, count in label_texts(*part).value_counts().items():
            if key(text) not in absent:
                counts[key(text)] += count
                spelling.setdefault(key(text), text)

    def place(label: str) -> str:
        for table, name in columns:
            matches = (label_texts(table, name) == spelling[label]).to_numpy()
            if matches.any():
                break
        return table.place(int(matches.argmax()), name)

    where = f"{table.source}, column {name!r}"
    if not counts and table.unit == "file":
        raise RungError(
            f"{table.source} has images but no grades. Sort them into one subfolder per grade, "
            "or give a label file, with this folder as --images."
        )
    if len(counts) < 2:
        found = f"only the label {spelling.popitem()[1]!r}" if counts else "no labels"
        raise RungError(f"{where} has {found}. Check --target, or declare the scale with --order.")
    words = [label for label in counts if not _is_numeric(label)]
    if not words:
        return _numeric_scale(counts, where, place), "the numbers"
    if len(counts) <= MAX_LEVELS and (known := recognise(list(counts))):
        shout = str.upper if known[0] == "credit ratings" else str
        return scale_of([spelling.get(label, shout(label)) for label in known[1]]), known[0]
    for stray in counts if 3 < len(counts) <= 20 else ():
        if known := recognise([label for label in counts if label != stray]):
            word = tidy(spelling[stray])
            order = [tidy(spelling.get(each, each)) for each in known[1]]
            raise RungError(
                f"{place(stray)}: the order of the labels is not known, since {word!r} is not on "
                f"the scale of the others. Skip its rows with --ignore-label {shlex.quote(word)}, "
                f"or move it to its place in this line:\n  --order {order_flag([*order, word])}"
            )
    if len(words) <= len(counts) / 3:
        word = tidy(spelling[words[0]])
        raise RungError(
            f"{place(words[0])}: {word!r} stands among numbers. Correct it, skip such rows with "
            f"--ignore-label {shlex.quote(word)}, or place it with --order."
        )
    if len(counts) > 60:
        raise RungError(
            f"{where} has {len(counts)} different texts. Check --target, or give --order."
        )
    raise RungError(
        f"{where}: the order of the labels is not known. Edit this line so that they run from "
        f"lowest to highest, and name any that are off the scale with --ignore-label:\n"
        f"  --order {order_flag(tidy(text) for text in spelling.values())}"
    )


def order_flag(labels: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(labels)
    return shlex.quote(line.getvalue())


def _numeric_scale(counts: Counter[str], where: str, place: Any) -> Scale:
    continuous = RungError(
        f"{where} has {len(counts)} different numbers in {counts.total()} rows, so it looks "
        f"continuous. Bin it into at most {MAX_LEVELS} levels, or list them with --order."
    )
    if len(counts) > MAX_LEVELS:
        raise continuous
    labels = sorted(counts, key=Fraction)
    values = [Fraction(label) for label in labels]
    unit = math.lcm(*(value.denominator for value in values))
    step = Fraction(math.gcd(*(int((b - a) * unit) for a, b in pairwise(values))), unit)
    steps = int((values[-1] - values[0]) / step) + 1

    cut = max(range(1, len(values)), key=lambda i: values[i] - values[i - 1])
    main, stray = (
        (values[:cut], labels[cut:]) if cut >= len(values) / 2 else (values[cut:], labels[:cut])
    )
    gap = values[cut] - values[cut - 1]
    if (
        len(main) > 1
        and len(stray) <= 3
        and gap > 1.5 * (main[-1] - main[0])
        and gap > 4 * min(b - a for a, b in pairwise(main))
    ):
        raise RungError(
            f"{place(stray[0])}: the label {stray[0]} is far from the others ({float(main[0]):g} "
            f"to {float(main[-1]):g}). If it is a code for a missing value, pass --ignore-label "
            f"{stray[0]}. If it is a level, list all levels with --order."
        )
    if steps <= MAX_LEVELS and (steps <= 2 * len(values) or (unit == 1 and steps <= 30)):
        if unit > 1 and len(values) > 20 and counts.total() < 5 * len(values):
            raise continuous
        return scale_of(
            [float(values[0] + i * step) for i in range(steps)]
            if unit > 1
            else [int(values[0] + i * step) for i in range(steps)]
        )
    if len(values) > 20 or counts.total() < 2 * len(values):
        raise continuous
    return scale_of(labels)  # Uneven steps, such as doses: there is no grid to fill.
