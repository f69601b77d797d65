"""Featurisers turn a data set's columns into the arrays that all learners of a model share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from rung._core.arrays import Array, Stored, namespace
from rung.data.dataset import Dataset
from rung.inputs.base import Feed, Input
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput

if TYPE_CHECKING:
    from rung.learners.neural.backbone import Backbone
    from rung.learners.neural.frozen import FrozenEncoder

TFIDF = "tfidf"
TABLE_ENCODERS = ("tabm", "mlp")


class EncoderOptions(NamedTuple):
    """The settings about an encoder. None is a choice that is still open, or does not apply."""

    encoder: str | None
    pretrained: bool
    tune: str | None
    hidden: tuple[int, ...] | None
    dropout: float | None
    batch_norm: bool
    standardize: bool
    image_size: int | None
    augment: str | None
    skip_padding: bool | None
    max_tokens: int | None
    effort: str
    accelerator: str
    seed: int

    def filled(self, **defaults: Any) -> "EncoderOptions":
        """A copy with these values wherever the choice is still open."""
        open_choices = {
            name: each for name, each in defaults.items() if getattr(self, name) is None
        }
        return self._replace(**open_choices)


def mean_of_views(features: Any, *parts: Any) -> Any:
    """Frozen features of shape (rows, views, width), as a matrix of shape (rows, width)."""
    if isinstance(features, np.ndarray) and features.shape[1] == 1:
        return features[:, 0]  # Without a copy, which for many images would take a gigabyte.
    return namespace(features).mean(features, axis=1)


@dataclass(frozen=True)
class Front:
    """A fitted featuriser: all that stands between the columns and the learners."""

    preprocessing: Input
    options: EncoderOptions
    backbone: "Backbone | None" = None  # How to build the encoder, if torch has a part.
    frozen: "FrozenEncoder | None" = None

    @property
    def as_matrix(self) -> Callable[..., Any]:
        return mean_of_views if self.frozen else self.preprocessing.matrix

    def feeds(self, dataset: Dataset) -> tuple[Feed, Feed]:
        """The rows before and after any frozen encoder. With one, this fills the cache."""
        digests = dataset.sole_images.digests if dataset.sole_images else None
        feed = self.preprocessing.feed(dataset.inputs, digests)
        feed.is_read_again = not self.frozen
        if self.frozen:
            return feed, self.frozen.training_feed(feed, len(dataset.labels))
        return feed, feed


@dataclass(frozen=True)
class Featuriser(ABC):
    options: EncoderOptions
    uses_torch: ClassVar[bool] = False

    @abstractmethod
    def fit(self, dataset: Dataset, rows: Array) -> Front:
        """Learn from these rows how to turn any row into arrays."""

    def restored(self, preprocessing: Input, backbone: object, stored: Stored) -> Front:
        """The fitted featuriser of a saved model, from its preprocessing, encoder and arrays."""
        return Front(preprocessing, self.options)

    def used_settings(self) -> set[str]:
        """The names of the options that it reads."""
        return set()


class ScaledColumns(Featuriser):
    """A table's numbers, scaled, and a 0 or 1 for each value of a category."""

    def fit(self, dataset: Dataset, rows: Array) -> Front:
        return Front(TableInput.fit(dataset.inputs.iloc[rows], dataset.schema.inputs), self.options)


class TfIdf(Featuriser):
    """A text's words, by a vocabulary of the training texts."""

    def fit(self, dataset: Dataset, rows: Array) -> Front:
        texts = dataset.inputs.iloc[rows, 0]
        return Front(
            TextInput.fit(texts, self.options.max_tokens or 0, splits_words=True), self.options
        )

    def used_settings(self) -> set[str]:
        return {"encoder", "max_tokens"}


@dataclass(frozen=True)
class NeuralEncoder(Featuriser):
    """A network's encoder. A frozen one gives features here; any other learns with the network."""

    kind: str
    has_network: bool
    gives_parts: bool  # Whether a learner reads patches or tokens beside any frozen features.
    uses_torch: ClassVar[bool] = True

    def fit(self, dataset: Dataset, rows: Array) -> Front:
        from rung.learners.neural.building import fitted_front

        return fitted_front(self, dataset, rows)

    def restored(self, preprocessing: Input, backbone: object, stored: Stored) -> Front:
        from rung.learners.neural.building import restored_front

        return restored_front(self, preprocessing, backbone, stored)

    def used_settings(self) -> set[str]:
        from rung.learners.neural.backbone import backbone_class

        used = {"accelerator"} | backbone_class(self.kind).used_settings(self.options)
        if self.has_network and "tune" in used and self.options.tune == "frozen":
            used |= {"hidden", "dropout"}  # Of the layers on the frozen features.
        return used


# Those that need no torch, by the kind of input and the name that `--encoder` gives them.
FEATURISERS: dict[tuple[str, str | None], type[Featuriser]] = {
    ("table", None): ScaledColumns,
    ("text", TFIDF): TfIdf,
}


def featuriser_for(
    kind: str, options: EncoderOptions, has_network: bool, gives_parts: bool
) -> Featuriser:
    plain = FEATURISERS.get((kind, options.encoder)) or FEATURISERS.get((kind, None))
    if plain and not has_network:
        return plain(options)
    return NeuralEncoder(options, kind, has_network, gives_parts)
