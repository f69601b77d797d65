"""Drawing a model's evidence over the image that it saw."""

import math

import numpy as np
from PIL import Image

from rung.inputs.base import Heat

# From faint to full. Retinas, skin and X-rays have none of these colours.
_STRENGTHS = (0.0, 0.5, 1.0)
_COLOURS = np.array([(0, 110, 255), (0, 230, 255), (190, 255, 215)])
_FAINTEST = 0.12  # Weaker evidence is not drawn.
_MOST_OPACITY = 0.7  # So that what lies beneath still shows.


def heat_map(picture: Image.Image, heat: Heat, canvas: Image.Image | None = None) -> Image.Image:
    """The picture in its own colours, tinted where its patches raise the expected level.

    `canvas` is the same picture at another size, to draw on instead.
    """
    canvas = canvas or picture
    pixels = np.array(picture)
    patches, is_absolute = heat(pixels.transpose(2, 0, 1)[None])
    grid = patches.clip(min=0).reshape(math.isqrt(len(patches)), -1).astype(np.float32)
    if not is_absolute:
        # Transformers park information in empty patches, which would outshine the picture.
        filled = Image.fromarray(pixels.any(2).astype(np.float32))
        grid[np.asarray(filled.resize(grid.shape[::-1], Image.Resampling.BOX)) <= 0.9] = 0
        grid /= max(grid.max(), 1e-12)
    smooth = Image.fromarray(grid.clip(max=1)).resize(canvas.size, Image.Resampling.BICUBIC)
    strength = ((np.asarray(smooth) - _FAINTEST) / (1 - _FAINTEST)).clip(0, 1)
    colours = np.stack([np.interp(strength, _STRENGTHS, each) for each in _COLOURS.T], axis=2)
    opacity = _MOST_OPACITY * strength[..., None] ** 0.6
    return Image.fromarray(
        np.round(opacity * colours + (1 - opacity) * np.asarray(canvas)).astype(np.uint8)
    )
