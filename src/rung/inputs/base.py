"""What the rest of Rung needs from any kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, Arrays
from rung._core.threads import one_ahead

TOKENS_AT_ONCE = 16_384
_GPU_FACTOR = 8  # A CPU is quickest on batches that fit its cache, and a GPU idles on those.


class Evidence(NamedTuple):
    """How much each patch of one image raises the expected level."""

    patches: Array
    is_absolute: bool  # Whether 1 means the same in every image, and is drawn in full colour.


Heat = Callable[[Array], Evidence]  # From the pixels of one image.


class Feed(ABC):
    """Rows as arrays, made a batch at a time."""

    rows_at_once: int = 2048  # When predicting.
    lengths: Array | None = None  # Set where batches of similar rows are cheaper.
    is_costly = False  # Whether one row's features are worth a file of their own in the cache.

    def __init__(self) -> None:
        self.problems: dict[int, str] = {}  # Rows that could not be read, and why.
        self.is_read_again = False  # Whether work that repeats each epoch is worth caching.
        self.warnings: list[str] = []
        self.surprises: list[str] = []  # Warnings for new data, which held-out rows need not raise.

    @abstractmethod
    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        """A seed asks for training's augmentation, which depends on it and the row alone."""

    def digests(self, rows: Array) -> Array:
        """A hash of each row's content, by which frozen features are cached."""
        raise NotImplementedError

    def batch_size(self, on_gpu: bool) -> int:
        return self.rows_at_once * (_GPU_FACTOR if on_gpu and self.is_costly else 1)

    def batch_positions(self, rows: Array, on_gpu: bool = False) -> list[Array]:
        """Each batch's positions among the rows. Texts go by their lengths."""
        lengths = np.zeros(len(rows)) if self.lengths is None else self.lengths[rows]
        order = lengths.argsort(kind="stable")
        size = self.batch_size(on_gpu)
        return [
            positions
            for start in range(0, len(rows), size)
            for positions in _within_memory(order[start : start + size], lengths)
        ]

    def batches(self, rows: Array, on_gpu: bool = False) -> Iterator[tuple[Array, Arrays]]:
        """Each batch's positions among the rows, and its arrays."""
        for positions in self.batch_positions(rows, on_gpu):
            yield positions, self.take(rows[positions])

    def map(
        self,
        call: Callable[..., Array],
        rows: Array,
        advance: Callable[[int], None] | None = None,
        on_gpu: bool = False,
    ) -> Array:
        """What `call` makes of these rows' arrays, in the order of the rows."""
        batches = self.batches(rows, on_gpu)
        if on_gpu and self.is_costly:
            batches = one_ahead(batches)
        return gathered(((own, call(*arrays)) for own, arrays in batches), len(rows), advance)


def gathered(
    parts: Iterable[tuple[Array, Array]], count: int, advance: Callable[[int], None] | None
) -> Array:
    """The results of batches, each with its positions, as one array of so many rows."""
    result = np.empty(0, np.float32)
    for positions, part in parts:
        if not len(result):
            result = np.empty((count, *part.shape[1:]), part.dtype)
        result[positions] = part
        if advance:
            advance(len(positions))
    return result


def _within_memory(positions: Array, lengths: Array) -> list[Array]:
    """Split a batch that its longest text would pad to too many tokens."""
    size = max(1, int(2 * TOKENS_AT_ONCE // max(lengths[positions].max(), 1)))
    return [positions[start : start + size] for start in range(0, len(positions), size)]


class ArrayFeed(Feed):
    def __init__(self, *arrays: Array) -> None:
        super().__init__()
        self.arrays = arrays
        width = sum(array[:1].size for array in arrays)
        self.rows_at_once = int(np.clip(2**20 // max(width, 1), 32, 1024))

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        return tuple(array.take(rows, axis=0) for array in self.arrays)


class PartFeed(Feed):
    """Gives each row's frozen features, and then its parts: an image's patches, a text's tokens."""

    features: ArrayFeed  # Those alone.


class JoinedFeed(Feed):
    """Gives the arrays of several feeds of the same rows, one after the other."""

    def __init__(self, *feeds: Feed) -> None:
        super().__init__()
        self.feeds = feeds
        self.is_costly = any(feed.is_costly for feed in feeds)
        self.rows_at_once = min(feed.rows_at_once for feed in feeds)

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        return tuple(array for feed in self.feeds for array in feed.take(rows, seed))


class Input(BaseModel, ABC):
    """Fitted preprocessing. Its fields are saved in `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @property
    @abstractmethod
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        """The name of each array, with those of its first axes, whose length is left open."""

    @abstractmethod
    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        """`digests` are the hashes of image files that were already found readable."""

    @abstractmethod
    def probe(self, rows: int) -> Arrays:
        """Made-up arrays of the right form, to check a loaded model and an export."""

    @abstractmethod
    def onnx_description(self) -> dict[str, Any]:
        """What a user of the exported graph must do to make its inputs."""

    @abstractmethod
    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        """One row as the report shows it."""

    def matrix(self, *arrays: Any) -> Any:
        """The arrays as one row of numbers per row, for the learners that are no network."""
        raise NotImplementedError

    def column_places(self) -> dict[str, tuple[int, slice]]:
        """Where each of several columns lies: in which of the arrays, and where in that."""
        return {}
