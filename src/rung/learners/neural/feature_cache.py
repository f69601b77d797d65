"""Frozen features on disk, by the content of their rows.

Each file is written whole, so neither a kill nor a second process can spoil the cache. A costly
row has a file of its own, which is found at once. Cheap rows are packed, and all packs are read.
"""

import io
import uuid
import zipfile
from contextlib import suppress

import numpy as np

from rung._core.arrays import Array
from rung._disk.cache import CacheUser

_UNREADABLE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)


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
