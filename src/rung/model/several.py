"""The model of a fit with `--targets`. Pickles name its class, so that must stay here."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, collecting_warnings, listing, printable, warn
from rung._core.jsonable import jsonable
from rung._core.progress import quietly
from rung._settings import CalibrateSettings, EvaluateSettings, PredictSettings, RuleSettings, flag
from rung._settings.config import settings_of
from rung.decisions.any_referral import Condition
from rung.evaluation.labelled import Labelled
from rung.grading import tabulating, targets
from rung.grading.parts import Parts
from rung.grading.rows import graded, graded_chunks, require_all
from rung.model import calibrating
from rung.model.model import Data, Model, load
from rung.reading.cells import codes_of

# Each of these is about one grade. `model.targets[NAME]` takes them.
_OF_ONE_TARGET = ("target", "per", "pool", "hand_over", "costs", "item", "rater", "raters")


def _refuse_those_of_one_target(settings: Mapping[str, Any]) -> None:
    if given := [name for name in _OF_ONE_TARGET if settings.get(name)]:
        raise RungError(
            f"{flag(given[0])} is for a model of one target, and this has several. Leave it out, "
            "or in Python give it to model.targets[NAME]."
        )


class ModelOfTargets(Model):
    def __repr__(self) -> str:
        name = self._parts.description.settings.model_name
        return printable(f"<rung.Model {name}, targets {listing(self.targets)}>")

    @property
    def levels(self) -> Any:
        return {name: each.levels for name, each in self.targets.items()}

    def _for_each(self, work: Any) -> dict[str, Any]:
        """`work(name, model)` for each target. What all of them would say is said once."""
        found, owners = {}, dict[str, list[str]]()
        for place, (name, model) in enumerate(self.targets.items()):
            with collecting_warnings() as messages, quietly(place > 0):
                found[name] = work(name, model)
            for message in dict.fromkeys(messages):
                owners.setdefault(message, []).append(repr(name))
        for message, names in owners.items():
            warn(message if len(names) == len(found) else f"For {listing(names)}: {message}")
        return found

    def _raw(self, data: Data, settings: Mapping[str, Any]) -> Array:
        _refuse_those_of_one_target(settings)
        chosen, raws = settings_of(PredictSettings, settings), []
        for chunk in graded_chunks(self._parts, data, chosen, shows_reviews=False):
            require_all(chunk.problems)
            raws.append(chunk.raw)
        return np.concatenate(raws)

    def predict(self, data: Data, **settings: Any) -> Array:
        grades = [
            each.scale.labels(each.description.decisions.decide(raw).grades)
            for each, raw in targets.raw_by_target(self._parts, self._raw(data, settings))
        ]
        is_alike = len({each.dtype for each in grades}) == 1
        return np.column_stack(grades if is_alike else [each.astype(object) for each in grades])

    def predict_proba(self, data: Data, **settings: Any) -> Any:
        probs = targets.calibrated_probs(self._parts, self._raw(data, settings))
        return dict(zip(self.targets, probs, strict=True))

    def _tables(
        self, data: Data, settings: PredictSettings, heatmaps: Path | None
    ) -> Iterator[pd.DataFrame]:
        _refuse_those_of_one_target(dict(settings))
        return tabulating.tables_of_targets(self._parts, data, settings, heatmaps)

    def explain(self, data: Data, **settings: Any) -> pd.DataFrame:
        tables = self._for_each(lambda _, model: model.explain(data, **settings))
        joined = pd.concat([each.add_prefix(f"{name}_") for name, each in tables.items()], axis=1)
        joined.attrs["base"] = {name: each.attrs["base"] for name, each in tables.items()}
        return joined

    def drift(self, data: Data, **settings: Any) -> Any:
        found = self._for_each(lambda _, model: model.drift(data, **settings))
        by_target = {name: each["grades"] for name, each in found.items()}
        most_moved = max(found.values(), key=lambda each: each["grades"]["shifted"])
        return most_moved | {"targets": by_target}

    def _labelled(self, data: Data, settings: Any, split: Any) -> tuple[Labelled, Array]:
        """The rows that have any label, and the raw probabilities of all targets."""
        labelled = Labelled(self._parts, settings)
        with quietly(), collecting_warnings():  # Each target has given them.
            raws = [graded(self._parts, rows).raw for rows in labelled.chunks(data, split)]
        return labelled, np.concatenate(raws)

    def evaluate(self, data: Data, *, against: Any = None, **settings: Any) -> Any:
        _refuse_those_of_one_target(settings)
        chosen, referral = (
            settings_of(EvaluateSettings, settings),
            self._parts.description.any_referral,
        )
        if chosen.prevalence and not referral:
            raise RungError("--prevalence is about the cases of --refer. Give that too.")
        other = load(against) if isinstance(against, str | Path) else against
        others = other.targets if other else {}
        if other and not others.keys() & self.targets.keys():
            raise RungError(f"The other model grades none of {listing(map(repr, self.targets))}.")
        own = settings | {"prevalence": None}
        scores = self._for_each(
            lambda name, model: model.evaluate(data, against=others.get(name), **own)
        )
        result: dict[str, Any] = {"targets": scores}
        if referral:
            labelled, raw = self._labelled(data, chosen, "last")
            probs, labels = targets.calibrated_probs(self._parts, raw), labelled.labels_by_target
            result["refer"] = targets.referral_scores(
                referral, probs, labels, labelled.groups, chosen.prevalence
            )
        return jsonable(result)

    def _condition(self, refer: object) -> Condition | None:
        if refer is None:
            referral = self._parts.description.any_referral
            return referral.condition if referral else None
        scales = {targets.name_of(each): each.scale for each in self._parts.targets}
        return targets.condition_of(str(refer), scales)

    def _sensitivity(self, chosen: RuleSettings, condition: Condition) -> float:
        referral = self._parts.description.any_referral
        point = chosen.filled(
            refer=condition.text, sensitivity=referral and referral.point.sensitivity
        )
        return point.with_implied().sensitivity or 0

    def _changed(self, parts: Parts) -> Self:
        model = type(self)(parts)
        model._sources = self._sources
        return model

    def with_rule(self, rule: str | None = None, costs: Any = None, **settings: Any) -> Self:
        _refuse_those_of_one_target({"costs": costs, **settings})
        chosen = RuleSettings.of({"rule": rule, **settings})
        views = [each.with_rule(RuleSettings.of({"rule": rule})) for each in self._parts.targets]
        parts, condition = targets.with_targets(self._parts, views), self._condition(chosen.refer)
        if not condition or (chosen.refer is None and chosen.sensitivity is None):
            chosen.with_implied()  # Refuses a sensitivity of nothing.
            return self._changed(parts)
        fitted = self._condition(None)
        if not (fitted and parts.curves and fitted.cuts == condition.cuts):
            raise RungError(
                "A model of several targets keeps only what its own --refer needs. Pass this one "
                "to rung fit, or to rung calibrate with labelled rows that it did not train on."
            )
        sensitivity = self._sensitivity(chosen, condition)
        parts, warnings = targets.with_referral(parts, condition, parts.curves, sensitivity)
        for message in warnings:
            warn(message)
        return self._changed(parts)

    def calibrated(self, data: Data, **settings: Any) -> Self:
        _refuse_those_of_one_target(settings)
        chosen: CalibrateSettings = settings_of(CalibrateSettings, settings)
        if not (condition := self._condition(chosen.refer)):
            chosen.with_implied()  # Refuses a sensitivity of nothing.
        own = chosen.changed(refer=None, sensitivity=None)
        found = self._for_each(lambda _, model: calibrating.calibrated(model._parts, data, own))
        views = [each.parts for each in found.values()]
        parts = targets.with_targets(replace(self._parts, reviewer=views[0].reviewer), views)
        results: dict[str, Any] = {
            "targets": {name: found[name].record.as_json() for name in found}
        }
        results |= {"referral": None, "refer": None, "warnings": []}

        if condition:
            labelled, raw = self._labelled(data, own, "first")
            labels, probs = labelled.labels_by_target, targets.calibrated_probs(parts, raw)
            for each, own_labels, own_probs in zip(found.values(), labels.T, probs, strict=True):
                own_probs[own_labels >= 0] = each.held_out
            groups = labelled.groups
            units = codes_of(np.arange(len(labels)) if groups is None else groups)
            curves = targets.curves_of(condition, probs, labels, units)
            sensitivity = self._sensitivity(chosen, condition)
            parts, results["warnings"] = targets.with_referral(
                parts, condition, curves, sensitivity
            )
            for message in results["warnings"]:
                warn(message)
            referral = parts.description.any_referral
            assert referral
            results["referral"] = referral.described()
            results["refer"] = targets.referral_scores(referral, probs, labels, groups, None)
        model = self._changed(parts)
        model.results = cast(Any, jsonable(results))
        return model
