"""What the rest of Rung needs from any kind of input."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from rung._errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.metrics._confusion import Array

Tensors = tuple[Tensor, ...]
Probabilities = Callable[..., Tensor]


class Feed(ABC):
    """Rows as tensors, made a batch at a time."""

    rows_at_once: int = 2048  # When predicting.
    lengths: Array | None = None  # Set where batches of similar rows are cheaper.

    def __init__(self) -> None:
        self.problems: dict[int, str] = {}  # Rows that could not be read, and why.
        self.warnings: list[str] = []
        self.surprises: list[str] = []  # Warnings for new data, which held-out rows need not raise.

    @abstractmethod
    def take(self, rows: Array, seed: int | None = None) -> Tensors:
        """A seed asks for training's augmentation, which depends on it and the row alone."""

    def in_batches(self, rows: Array) -> Iterator[tuple[Array, Tensors]]:
        """Positions in `rows`, and their tensors."""
        order = (
            np.arange(len(rows))
            if self.lengths is None
            else self.lengths[rows].argsort(kind="stable")
        )
        for start in range(0, len(rows), self.rows_at_once):
            positions = order[start : start + self.rows_at_once]
            yield positions, self.take(rows[positions])


class TensorFeed(Feed):
    def __init__(self, *tensors: Tensor) -> None:
        super().__init__()
        self.tensors = tensors
        width = sum(tensor[:1].numel() for tensor in tensors)
        self.rows_at_once = int(np.clip(2**20 // max(width, 1), 32, 1024))

    def take(self, rows: Array, seed: int | None = None) -> Tensors:
        index = torch.from_numpy(rows)
        return tuple(tensor.index_select(0, index) for tensor in self.tensors)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


@torch.no_grad()
def run_over(
    module: nn.Module,
    feed: Feed,
    rows: Array,
    call: Probabilities | None = None,
    advance: Callable[[int], None] | None = None,
) -> Tensor:
    """A module's results for some rows, in their order, on the CPU."""
    device = device_of(module)
    result = torch.empty(0)
    for positions, tensors in feed.in_batches(rows):
        part = (call or module)(*(tensor.to(device) for tensor in tensors)).float().cpu()
        if not len(result):
            result = part.new_empty(len(rows), *part.shape[1:])
        result[torch.from_numpy(positions)] = part
        if advance:
            advance(len(positions))
    return result


class Encoder(nn.Module):
    """Tensors to features (rows, views, out_features). Probabilities are averaged over views."""

    out_features: int
    head_starts_at_zero = False  # Over many fixed features, random weights are lasting noise.
    head_lr_factor: float = 1.0  # A new head learns faster than a pretrained transformer may.

    def adapt(self, feed: Feed, rows: Array, labels: Array) -> None:
        """Take statistics from the training rows, before training."""


class Input(BaseModel, ABC):
    """Fitted preprocessing. Its fields are saved in `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    tensor_names: ClassVar[tuple[str, ...]]
    free_axes: ClassVar[tuple[str, ...]] = ("rows",)  # Those whose length an export leaves open.
    rows_can_fail: ClassVar[bool] = False  # Whether one row's input may be unreadable.

    @classmethod
    @abstractmethod
    def recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        """The settings with every open choice made, for this data and accelerator."""

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> Self:
        """Learn the preprocessing from the training rows."""

    @abstractmethod
    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        """With `digests` of the rows' content, work that repeats each epoch may be cached."""

    def digests(self, dataset: Dataset) -> Array:
        """A hash of each row's content, by which frozen features are cached."""
        if dataset.digests is not None:
            return dataset.digests
        return np.array(
            [hashlib.sha256(text.encode()).hexdigest() for text in dataset.inputs.iloc[:, 0]],
            object,
        )

    def stem(self, settings: FitSettings, fresh: bool) -> Encoder | None:
        """A frozen network that all folds share, if any. `fresh` is false when loading."""
        return None

    @abstractmethod
    def encoder(self, settings: FitSettings, fresh: bool) -> Encoder:
        """The part that learns, where there is no stem."""

    @abstractmethod
    def probe(self, rows: int) -> Tensors:
        """Made-up tensors of the right form, to trace and check an export."""

    @abstractmethod
    def onnx_description(self) -> dict[str, Any]:
        """What a user of the exported graph must do to make its inputs."""

    @abstractmethod
    def example(self, row: pd.Series) -> dict[str, Any]:
        """One row as the report shows it."""

    def explain(self, network: Any, inputs: pd.DataFrame, labels: Array) -> dict[str, Any]:
        """What the network relies on over a sample of rows, for the report."""
        return {}

    def explain_example(self, network: Any, row: pd.Series) -> dict[str, Any]:
        """What the network relies on in one row, for the report."""
        return {}

    def write_heat_map(self, network: Any, row: pd.Series, path: Path) -> None:
        raise RungError("Heat maps are for image models. Leave out --heatmaps.")
