"""The patches of a whole training set, in memory or, where they are too many, in a scratch file."""

import io
import tempfile
import threading
import weakref
from typing import IO, NamedTuple

import numpy as np

from rung._core.arrays import Array, Arrays
from rung._disk.cache import CacheUser
from rung._disk.files import cannot_write
from rung.inputs.base import ArrayFeed, PartFeed

MOST_CHANNELS = 256
_FEWEST_CHANNELS = 16
_MOST_BYTES = 3 * 10**9
_MOST_BYTES_IN_MEMORY = 6 * 10**8


class Layout(NamedTuple):
    """How the patches of a set are kept, so that they never take more than a fixed room."""

    channels: int
    is_in_bytes: bool  # Each value is rounded to one byte. Or else it has half precision.
    size: int  # In bytes.

    @classmethod
    def of(cls, patch_count: int, channels: int) -> "Layout":
        """The layout for so many patches in all, with so many channels at the most."""
        if 2 * patch_count * channels <= _MOST_BYTES:
            return cls(channels, False, 2 * patch_count * channels)
        kept = min(channels, max(_MOST_BYTES // patch_count, _FEWEST_CHANNELS))
        return cls(kept, True, patch_count * kept)


class _Place(NamedTuple):
    start: int
    is_filled: Array  # (views, patches)
    steps: Array | None  # What one unit of each channel's byte is worth.


class PatchFeed(PartFeed):
    """Gives each image's features, its patches, and which of those are no padding.

    Their shapes are (rows, views, width), (rows, views, patches, channels) and
    (rows, views, patches). Padding is not kept, and comes back as zeros.
    """

    rows_at_once = 16

    def __init__(self, features: Array, layout: Layout, cache: CacheUser) -> None:
        """`features` has a row for every image, which `put` fills."""
        super().__init__()
        self.features, self._layout, self._folder = ArrayFeed(features), layout, cache.root
        self._places: dict[int, _Place] = {}
        self._lock = threading.Lock()
        self._file: IO[bytes] = io.BytesIO()
        if layout.size > _MOST_BYTES_IN_MEMORY:
            cache.reserve(layout.size)
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                # It has no name, so not even a killed process leaves it behind.
                self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            except OSError as error:
                raise cannot_write(self._folder, error) from None
            weakref.finalize(self, self._file.close)

    def put(self, row: int, features: Array, patches: Array, is_filled: Array) -> None:
        """Keep one image. `patches` has only the filled ones, as (patches, channels)."""
        self.features.arrays[0][row], steps = features, None
        if self._layout.is_in_bytes:
            steps = np.abs(patches).max(0).astype(np.float32).clip(1e-3) / 127
            patches = np.round(patches / steps).astype(np.int8)
        self._places[row] = _Place(self._file.seek(0, io.SEEK_END), is_filled.copy(), steps)
        try:
            if self._file.write(patches.tobytes()) < patches.nbytes:
                raise OSError("the disk is full")
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def repeat(self, firsts: dict[int, int]) -> None:
        """Let each of these rows share the image that was put for another."""
        for row, first in firsts.items():
            self.features.arrays[0][row] = self.features.arrays[0][first]
            self._places[row] = self._places[first]

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        is_filled = np.stack([self._places[row].is_filled for row in rows])
        patches = np.zeros((*is_filled.shape, self._layout.channels), np.float16)
        for own, row in zip(patches, rows, strict=True):
            own[self._places[row].is_filled] = self._read(self._places[row])
        return *self.features.take(rows), patches, is_filled

    def _read(self, place: _Place) -> Array:
        kind = np.dtype(np.float16 if place.steps is None else np.int8)
        with self._lock:
            self._file.seek(place.start)
            content = self._file.read(place.is_filled.sum() * self._layout.channels * kind.itemsize)
        values = np.frombuffer(content, kind).reshape(-1, self._layout.channels)
        return values if place.steps is None else values * place.steps
