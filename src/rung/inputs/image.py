"""Images as squares of pixels."""

import base64
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from pydantic import Field

from rung._core.arrays import Array, Arrays
from rung._core.errors import RungError
from rung._core.threads import on_all_cores
from rung._disk.cache import CacheUser
from rung._disk.drafts import staged
from rung.data.dataset import Dataset
from rung.inputs.base import Feed, Heat, Input
from rung.inputs.fundus import find_disc, prepare_fundus
from rung.inputs.heat_map import heat_map
from rung.inputs.quality import quality_of
from rung.reading.pictures import (
    DECODING_VERSION,
    Source,
    Tone,
    content_digest,
    name_of,
    open_picture,
)

_THUMBNAIL = 224
_LARGEST_PREVIEW = 448


class ImageInput(Input):
    size: int = Field(ge=1, le=4096)
    fundus: bool
    tone: Tone = Tone()

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        return {"pixels": ("rows",)}

    def picture(self, source: Source) -> Image.Image:
        if self.fundus:
            return prepare_fundus(source, self.size, self.tone)
        whole = open_picture(source, self.size, self.tone)
        # Padded, since stretching would change shapes. No side may shrink to nothing.
        zoom = self.size / max(whole.size)
        width, height = (max(1, round(side * zoom)) for side in whole.size)
        fitted = whole.resize((width, height), Image.Resampling.BILINEAR)
        square = ImageOps.pad(fitted, (self.size, self.size))
        square.info = whole.info
        return square

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        return ImageFeed(self, inputs.iloc[:, 0].to_numpy(), digests)

    def probe(self, rows: int) -> Arrays:
        coarse = np.random.default_rng(rows).integers(256, size=(rows, 12, 12, 3), dtype=np.uint8)
        smooth = [Image.fromarray(each).resize((self.size, self.size)) for each in coarse]
        return (np.array(smooth).transpose(0, 3, 1, 2).copy(),)

    def onnx_description(self) -> dict[str, Any]:
        return {"size": self.size, "fundus": self.fundus, **self.tone.model_dump()}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        return self.shown(row.iloc[0], heat, _THUMBNAIL)

    def shown(self, source: Source, heat: Heat | None, side: int) -> dict[str, str]:
        """What the model sees, and its heat map, as JPEG files in base64."""
        picture = self.picture(source)
        canvas = picture
        if (
            side > _LARGEST_PREVIEW
        ):  # For a close look, with the detail that the model does without.
            canvas = self.model_copy(update={"size": side}).picture(source)
        shown = {"image": canvas, **({"heat_map": heat_map(picture, heat, canvas)} if heat else {})}
        return {name: embedded(each, side) for name, each in shown.items()}

    def write_heat_map(self, row: pd.Series, heat: Heat, path: Path) -> None:
        with staged(path, tidies=False) as draft:
            heat_map(self.picture(row.iloc[0]), heat).save(draft, "PNG")


def typical_side(dataset: Dataset, at_most: int) -> int:
    """The size beyond which a typical image of the set would be enlarged."""
    if not dataset.schema.fundus:
        return min(dataset.images[dataset.schema.inputs[0].name].side or at_most, at_most)
    paths = dataset.inputs.iloc[:: max(1, len(dataset.inputs) // 9), 0]
    pictures = (open_picture(path, at_least=at_most) for path in paths)
    sides = [find_disc(each).side * each.info["traits"].reduction for each in pictures]
    return min(int(np.median(sides)), at_most)


def embedded(picture: Image.Image, side: int) -> str:
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()


def augmentation_draws(rows: Array, seed: int) -> Array:
    """Uniform numbers that depend on the seed and the row alone, not on the batch or the rank."""
    return np.stack([np.random.default_rng([seed, row]).random(8, np.float32) for row in rows])


class ImageFeed(Feed):
    """Reads each batch from disk, so memory does not grow with the number of images."""

    is_costly = True

    def __init__(self, images: ImageInput, paths: Array, digests: Array | None) -> None:
        super().__init__()
        self.images, self.paths, self.known_digests = images, paths, digests
        self.rows_at_once = int(np.clip(400_000 // images.size**2, 2, 64))
        self.cache = CacheUser()
        name = f"{'fundus' if images.fundus else 'whole'}-{images.size}"
        if images.tone != Tone():
            name += f"-{images.tone.backdrop}-{round(images.tone.white or 0)}"
        self.folder = self.cache.root / "images" / f"{name}-v{DECODING_VERSION}"
        self._qualities: dict[int, Array] = {}

    def digests(self, rows: Array) -> Array:
        if self.known_digests is not None:
            return np.asarray(self.known_digests[rows])
        return np.array(on_all_cores(_digest_if_readable, self.paths[rows]), object)

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        pixels = np.stack(on_all_cores(self._pixels, rows)).transpose(0, 3, 1, 2)
        return (pixels,) if seed is None else (pixels, augmentation_draws(rows, seed))

    def qualities(self, rows: Array) -> Array:
        """Each row's `Quality`. It is cached, or cached features would not spare the decoding."""

        def of_row(row: int, digest: str) -> Array:
            stored = self.folder / f"{digest}.quality.npz"
            if cached := self.cache.load(stored, "values"):
                return cached[0]
            if row not in self._qualities:
                self._pixels(row)
            if digest and row not in self.problems:
                self._store(stored, self._qualities[row])
            return self._qualities[row]

        pairs = zip(rows, self.digests(rows), strict=True)
        return np.array(on_all_cores(lambda pair: of_row(*pair), pairs)).reshape(-1, 3)

    def _store(self, path: Path, values: Array) -> None:
        with suppress(RungError):
            self.cache.store(path, values=values)

    def _pixels(self, row: int) -> Array:
        pixels = self._read(row)
        if row not in self._qualities:
            self._qualities[row] = np.array(quality_of(pixels), np.float32)
        return pixels

    def _read(self, row: int) -> Array:
        if self.known_digests is None:
            try:
                picture = self.images.picture(self.paths[row])
            except RungError as error:
                self.problems[int(row)] = str(error)
                return np.zeros((self.images.size, self.images.size, 3), dtype=np.uint8)
            if picture.info["traits"].has_more_pages and not self.surprises:
                name = name_of(self.paths[row])
                self.surprises.append(f"{name} has several pages. Only a file's first is graded.")
            return np.asarray(picture)
        stored = self.folder / f"{self.known_digests[row]}.npz"
        if cached := self.cache.load(stored, "values"):
            return cached[0]
        pixels = np.asarray(self.images.picture(self.paths[row]))
        if self.is_read_again:
            self._store(stored, pixels)
        return pixels


def _digest_if_readable(source: Source) -> str:
    try:
        return content_digest(source)
    except OSError:
        return ""
