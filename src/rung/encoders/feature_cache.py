"""Frozen features on disk, by the content of their rows.

Each file is written whole, so neither a kill nor a second process can spoil the cache. A costly
row has a file of its own, which is found at once. Cheap rows are packed, and all packs are read.
"""

import io
import os
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._disk.cache import CacheUser

_UNREADABLE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
FULL = "The cache is full, so not all features are kept for the next fit. Raise RUNG_CACHE_GB."


def unwritable(folder: Path) -> str:
    return f"Cannot write to {folder}. Set RUNG_CACHE to another folder."


class FeatureCache:
    def __init__(self, name: str, is_packed: bool) -> None:
        self.user, self.is_packed = CacheUser(), is_packed
        self.folder = self.user.root / "features" / name

    def read(self, digests: set[str]) -> dict[str, Array]:
        """The features of those rows that the cache has."""
        return self._read_packs(digests) if self.is_packed else self._read_files(digests)

    def _read_files(self, digests: set[str]) -> dict[str, Array]:
        features = {}
        for digest in digests:
            path = self.folder / f"{digest}.npy"
            with suppress(*_UNREADABLE):
                features[digest] = np.load(path)
                self.user.note_use(path)
        return features

    def _read_packs(self, digests: set[str]) -> dict[str, Array]:
        features: dict[str, Array] = {}
        for path in sorted(self.folder.glob("*.npz")):
            with suppress(*_UNREADABLE), path.open("rb") as file, np.load(file) as pack:
                held = pack["digests"].tolist()
                if places := {key: place for place, key in enumerate(held) if key in digests}:
                    features |= zip(places, pack["features"][list(places.values())], strict=True)
                    self.user.note_use(path)
        return features

    def write(self, features: dict[str, Array]) -> bool:
        """Store features by their rows' digests, and return whether there was room."""
        if self.is_packed:
            digests, values = np.array(list(features), "U64"), np.stack(list(features.values()))
            pack = io.BytesIO()
            np.savez(pack, digests=digests, features=values)
            return self.user.store(self.folder / f"{uuid.uuid4().hex}.npz", pack.getvalue())
        for digest, values in features.items():
            file = io.BytesIO()
            np.save(file, values)
            if not self.user.store(self.folder / f"{digest}.npy", file.getvalue()):
                return False
        return True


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
        self.trouble = ""  # Why some image was not kept.

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest[:32]}.npz"

    def has(self, digest: str) -> bool:
        return os.path.exists(self._path(digest))  # noqa: PTH110 (pathlib raises if it may not look)

    def read(self, digest: str) -> Encoded | None:
        with suppress(*_UNREADABLE), self._path(digest).open("rb") as file, np.load(file) as pack:
            self.user.note_use(self._path(digest))
            return Encoded(*(pack[name] for name in Encoded._fields))
        return None

    def write(self, digest: str, encoded: Encoded) -> None:
        pack = io.BytesIO()
        np.savez(pack, **encoded._asdict())
        try:
            self._features.write({digest: encoded.features})
            if not self.user.store(self._path(digest), pack.getvalue()):
                self.trouble = FULL
        except RungError:
            self.trouble = unwritable(self.folder)
