"""`rung.fit` with `targets`: what is refused, and each target's data and plan."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rung._core.errors import RungError, choices, listing, warn
from rung._core.progress import quietly, say
from rung._settings import DataSettings, FitSettings, TargetSettings, flag, pick
from rung._settings.config import Layers
from rung.data.audit import Audit, audit_of
from rung.data.dataset import Dataset
from rung.data.loading import read_datasets
from rung.grading.targets import condition_of
from rung.learners.registry import NETWORK, WORDS
from rung.model.model import Model
from rung.planning.plan import Plan
from rung.planning.resolving import Request
from rung.reading.cells import key
from rung.runs.announcing import about_columns, resolve_and_announce
from rung.runs.run import work_in_folder
from rung.runs.targets import Referring, Target, identity_of_targets, train_targets

_MOST_TARGETS = 50
_FOR_ONE_TARGET = ("per", "hand_over", "test_folds", "item", "rater", "raters", "logger", "formula")
_OF_THE_WHOLE = ("refer", "sensitivity", "prevalence")


def fit_targets(
    data: Any, layers: Layers, folder: Path | None, resume: bool, overwrite: bool
) -> Model:
    values = layers.values()
    own_layers = _layers_by_target(layers)
    datasets = read_datasets(
        data, [pick(DataSettings, each.values()) for each in own_layers], about_columns(values)
    )
    datasets[0].require_images()
    if datasets[0].schema.has_several_inputs:
        raise RungError(
            "--targets takes a table, one column of texts or one of images, and not several "
            "inputs. Narrow --use, or fit each target alone."
        )
    audits = _announced(datasets, own_layers)
    plans = []
    for place, (dataset, own) in enumerate(zip(datasets, own_layers, strict=True)):
        with quietly(place > 0):  # All targets have the same recipe.
            plans.append(_plan(dataset, own))

    whole, referring = pick(FitSettings, values).with_implied(), None
    if whole.refer is not None:
        condition = condition_of(whole.refer, {each.schema.target: each.scale for each in datasets})
        referring = Referring(condition, whole.sensitivity or 0, whole.prevalence)
    elif whole.prevalence:
        raise RungError("--prevalence is about the cases of --refer. Give that too.")
    targets = list(map(Target, datasets, audits, plans))
    if folder is None:
        return train_targets(targets, referring)
    work, identity = (
        partial(train_targets, targets, referring),
        identity_of_targets(targets, referring),
    )
    return work_in_folder(work, identity, folder, resume, overwrite)


def _layers_by_target(layers: Layers) -> list[Layers]:
    values = layers.values()
    asked = pick(TargetSettings, values)
    names = {key(name): name for name in asked.targets or ()}
    if not 2 <= len(names) == len(asked.targets or ()) <= _MOST_TARGETS:
        raise RungError(
            f"--targets lists 2 to {_MOST_TARGETS} different columns, as in a,b. A single one goes "
            "in --target, and needs no --per-target."
        )
    if values.get("target"):
        raise RungError(
            "--target is for one column of labels, and --targets for several. Give one."
        )
    if refused := [name for name in _FOR_ONE_TARGET if values.get(name)]:
        raise RungError(
            f"{flag(refused[0])} does not work with --targets. Leave it out, or fit each target "
            "alone."
        )
    if unknown := [name for name in asked.per_target if key(name) not in names]:
        raise RungError(
            f"--per-target names {unknown[0]!r}, which is no target. "
            f"{choices(unknown[0], names.values())}"
        )
    own = {key(name): each for name, each in asked.per_target.items()}
    return [
        layers.with_keywords({"target": name, **dict.fromkeys(_OF_THE_WHOLE), **own.get(each, {})})
        for each, name in names.items()
    ]


def _announced(datasets: list[Dataset], own_layers: list[Layers]) -> list[Audit]:
    audits = [
        audit_of(dataset, [name for name, each in own.values().items() if each is not None])
        for dataset, own in zip(datasets, own_layers, strict=True)
    ]
    for audit in audits:
        scale = f"Scale, from {audit.order_from}: {listing(audit.levels, 24)}"
        say(f"For {audit.target!r}, read {audit.rows_text()}. {scale}")
    for kind, tell in (("notes", say), ("warnings", warn)):
        owners: dict[str, list[str]] = {}
        for audit in audits:
            for text in getattr(audit, kind):
                owners.setdefault(text, []).append(repr(audit.target))
        for text, names in owners.items():
            tell(text if len(names) == len(audits) else f"For {listing(names)}: {text}")
    return audits


def _plan(dataset: Dataset, layers: Layers) -> Plan:
    """A text's or an image's encoder stays frozen, so that one pass of it serves all targets."""
    dataset = replace(dataset, labels=dataset.labels.clip(0))
    request = Request(dataset, pick(FitSettings, layers.values()))
    has_encoder = bool(dataset.schema.encoded_columns)
    if has_encoder and request.leaves_learners_open and NETWORK in request.default.learners:
        layers = layers.with_keywords({"learner": (WORDS, "ridge")})
    plan = resolve_and_announce(dataset, layers, {})
    if plan.settings.formula:
        raise RungError("The option scale does not work with --targets. Fit each target alone.")
    if has_encoder and NETWORK in plan.learners and plan.settings.tune != "frozen":
        raise RungError(
            "With --targets, all targets share one frozen encoder, and this one would be trained. "
            "Pass --tune frozen with a pretrained encoder, or fit each target alone."
        )
    return plan
