"""Finding the black that pads an image to a square."""

import numpy as np

from rung._core.arrays import Array

DARKEST = 2  # No pixel of a black patch is brighter, of 255. A JPEG's black is not quite 0.


def black_share(pixels: Array, patch_size: int) -> float:
    """The share of an image's patches that are black. `pixels` has the shape (side, side, 3)."""
    count = len(pixels) // patch_size
    side = count * patch_size
    patches = pixels[:side, :side].reshape(count, patch_size, count, -1)
    return float(np.mean(patches.max((1, 3)) <= DARKEST))
