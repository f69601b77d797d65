"""How bright and how sharp a prepared image is."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from rung._core.arrays import Array

_SIDE = 224  # Finer detail than this is mostly the camera's noise.


class Quality(NamedTuple):
    """How well an image is lit and focused, in grey levels, without its black padding."""

    brightness: float
    contrast: float
    detail: float


def quality_of(pixels: Array) -> Quality:
    picture = Image.fromarray(pixels).convert("F")
    grey = np.asarray(picture.reduce(max(1, len(pixels) // _SIDE)))
    around = np.stack([grey[:-2, 1:-1], grey[2:, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]])
    is_inside = around.min(0) > 0
    if not is_inside.any():
        return Quality(0, 0, 0)
    centre = grey[1:-1, 1:-1][is_inside]
    low, bright, high = np.percentile(centre, [1, 90, 99])
    detail = np.percentile(np.abs(centre - around.mean(0)[is_inside]), 90)
    return Quality(bright, high - low, detail)
