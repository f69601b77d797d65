"""`rung.fit`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from rung._core.errors import RungError, require
from rung._core.progress import quietly
from rung._settings import DataSettings, FitSettings, TargetSettings, pick
from rung._settings.config import gather
from rung._settings.keywords import FitKeywords, Name, documented
from rung.data.arrays import with_labels
from rung.model.model import Data, Model
from rung.runs.announcing import read_and_announce, require_known_methods
from rung.runs.folders import check_free, keeping_inputs, latest_record
from rung.runs.run import run_in_folder, train_and_score
from rung.runs.targets import layers_by_target, spec_of


@documented(DataSettings, FitSettings, TargetSettings)
def fit(
    data: Data,
    target: Name | Iterable[Any] | None = None,
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Unpack[FitKeywords],
) -> Model:
    """Train a model on labels that have an order, and score it on held-out rows.

    Args:
        data: A table file, a folder of images or a DataFrame. With the labels themselves as
            `target`, it may also be an array, or a list of texts or images.
        target: The name of the column of labels, or one label for each row, as in `fit(X, y)`.
            A folder of class folders needs none.
        out: The folder for the model, its results and its report. Without it, nothing is written.
        preset: A paper's protocol: "dr-paper", "corn-paper", "corn-faces" or "corn-talk".
        config: A TOML file of settings. Keywords beat it, and it beats the preset.
        resume: Go on with unfinished work in `out`.
        overwrite: Replace an earlier result in `out`.
        quiet: Print no progress.
        **settings: The flags of `rung fit`. Rung chooses whatever is left out.

    Returns:
        The trained model. Its `results` are what `rung fit --json` prints.

    Examples:
        >>> model = rung.fit("survey.csv", "rating", learner="linear", quiet=True)
        >>> model.levels
        ['low', 'medium', 'high']
    """
    if pd.api.types.is_list_like(target):
        data, target = with_labels(data, target)
    require("scipy", "sklearn")
    layers = gather(
        {**settings, "target": target}, (DataSettings, FitSettings, TargetSettings), preset, config
    )
    folder = None if out is None else Path(out).expanduser()
    pick(FitSettings, layers.values())  # Refuses a wrong value before any data is read.
    require_known_methods(layers.named_methods())
    if "datasets" in layers.values():
        raise RungError(f"{config} lists data sets, which only rung compare takes. Remove them.")
    if folder:
        check_free(folder, resume, overwrite, [data, config, *layers.paths()])
    with quietly(quiet):
        own_layers = layers_by_target(layers)
        earlier = latest_record(folder) if folder and resume else None
        begun = earlier["identity"] if earlier else {}
        per_target = [own.values() for own in own_layers]
        with keeping_inputs(folder):
            datasets, audits = read_and_announce(data, per_target, [begun] if begun else [])
        spec = spec_of(datasets, layers, own_layers, begun.get("settings", {}))
        if folder is None:
            return train_and_score(spec, audits)
        return run_in_folder(spec, audits, folder, resume=resume, overwrite=overwrite)
