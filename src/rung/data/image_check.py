"""One pass over a column of images, before anything is trained."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import counted
from rung._core.progress import progress
from rung._core.threads import on_all_cores
from rung.data import image_copies
from rung.reading.pictures import Source, Tone, name_of


class CheckedImages(NamedTuple):
    copies: Array
    digests: Array  # The empty text where a row has no readable image.
    side: int | None  # The median of the longer sides.
    tone: Tone
    notes: list[str]
    problems: list[str]


def check_images(paths: pd.Series, place_of: Callable[[int], str]) -> CheckedImages:
    distinct = list(dict.fromkeys(paths))
    with progress("Checking images", len(distinct)) as advance:

        def summarise(path: Source) -> image_copies.ImageSummary:
            advance(1)
            return image_copies.summarise_image(path) if path else image_copies.ImageSummary()

        by_path = dict(zip(distinct, on_all_cores(summarise, distinct), strict=True))
    summaries = [by_path[path] for path in paths]
    problems = [
        f"{place_of(row)}: {image.problem}" if isinstance(path, bytes) else image.problem
        for row, (path, image) in enumerate(zip(paths, summaries, strict=True))
        if image.problem
    ]
    sides = [image.side for image in summaries if image.side]
    tone, notes = Tone.of([image.traits for image in summaries]), []
    if tone.white:
        notes.append(f"In the images with more than 8 bits, {tone.white:g} counts as white.")
    if tone.backdrop == "white":
        notes.append("The images are dark where they are not transparent, so they lie on white.")
    if paged := [p for p, each in zip(paths, summaries, strict=True) if each.traits.has_more_pages]:
        notes.append(
            f"Only the first page is read of {counted(len(paged), 'file')} with several, such as "
            f"{name_of(paged[0])}."
        )
    return CheckedImages(
        image_copies.image_copies(summaries),
        np.array([image.digest for image in summaries], dtype=object),
        int(np.median(sides)) if sides else None,
        tone,
        notes,
        problems,
    )
