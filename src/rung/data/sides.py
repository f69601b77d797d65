"""The columns that settings of `fit` name: `--formula`, `--by`, `--per` and `--test-folds`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import DataSettings, FitSettings
from rung.data.dataset import Dataset
from rung.data.downloads import label_versions
from rung.linear.formula import parse_formula
from rung.reading.cells import key
from rung.reading.side_columns import cases_in
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.table import Table, joined

_MOST_FOLDS = 50


def grouping_columns(asked: FitSettings) -> list[str]:
    return parse_formula(asked.formula).grouping_columns if asked.formula is not None else []


def with_formula(settings: DataSettings, asked: FitSettings) -> DataSettings:
    """The settings under which the inputs are a formula's columns, and those of its scale."""
    if asked.formula is None:
        return settings
    formula = parse_formula(asked.formula)
    if formula.target and key(formula.target) != key(settings.target or formula.target):
        raise RungError(f"The formula is for {formula.target!r}, and not for {settings.target!r}.")
    if settings.use or settings.text or settings.image_column:
        raise RungError("A formula names all inputs. Leave out --use, --text and --image-column.")
    scale = DataSettings.of({"use": asked.option.get("scale")}).use or ()
    return settings.filled(target=formula.target).changed(
        use=(*formula.columns, *scale), category=(*settings.category, *formula.categories)
    )


def without_sides(
    table: Table, settings: DataSettings, asked: FitSettings, other_targets: Sequence[str]
) -> DataSettings:
    """The settings under which the columns of cases, folds and other targets are no inputs."""
    named = {"--per": asked.per, "--test-folds": asked.test_folds}
    found = [table.column(name, flag) for flag, name in named.items() if isinstance(name, str)]
    if settings.target and table.find(settings.target) in found:
        raise RungError(f"{settings.target!r} holds the labels, so it cannot name cases or folds.")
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


def side_table(tables: Sequence[Table], names: Sequence[str], flag: str) -> Table:
    """These columns of all official splits, as one table."""
    return joined(
        each.with_cells(
            each.cells[[each.column(name, flag) for name in names]].set_axis(names, axis=1)
        )
        for each in tables
    )


def with_sides(
    dataset: Dataset, tables: Sequence[Table], settings: DataSettings, asked: FitSettings
) -> Dataset:
    """`tables` has the data set's rows, by official split."""
    names = {request: column_of(tables[0], request)[0] for request in tables[0].listed(asked.by)}
    subgroups = {
        name: subgroups_in(side_table(tables, [name], "--by"), request, settings)
        for request, name in names.items()
    }
    cases = folds = None
    if asked.per:
        name = tables[0].column(asked.per, "--per")
        cases = cases_in(side_table(tables, [name], "--per"), name)
    if isinstance(asked.test_folds, str):
        folds = _folds_in(tables[0], tables[0].column(asked.test_folds, "--test-folds"))
    return replace(dataset, subgroups=subgroups, cases=cases, test_folds=folds)


def _folds_in(table: Table, name: str) -> Array:
    found = table.keys(name)
    if (is_empty := (found == "").to_numpy()).any():
        place = table.place(int(is_empty.argmax()), name)
        raise RungError(f"{place} is empty. --test-folds needs every row's fold.")
    codes, values = pd.factorize(found, sort=True)
    if {"train", "test"} <= set(values):
        raise RungError(
            f"{table.source}: {name!r} marks one split, and --test-folds would train on its test "
            "rows too. Save those as a file of their own, and give it with --test."
        )
    if not 2 <= len(values) <= _MOST_FOLDS:
        raise RungError(
            f"{table.source}: --test-folds needs 2 to {_MOST_FOLDS} folds, and {name!r} has "
            f"{len(values)} values. Name another column, or give a number."
        )
    return np.asarray(codes)
