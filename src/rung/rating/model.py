"""Each item's true level and each voice's style, by expectation-maximisation (EM).

No ratings can show that all raters are too high. So a true level is named after the rating that
the usual rater gives it, and a unanimous vote stands unless its raters differ from the usual one.
"""

from typing import Any

import numpy as np

from rung._core.arrays import Array, softmax
from rung.data.opinions import Opinions
from rung.rating.styles import raters_chances, step_of, styles_of

_MOST_ROUNDS, _LEAST_GAIN = 60, 3e-5  # In the log-likelihood of one rating.
_IMAGINED_ITEMS = 10.0
_LEAST_BIAS = 0.3  # In steps, of each rater of a unanimous vote that is overruled.
_SHARPNESSES, _LONGEST_STEP_OF_THIRDS = (1.1, 1.25, 1.5, 2), 2
_CHANCE_DISCORD = 1.25
_CHECKED_ITEMS = 20_000


def median_level(probs: Array) -> Array:
    return np.asarray((probs.cumsum(1)[:, :-1] < 0.5).sum(1))


class RaterModel:
    def __init__(self, opinions: Opinions, level_count: int, trust: Array) -> None:
        """It starts from each item's mean, in which each rating has the weight `trust`."""
        self.opinions = opinions
        self.scale = np.arange(level_count)
        self.step = step_of(level_count)
        self.sizes = opinions.by_item()
        self.is_active = opinions.by_voice() > 0
        # A sole voice is the usual one.
        self.styles = styles_of(level_count, are_plain=self.is_active.sum() == 1)
        self.style_shares = self.styles.prior
        self.given = self._votes_of(opinions)

        means = opinions.by_item(trust * opinions.levels) / opinions.by_item(trust).clip(1e-9)
        probs = softmax(-0.5 * ((self.scale - means[:, None]) / (0.4 * self.step)) ** 2)
        # A sole opinion would only confirm itself.
        is_compared = self.sizes > 1.5
        compared = self.given[is_compared]
        probs = probs[is_compared]
        last_fit = -np.inf
        for _ in range(_MOST_ROUNDS):
            counts = compared.T @ probs
            self.chances, self.style_shares = raters_chances(counts, self.styles, self.style_shares)
            self.prior = self._smoothed(np.ones(len(probs)) @ probs)
            probs, fit = self._posterior_of(compared)
            if abs(fit - last_fit) < _LEAST_GAIN * self.sizes.sum():
                break
            last_fit = fit
        probs = self._posterior_of(self.given)[0]
        self.prior = self._smoothed((self.sizes > 0) @ probs)
        self.best = probs.argmax(1)

    def _votes_of(self, opinions: Opinions) -> Any:
        """As (items, voices * levels)."""
        from scipy.sparse import csr_array

        count = len(self.scale)
        cells = opinions.items, opinions.voices * count + opinions.levels
        return csr_array((opinions.shares, cells), (len(self.sizes), opinions.voice_count * count))

    def _posterior_of(self, votes: Any) -> tuple[Array, float]:
        evidence = votes @ np.log(self.chances).reshape(-1, len(self.scale))
        return _posterior(evidence + np.log(self.prior))

    def _smoothed(self, counts: Array) -> Array:
        """The levels' shares. On a long scale, neighbours are about as common as each other."""
        if self.step > 1:
            near = np.exp(-2 * ((self.scale[:, None] - self.scale) / (self.step - 1)) ** 2)
            counts = near @ (counts / near.sum(0))
        counts = counts + _IMAGINED_ITEMS / len(counts)
        return np.asarray(counts / counts.sum())

    def chances_of(self, opinions: Opinions, probs: Array) -> Array:
        """As `chances`, for any voices, if the items' levels have these probabilities."""
        counts = self._votes_of(opinions).T @ probs
        if self.is_active.sum() > 1:
            return raters_chances(counts, self.styles, self.style_shares)[0]
        styles = styles_of(len(self.scale))
        return raters_chances(counts, styles, styles.prior)[0]

    def probabilities(self) -> Array:
        """Each item's chance of each level."""
        means = self.scale @ self.chances  # (voices, true levels)
        logs, prior = self._finest_reading()
        evidence = self.given @ logs / self._discord(means)[:, None]
        probs = _posterior(evidence + prior)[0].reshape(len(evidence), len(self.scale), -1).sum(2)
        usual = np.median(self.chances[self.is_active].cumsum(1), axis=0)
        # A level keeps its name unless the usual rater's median is clearly another.
        names = self.scale.clip(*((usual[:-1] < share).sum(0) for share in (0.44, 0.56)))
        probs = self._with_votes(probs @ np.eye(len(names))[names])
        return self._with_unanimity(probs, means - np.median(means[self.is_active], axis=0))

    def _finest_reading(self) -> tuple[Array, Array]:
        """The logs of each vote's chance at each position, and of the positions' shares.

        Raters err together on an item that lies between two levels, and so say less than they seem
        to. If that fits better, a level has three positions, and raters are sharper about those.
        """
        logs = np.log(self.chances)
        plain = logs.reshape(-1, len(self.scale)), np.log(self.prior)
        if self.step > _LONGEST_STEP_OF_THIRDS:
            return plain
        positions = np.add.outer(self.scale, [-1 / 3, 0, 1 / 3]).ravel().clip(0, self.scale[-1])
        between = logs @ (1 - np.abs(self.scale[:, None] - positions)).clip(0)
        readings = [plain]
        for sharpness in _SHARPNESSES:
            powers = np.exp(sharpness * between)
            finer = np.log(powers / powers.sum(1, keepdims=True)).reshape(-1, len(positions))
            readings.append((finer, np.log(self.prior.repeat(3) / 3)))
        some = self.given[:: 1 + len(self.sizes) // _CHECKED_ITEMS]
        return max(readings, key=lambda each: _posterior(some @ each[0] + each[1])[1])

    def _discord(self, means: Array) -> Array:
        """For each item, its ratings' variance over what chance gives, or at least 1.

        Ratings that lie further apart than their raters' habits explain are weaker evidence.
        """
        opinions = self.opinions
        cells = opinions.voices, self.best[opinions.items]
        variances = self.scale**2 @ self.chances - means**2
        seen = opinions.by_item((opinions.levels - means[cells]) ** 2)
        usual = _CHANCE_DISCORD * opinions.by_item(variances[cells])
        return np.asarray(seen / usual.clip(1e-9)).clip(1)

    def _with_votes(self, probs: Array) -> Array:
        """Few items say little about raters, so their plain votes then count for more."""
        opinions = self.opinions
        cells = opinions.items * len(self.scale) + opinions.levels
        votes = np.bincount(cells, opinions.shares, probs.size).reshape(probs.shape)
        share = _IMAGINED_ITEMS / (_IMAGINED_ITEMS + np.count_nonzero(self.sizes))
        mixed = (1 - share) * probs + share * votes / self.sizes[:, None].clip(1e-9)
        return np.asarray(mixed / mixed.sum(1, keepdims=True))

    def _with_unanimity(self, probs: Array, biases: Array) -> Array:
        """With just so much more on a unanimous vote that it is the median."""
        opinions = self.opinions
        votes = (opinions.by_item(opinions.levels) / self.sizes.clip(1e-9)).round().astype(int)
        is_unanimous = opinions.by_item(opinions.levels != votes[opinions.items]) == 0
        upward = np.sign(votes - median_level(probs))
        leaning = biases[opinions.voices, self.best[opinions.items]] * upward[opinions.items]
        has_fair_rater = opinions.by_item(leaning < _LEAST_BIAS * self.step) > 0
        rows = np.flatnonzero(is_unanimous & (self.sizes > 1.5) & (upward != 0) & has_fair_rater)
        is_beyond = (votes[rows, None] - self.scale) * upward[rows, None] > 0
        kept = 0.49 / (probs[rows] * is_beyond).sum(1)
        probs[rows] *= kept[:, None]
        probs[rows, votes[rows]] += 1 - kept
        return probs


def _posterior(logs: Array) -> tuple[Array, float]:
    """Each item's chance of each true level, and the log-likelihood of all ratings."""
    logs = logs.T.copy()  # NumPy reduces a long axis far more quickly than a short one.
    top = logs.max(0)
    probs = np.exp(logs - top)
    totals = probs.sum(0)
    return (probs / totals).T.copy(), float((top + np.log(totals)).sum())
