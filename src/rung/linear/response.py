"""How the levels' chances respond to the table's own columns, with errors by the delta method.

A column is set to some value in every row, the terms that hold it are made anew, and the chances
are averaged over the rows and over any random intercepts.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rung._core.arrays import Array, sigmoid
from rung.linear.design import category_order
from rung.linear.links import tail_and_density
from rung.linear.mixed import normal_points
from rung.linear.testing import Tester

AVERAGING_POINTS = 41
_Z = 1.959963984540054
_MOST_CELLS, _FEWEST_ROWS_FOR_A_CURVE = 10_000_000, 200
_MOST_PANELS, _MOST_SPLITS, _MOST_VALUES, _CURVE_POINTS, _MOST_LEVELS = 6, 4, 8, 17, 8
_SMALL_STEP = 1e-5  # In standard deviations.


class Response:
    def __init__(self, tester: Tester) -> None:
        self.tester, self.fit, self.design = tester, tester.fit, tester.fit.design
        count = AVERAGING_POINTS if len(tester.sds) else 1
        self.points, self.point_weights = normal_points(count)
        cells_of_a_row = count * len(self.fit.structure) + len(self.fit.spread)
        self.most_rows = max(_MOST_CELLS // cells_of_a_row, 100)
        chosen = np.random.default_rng(0).permutation(len(self.fit.rows))[: self.most_rows]
        self.inputs = self.design.dataset.inputs.iloc[self.fit.rows[chosen]]
        self.weights = self.fit.point.likelihood.weights[chosen]
        self.columns = {
            term: [name for each in factors for name in each.expression.columns]
            for term, factors in self.design.parts_of_terms().items()
        }
        self.columns |= {
            each.column: [each.column]
            for each in self.design.scale_terms
            if each.column not in self.columns
        }
        self.kinds = {each.name: each.kind for each in self.design.dataset.schema.inputs}

    @cached_property
    def _matrix(self) -> Array:
        """The standardised terms of the rows as they are, after a column of ones."""
        values = (self.design.values_of(self.inputs) - self.fit.centre) / self.fit.spread
        return np.asarray(np.c_[np.ones(len(values)), values])

    @cached_property
    def _edges(self) -> Array:
        return np.asarray(self._matrix @ self.fit.point.coefficients.T)

    def _below(self, setting: dict[str, Any], shares: Array) -> tuple[Array, Array]:
        """The sum of P(level <= k) over the first rows, with some columns set; and its gradient."""
        fit, tester = self.fit, self.tester
        rows = slice(len(shares))
        terms = [term for term, names in self.columns.items() if setting.keys() & names]
        needed = {name for term in terms for name in self.columns[term]}
        needed |= {each.column for each in self.design.scale_terms}
        inputs = self.inputs[list(needed)].iloc[rows].assign(**setting)
        places, changed = self.design.restricted_to(terms)
        matrix = self._matrix[rows]
        values = (changed.values_of(inputs) - fit.centre[places]) / fit.spread[places]
        changes = values - matrix[:, places + 1]
        edges = self._edges[rows] + changes @ fit.point.coefficients[:, places + 1].T

        by_scale = self.design.scale_values_of(inputs)
        factors = np.exp(-by_scale @ tester.scale_effects)[:, None]
        sd = float(np.linalg.norm(tester.sds))
        edges = (edges * factors)[..., None] + sd * self.points
        below, density = tail_and_density(fit.point.likelihood.link, edges, 1)
        density *= shares[:, None, None] * self.point_weights

        by_edge = (density.sum(2) * factors).T
        per_cut = by_edge @ matrix
        per_cut[:, places + 1] += by_edge @ changes
        slopes = np.zeros((len(fit.structure), len(fit.covariance) + 1))
        np.put_along_axis(slopes, fit.structure, per_cut, 1)
        of_scale = -(density * edges).sum(2).T @ by_scale
        of_sds = np.outer(density.sum(0) @ self.points, tester.sds / max(sd, 1e-300))
        return shares @ (below @ self.point_weights), np.hstack([slopes[:, :-1], of_scale, of_sds])

    def _difference(self, name: str, high: Any, low: Any, widths: Any = 1) -> tuple[Array, Array]:
        shares = self.weights / self.weights.sum() / widths
        upper, upper_slopes = self._below({name: high}, shares)
        lower, lower_slopes = self._below({name: low}, shares)
        return upper - lower, upper_slopes - lower_slopes

    def _slope(self, name: str, step: float) -> tuple[Array, Array]:
        """Over a step about each row's value, within the range of training."""
        values = self.inputs[name].to_numpy()
        high, low = ((values + each).clip(values.min(), values.max()) for each in (step, -step))
        return self._difference(name, high, low, high - low)

    def _varying_columns(self) -> list[str]:
        names = dict.fromkeys(name for each in self.columns.values() for name in each)
        return [x for x in names if self.kinds[x] != "vector" and self.inputs[x].nunique() > 1]

    def _spelt(self, name: str, value: Any) -> Any:
        if self.kinds[name] != "category":
            return float(f"{value:.12g}")
        return self.design.dataset.spellings[name].get(value, value) or "missing"

    def _order(self, name: str) -> list[str]:
        values = self.design.dataset.inputs[name].iloc[self.fit.rows]
        return category_order(self.design.dataset, values, None)[0]

    def cumulative_effects(self) -> Iterator[tuple[str, Array, Array]]:
        """Each column's mean effect on P(level <= k) for each k, and the gradients of those.

        A category's is the step from its reference, and that of a column of 0 and 1 the step to 1.
        Any other number's is a slope per unit.
        """
        for name in self._varying_columns():
            if self.kinds[name] == "category":
                reference = self.design.references[name]
                for value in (each for each in self._order(name) if each != reference):
                    yield (
                        f"{name}: {self._spelt(name, value)}",
                        *self._difference(name, value, reference),
                    )
            elif set(self.inputs[name]) == {0, 1}:
                yield name, *self._difference(name, 1.0, 0.0)
            else:
                spread = float(self.inputs[name].std())
                slope, coarse = (self._slope(name, each * _SMALL_STEP * spread) for each in (1, 10))
                if (
                    np.abs(slope[0] - coarse[0]).max()
                    <= 0.01 * np.abs(slope[0]).max() + 1e-9 / spread
                ):
                    yield name, *slope
                else:  # A root has no finite slope at 0.
                    yield f"{name} (over a step of {spread:.3g})", *self._slope(name, spread / 2)

    def _grid(self, name: str, count: int) -> list[Any]:
        column = self.inputs[name].dropna()
        if self.kinds[name] == "category":
            usual = column.value_counts().index[: min(count, _MOST_VALUES)]
            return [each for each in self._order(name) if each in usual]
        if column.nunique() <= min(count, _MOST_SPLITS):
            return sorted(column.unique())
        if count <= _MOST_SPLITS:
            return list(column.quantile([0.1, 0.5, 0.9], "nearest").unique())
        low, high = column.quantile([0.01, 0.99], "nearest")
        return list(np.linspace(low, high, count))

    def curves(self, ranked: list[str]) -> list[dict[str, Any]]:
        """Chances by column, split by a column that it interacts with. `ranked` has the terms."""
        usable = [name for name in self._varying_columns() if self.kinds[name] != "date"]
        names = [
            name
            for term in (*ranked, *self.columns)
            for name in self.columns[term]
            if name in usable
        ]
        found, done = list[dict[str, Any]](), set[str | None]()
        for name in names:
            if name in done:
                continue
            terms = (each for each in self.columns.values() if name in each)
            pair = [name, *[x for each in terms for x in each if x != name and x in usable][:1]]
            # The column with more values runs along the axis.
            along, *split = sorted(
                pair, key=lambda x: (self.kinds[x] == "category", -self.inputs[x].nunique())
            )
            settings = [{x: value} for x in split for value in self._grid(x, _MOST_SPLITS)] or [{}]
            if len(found) + len(settings) > _MOST_PANELS:
                break
            done |= set(pair)
            found += [self._curve(along, each) for each in settings]
        return found

    def _curve(self, name: str, setting: dict[str, Any]) -> dict[str, Any]:
        grid = self._grid(name, _CURVE_POINTS)
        weights = self.weights[: max(self.most_rows // len(grid), _FEWEST_ROWS_FOR_A_CURVE)]
        labels, offsets, outcomes = self._outcomes()
        chances, errors = [], []
        for value in grid:
            below, slopes = self._below({name: value} | setting, weights / weights.sum())
            own = outcomes @ slopes
            chances.append(offsets + outcomes @ below)
            errors.append(np.sqrt((own @ self.tester.covariance * own).sum(1).clip(0)))
        # On the scale of log odds, so that a band stays between 0 and 1.
        chance = np.transpose(chances).clip(1e-9, 1 - 1e-9)
        middle, reach = (
            np.log(chance / (1 - chance)),
            _Z * np.transpose(errors) / (chance * (1 - chance)),
        )
        return {
            "column": name,
            "kind": self.kinds[name],
            "values": [self._spelt(name, each) for each in grid],
            "given": {other: self._spelt(other, value) for other, value in setting.items()},
            "levels": labels,
            "probability": chance,
            "lower": sigmoid(middle - reach),
            "upper": sigmoid(middle + reach),
        }

    def _outcomes(self) -> tuple[list[str], Array, Array]:
        """What is drawn, as `offsets + outcomes @ P(level <= k)`: each level, or a few cuts."""
        levels = self.design.dataset.scale.labels(self.fit.present)
        cuts = np.eye(len(levels) - 1)
        if len(levels) <= _MOST_LEVELS:
            return (
                list(map(str, levels)),
                np.eye(len(levels))[-1],
                np.diff(cuts, axis=0, prepend=0, append=0),
            )
        shown = (np.array([0.25, 0.5, 0.75]) * len(cuts)).astype(int)
        return [f"{levels[cut + 1]} or higher" for cut in shown], np.ones(len(shown)), -cuts[shown]
