"""Labelled data, read and checked once, ready for any number of fits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array, union_of
from rung._core.errors import RungError
from rung._identity import identifying
from rung.data.entities import People
from rung.data.grouping import is_shared, merged
from rung.data.image_check import CheckedImages
from rung.data.observations import Observations
from rung.data.roles import Roles
from rung.data.schema import ENCODED, Schema
from rung.reading.columns import Column
from rung.reading.pictures import Tone
from rung.scales.scale import UNLABELLED, Scale

_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}

CHARACTERS_OF_A_COPY = 40  # Beside other inputs or groups. Many people write "Love it!".


@dataclass(frozen=True)
class Dataset:
    """One entry per labelled row. Of several targets, a row may be UNLABELLED for some."""

    name: str
    schema: Schema
    scale: Scale
    scale_origin: str
    inputs: pd.DataFrame
    observations: Observations
    ids: pd.Series
    official: Array  # "train", "valid" or "test", as the source says.
    copies: Array  # Rows with the same input share a number.
    clusters_errors: bool = False  # Whether a linear model's standard errors go by the groups.
    images: dict[str, CheckedImages] = field(default_factory=dict)  # By column.
    test_folds: Array | None = None  # Each row's fold, where a column gives them.
    subgroups: dict[str, pd.Categorical] = field(default_factory=dict)  # Those of `--by`.
    sources: dict[str, str] = field(default_factory=dict)  # Each official split's file.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # Of categories, by key.
    hidden: dict[str, set[str]] = field(default_factory=dict)  # Keys that no model may hold.
    sheet_rows: Array | None = None  # Where `ids` count a file's rows: as a spreadsheet does.
    people: People | None = None  # By a column that names them, though it may not group the split.
    declared: dict[str, list[str]] = field(default_factory=dict)  # Their keys, in a given order.
    known_set: str | None = None
    skipped: int = 0
    left_out: tuple[Column, ...] = ()
    leaking: tuple[str, ...] = ()  # The columns, used or not, that give the label away.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    image_problems: tuple[str, ...] = ()

    @property
    def labels(self) -> Array:
        return self.observations.labels

    @property
    def roles(self) -> Roles:
        return self.schema.roles

    @property
    def counts(self) -> Array:
        return np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.scale))

    @property
    def sole_images(self) -> CheckedImages | None:
        return next(iter(self.images.values())) if self.schema.sole_image else None

    def with_inputs(
        self, columns: Sequence[Column], inputs: pd.DataFrame, **changes: Any
    ) -> "Dataset":
        """The same rows, seen as a table or as one column of texts or images."""
        kinds = [column.kind for column in columns if column.kind in ENCODED]
        schema = self.schema.model_copy(
            update={"kind": (*kinds, "table")[0], "inputs": tuple(columns)}
        )
        return replace(self, schema=schema, inputs=inputs, **{"images": {}, **changes})

    def table_alone(self) -> "Dataset":
        """The same rows, without the texts and images."""
        names = [each.name for each in self.schema.encoded_columns]
        return self.with_inputs(self.schema.table_columns, self.inputs.drop(columns=names))

    def column_alone(self, column: Column) -> "Dataset":
        """The same rows, with one column of texts or images. A missing image gets a stand-in."""
        rows, images = np.arange(len(self.labels)), {}
        if checked := self.images.get(column.name):
            is_present = (self.inputs[column.name] != "").to_numpy()
            rows = np.where(is_present, rows, is_present.argmax())
            images = {column.name: checked._replace(digests=checked.digests[rows])}
        inputs = self.inputs[[column.name]].iloc[rows].reset_index(drop=True)
        return self.with_inputs([column], inputs, images=images)

    def source_of(self, row: int) -> str:
        """Its official split and its file, since identifiers may start again in each split."""
        file = self.sources.get(self.official[row], self.name)
        if self.schema.sole_image and isinstance(path := self.inputs.iat[row, 0], str):
            file = "/".join(Path(path).parts[-2:])
        is_split = len(self.sources) > 1
        return f"the {_SPLIT_NAMES[self.official[row]]} set, {file}" if is_split else file

    @property
    def training_rows(self) -> int:
        """How many rows are not in a given validation or test set. Repeats count once."""
        return int((self.official[union_of(self.firsts)] == "train").sum())

    @cached_property
    def owners(self) -> Array:
        """For each row, whose it is. Two people may write the same few words, but no long text."""
        owners = self.observations.groups
        if self.schema.sole_text and not self.roles.ties_rows:
            is_long = (self.inputs.iloc[:, 0].str.len() >= CHARACTERS_OF_A_COPY).to_numpy()
            owners = np.where(is_long, owners, owners.max() + 1 + np.arange(len(owners)))
        people = self.people.codes if self.people else None
        return owners if people is None else merged(owners, people)

    def name_of(self, row: int) -> str:
        """For a person who looks it up in their file."""
        if self.sheet_rows is None:
            return f"{self.ids.name} {self.ids[row]}"
        return f"row {self.sheet_rows[row]} of the spreadsheet"

    def private_values(self, name: str) -> list[str]:
        """The values of a category that one owner alone has. They may be names."""
        places, values = pd.factorize(self.inputs[name])
        return [value for value in values[~is_shared(places, self.owners)] if value]

    def without_names(self) -> "Dataset":
        """A copy that does not spell the values of categories which one owner alone has."""
        hidden = {}
        spellings = {}
        for name, spelt in self.spellings.items():
            private = self.private_values(name)
            hidden[name] = set(private)
            spellings[name] = spelt | {x: f"rare value {n}" for n, x in enumerate(private, 1)}
        return replace(self, hidden=hidden, spellings=spellings)

    @cached_property
    def firsts(self) -> Array:
        """For each row, the first that is the same but for its rating. Any later is a *repeat*."""
        observations = self.observations
        if not self.roles.has_ratings:
            return np.arange(len(observations))
        same = [self._input_hashes, self.official, observations.is_labelled]
        same += [observations.items, observations.times]
        if self.test_folds is not None:
            same.append(self.test_folds)
        codes = pd.MultiIndex.from_arrays(same).factorize()[0]
        return np.asarray(np.unique(codes, return_index=True)[1][codes])

    @property
    def _input_hashes(self) -> Array:
        content = self.inputs.assign(**{name: each.digests for name, each in self.images.items()})
        return np.asarray(pd.util.hash_pandas_object(content, index=False).to_numpy())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that training sees, wherever the files lie."""
        digest = hashlib.sha256(repr((self.scale.levels, identifying(self.schema))).encode())
        digest.update(self._input_hashes.tobytes())
        observations = self.observations
        is_in_set = [self.official == "valid", self.official == "test"]
        for values in (observations.labels, observations.groups, *is_in_set):
            digest.update(values.astype(np.int64).tobytes())
        for column, numbers in (
            (self.roles.weights, observations.weights),
            (self.roles.time, observations.times),
            (self.roles.per, observations.cases),
        ):
            digest.update(numbers.tobytes() if column else b"")
        digest.update(b"" if self.test_folds is None else self.test_folds.tobytes())
        for each in self.images.values():
            digest.update(b"" if each.tone == Tone() else each.tone.model_dump_json().encode())
        return digest.hexdigest()

    def require_images(self) -> None:
        if problems := self.image_problems:
            rest = [f"... and {len(problems) - 50} more; rung inspect --json lists all."]
            shown = [*problems[:50], *(rest if len(problems) > 50 else [])]
            raise RungError(
                f"{len(problems)} of {len(self.labels) * len(self.images)} images are missing or "
                "unreadable. Check --images, mend them or remove their rows:\n  "
                + "\n  ".join(shown)
            )
