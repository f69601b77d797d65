"""A weighted mean of several predictors, with weights fitted on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array, Arrays, Stored, namespace
from rung._predictor import Predictor, Traced
from rung.data.observations import Observations
from rung.decisions.calibration import Calibration, fit_calibration
from rung.decisions.scored import Scored
from rung.inputs.base import Evidence, Feed
from rung.learners.base import Fitted, Task

# The pull towards equal weights is as strong as the evidence of this many rows.
_IMAGINED_ROWS = 2.0
_IMAGINED_RARE_ROWS = 10.0
_LOPSIDED = 0.6  # One level has more than this share of the rows, as in screening.


class Share(BaseModel):
    """A member's part in a blend. It is saved in `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weight: float = Field(1.0, ge=0, le=1)
    calibration: Calibration | None = None

    def calibrated(self, probs: Any) -> Any:
        xp = namespace(probs)
        return self.calibration.apply(probs) if self.calibration else xp.astype(probs, xp.float64)


@dataclass(frozen=True)
class OnMatrix(Predictor):
    """A predictor of matrices, as one of the arrays that a network takes."""

    as_matrix: Callable[..., Any]
    inner: Predictor

    def probabilities(self, *arrays: Any) -> Any:
        return self.inner.probabilities(self.as_matrix(*arrays))

    def stored(self) -> Stored:
        return self.inner.stored()

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.inner.traced([self.as_matrix(*symbols)], (self.as_matrix(*examples),))

    def slope(self, features: Array) -> Array:
        views = features.shape[1]
        return np.repeat(self.inner.slope(self.as_matrix(features))[:, None] / views, views, 1)


@dataclass(frozen=True)
class WithoutParts(Predictor):
    """A network on frozen features, as a predictor of those features and of patches or tokens."""

    inner: Predictor

    def probabilities(self, *arrays: Any) -> Any:
        return self.inner.probabilities(arrays[0])

    def stored(self) -> Stored:
        return self.inner.stored()

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.inner.traced(symbols[:1], examples[:1])


@dataclass(frozen=True)
class Blend(Predictor):
    """Every model has one, if only of a single member."""

    members: dict[str, Predictor]  # One without weight may be left out.
    shares: dict[str, Share]

    @property
    def has_one_peak(self) -> bool:  # type: ignore[override]
        return len(self.shares) == 1 and self._heaviest.has_one_peak

    @property
    def _heaviest(self) -> Predictor:
        return self.members[max(self.shares, key=lambda name: self.shares[name].weight)]

    def mixed(self, probabilities_of: Callable[[str], Any]) -> Any:
        return sum(
            share.weight * share.calibrated(probabilities_of(name))
            for name, share in self.shares.items()
            if share.weight
        )

    def probabilities(self, *arrays: Any) -> Any:
        return self.mixed(lambda name: self.members[name].probabilities(*arrays))

    def over(self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None) -> Array:
        if not (feed.is_costly and len(rows)):
            return super().over(feed, rows, advance)

        def of_member(name: str) -> Array:
            """A network spreads images over the cores by itself."""
            member = self.members[name]
            return member.over(feed, rows, advance if member is self._heaviest else None)

        return np.asarray(self.mixed(of_member))

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        if len(self.shares) > 1:
            return super().over_with_features(feed, rows, advance)
        probs, features = self._heaviest.over_with_features(feed, rows, advance)
        return self.mixed(lambda name: probs), features

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.mixed(lambda name: self.members[name].traced(symbols, examples))

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        if len(self.shares) > 1:
            return super().traced_whole(symbols, examples)
        traced = self._heaviest.traced_whole(symbols, examples)
        return traced._replace(probs=self.mixed(lambda name: traced.probs))

    def stored(self) -> Stored:
        return {
            f"{name}.{key}": array
            for name, member in self.members.items()
            for key, array in member.stored().items()
        }

    def representation(self, *arrays: Array) -> Array:
        parts = [member.representation(*arrays) for member in self.members.values()]
        widest = max(parts, key=lambda part: part.shape[1])
        # A network's own features say more than probabilities do.
        return np.hstack(parts) if all(each.shape == widest.shape for each in parts) else widest

    def contradicts(self, *arrays: Array) -> Array | None:
        return self._heaviest.contradicts(*arrays) if len(self.shares) == 1 else None

    def slope(self, features: Array) -> Array:
        slopes = [
            self.shares[name].weight * each.slope(features) for name, each in self.members.items()
        ]
        return np.asarray(np.sum(slopes, axis=0))

    def heat(self, pixels: Array) -> Evidence:
        return self._heaviest.heat(pixels)


def blended(task: Task, fits: dict[str, Fitted]) -> Blend:
    """Members are calibrated first, or the weights would favour the one that is most modest."""
    members = {name: each.predictor for name, each in fits.items()}
    if len(fits) == 1:
        return Blend(members, dict.fromkeys(fits, Share()))
    validation = task.validation.with_weights(task.training_weights[task.validation_rows])
    # A member's own calibration could bend a monotone column's effect back.
    is_calibrated = task.calibrate and not task.directions
    calibrations = [
        fit_calibration(Scored.of_probs(validation, each.held_out)) if is_calibrated else None
        for each in fits.values()
    ]
    probs = [
        Share(calibration=calibration).calibrated(each.held_out)
        for calibration, each in zip(calibrations, fits.values(), strict=True)
    ]
    level_weights = validation.level_weights()
    is_lopsided = level_weights.max() > _LOPSIDED * level_weights.sum()
    if is_lopsided and task.decider.rule.startswith("balanced-"):
        weights = balanced_weights(probs, validation)
    else:
        weights = best_weights(probs, validation)
    shares = [
        Share(weight=weight, calibration=calibration)
        for weight, calibration in zip(weights, calibrations, strict=True)
    ]
    return Blend(members, dict(zip(fits, shares, strict=True)))


def balanced_weights(probs: list[Array], observations: Observations) -> Array:
    """The best weights if all levels were equally common, which is how a balanced rule sees them.

    Else the member that is surest of the common level would lead, however it does on the rare ones.
    """
    totals = observations.level_weights()
    factors = np.where(totals > 0, 1 / totals.clip(1e-12), 0)
    tilted = [each * factors + 1e-12 for each in probs]
    tilted = [each / each.sum(1, keepdims=True) for each in tilted]
    weights = observations.weights * factors[observations.labels]
    weights /= weights.mean()
    # The few rows of the rare levels now decide, and each of them weighs this much.
    heavy_row = float(np.mean(weights**2))
    return best_weights(tilted, observations.with_weights(weights), _IMAGINED_RARE_ROWS * heavy_row)


def best_weights(
    probs: list[Array], observations: Observations, imagined_rows: float = _IMAGINED_ROWS
) -> Array:
    """The blend's weights of least ranked probability score, shrunk towards equal weights."""
    from scipy.optimize import nnls

    weights = observations.weights
    reached = observations.labels[:, None] <= np.arange(probs[0].shape[1])
    errors = np.array([((each.cumsum(1) - reached).T * weights**0.5).ravel() for each in probs])
    products = errors @ errors.T
    row_error = products.diagonal().min() / weights.sum() + 1e-9
    products += imagined_rows * row_error * np.eye(len(probs))
    # Over w >= 0, the least of w'Pw - 2 sum(w) is a multiple of the least of w'Pw where sum(w) = 1.
    root = np.linalg.cholesky(products).T
    best = nnls(root, np.linalg.solve(root.T, np.ones(len(probs))))[0]
    return np.asarray(best / best.sum())
