"""`rung.fit`."""

from pathlib import Path
from typing import Any

import pandas as pd

from rung._config import Layers, gather
from rung._errors import RungError, listing, warn
from rung._progress import quietly, say
from rung._settings import DataSettings, FitSettings, pick
from rung.data.audit import audit
from rung.data.dataset import Dataset, read_dataset
from rung.methods._method import lookup
from rung.model.model import Model
from rung.training.folders import check_free, latest_record
from rung.training.identity import as_begun
from rung.training.run import run
from rung.training.train import resolve

_ANNOUNCED = (
    "method",
    "encoder",
    "tune",
    "image_size",
    "augment",
    "folds",
    "epochs",
    "lr",
    "batch_size",
    "rule",
    "accelerator",
)


def fit(
    data: str | Path | pd.DataFrame,
    target: str | None = None,
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Model:
    """Train a model. Keywords mirror the flags of `rung fit`; without `out`, nothing is written."""
    layers = gather({**settings, "target": target}, (DataSettings, FitSettings), preset, config)
    folder = None if out is None else Path(out).expanduser()
    pick(FitSettings, layers.values())
    for name in layers.named_methods():
        lookup(name)
    if "datasets" in layers.values():
        raise RungError(f"{config} lists data sets, which only rung compare takes. Remove them.")
    if folder:
        check_free(folder, resume, overwrite)
    with quietly(quiet):
        dataset, found = read_and_announce(data, layers.values())
        earlier = latest_record(folder) if folder and resume else None
        chosen = settings_for(
            dataset, layers, earlier["identity"].get("settings", {}) if earlier else {}
        )
        say(f"Recipe: {recipe_text(chosen)}")
        return run(dataset, found, chosen, folder, resume=resume, overwrite=overwrite)


def read_and_announce(data: Any, values: dict[str, Any]) -> tuple[Dataset, dict[str, Any]]:
    dataset = read_dataset(data, pick(DataSettings, values))
    dataset.require_images()
    found = audit(dataset)
    say(
        f"Read {found['rows']} rows of {dataset.name}. Scale, from {found['order_from']}: "
        f"{listing(found['levels'], 24)}"
    )
    for note in found["notes"]:
        say(note)
    for message in found["warnings"]:
        warn(message)
    return dataset, found


def settings_for(dataset: Dataset, layers: Layers, begun: dict[str, Any]) -> FitSettings:
    method = resolve(dataset, pick(FitSettings, layers.values())).method
    given = pick(FitSettings, {**layers.values(method, dataset.known_set), "method": method})
    return resolve(dataset, as_begun(given, begun))


def recipe_text(settings: FitSettings) -> str:
    values = {name.replace("_", " "): getattr(settings, name) for name in _ANNOUNCED}
    return ", ".join(f"{name} {value}" for name, value in values.items() if value is not None)
