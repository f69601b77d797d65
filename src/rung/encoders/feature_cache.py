"""Frozen features on disk, by the content of their rows.

Each file is written whole and has a checksum, and a damaged one counts as absent. A costly row
has a file of its own, which is found at once. Cheap rows are packed, and all packs are read.
"""

import os
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._disk.cache import CacheUser
from rung._disk.packs import unpacked

_FULL = "The cache is full, so not all features are kept for the next fit. Raise RUNG_CACHE_GB."


class FeatureCache:
    def __init__(self, name: str, is_packed: bool) -> None:
        self.user, self.is_packed = CacheUser(), is_packed
        self.folder = self.user.root / "features" / name
        self.trouble = ""  # Why some row was not kept.

    def read(self, digests: set[str]) -> dict[str, Array]:
        """The features of those rows that the cache has."""
        return self._read_packs(digests) if self.is_packed else self._read_files(digests)

    def _read_files(self, digests: set[str]) -> dict[str, Array]:
        found = {key: self.user.load(self.folder / f"{key}.npz", "features") for key in digests}
        return {key: arrays[0] for key, arrays in found.items() if arrays}

    def _read_packs(self, digests: set[str]) -> dict[str, Array]:
        features: dict[str, Array] = {}
        for path in sorted(self.folder.glob("*.npz")):
            # Looking at a pack's digests is no use of it, so it may still be evicted.
            held = (unpacked(path, ["digests"]) or [np.array([])])[0].tolist()
            places = {key: place for place, key in enumerate(held) if key in digests}
            if places and (arrays := self.user.load(path, "features")):
                features |= zip(places, arrays[0][list(places.values())], strict=True)
        return features

    def write(self, features: dict[str, Array]) -> None:
        """Store features by their rows' digests."""
        if not self.is_packed:
            for digest, values in features.items():
                self.store(self.folder / f"{digest}.npz", features=values)
        elif features:
            self.store(
                self.folder / f"{uuid.uuid4().hex}.npz",
                digests=np.array(list(features), "U64"),
                features=np.stack(list(features.values())),
            )

    def store(self, path: Path, **arrays: Array) -> None:
        try:
            if not self.user.store(path, **arrays):
                self.trouble = _FULL
        except RungError:
            self.trouble = f"Cannot write to {path.parent}. Set RUNG_CACHE to another folder."


class Encoded(NamedTuple):
    """One image past the frozen encoder."""

    features: Array  # (views, width)
    patches: Array  # Only the filled ones of all views, as (patches, channels).
    is_filled: Array  # (views, patches)


class PatchCache:
    """A file for each image, with its features and its patches.

    The features also go where a model without patches looks for them, under `name_of_features`.
    """

    def __init__(self, name: str, name_of_features: str) -> None:
        self._features = FeatureCache(name_of_features, is_packed=False)
        self.user = self._features.user
        self.folder = self.user.root / "features" / name

    @property
    def trouble(self) -> str:
        return self._features.trouble

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest[:32]}.npz"

    def has(self, digest: str) -> bool:
        return os.path.exists(self._path(digest))  # noqa: PTH110 (pathlib raises if it may not look)

    def read(self, digest: str) -> Encoded | None:
        arrays = self.user.load(self._path(digest), *Encoded._fields)
        return Encoded(*arrays) if arrays else None

    def write(self, digest: str, encoded: Encoded) -> None:
        self._features.write({digest: encoded.features})
        self._features.store(self._path(digest), **encoded._asdict())
