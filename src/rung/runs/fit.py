"""`rung.fit`."""

from pathlib import Path
from typing import Any

import pandas as pd

from rung._core.errors import RungError, listing, require, warn
from rung._core.progress import quietly, say
from rung._settings import DataSettings, FitSettings, pick
from rung._settings.config import Layers, gather
from rung.data.audit import Audit, audit_of
from rung.data.dataset import Dataset
from rung.data.earlier import earlier_forms
from rung.data.loading import read_dataset
from rung.learners import recipe
from rung.learners.registry import NETWORK
from rung.model.model import Model
from rung.runs.folders import check_free, latest_record
from rung.runs.identity import as_begun
from rung.runs.run import run_in_folder, train_and_score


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
    require("scipy", "sklearn")
    layers = gather({**settings, "target": target}, (DataSettings, FitSettings), preset, config)
    folder = None if out is None else Path(out).expanduser()
    pick(FitSettings, layers.values())
    require_known_methods(layers.named_methods())
    if "datasets" in layers.values():
        raise RungError(f"{config} lists data sets, which only rung compare takes. Remove them.")
    if folder:
        check_free(folder, resume, overwrite, [data, config, *layers.paths()])
    with quietly(quiet):
        earlier = latest_record(folder) if folder and resume else None
        begun = earlier["identity"] if earlier else {}
        dataset, audit = read_and_announce(data, layers.values(), [begun] if begun else [])
        chosen = _resolve_and_announce(dataset, layers, begun.get("settings", {}))
        if folder is None:
            return train_and_score(dataset, audit, chosen)
        return run_in_folder(dataset, audit, chosen, folder, resume=resume, overwrite=overwrite)


def require_known_methods(names: list[str]) -> None:
    for name in names:
        from rung.methods import lookup  # Only if there are any, since it imports torch.

        lookup(name)


def read_and_announce(
    data: Any, values: dict[str, Any], begun: list[dict[str, Any]]
) -> tuple[Dataset, Audit]:
    """`begun` has the identities of the data sets of any work that is being resumed."""
    dataset = read_dataset(data, settings := pick(DataSettings, values))
    known = [each.get("data") for each in begun]
    if known and dataset.fingerprint not in known:
        forms = earlier_forms(dataset, data, settings)
        dataset = next((each for each in forms if each.fingerprint in known), dataset)
    dataset.require_images()
    audit = audit_of(dataset, pick(FitSettings, values))
    say(f"Read {audit.rows_text()}. Scale, from {audit.order_from}: {listing(audit.levels, 24)}")
    for note in audit.notes:
        say(note)
    for message in audit.warnings:
        warn(message)
    return dataset, audit


def _resolve_and_announce(dataset: Dataset, layers: Layers, begun: dict[str, Any]) -> FitSettings:
    given = as_begun(dataset, pick(FitSettings, layers.values()), begun)
    if not given.learner and (named := recipe.learners_in(given.method or "")):
        given = given.changed(learner=named, method=None)  # A run's or a study's name for them.
    if layers.named_methods():  # Settings per method are about the network.
        given = given.filled(learner=(NETWORK,))
    if recipe.leaves_learners_open(dataset, given):
        learners, reason = recipe.default_learners(dataset, given)
        say(f"For {reason}, Rung chooses {listing(learners)}. --learner overrides that.")
        given = given.changed(learner=learners)
    chosen = recipe.resolve(dataset, given)
    if NETWORK in recipe.learners_of(chosen):
        # Now that the method is known, a preset or a file may have settings for it.
        values = layers.values(chosen.method, dataset.known_set)
        values |= {"method": chosen.method, "learner": given.learner}
        given = as_begun(dataset, pick(FitSettings, values), begun)
        chosen = recipe.resolve(dataset, given)
    if unused := recipe.unused_flags(dataset, given, chosen):
        warn(recipe.unused_warning(unused))
    say(f"Recipe: {recipe.recipe_text(dataset, chosen)}")
    return chosen
