"""The seam of every model: rows in, probabilities out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array, Arrays, Stored
from rung._core.errors import RungError
from rung.inputs.base import Evidence, Feed

_FEATURES_NUDGED_AT_ONCE = 256


class Traced(NamedTuple):
    """The symbols of an exported graph's results."""

    probs: Any
    features: tuple[Any, ...] = ()  # For each column of images.
    heats: tuple[Any, ...] = ()  # The same, or None for a column that gives no heat map.


class Predictor(ABC):
    """Rows in, K probabilities out."""

    has_one_peak = False  # If so, calibration keeps to a temperature.

    @abstractmethod
    def probabilities(self, *arrays: Any) -> Any:
        """One batch's probabilities, (rows, K). A row's result must not depend on the others."""

    @abstractmethod
    def stored(self) -> Stored:
        """All that it has learnt, as arrays by name."""

    @abstractmethod
    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        """`probabilities` of ndonnx's symbols, for export. `examples` are arrays of their form."""

    def over(self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None) -> Array:
        return feed.map(self.probabilities, rows, advance)

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        """The rows' probabilities, and the encoder's features of each image column, in one pass."""
        return self.over(feed, rows, advance), ()

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> "Traced":
        """As `traced`, with what else an exported model of images gives."""
        return Traced(self.traced(symbols, examples))

    def representation(self, *arrays: Array) -> Array:
        """Coordinates in which rows that it finds alike lie close together."""
        return np.asarray(self.probabilities(*arrays).cumsum(1))

    def contradicts(self, *arrays: Array) -> Array | None:
        """Which rows answer "above j?" in a rank-inconsistent way, if any row can."""
        return None

    def slope(self, features: Array) -> Array:
        """How one row's expected level changes with each of its frozen features."""
        # The step is large enough to cross the splits of trees.
        step, flat, slopes = 0.5 * features.std(), features.ravel(), []
        for start in range(0, len(flat), _FEATURES_NUDGED_AT_ONCE):
            count = min(_FEATURES_NUDGED_AT_ONCE, len(flat) - start)
            nudges = step * np.eye(count, len(flat), start, np.float32)
            up, down = (
                self.probabilities((flat + each).reshape(count, *features.shape[1:]))
                for each in (nudges, -nudges)
            )
            slopes.append((up - down) @ np.arange(up.shape[1]) / (2 * step))
        return np.concatenate(slopes).reshape(features.shape)

    def heat(self, pixels: Array) -> Evidence:
        """How much each patch of one image raises the expected level."""
        raise RungError("Heat maps are for image models. Leave out --heatmaps.")
