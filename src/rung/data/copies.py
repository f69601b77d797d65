"""Rows that are copies of each other, and so belong together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.dataset import CHARACTERS_OF_A_COPY, Dataset
from rung.data.grouping import first_rows, linked, merged
from rung.data.image_check import check_images
from rung.data.observations import Observations
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.reading.cells import codes_of

# How many rows like a given one chance would make, if the columns were independent.
_UNLIKELY, _IMPOSSIBLE = 0.1, 1e-4
_LEAST_AGREEMENT = 0.9
_LARGEST_SHARE, _ALWAYS_FEW = 0.1, 20  # A larger set is a usual kind of row, such as an empty one.
_MOST_COLUMNS = 30


class Likeness(NamedTuple):
    """Enough of some rows' inputs to find their copies, once all chunks of a file are read."""

    hashes: Array
    chances: Array  # That a row which is drawn column by column equals this one.

    @classmethod
    def of(cls, schema: Schema, inputs: pd.DataFrame) -> Self:
        return cls(_hashes(inputs), _chances(schema, inputs))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        hashes = np.concatenate([part.hashes for part in parts])
        return cls(hashes, np.concatenate([part.chances for part in parts]))

    def copies(self, observations: Observations) -> Array:
        """A grouping that joins equal rows, unless chance explains them.

        Columns that go together also make equal rows, but only copies agree in their labels too.
        """
        sets = pd.factorize(self.hashes)[0]
        firsts = first_rows(sets)
        once = first_rows(observations.items)  # The ratings of one item are no copies.
        sizes = np.bincount(sets[once], minlength=sets.max() + 1)
        expected = len(once) * self.chances[firsts]
        is_rare = (expected < _UNLIKELY) & (sizes <= max(_ALWAYS_FEW, _LARGEST_SHARE * len(once)))
        is_repeated = is_rare & (sizes > 1)
        by_chance = sizes[is_rare] @ expected[is_rare] / 2
        is_beyond_chance = (sizes[is_repeated] - 1).sum() > 2 * by_chance + 3 * by_chance**0.5
        labels = observations.labels
        differs = labels[once] != labels[firsts][sets[once]]
        agrees = np.bincount(sets[once], differs, len(sizes)) == 0
        is_copied = is_repeated & (expected < _IMPOSSIBLE)
        if is_beyond_chance and agrees[is_repeated].mean() >= _LEAST_AGREEMENT:
            is_copied = is_repeated
        return np.where(is_copied[sets], firsts[sets], np.arange(len(sets)))


def _chances(schema: Schema, inputs: pd.DataFrame) -> Array:
    chances = np.ones(len(inputs))
    for name in inputs.columns[:_MOST_COLUMNS]:
        values = pd.factorize(inputs[name], use_na_sentinel=False)[0]
        chances *= np.bincount(values)[values] / len(values)
    for column in schema.encoded_columns:
        shortest = CHARACTERS_OF_A_COPY if column.kind == "text" else 1
        chances[inputs[column.name].map(len).to_numpy() >= shortest] = 0
    return chances


def _hashes(inputs: pd.DataFrame) -> Array:
    return np.asarray(pd.util.hash_pandas_object(inputs, index=False).to_numpy())


def with_copies(dataset: Dataset, parts: list[Rows], ties_equal_rows: bool) -> Dataset:
    """The data set with its copies found, and joined in its groups. Images are checked too."""
    if not dataset.schema.encoded_columns:
        return with_equal_rows(dataset, ties_equal_rows)
    if dataset.schema.sole_text:
        texts = dataset.inputs.iloc[:, 0]
        dataset = replace(dataset, copies=_text_copies(texts, 0))
        if dataset.roles.group or dataset.roles.has_ratings:
            return tied(dataset, _text_copies(texts, CHARACTERS_OF_A_COPY))
    else:
        dataset = _with_encoded_columns(dataset, parts)
    return tied(dataset, dataset.copies)


def tied(dataset: Dataset, copies: Array) -> Dataset:
    if dataset.roles.ties_rows:
        return replace(dataset, observations=dataset.observations.tied_by(copies))
    # Their own numbers are kept, since those decide the splits.
    return replace(dataset, observations=replace(dataset.observations, groups=copies))


def with_equal_rows(dataset: Dataset, ties_them: bool = True) -> Dataset:
    hashes = _hashes(dataset.inputs)
    sets = pd.factorize(hashes)[0]
    observations = dataset.observations
    if ties_them and sets.max() + 1 < len(sets):
        copies = Likeness(hashes, _chances(dataset.schema, dataset.inputs)).copies(observations)
        observations = observations.tied_by(copies)
    return replace(dataset, copies=sets, observations=observations)


def _text_copies(texts: pd.Series, fewest_characters: int) -> Array:
    plain = texts.str.lower().str.replace(r"\s+", " ", regex=True).str.strip()
    return codes_of(plain.where(plain.str.len() >= fewest_characters, ""))


def _with_encoded_columns(dataset: Dataset, parts: list[Rows]) -> Dataset:
    """The data set after its images are checked, and the copies among its inputs are found."""
    starts = np.cumsum([0, *(len(part.inputs) for part in parts)])

    def place_of(row: int) -> str:
        part = int(starts.searchsorted(row, "right")) - 1
        return parts[part].chunk.table.place(row - starts[part])

    columns = dataset.schema.encoded_columns
    reasons = np.concatenate([part.problems for part in parts])
    problems = [
        f"{place_of(row)}: {reasons[row]}" for row in np.flatnonzero(reasons != "").tolist()
    ]
    images = {
        each.name: check_images(dataset.inputs[each.name], place_of)
        for each in columns
        if each.kind == "image"
    }
    copies = [
        _text_copies(dataset.inputs[each.name], CHARACTERS_OF_A_COPY)
        for each in columns
        if each.kind == "text"
    ]
    if len(images) > 1:  # One file may be a left eye here and a right eye there.
        files = codes_of(np.concatenate([each.digests for each in images.values()]))
        copies.append(linked(files.reshape(len(images), -1)))
    copies += [each.copies for each in images.values()]
    return replace(
        dataset,
        images=images,
        copies=copies[0] if len(copies) == 1 else merged(*copies),
        notes=(*dataset.notes, *(note for each in images.values() for note in each.notes)),
        image_problems=(*problems, *(text for each in images.values() for text in each.problems)),
    )
