"""The recipe of the networks for tables."""

from typing import Any, Self

import numpy as np
import torch

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.data.dataset import Dataset
from rung.encoders.backbone import Backbone
from rung.encoders.encoder import Encoder
from rung.encoders.table_encoders import Mlp, Scaling, TabM, bin_edges
from rung.inputs.encoding import EncoderOptions
from rung.inputs.table import TableInput, present_values

_SMALL_TABLE = 10_000
_BINS_OF_AN_EFFECT = (-3.0, -1.5, -0.7, 0.0, 0.7, 1.5, 3.0)
_BATCH_SIZES = ((3000, 64), (200_000, 256), (np.inf, 1024))  # Each for under so many rows.


class TableBackbone(Backbone):
    bins: tuple[tuple[float, ...], ...]

    @classmethod
    def chosen(cls, dataset: Dataset, options: EncoderOptions, is_shared: bool) -> EncoderOptions:
        if options.encoder not in (None, "tabm", "mlp"):
            raise RungError(
                f"--encoder {options.encoder} does not read tables. Use tabm or mlp, "
                "or name the input with --images or --text."
            )
        return options.filled(encoder="tabm")

    @classmethod
    def training_defaults(cls, dataset: Dataset, options: EncoderOptions) -> dict[str, Any]:
        rows = dataset.training_rows
        return {
            "method": "corn",
            "folds": None
            if options.encoder == "tabm"
            else 1,  # None is the number for any learner.
            "hidden": (128, 128),
            "dropout": 0.1 if rows < _SMALL_TABLE else 0.0,
            "batch_size": next(size for most, size in _BATCH_SIZES if rows < most),
            "epochs": int(np.clip(1_000_000 / rows, 6, 60)),
            "patience": 20,
            "lr": 1e-2,
            "weight_decay": 0.01,
            "schedule": "cosine",
        }

    @classmethod
    def used_settings(cls, options: EncoderOptions) -> set[str]:
        in_layers = {"dropout", "batch_norm"} if options.encoder == "mlp" else {"dropout"}
        return {"encoder", "hidden", "standardize", *(in_layers if options.hidden else ())}

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, options: EncoderOptions) -> tuple[TableInput, Self]:
        inputs, is_tabm = dataset.inputs.iloc[rows], options.encoder == "tabm"
        table = TableInput.fit(
            inputs, dataset.schema.inputs, robust=is_tabm, standardize=options.standardize
        )
        columns = zip(table.arrays(inputs)[0].T, table.centre, table.spread, strict=True)
        bins = tuple(
            bin_edges(torch.from_numpy((present_values(values) - centre) / spread))
            if is_tabm
            else ()
            for values, centre, spread in columns
        )
        return table, cls(bins=bins)

    def build(self, preprocessing: TableInput, options: EncoderOptions, fresh: bool) -> Encoder:
        scaling = Scaling(
            preprocessing.centre,
            preprocessing.spread,
            preprocessing.sometimes_missing,
            [len(known) for known in preprocessing.categories.values()],
        )
        hidden, dropout = options.hidden or (), options.dropout or 0.0
        if options.encoder == "mlp":
            return Mlp(scaling, hidden, dropout, options.batch_norm)
        bins = (*self.bins, *[_BINS_OF_AN_EFFECT] * (len(preprocessing.centre) - len(self.bins)))
        return TabM(scaling, bins, hidden, dropout)
