"""`rung.fit`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from rung._core.errors import RungError, listing, require, warn
from rung._core.progress import quietly, say
from rung._settings import DataSettings, FitSettings, pick
from rung._settings.config import Layers, gather
from rung._settings.keywords import FitKeywords, Name, documented
from rung.data.arrays import with_labels
from rung.data.audit import Audit, audit_of
from rung.data.dataset import Dataset
from rung.data.earlier import earlier_forms
from rung.data.loading import read_dataset
from rung.learners import wording
from rung.learners.plan import Plan
from rung.learners.registry import NETWORK
from rung.learners.resolving import Request
from rung.model.model import Data, Model
from rung.runs.folders import check_free, latest_record
from rung.runs.run import run_in_folder, train_and_score


@documented(DataSettings, FitSettings)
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

    Example:
        >>> model = rung.fit("survey.csv", "rating", learner="linear", quiet=True)
        >>> model.levels
        ['low', 'medium', 'high']
    """
    if pd.api.types.is_list_like(target):
        data, target = with_labels(data, target)
    require("scipy", "sklearn")
    layers = gather({**settings, "target": target}, (DataSettings, FitSettings), preset, config)
    folder = None if out is None else Path(out).expanduser()
    pick(FitSettings, layers.values())  # Refuses a wrong value before any data is read.
    require_known_methods(layers.named_methods())
    if "datasets" in layers.values():
        raise RungError(f"{config} lists data sets, which only rung compare takes. Remove them.")
    if folder:
        check_free(folder, resume, overwrite, [data, config, *layers.paths()])
    with quietly(quiet):
        earlier = latest_record(folder) if folder and resume else None
        begun = earlier["identity"] if earlier else {}
        dataset, audit = read_and_announce(data, layers.values(), [begun] if begun else [])
        plan = _resolve_and_announce(dataset, layers, begun.get("settings", {}))
        if folder is None:
            return train_and_score(dataset, audit, plan)
        return run_in_folder(dataset, audit, plan, folder, resume=resume, overwrite=overwrite)


def require_known_methods(names: list[str]) -> None:
    for name in names:
        from rung.methods import lookup  # Only if there are any, since it imports torch.

        lookup(name)


def read_and_announce(
    data: Any, values: dict[str, Any], begun: list[dict[str, Any]]
) -> tuple[Dataset, Audit]:
    """`begun` has the identities of the data sets of any work that is being resumed."""
    settings = pick(DataSettings, values)
    dataset = read_dataset(
        data,
        settings,
        pick(FitSettings, {name: values.get(name) for name in ("by", "per", "test_folds")}),
    )
    known = [each.get("data") for each in begun]
    if known and dataset.fingerprint not in known:
        forms = earlier_forms(dataset, data, settings)
        dataset = next((each for each in forms if each.fingerprint in known), dataset)
    dataset.require_images()
    audit = audit_of(dataset, [name for name, each in values.items() if each is not None])
    say(f"Read {audit.rows_text()}. Scale, from {audit.order_from}: {listing(audit.levels, 24)}")
    for note in audit.notes:
        say(note)
    for message in audit.warnings:
        warn(message)
    return dataset, audit


def _resolve_and_announce(dataset: Dataset, layers: Layers, begun: dict[str, Any]) -> Plan:
    request = Request(dataset, pick(FitSettings, layers.values())).as_begun(begun)
    request = request.with_learners_named_as_method()
    if layers.named_methods():  # Settings per method are about the network.
        request = request.filled(learner=(NETWORK,))
    is_network_by_method = request.given.method and not request.given.learner
    if request.leaves_learners_open:
        learners, reason, _ = request.default
        say(f"For {reason}, Rung chooses {listing(learners)}. --learner overrides that.")
        request = request.changed(learner=learners)
    plan = request.plan()
    if NETWORK in plan.learners:
        # Now that the method is known, a preset or a file may have settings for it.
        values = layers.values(plan.settings.method, dataset.known_set)
        values |= {"method": plan.settings.method, "learner": request.given.learner}
        request = Request(dataset, pick(FitSettings, values)).as_begun(begun)
        plan = request.plan()
    if unused := request.unused_flags(plan):
        warn(wording.unused_warning(unused, plan))
    if is_network_by_method and dataset.schema.sole_image and plan.settings.tune == "frozen":
        say(
            "--method asks for the network alone. To keep the default blend and change the head "
            f"of its patches, pass --option method={plan.settings.method} instead."
        )
    say(f"Recipe: {wording.recipe_text(plan)}")
    return plan
