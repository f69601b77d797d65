"""Fundus preparation as in GDRBench: crop to the retina's circle and black out the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from rung.inputs.regions import filled, outline, regions
from rung.reading.pictures import Source, Tone, open_picture

_SEARCH_SIZE = 200
_CONTRAST = 6  # Grey levels from the backdrop: above JPEG noise, below a dim retina.


class Disc(NamedTuple):
    """The retina's circle, and the box that the camera left of it, in pixels."""

    x: float
    y: float
    radius: float
    box: tuple[float, float, float, float]

    @property
    def side(self) -> float:
        left, top, right, bottom = self.box
        return max(right - left, bottom - top)


def prepare_fundus(source: Source, size: int, tone: Tone | None = None) -> Image.Image:
    """The retina, centred on a black square of `size` pixels."""
    picture = open_picture(source, size, tone)
    disc = find_disc(picture)
    if disc.side < size and picture.info["traits"].reduction > 1:
        # The retina fills little of the frame, so the reduced decoding was too coarse.
        picture = open_picture(source, int(min(picture.size) * size / disc.side) + 1, tone)
        disc = find_disc(picture)

    left, top, right, bottom = disc.box
    zoom = size / disc.side
    width, height = max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom))
    retina = picture.resize((width, height), Image.Resampling.BILINEAR, box=disc.box)
    mask = Image.new("1", retina.size)
    x, y, radius = (disc.x - left) * zoom, (disc.y - top) * zoom, disc.radius * zoom
    ImageDraw.Draw(mask).ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
    square = Image.new("RGB", (size, size))
    square.paste(retina, ((size - width) // 2, (size - height) // 2), mask)
    square.info = picture.info
    return square


def find_disc(picture: Image.Image) -> Disc:
    """Locate the retina. An image with no backdrop around a circle is kept whole."""
    width, height = picture.size
    whole = Disc(width / 2, height / 2, float(np.hypot(width, height)), (0, 0, width, height))
    step = max(1, max(width, height) // _SEARCH_SIZE)
    contrast = _contrast(np.asarray(picture.reduce(step), dtype=np.int16))
    # Only the bright part has a sharp edge: glare and shadow blur the rest.
    region = _largest_region(contrast > max(_CONTRAST, np.percentile(contrast, 80) / 5))
    if region is None:
        return whole
    rows, columns = np.nonzero(outline(region))
    if len(rows) < 20:
        return whole
    x, y, radius = _fit_circle(columns + 0.5, rows + 0.5)
    grid_rows, grid_columns = np.indices(region.shape)
    inside = np.hypot(grid_columns + 0.5 - x, grid_rows + 0.5 - y) <= radius + 1
    if inside[region].mean() < 0.9 or radius > max(region.shape):
        return whole
    rows, columns = np.nonzero(inside & (contrast > _CONTRAST))
    box = (
        max(float(columns.min()), x - radius) * step,
        max(float(rows.min()), y - radius) * step,
        min(min(float(columns.max() + 1), x + radius) * step, width),
        min(min(float(rows.max() + 1), y + radius) * step, height),
    )
    return Disc(x * step, y * step, radius * step, box)


def _contrast(pixels: NDArray[np.int16]) -> NDArray[np.int16]:
    """How far each pixel is from the corners' colour, whether that is black, grey or white."""
    reach = max(1, min(pixels.shape[:2]) // 25)
    ends = (slice(None, reach), slice(-reach, None))
    corners = np.concatenate([pixels[r, c].reshape(-1, 3) for r in ends for c in ends])
    distance = np.abs(pixels - np.median(corners, axis=0).astype(np.int16))
    return np.asarray(np.maximum(np.maximum(distance[..., 0], distance[..., 1]), distance[..., 2]))


def _largest_region(lit: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    if not lit.any():
        return None
    patches = regions(lit)
    region: NDArray[np.bool_] = patches == np.bincount(patches.ravel())[1:].argmax() + 1
    return filled(region) if region.mean() > 0.05 else None


def _fit_circle(xs: NDArray[np.floating], ys: NDArray[np.floating]) -> tuple[float, float, float]:
    """The circle through most edge points. A consensus fit ignores flat cuts and notches."""
    design = np.column_stack([2 * xs, 2 * ys, np.ones_like(xs)])
    squares = xs**2 + ys**2
    triples = np.random.default_rng(0).integers(len(xs), size=(64, 3))
    trials = (np.linalg.pinv(design[triples]) @ squares[triples][..., None])[..., 0]
    radii = np.sqrt(np.abs(trials[:, 2] + trials[:, 0] ** 2 + trials[:, 1] ** 2))
    misses = np.abs(np.hypot(xs - trials[:, :1], ys - trials[:, 1:2]) - radii[:, None])
    # Three points of a flat cut give a huge circle that fits the whole cut.
    votes = (misses < 1).sum(axis=1) * (radii < np.ptp(xs) + np.ptp(ys))
    agreed = misses[votes.argmax()] < 1.5
    x, y, rest = np.linalg.lstsq(design[agreed], squares[agreed])[0]
    return float(x), float(y), float(np.sqrt(abs(rest + x**2 + y**2)))
