"""What the network needs to know of each kind of input."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, Self, cast

from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.encoders.architecture import Architecture
from rung.encoders.encoder import Encoder
from rung.inputs.base import Input
from rung.inputs.encoding import EncoderOptions


class Backbone(BaseModel, ABC):
    """How to build the encoder again, offline. Its fields are saved in `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    architecture: Architecture | None = None  # Of a published encoder.
    revision: str | None = Field(
        None, exclude=True
    )  # Its commit, which is saved among the versions.
    prefers_bfloat16: bool = False  # Whether its frozen features were asked for in bfloat16.

    @classmethod
    @abstractmethod
    def chosen(cls, dataset: Dataset, options: EncoderOptions, is_shared: bool) -> EncoderOptions:
        """Make the open choices. `is_shared` says that other learners read the features too."""

    @classmethod
    @abstractmethod
    def training_defaults(cls, dataset: Dataset, options: EncoderOptions) -> dict[str, Any]:
        """Values for the settings of the network's training that the user has left open."""

    @classmethod
    @abstractmethod
    def used_settings(cls, options: EncoderOptions) -> set[str]:
        """The names of the settings that this encoder reads."""

    @classmethod
    def gains_from_bfloat16(cls, options: EncoderOptions) -> bool:
        """Whether this encoder is the quicker for it, on a processor with such instructions."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, rows: Array, options: EncoderOptions) -> tuple[Input, Self]:
        """The preprocessing that this encoder needs, and its own description."""

    @abstractmethod
    def build(self, preprocessing: Any, options: EncoderOptions, fresh: bool) -> Encoder:
        """`fresh` fetches published weights; an encoder that is being loaded needs none."""

    @property
    def can_use_bfloat16(self) -> bool:
        """Whether the frozen network's code is known to work with `Bfloat16Kernels`."""
        return False

    def is_frozen(self, options: EncoderOptions) -> bool:
        return self.architecture is not None and options.tune == "frozen"


def backbone_class(kind: str) -> type[Backbone]:
    """The Backbone for a kind of input. It is imported late, since its libraries are slow."""
    module = import_module(f"rung.encoders.{kind}_backbone")
    return cast(type[Backbone], getattr(module, f"{kind.capitalize()}Backbone"))
