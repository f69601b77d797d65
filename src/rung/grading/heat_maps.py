"""The files that `predict --heatmaps` writes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from rung.grading.parts import Parts
from rung.grading.rows import Graded
from rung.grading.stack import image_inputs

_LONGEST_NAME = 80


def heat_maps_in(folder: Path) -> list[Path]:
    """The files that new heat maps might replace."""
    return [path for path in folder.glob("*.png") if re.match(r"[1-9]\d*-", path.name)]


def write_heat_maps(
    parts: Parts, chunk: Graded, numbers: pd.Series, ids: pd.Series, folder: Path
) -> None:
    images = image_inputs(parts)
    for place, (column, (preprocessing, heat)) in enumerate(images.items(), 1):
        assert heat
        sources = chunk.rows.inputs[[column]]
        for row in np.flatnonzero((chunk.problems == "") & (sources[column] != "")):
            name = Path(str(ids.iloc[row])).stem
            if len(images) > 1:
                name = f"{name}-{place}-{column}"[-_LONGEST_NAME:]
            stem = re.sub(r"[^\w-]+", "_", name)[:_LONGEST_NAME]
            file = folder / f"{numbers[row]}-{stem}.png"
            preprocessing.write_heat_map(sources.iloc[row], heat, file)
