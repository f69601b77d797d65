"""Each target's own settings and plan, where a fit has `--targets`."""

from collections.abc import Sequence
from typing import Any

from rung._core.errors import RungError, choices
from rung._core.progress import quietly
from rung._settings import USUAL_PROMISE, FitSettings, TargetSettings, flag, pick
from rung._settings.config import Layers
from rung.data.dataset import Dataset
from rung.decisions.any_referral import condition_of
from rung.learners.registry import NETWORK, WORDS
from rung.planning.plan import Plan
from rung.planning.resolving import Request
from rung.reading.cells import key
from rung.runs.announcing import resolve_and_announce
from rung.runs.spec import RunSpec, shown

_MOST_TARGETS = 50
_FOR_ONE_TARGET = ("raters", "logger", "probabilities", "score")
_OF_THE_WHOLE = ("refer", "sensitivity", "prevalence")


def layers_by_target(layers: Layers) -> list[Layers]:
    values = layers.values()
    asked = pick(TargetSettings, values)
    if not (asked.targets or asked.per_target):
        return [layers]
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


def spec_of(
    datasets: Sequence[Dataset], layers: Layers, own_layers: Sequence[Layers], begun: dict[str, Any]
) -> RunSpec:
    """`begun` has the settings of any work that is resumed."""
    if len(datasets) == 1:
        return RunSpec.of(datasets[0], resolve_and_announce(datasets[0], layers, begun))
    if datasets[0].schema.has_several_inputs:
        raise RungError(
            "--targets takes a table, one column of texts or one of images, and not several "
            "inputs. Narrow --use, or fit each target alone."
        )
    whole = pick(FitSettings, layers.values()).with_implied()
    condition = None
    if whole.refer is not None:
        condition = condition_of(whole.refer, {own.schema.target: own.scale for own in datasets})
    elif whole.prevalence:
        raise RungError("--prevalence is about the cases of --refer. Give that too.")
    if begun.get("sensitivity") == USUAL_PROMISE:  # Up to 1.2, it was filled in.
        whole = whole.filled(sensitivity=USUAL_PROMISE)
    plans = []
    for place, (dataset, own) in enumerate(zip(datasets, own_layers, strict=True)):
        cut = condition.cuts[place] if condition else None
        if cut and cut.is_low and whole.per and not whole.pool:
            own = own.with_keywords({"pool": "lowest"})
        with quietly(place > 0):  # All targets have the same recipe.
            plans.append(_plan(dataset, own))
    as_shown = tuple(map(shown, datasets, plans))
    return RunSpec(as_shown, tuple(plans), condition, whole.sensitivity, whole.prevalence)


def _plan(dataset: Dataset, layers: Layers) -> Plan:
    """A text's or an image's encoder stays frozen, so that one pass of it serves all targets."""
    request = Request(dataset, pick(FitSettings, layers.values()))
    has_encoder = bool(dataset.schema.encoded_columns)
    if has_encoder and request.leaves_learners_open and NETWORK in request.default.learners:
        layers = layers.with_keywords({"learner": (WORDS, "ridge")})
    plan = resolve_and_announce(dataset, layers, {})
    if has_encoder and NETWORK in plan.learners and plan.settings.tune != "frozen":
        raise RungError(
            "With --targets, all targets share one frozen encoder, and this one would be trained. "
            "Pass --tune frozen with a pretrained encoder, or fit each target alone."
        )
    return plan
