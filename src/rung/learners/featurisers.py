"""Featurisers turn a data set's columns into the arrays that all learners of a model share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rung._core.arrays import Array, Stored
from rung.data.dataset import Dataset
from rung.inputs.base import Feed, Input
from rung.inputs.effects import EffectLookup
from rung.inputs.encoding import EncoderOptions, mean_of_views
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput

if TYPE_CHECKING:
    from rung.encoders.backbone import Backbone
    from rung.encoders.frozen import FrozenEncoder

TFIDF = "tfidf"
TABLE_ENCODERS = ("tabm", "mlp")


@dataclass(frozen=True)
class FittedFeaturiser:
    """A fitted featuriser: all that stands between the columns and the learners."""

    preprocessing: Input
    options: EncoderOptions
    backbone: "Backbone | None" = None  # How to build the encoder, if torch has a part.
    frozen: "FrozenEncoder | None" = None

    @property
    def as_matrix(self) -> Callable[..., Any]:
        return mean_of_views if self.frozen else self.preprocessing.matrix

    @cached_property
    def effect_lookup(self) -> EffectLookup | None:
        table = self.preprocessing
        return EffectLookup(table) if isinstance(table, TableInput) and table.effects else None

    @property
    def for_learners(self) -> Self:
        """With the numbers that learners get in the place of a table's large categories."""
        lookup = self.effect_lookup
        return replace(self, preprocessing=lookup.plain_table) if lookup else self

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
    def fit(self, dataset: Dataset, rows: Array) -> FittedFeaturiser:
        """Learn from these rows how to turn any row into arrays."""

    def restored(self, preprocessing: Input, backbone: object, stored: Stored) -> FittedFeaturiser:
        """The fitted featuriser of a saved model, from its preprocessing, encoder and arrays."""
        return FittedFeaturiser(preprocessing, self.options)

    def used_settings(self) -> set[str]:
        """The names of the options that it reads."""
        return set()


class ScaledColumns(Featuriser):
    """A table's numbers, scaled, and a 0 or 1 for each value of a category."""

    def fit(self, dataset: Dataset, rows: Array) -> FittedFeaturiser:
        return FittedFeaturiser(
            TableInput.fit(dataset.inputs.iloc[rows], dataset.schema.inputs), self.options
        )


class TfIdf(Featuriser):
    """A text's words, by a vocabulary of the training texts."""

    def fit(self, dataset: Dataset, rows: Array) -> FittedFeaturiser:
        return FittedFeaturiser(
            TextInput.fit(dataset, rows, self.options.max_tokens or 0, splits_words=True),
            self.options,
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

    def fit(self, dataset: Dataset, rows: Array) -> FittedFeaturiser:
        from rung.learners.neural.building import fitted_featuriser

        return fitted_featuriser(self, dataset, rows)

    def restored(self, preprocessing: Input, backbone: object, stored: Stored) -> FittedFeaturiser:
        from rung.learners.neural.building import restored_featuriser

        return restored_featuriser(self, preprocessing, backbone, stored)

    def used_settings(self) -> set[str]:
        from rung.encoders.backbone import backbone_class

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
