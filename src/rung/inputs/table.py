"""Tables: numbers, dates and categories."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rung._errors import RungError
from rung._settings import FitSettings
from rung.data.cells import cell_text
from rung.data.columns import Column
from rung.data.dataset import Dataset
from rung.inputs import table_encoders
from rung.inputs.base import Encoder, Feed, Input, TensorFeed, Tensors, run_over
from rung.metrics import rps
from rung.metrics._confusion import Array

MOST_CATEGORIES = 200
_DATE_PARTS = ("days since 1970", "month", "weekday", "hour")
_SMALL_TABLE = 10_000
_MOST_EXPLAINED_COLUMNS = 200


class TableInput(Input):
    tensor_names: ClassVar[tuple[str, ...]] = ("numbers", "categories")

    numbers: tuple[Column, ...]
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    sometimes_missing: tuple[int, ...]
    bins: tuple[tuple[float, ...], ...]
    categories: dict[str, tuple[str, ...]]

    @classmethod
    def recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        settings = settings.filled(encoder="tabm")
        if settings.encoder not in ("tabm", "mlp"):
            raise RungError(
                f"--encoder {settings.encoder} does not read tables. Use tabm or mlp, "
                "or name the input with --images or --text."
            )
        rows = int((dataset.official == "train").sum())
        small = rows < _SMALL_TABLE
        batch_size = settings.batch_size or (64 if rows < 3000 else 256 if rows < 200_000 else 1024)
        epochs = int(np.clip(1_000_000 / rows, 6, 60))
        return settings.filled(
            method="corn",
            folds=5 if small and settings.encoder == "tabm" and not settings.valid_share else 1,
            hidden=(128, 128),
            dropout=0.1 if small else 0.0,
            batch_size=batch_size,
            epochs=epochs,
            patience=20,
            lr=1e-2,
            weight_decay=0.01,
            schedule="cosine",
        )

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> Self:
        inputs = dataset.inputs.iloc[rows]
        columns = tuple(column for column in dataset.schema.inputs if column.kind != "category")
        values = _numbers(inputs, columns).astype(np.float64)
        centre, spread, bins = [], [], []
        for column in values.T:
            present = column[~np.isnan(column)]
            present = present if len(present) else np.zeros(1)
            low, middle, high = np.percentile(present, [25, 50, 75])
            robust = settings.encoder == "tabm"
            width = (high - low) / 1.35 if robust and high > low else present.std()
            centre.append(float(middle if robust else present.mean()) * settings.standardize)
            spread.append(float(width) if settings.standardize and width > 1e-30 else 1.0)
            scaled = torch.from_numpy((present - centre[-1]) / spread[-1])
            bins.append(table_encoders.bin_edges(scaled) if robust else ())
        return cls(
            numbers=columns,
            centre=tuple(centre),
            spread=tuple(spread),
            sometimes_missing=tuple(np.flatnonzero(np.isnan(values).any(0)).tolist()),
            bins=tuple(bins),
            categories={
                column.name: tuple(
                    sorted(inputs[column.name].value_counts().index[:MOST_CATEGORIES])
                )
                for column in dataset.schema.inputs
                if column.kind == "category"
            },
        )

    def _tensors(self, inputs: pd.DataFrame) -> Tensors:
        codes = np.empty((len(inputs), len(self.categories)), dtype=np.int64)
        for place, (name, known) in enumerate(self.categories.items()):
            codes[:, place] = pd.Index(known).get_indexer(inputs[name])
        return torch.from_numpy(_numbers(inputs, self.numbers)), torch.from_numpy(codes)

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        numbers, codes = self._tensors(inputs)
        feed = TensorFeed(numbers, codes)
        for place, (name, known) in enumerate(self.categories.items()):
            unknown = inputs[name][codes[:, place].numpy() < 0]
            unknown = unknown[unknown != ""]
            # A column with more values than are kept always has some unknown ones.
            if len(unknown) > (len(inputs) / 2 if len(known) == MOST_CATEGORIES else 0):
                feed.surprises.append(
                    f"The column {name!r} has values that training did not see or keep, such as "
                    f"{unknown.iloc[0][:40]!r}. They count for nothing."
                )
        return feed

    def encoder(self, settings: FitSettings, fresh: bool) -> Encoder:
        sizes = [len(known) for known in self.categories.values()]
        front = table_encoders.Front(self.centre, self.spread, self.sometimes_missing, sizes)
        if settings.encoder == "mlp":
            return table_encoders.Mlp(front, settings)
        return table_encoders.TabM(front, self.bins, settings)

    def probe(self, rows: int) -> Tensors:
        generator = torch.Generator().manual_seed(rows)
        noise = torch.randn(rows, len(self.centre), generator=generator)
        numbers = torch.tensor(self.centre) + noise * torch.tensor(self.spread)
        numbers[0, :1] = torch.nan
        return numbers, torch.randint(-1, 2, (rows, len(self.categories)), generator=generator)

    def onnx_description(self) -> dict[str, Any]:
        names = [
            name
            for column in self.numbers
            for name in (
                [f"{column.name}: {part}" for part in _DATE_PARTS]
                if column.kind == "date"
                else [column.name]
            )
        ]
        return {"numbers": names, "categories": self.categories}

    def example(self, row: pd.Series) -> dict[str, Any]:
        dates = {column.name for column in self.numbers if column.kind == "date"}
        shown = {
            name: str(pd.Timestamp(value, unit="D").round("s"))
            if name in dates and value == value
            else cell_text(float(f"{value:.7g}") if isinstance(value, float) else value)
            for name, value in row.iloc[:8].items()
        }
        return {"cells": shown}

    def explain(self, network: Any, inputs: pd.DataFrame, labels: Array) -> dict[str, Any]:
        """Permutation importance: how much worse predictions get when a column is shuffled."""
        if inputs.shape[1] > _MOST_EXPLAINED_COLUMNS:
            return {}
        rows = np.arange(min(len(inputs), 20_000 // inputs.shape[1]))
        tensors = self._tensors(inputs.iloc[rows])
        shuffle = torch.from_numpy(np.random.default_rng(0).permutation(rows))

        def error(tensors: list[Tensor] | Tensors) -> float:
            return rps(labels[rows], run_over(network, TensorFeed(*tensors), rows).numpy())

        slots, start = {name: (1, slice(i, i + 1)) for i, name in enumerate(self.categories)}, 0
        for column in self.numbers:
            width = len(_DATE_PARTS) if column.kind == "date" else 1
            slots[column.name], start = (0, slice(start, start + width)), start + width
        base, importance = error(tensors), {}
        for name, (which, place) in slots.items():
            shuffled = [tensor.clone() for tensor in tensors]
            shuffled[which][:, place] = tensors[which][shuffle, place]
            importance[name] = error(shuffled) - base
        return {"importance": importance}


def _numbers(inputs: pd.DataFrame, columns: tuple[Column, ...]) -> Array:
    parts = [np.empty((len(inputs), 0))]
    for column in columns:
        values = inputs[column.name].to_numpy(dtype=np.float64)
        parts.append(values)
        if column.kind == "date":
            days = np.floor(values)
            months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
            # 1 January 1970 was a Thursday, and Monday is 0.
            parts += [
                np.where(np.isnan(days), np.nan, months % 12 + 1),
                (days + 3) % 7,
                (values - days) * 24,
            ]
    return np.column_stack(parts).astype(np.float32)
