"""How far a row lies from the training rows: the Mahalanobis distance under probabilistic PCA."""

from dataclasses import dataclass

import numpy as np

from rung._core.arrays import Array, ArrayRecord
from rung.review.base import UNLIKE, Check

MOST_ROWS = 1000
_MOST_AXES = 48
_ROWS_PER_AXIS = 6  # So that no row can be rebuilt from the axes, and none is fitted by them.


@dataclass(frozen=True)
class Cloud(ArrayRecord):
    centre: Array
    spread: Array
    axes: Array
    variances: Array  # Along each axis, and last that of each direction across them.

    @staticmethod
    def fields_for(points: Array, least_variance: float) -> dict[str, Array]:
        generator = np.random.default_rng(0)
        points = points[generator.permutation(len(points))[:MOST_ROWS]]
        (count, width), centre, spread = points.shape, points.mean(0), points.std(0)
        # The floor keeps a nearly constant feature from turning rounding noise into distance.
        spread = spread.clip(0.05 * spread.sum() / max(width, 1) + 1e-6)
        scaled = (points - centre) / spread
        axes = generator.normal(size=(width, min(_MOST_AXES, width, count // _ROWS_PER_AXIS)))
        for _ in range(3):
            axes = np.linalg.qr(scaled.T @ (scaled @ axes.astype(np.float32)))[0]
        along = scaled @ axes
        variances, turn = np.linalg.eigh(along.T @ along / count)
        across = (np.square(scaled).sum() / count - variances.sum()) / max(width - len(turn), 1)
        variances = np.r_[variances, across].clip(least_variance)
        return {"centre": centre, "spread": spread, "axes": axes @ turn, "variances": variances}

    def distance_check(self, points: Array, reason: str) -> dict[str, Check]:
        """A check that scores the log of the mean squared Mahalanobis distance per direction."""
        if not len(self.centre):
            return {}
        scaled = (points - self.centre) / self.spread
        along = np.square(scaled @ self.axes)
        across = (np.square(scaled).sum(1) - along.sum(1)).clip(0)
        total = along @ (1 / self.variances[:-1]) + across / self.variances[-1]
        return {UNLIKE: Check(np.log(total / len(self.centre) + 1e-6), 0, lambda place: reason)}
