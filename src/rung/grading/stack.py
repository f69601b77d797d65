"""The predictor of several inputs: the base models' scores go into a model of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rung._core.arrays import Array, Arrays, Stored, cumulative, namespace, prefixed
from rung._predictor import Predictor, Traced
from rung.grading.graph import Graph
from rung.grading.parts import Parts
from rung.inputs.base import ArrayFeed, Feed, Heat, Input
from rung.inputs.image import ImageInput
from rung.inputs.mixed import MixedFeed, MixedInput


def scores_of(base: Parts, raw: Any) -> Any:
    """The log odds of being above each level, after their mean, which trees can split on."""
    xp, probs = namespace(raw), base.probabilities(raw)[0]
    below = xp.clip(cumulative(probs)[:, : base.width - 1], 1e-4, 1 - 1e-4)
    odds = xp.log((1 - below) / below)
    return xp.astype(xp.concat([xp.mean(odds, axis=1, keepdims=True), odds], axis=1), xp.float32)


@dataclass(frozen=True)
class Stack(Predictor):
    mixed: MixedInput
    bases: tuple[Parts, ...]
    top: Predictor

    def _joined(self, arrays: Sequence[Any], raws: Sequence[Any]) -> tuple[Any, Any]:
        numbers, codes, present = arrays[:3]
        xp, blocks = namespace(present), [numbers] if self.mixed.table.centre else []
        for place, (base, raw) in enumerate(zip(self.bases, raws, strict=True)):
            nothing = xp.asarray(np.array(np.nan, np.float32))
            blocks.append(xp.where(present[:, place : place + 1], scores_of(base, raw), nothing))
        return xp.reshape(xp.concat(blocks, axis=1), (-1, len(self.mixed.stacked.centre))), codes

    def _raws(self, arrays: Arrays) -> list[Array]:
        pairs = zip(self.bases, self.mixed.per_base_model(arrays), strict=True)
        return [base.predictor.probabilities(*own) for base, own in pairs]

    def probabilities(self, *arrays: Any) -> Any:
        return self.top.probabilities(*self._joined(arrays, self._raws(arrays)))

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.traced_whole(symbols, examples).probs

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        each = zip(self.bases, *map(self.mixed.per_base_model, (symbols, examples)), strict=True)
        found = [one.predictor.traced_whole(own, tuple(like)) for one, own, like in each]
        joined = self._joined(symbols, [one.probs for one in found])
        probs = self.top.traced(joined, self._joined(examples, self._raws(examples)))
        features = tuple(each for one in found for each in one.features)
        return Traced(probs, features, tuple(each for one in found for each in one.heats))

    def stacked(self, feed: Feed, rows: Array) -> tuple[Arrays, Arrays]:
        """The top model's arrays, and the images' features. Each base model sees only its rows."""
        assert isinstance(feed, MixedFeed)
        raws, features = [], []
        for base, own, present in zip(self.bases, feed.feeds, feed.present[rows].T, strict=True):
            # With none, the first row stands in, so that the arrays have their widths.
            places = np.flatnonzero(present) if present.any() else np.zeros(1, int)
            raw, found = base.predictor.over_with_features(own, rows[places])
            nearest = (present.cumsum() - 1).clip(0)
            raws.append(raw[nearest])
            features += [each[nearest] for each in found]
        feed.gather()
        return self._joined((*feed.table.take(rows), feed.present[rows]), raws), tuple(features)

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        arrays, features = self.stacked(feed, rows)
        return self.top.over(ArrayFeed(*arrays), np.arange(len(rows)), advance), features

    def stored(self) -> Stored:
        stored = self.top.stored()
        for place, base in enumerate(self.bases):
            stored |= prefixed(f"reader{place}", base.predictor.stored())
        return stored


def stacked_parts(top: Parts, bases: Sequence[Parts], mixed: MixedInput) -> Parts:
    return replace(top, preprocessing=mixed, predictor=Stack(mixed, tuple(bases), top.predictor))


def image_inputs(parts: Parts) -> dict[str, tuple[ImageInput, Heat | None]]:
    """Each image column's preprocessing and heat map. An ONNX file may lack the latter."""
    inputs, predictor = parts.preprocessing, parts.predictor
    named: Sequence[tuple[str, Input]] = [(parts.schema.inputs[0].name, inputs)]
    if isinstance(inputs, MixedInput):
        named = inputs.base_inputs
    found: dict[str, tuple[ImageInput, Heat | None]] = {}
    for place, (name, own) in enumerate(named):
        if not isinstance(own, ImageInput):
            continue
        if isinstance(predictor, Graph):
            array = f"pixels_{place}" if isinstance(inputs, MixedInput) else "pixels"
            found[name] = own, predictor.heat_of(len(found), array, inputs)
        elif isinstance(predictor, Stack):
            found[name] = own, predictor.bases[place].predictor.heat
        else:
            found[name] = own, predictor.heat
    return found
