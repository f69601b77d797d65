"""Finding repeated images, re-encoded copies included."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.data.grouping import components, merged
from rung.reading.cells import codes_of
from rung.reading.pictures import Source, Traits, content_digest, open_picture

_SIDE = 32
# Limits on how far two thumbnails may differ, in grey levels, and on how alike their detail is.
# A JPEG copy at quality 30 or a quarter of the size is within 0.85 (RMS); different solar cells
# from one module, which are far more alike than different eyes, are 1.3 or more apart.
_MOST_RMS, _MOST_PEAK, _LEAST_DETAIL_CORRELATION = 1.0, 16, 0.9
# Only images within one neighbourhood are compared, so the cost grows in step with their number.
_NEIGHBOURHOOD, _ROUNDS, _CANDIDATES = 512, 5, 4


class ImageSummary(NamedTuple):
    """What one pass over an image file learns."""

    digest: str = ""
    side: int = 0  # The longer side, in pixels.
    thumbnail: Array | None = None
    problem: str = ""
    traits: Traits = Traits()


def summarise_image(source: Source) -> ImageSummary:
    try:
        picture = open_picture(source, at_least=8 * _SIDE)
    except RungError as error:
        return ImageSummary(problem=str(error))
    thumbnail = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    traits = picture.info["traits"]
    side = round(max(picture.size) * traits.reduction)
    return ImageSummary(content_digest(source), side, thumbnail, traits=traits)


def image_copies(summaries: list[ImageSummary]) -> Array:
    """A number per image, shared by its copies."""
    from scipy import ndimage

    exact = codes_of(np.array([image.digest for image in summaries], dtype=object))
    seen = [
        row
        for row in np.unique(exact, return_index=True)[1]
        if summaries[row].thumbnail is not None
    ]
    if not seen:
        return exact
    thumbnails = np.array([summaries[row].thumbnail for row in seen])
    grey = thumbnails.mean(3, dtype=np.float32)
    detail = (grey - ndimage.uniform_filter(grey, (1, 3, 3))).reshape(len(grey), -1)
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-6)
    flat = grey.reshape(len(grey), -1) - grey.mean(0).ravel()

    sets, generator = np.arange(len(seen)), np.random.default_rng(0)
    for _ in range(_ROUNDS):
        pairs = []
        for rows in _neighbourhoods(flat, np.arange(len(seen)), generator):
            first, second = rows[_likeliest_pairs(flat[rows], detail[rows], sets[rows])]
            gaps = np.abs(thumbnails[first].astype(np.int16) - thumbnails[second]).max((1, 2, 3))
            pairs.append(np.array([first, second])[:, gaps <= _MOST_PEAK])
        sets = components(len(seen), *sets[np.hstack(pairs)])[sets]
    alike = len(seen) + np.arange(len(summaries))
    alike[seen] = sets
    return merged(exact, alike)


def _neighbourhoods(points: Array, rows: Array, generator: np.random.Generator) -> Iterator[Array]:
    """Halve the rows along random directions. A pair of near copies is seldom parted."""
    if len(rows) <= _NEIGHBOURHOOD:
        yield rows
        return
    start, end = points[generator.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[(points[rows] @ (end - start)).argsort()], 2):
        yield from _neighbourhoods(points, half, generator)


def _likeliest_pairs(flat: Array, detail: Array, sets: Array) -> Array:
    """For each image, the nearest few that could be its copies and are not known to be."""
    energy = np.square(flat).sum(1)
    squares = energy[:, None] + energy - 2 * flat @ flat.T
    is_close = (squares <= flat.shape[1] * _MOST_RMS**2) & (sets[:, None] != sets)
    rows = np.flatnonzero(is_close.any(1))
    is_alike = is_close[rows] & (detail[rows] @ detail.T > _LEAST_DETAIL_CORRELATION)
    nearest = np.where(is_alike, squares[rows], np.inf).argsort(1)[:, :_CANDIDATES]
    place, rank = np.nonzero(np.take_along_axis(is_alike, nearest, 1))
    return np.array([rows[place], nearest[place, rank]])
