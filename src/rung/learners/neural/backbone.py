"""What the network needs to know of each kind of input."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, NamedTuple, Self, cast

from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs.base import Input
from rung.learners.neural.architecture import Architecture
from rung.learners.neural.encoder import Encoder


class Shape(NamedTuple):
    """The settings that shape an encoder."""

    encoder: str
    pretrained: bool
    tune: str | None
    hidden: tuple[int, ...]
    dropout: float
    batch_norm: bool
    augment: str | None

    @classmethod
    def of(cls, settings: FitSettings) -> Self:
        values = settings.filled(hidden=(), dropout=0.0)
        return cls(*(getattr(values, name) for name in cls._fields))


class Backbone(BaseModel, ABC):
    """How to build the encoder again, offline. Its fields are saved in `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    architecture: Architecture | None = None  # Of a published encoder.
    revision: str | None = Field(
        None, exclude=True
    )  # Its commit, which is saved among the versions.

    @classmethod
    @abstractmethod
    def encoder_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        """The settings with the choices about the encoder made."""

    @classmethod
    @abstractmethod
    def training_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        """Those with the choices about the network's training made too."""

    @classmethod
    @abstractmethod
    def used_settings(cls, shape: Shape) -> set[str]:
        """The names of the settings that this encoder reads."""

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> tuple[Input, Self]:
        """The preprocessing that this encoder needs, and its own description."""

    @abstractmethod
    def build(self, preprocessing: Any, shape: Shape, fresh: bool) -> Encoder:
        """`fresh` fetches published weights; an encoder that is being loaded needs none."""

    def is_frozen(self, shape: Shape) -> bool:
        return self.architecture is not None and shape.tune == "frozen"


def backbone_class(kind: str) -> type[Backbone]:
    """Each is imported on demand, since its libraries load slowly."""
    module = import_module(f"rung.learners.neural.{kind}_backbone")
    return cast(type[Backbone], getattr(module, f"{kind.capitalize()}Backbone"))
