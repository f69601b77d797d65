"""Connected regions of a mask. SciPy has this too, but would add 150 MB to the slim install."""

import numpy as np

from rung._core.arrays import Array


def regions(mask: Array) -> Array:
    """0 outside the mask. Pixels that share a side share a number: that of their first run."""
    starts = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    runs = starts.cumsum().reshape(mask.shape) * mask
    touches = mask[:-1] & mask[1:] & (starts[:-1] | starts[1:])
    upper, lower = runs[:-1][touches], runs[1:][touches]
    roots = np.arange(runs.max() + 1)
    while (roots[upper] != roots[lower]).any():
        pairs = roots[upper], roots[lower]
        np.minimum.at(roots, np.maximum(*pairs), np.minimum(*pairs))
        while (roots != (further := roots[roots])).any():
            roots = further
    return np.asarray(roots[runs])


def filled(mask: Array) -> Array:
    """The mask with its holes filled."""
    outside = regions(np.pad(~mask, 1, constant_values=True))
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])


def outline(mask: Array) -> Array:
    """The mask's pixels that have a side outside it. The frame's own edge does not count."""
    wide = np.pad(mask, 1, constant_values=True)
    return np.asarray(mask & ~(wide[:-2, 1:-1] & wide[2:, 1:-1] & wide[1:-1, :-2] & wide[1:-1, 2:]))
