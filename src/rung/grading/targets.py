"""The parts of a model with several targets: one predictor, and a whole `Parts` for each target."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from rung._core.arrays import Array, Arrays, Stored
from rung._core.cut import Cut, cases_text
from rung._core.errors import RungError, choices
from rung._predictor import Predictor
from rung.decisions.any_referral import IS_CASE, AnyReferral, Condition
from rung.decisions.referral import OperatingCurves, chances_by_cut
from rung.evaluation.scores import at_prevalence, referral_evaluation, roc
from rung.grading.description import Description
from rung.grading.parts import Parts
from rung.grading.predictions import prediction_columns
from rung.inputs.base import Feed
from rung.reading.cells import key
from rung.scales.scale import Scale

_SIGN = re.compile("[<>\u2264\u2265]")


@dataclass(frozen=True)
class OneTarget(Predictor):
    """One target's columns of the probabilities of all."""

    whole: Predictor
    columns: slice

    def probabilities(self, *arrays: Any) -> Any:
        return self.whole.probabilities(*arrays)[:, self.columns]

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        raw, features = self.whole.over_with_features(feed, rows, advance)
        return raw[:, self.columns], features

    def stored(self) -> Stored:
        raise RungError("One of several targets cannot be written alone. Use the whole model.")

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.stored()


def columns_by_target(descriptions: Sequence[Description]) -> list[slice]:
    """Where each target's probabilities lie among those of all."""
    starts = accumulate((len(each.levels) for each in descriptions), initial=0)
    return [slice(*ends) for ends in pairwise(starts)]


def with_targets(whole: Parts, targets: Sequence[Parts]) -> Parts:
    """`whole` with these targets' descriptions, on its own predictor and reviewer."""
    descriptions = tuple(each.description for each in targets)
    views = [
        replace(each, predictor=OneTarget(whole.predictor, columns), reviewer=whole.reviewer)
        for each, columns in zip(targets, columns_by_target(descriptions), strict=True)
    ]
    changes = {"targets": descriptions, "any_referral": whole.description.any_referral}
    description = descriptions[0].model_copy(update=changes)
    return replace(whole, description=description, targets=tuple(views))


def name_of(target: Parts) -> str:
    return target.description.columns.target


def raw_by_target(parts: Parts, raw: Any) -> list[tuple[Parts, Any]]:
    columns = columns_by_target(parts.description.targets)
    return [(each, raw[:, own]) for each, own in zip(parts.targets, columns, strict=True)]


def calibrated_probs(parts: Parts, raw: Any) -> list[Any]:
    return [
        each.description.decisions.probabilities(own) for each, own in raw_by_target(parts, raw)
    ]


def target_columns(
    parts: Parts, raw: Array, reviews: Array | None, problems: Array | None
) -> dict[str, Array]:
    """The columns of predictions: each target's with its name before them, and then the shared."""
    columns, probs = dict[str, Array](), []
    for target, own in raw_by_target(parts, raw):
        decided = target.description.decisions.decide(own)
        found = prediction_columns(target.scale, decided, None, None)
        columns |= {f"{name_of(target)}_{name}": each for name, each in found.items()}
        probs.append(decided.probs)
    referral = parts.description.any_referral
    refer = referral.refers(probs) if referral else None
    shared = {"error": problems, "review": reviews, "refer": refer}
    return columns | {name: each for name, each in shared.items() if each is not None}


def condition_of(text: str, scales: dict[str, Scale]) -> Condition:
    """What a value of `--refer` such as "a>=2,b>=1" means."""
    cuts: dict[str, Cut] = {}
    names = {key(name): name for name in scales}
    for part in next(csv.reader([text], skipinitialspace=True), [""]):
        signs = [each.start() for each in _SIGN.finditer(part)]
        place = next((each for each in signs if key(part[:each]) in names), None)
        if place is None:
            first = part[: signs[0]] if signs else part
            name, scale = next(iter(scales.items()))
            cut = part[signs[0] :] if signs else f">={scale.levels[-1]}"
            raise RungError(
                f"With several targets, each part of --refer names one, as in "
                f"'{name}{cut}', and {part!r} does not. {choices(first, scales)}"
            )
        if (name := names[key(part[:place])]) in cuts:
            raise RungError(f"--refer names {name!r} twice. Give each target one condition.")
        cuts[name] = scales[name].referred(part[place:])
    texts = [f"{name} {cases_text(cut.ends(scales[name].levels))}" for name, cut in cuts.items()]
    return Condition(cuts=tuple(map(cuts.get, scales)), text=", or ".join(texts))


def curves_of(
    condition: Condition, probs: Sequence[Array], labels: Array, units: Array
) -> OperatingCurves:
    """From held-out rows' calibrated probabilities by target, and labels as (rows, targets)."""
    known = condition.is_known(labels)
    chances, is_case = chances_by_cut(condition.probs(probs)), condition.is_case(labels)
    return OperatingCurves.fit(chances[known], is_case[known].astype(int), units[known], True)


def with_referral(
    parts: Parts, condition: Condition, curves: OperatingCurves, sensitivity: float
) -> tuple[Parts, list[str]]:
    """The parts with a referral of the whole, and any warnings about it."""
    if (point := curves.referral(IS_CASE, 2, sensitivity)) is None:
        raise RungError(
            f"No held-out row has all the labels of --refer and is at {condition.text}, so nothing "
            "can set its threshold. Name levels nearer the middle, or add such rows."
        )
    referral = AnyReferral(condition=condition, point=point)
    description = parts.description.model_copy(update={"any_referral": referral})
    return replace(parts, description=description, curves=curves), point.warnings_about(
        condition.text
    )


def referral_scores(
    referral: AnyReferral,
    probs: Sequence[Array],
    labels: Array,
    groups: Array | None,
    prevalence: float | None,
) -> dict[str, Any] | None:
    """As `refer` in one target's evaluation, on the rows that have all the labels it needs."""
    condition = referral.condition
    if not (known := condition.is_known(labels)).any():
        return None
    is_case, chances = condition.is_case(labels)[known], condition.probs(probs)[known, 1]
    refer = referral.refers(probs)[known]
    rates = referral_evaluation(is_case, refer, None if groups is None else groups[known])
    found = {"condition": condition.text, "asked": referral.point.sensitivity, "rows": len(refer)}
    found |= rates | roc(chances, is_case)
    return found | ({"at_prevalence": at_prevalence(rates, prevalence)} if prevalence else {})
