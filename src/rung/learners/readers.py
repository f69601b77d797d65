"""Dealing the settings out to the parts of a model of several inputs."""

from collections.abc import Iterator

import numpy as np

from rung._core.errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.schema import Schema
from rung.learners.registry import NETWORK, TFIDF
from rung.reading.columns import Column

_TABLE_ENCODERS = ("tabm", "mlp")
OF_THE_READERS = ("encoder", "pretrained", "tune", "image_size", "augment", "max_tokens")
# With more texts than this, a frozen encoder adds little to counted words and takes many minutes.
_MOST_TEXTS_TO_ENCODE = 10_000


def table_of(dataset: Dataset) -> Dataset:
    """Its table's own columns, by which the learners on top are chosen."""
    if dataset.schema.kind != "mixed":
        return dataset
    names = [each.name for each in dataset.schema.encoded_columns]
    return dataset.with_inputs(dataset.schema.table_columns, dataset.inputs.drop(columns=names))


def top_settings(settings: FitSettings) -> FitSettings:
    """Without what is meant for the readers, as if the user had not given that."""
    own = {name: getattr(settings, name) for name in settings.model_fields_set - {*OF_THE_READERS}}
    if settings.encoder in _TABLE_ENCODERS:
        own["encoder"] = settings.encoder
    elif settings.method and NETWORK in (settings.learner or (NETWORK,)):
        own["encoder"] = _TABLE_ENCODERS[0]
    return FitSettings().changed(**own)


def _encoders(schema: Schema, given: str | None) -> dict[str, str]:
    """By column, from `COLUMN=NAME` pairs or from one name for all images, or else all texts."""
    if given is None or given in _TABLE_ENCODERS:
        return {}
    if "=" in given:
        pairs = [each.rpartition("=") for each in given.split(",")]
        names = schema.model_copy(update={"inputs": schema.encoded_columns})
        return {
            names.input_named(column.strip(), "--encoder"): name.strip()
            for column, _, name in pairs
        }
    has_images = any(each.kind == "image" for each in schema.inputs)
    kind = "image" if has_images and given != TFIDF else "text"
    return {each.name: given for each in schema.inputs if each.kind == kind}


def readers_of(dataset: Dataset, settings: FitSettings) -> Iterator[tuple[Dataset, FitSettings]]:
    """Each reader's data, in which some other row's input stands where one is missing."""
    if settings.tune not in (None, "frozen"):
        raise RungError(
            f"--tune {settings.tune} is for a single text or image. With several inputs, encoders "
            "stay frozen, so that each row can be scored by folds that did not see it."
        )
    encoders = _encoders(dataset.schema, settings.encoder)
    shared = {name: getattr(settings, name) for name in (*OF_THE_READERS, "accelerator", "seed")}
    for column in dataset.schema.encoded_columns:
        own = _alone(dataset, column)
        names = [encoders.get(column.name)]
        if names == [None] and column.kind == "text":
            names = [TFIDF, None] if dataset.training_rows <= _MOST_TEXTS_TO_ENCODE else [TFIDF]
        for name in names:
            yield own, FitSettings().changed(**shared | {"encoder": name, "learner": ("ridge",)})


def _alone(dataset: Dataset, column: Column) -> Dataset:
    present = (dataset.inputs[column.name] != "").to_numpy()
    rows = np.where(present | (column.kind == "text"), np.arange(len(present)), present.argmax())
    images = {
        name: each._replace(digests=each.digests[rows])
        for name, each in dataset.images.items()
        if name == column.name
    }
    inputs = dataset.inputs[[column.name]].iloc[rows].reset_index(drop=True)
    return dataset.with_inputs([column], inputs, images=images)
