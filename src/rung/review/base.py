"""What the checks of all kinds of input share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rung._core.arrays import Array, ArrayRecord, Arrays

EMPTY, UNLIKE = "empty", "unlike"
IN_DOUBT = "the model is in doubt about its grade"
CUT_SHORT = "its end was not read, since it is longer than the model's limit"
UNPROVEN = "and the model's promises were not tried on such rows"


class Sample(NamedTuple):
    """Some rows of a feed."""

    preprocessing: Any
    feed: Any
    rows: Array
    features: Arrays = ()  # For these rows, of each column of images.
    owners: Array | None = None  # Whose each of the feed's rows is. By default its own.

    @property
    def own_owners(self) -> Array:
        return self.rows if self.owners is None else self.owners[self.rows]

    def part(self, places: Array) -> Self:
        features = tuple(each[places] for each in self.features)
        return self._replace(rows=self.rows[places], features=features)


class Check(NamedTuple):
    scores: Array  # Higher is stranger. NaN for a row that lacks this input.
    least_limit: float  # No row is flagged for less, however alike the held-out rows are.
    reason: Callable[[int], str]  # For a row's place in the sample.
    has_tail: bool = True  # Whether its limit allows for a tail beyond the held-out rows.
    is_fixed: bool = False  # Whether the least limit holds however many held-out rows exceed it.


@dataclass(frozen=True)
class Norm(ArrayRecord, ABC):
    """What the training rows are like. It holds statistics of many rows, and no single one."""

    @classmethod
    @abstractmethod
    def fit(cls, sample: Sample) -> Self: ...

    @abstractmethod
    def checks(self, sample: Sample) -> dict[str, Check]:
        """The rows' checks, by name. One is `EMPTY`, which scores 1 for a row with no input."""
