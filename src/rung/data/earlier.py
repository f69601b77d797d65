"""A data set as earlier releases read it, so that work begun under them can be resumed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rung._core.errors import RungError
from rung._settings import DataSettings
from rung.data.copies import tied
from rung.data.dataset import Dataset
from rung.data.loading import read_dataset, read_datasets
from rung.data.sides import Sides
from rung.reading.cells import keys
from rung.reading.pictures import Tone
from rung.reading.values import usual_first_year
from rung.scales.scale import Scale


def earlier_forms(
    source: Any, per_target: Sequence[DataSettings], asked: Sides
) -> Iterator[list[Dataset]]:
    """The data set of each target, as ever older releases read it."""
    datasets = read_datasets(source, per_target, asked, infers_roles=False)
    yield datasets
    if len(datasets) == 1:
        yield [_as_in_1_1(datasets[0])]
        with suppress(RungError):
            yield [_as_in_1_1(_as_in_1_0(datasets[0], source, per_target[0]))]


def _as_in_1_1(dataset: Dataset) -> Dataset:
    """Any shared text tied groups together."""
    return tied(dataset, dataset.copies) if dataset.schema.sole_text else dataset


def _as_in_1_0(dataset: Dataset, source: Any, settings: DataSettings) -> Dataset:
    inputs = dataset.schema.inputs
    # It took a vector for a text, and a short year for one within fifty years of the day.
    if len(inputs) == 1 and inputs[0].kind == "vector":
        dataset = read_dataset(source, settings.changed(text=inputs[0].name), infers_roles=False)
    elif any(column.kind == "date" for column in inputs):
        dated = settings.filled(first_year=usual_first_year())
        dataset = read_dataset(source, dated, infers_roles=False)
    columns = [column for column in dataset.schema.inputs if column.kind != "vector"]
    values = dataset.inputs[[column.name for column in columns]]
    # It merged codes such as AA and Aa, and kept True and False as words.
    merged = {column.name: keys(values[column.name]) for column in columns if column.distinct}
    columns = [column.model_copy(update={"distinct": ()}) for column in columns]
    levels = dataset.scale.levels
    return replace(
        dataset,
        schema=dataset.schema.model_copy(update={"inputs": tuple(columns)}),
        inputs=values.assign(**merged),
        scale=Scale(tuple(map(str, levels))) if isinstance(levels[0], bool) else dataset.scale,
        images={name: each._replace(tone=Tone()) for name, each in dataset.images.items()},
    )
