"""Finding repeated rows, texts and images, re-encoded copies included."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from rung._arrays import Array
from rung._errors import RungError
from rung._files import digest_of
from rung.reading.pictures import on_disk, open_picture

_SIDE = 32
# Limits on how far two thumbnails may differ, in grey levels, and on how alike their detail is.
# A JPEG copy at quality 30 or a quarter of the size is within 0.85 (RMS); different solar cells
# from one module, which are far more alike than different eyes, are 1.3 or more apart.
_MOST_RMS, _MOST_PEAK, _LEAST_DETAIL_CORRELATION = 1.0, 16, 0.9


class ImageSummary(NamedTuple):
    """What one pass over an image file learns."""

    digest: str = ""
    side: int = 0  # The longer side, in pixels.
    thumbnail: Array | None = None
    problem: str = ""


def summarise_image(path: str) -> ImageSummary:
    try:
        picture = open_picture(path, at_least=8 * _SIDE)
    except RungError as error:
        return ImageSummary(problem=str(error))
    thumbnail = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    side = round(max(picture.size) * picture.info["reduction"])
    return ImageSummary(digest_of(on_disk(path)), side, thumbnail)


def codes(values: pd.Series | Array) -> Array:
    """A number per distinct value. An empty text is like no other."""
    series = pd.Series(values)
    found = pd.factorize(series.mask(series == ""))[0]
    return np.asarray(np.where(found < 0, len(found) + np.arange(len(found)), found))


def _components(count: int, first: Array, second: Array) -> Array:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def merged(*groupings: Array) -> Array:
    """The finest grouping that keeps together whatever any of the groupings does."""
    count = len(groupings[0])
    leaders = []
    for grouping in groupings:
        _, first, inverse = np.unique(grouping, return_index=True, return_inverse=True)
        leaders.append(first[inverse])
    return _components(count, np.tile(np.arange(count), len(groupings)), np.concatenate(leaders))


def image_copies(summaries: list[ImageSummary]) -> Array:
    """A number per image, shared by its copies."""
    from scipy import ndimage

    exact = codes(np.array([image.digest for image in summaries], dtype=object))
    seen = [
        row
        for row in np.unique(exact, return_index=True)[1]
        if summaries[row].thumbnail is not None
    ]
    if not seen:
        return exact
    thumbnails = np.array([summaries[row].thumbnail for row in seen])
    brightness = thumbnails.mean((1, 2, 3))
    order = brightness.argsort()
    rows, thumbnails, brightness = np.array(seen)[order], thumbnails[order], brightness[order]
    grey = thumbnails.mean(3, dtype=np.float32)
    detail = (grey - ndimage.uniform_filter(grey, (1, 3, 3))).reshape(len(grey), -1)
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-6)

    flat = grey.reshape(len(grey), -1) - grey.mean(0).ravel()
    energy = np.square(flat).sum(1)

    pairs = []
    for start in range(0, len(rows), 256):
        # Copies are about equally bright, so only neighbours in that order are compared.
        stop = np.searchsorted(brightness, brightness[start : start + 256][-1] + _MOST_RMS, "right")
        block = slice(start, start + 256)
        squares = energy[block, None] + energy[start:stop] - 2 * flat[block] @ flat[start:stop].T
        close = np.triu(squares <= flat.shape[1] * _MOST_RMS**2, 1)
        for row in start + np.flatnonzero(close.any(1)):
            others = start + np.flatnonzero(close[row - start])
            others = others[detail[others] @ detail[row] > _LEAST_DETAIL_CORRELATION]
            gap = np.abs(thumbnails[others].astype(np.int16) - thumbnails[row]).max((1, 2, 3))
            pairs += [(rows[row], rows[other]) for other in others[gap <= _MOST_PEAK]]
    first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
    return merged(exact, _components(len(summaries), first, second))
