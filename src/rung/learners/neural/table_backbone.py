"""The recipe of the networks for tables."""

from typing import Self

import numpy as np
import torch

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs.table import TableInput, present_values
from rung.learners.neural.backbone import Backbone, Shape
from rung.learners.neural.encoder import Encoder
from rung.learners.neural.table_encoders import Mlp, Scaling, TabM, bin_edges

_SMALL_TABLE = 10_000


class TableBackbone(Backbone):
    bins: tuple[tuple[float, ...], ...]

    @classmethod
    def encoder_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        if settings.encoder not in (None, "tabm", "mlp"):
            raise RungError(
                f"--encoder {settings.encoder} does not read tables. Use tabm or mlp, "
                "or name the input with --images or --text."
            )
        return settings.filled(encoder="tabm")

    @classmethod
    def training_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        rows = dataset.training_rows
        small = rows < _SMALL_TABLE
        return settings.filled(
            method="corn",
            folds=5 if small and settings.encoder == "tabm" and not settings.valid_share else 1,
            hidden=(128, 128),
            dropout=0.1 if small else 0.0,
            batch_size=64 if rows < 3000 else 256 if rows < 200_000 else 1024,
            epochs=int(np.clip(1_000_000 / rows, 6, 60)),
            patience=20,
            lr=1e-2,
            weight_decay=0.01,
            schedule="cosine",
        )

    @classmethod
    def used_settings(cls, shape: Shape) -> set[str]:
        in_layers = {"dropout", "batch_norm"} if shape.encoder == "mlp" else {"dropout"}
        return {"encoder", "hidden", "standardize", *(in_layers if shape.hidden else ())}

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> tuple[TableInput, Self]:
        inputs, is_tabm = dataset.inputs.iloc[rows], settings.encoder == "tabm"
        table = TableInput.fit(
            inputs, dataset.schema.inputs, robust=is_tabm, standardize=settings.standardize
        )
        columns = zip(table.arrays(inputs)[0].T, table.centre, table.spread, strict=True)
        bins = tuple(
            bin_edges(torch.from_numpy((present_values(values) - centre) / spread))
            if is_tabm
            else ()
            for values, centre, spread in columns
        )
        return table, cls(bins=bins)

    def build(self, preprocessing: TableInput, shape: Shape, fresh: bool) -> Encoder:
        scaling = Scaling(
            preprocessing.centre,
            preprocessing.spread,
            preprocessing.sometimes_missing,
            [len(known) for known in preprocessing.categories.values()],
        )
        if shape.encoder == "mlp":
            return Mlp(scaling, shape.hidden, shape.dropout, shape.batch_norm)
        return TabM(scaling, self.bins, shape.hidden, shape.dropout)
