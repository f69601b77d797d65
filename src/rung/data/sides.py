"""The columns that settings of `fit` name: those of a formula, `--by` and `--test-folds`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import DataSettings
from rung.data.dataset import Dataset
from rung.data.downloads import label_versions
from rung.reading.cells import key
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.table import Table, joined

_MOST_FOLDS = 50


class FormulaColumns(NamedTuple):
    target: str | None
    inputs: Sequence[str]
    categories: Sequence[str]
    groupings: Sequence[str]  # Those of its random intercepts.


class Sides(NamedTuple):
    """What a fit's own settings say about the columns, and so must be known as they are read."""

    by: Sequence[str] = ()
    per: str | None = None
    test_folds: str | int | None = None
    formula: FormulaColumns | None = None
    outputs: Sequence[str] = ()  # Of another model, which are then the only inputs.

    @property
    def groupings(self) -> Sequence[str]:
        return self.formula.groupings if self.formula else ()


def with_formula(settings: DataSettings, formula: FormulaColumns | None) -> DataSettings:
    """The settings under which the inputs are a formula's columns."""
    if formula is None:
        return settings
    if formula.target and key(formula.target) != key(settings.target or formula.target):
        raise RungError(f"The formula is for {formula.target!r}, and not for {settings.target!r}.")
    if settings.use or settings.text or settings.image_column:
        raise RungError("A formula names all inputs. Leave out --use, --text and --image-column.")
    return settings.filled(target=formula.target).changed(
        use=tuple(formula.inputs), category=(*settings.category, *formula.categories)
    )


def with_outputs(settings: DataSettings, outputs: Sequence[str]) -> DataSettings:
    if not outputs:
        return settings
    if settings.use or settings.text or settings.image_column:
        raise RungError(
            "With --probabilities or --score, those are the only inputs. Leave out --formula, "
            "--use, --text and --image-column. To learn from further columns, use --use alone."
        )
    return settings.changed(use=tuple(outputs))


def without_sides(
    table: Table, settings: DataSettings, asked: Sides, other_targets: Sequence[str]
) -> DataSettings:
    """The settings under which the columns of cases, folds and other targets are no inputs."""
    named = {"--per": asked.per, "--test-folds": asked.test_folds}
    found = [table.column(name, flag) for flag, name in named.items() if isinstance(name, str)]
    if settings.target and table.find(settings.target) in found:
        raise RungError(f"{settings.target!r} holds the labels, so it cannot name cases or folds.")
    for name in asked.outputs:
        table.column(name, "--probabilities" if asked.outputs[1:] else "--score")
    if asked.formula is not None:
        used = [table.column(name, "in the formula or its scale") for name in settings.use or ()]
        if settings.target and table.find(settings.target) in used:
            raise RungError(f"{settings.target!r} holds the labels. Leave it out of the formula.")
        found = [name for name in found if name not in used]
    inputs = [table.find(name) for name in (settings.text, settings.image_column) if name]
    if both := [name for name in other_targets if name in inputs]:
        raise RungError(f"{both[0]!r} cannot be a target and an input too.")
    found += [each for name in other_targets for each in label_versions(table.names, name)]
    return settings.changed(drop=(*settings.drop, *found, *other_targets))


def _column_of_all(tables: Sequence[Table], name: str) -> Table:
    """A column of `--by` from all official splits, as one table."""
    return joined(
        each.with_cells(each.cells[each.column(name, "--by")].to_frame(name)) for each in tables
    )


def with_sides(
    dataset: Dataset, tables: Sequence[Table], settings: DataSettings, asked: Sides
) -> Dataset:
    """`tables` has the data set's rows, by official split."""
    names = {request: column_of(tables[0], request)[0] for request in tables[0].listed(asked.by)}
    subgroups = {
        name: subgroups_in(_column_of_all(tables, name), request, settings)
        for request, name in names.items()
    }
    folds = None
    if isinstance(asked.test_folds, str):
        folds = _folds_in(tables[0], tables[0].column(asked.test_folds, "--test-folds"))
    return replace(dataset, subgroups=subgroups, test_folds=folds)


def _folds_in(table: Table, name: str) -> Array:
    found = table.keys(name)
    if (is_empty := (found == "").to_numpy()).any():
        place = table.place(int(is_empty.argmax()), name)
        raise RungError(f"{place} is empty. --test-folds needs every row's fold.")
    codes, values = pd.factorize(found, sort=True)
    if {"train", "test"} <= set(values):
        raise RungError(
            f"{table.source}: {name!r} marks one split, and --test-folds would train on its test "
            "rows too. Leave out --test-folds, and Rung keeps to that split."
        )
    if not 2 <= len(values) <= _MOST_FOLDS:
        raise RungError(
            f"{table.source}: --test-folds needs 2 to {_MOST_FOLDS} folds, and {name!r} has "
            f"{len(values)} values. Name another column, or give a number."
        )
    return np.asarray(codes)
