"""A fitted formula as data, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, Arrays, Stored, gather, namespace, places_in
from rung._predictor import Predictor
from rung.decisions.link import level_chances
from rung.inputs.table import TableInput
from rung.linear.bases import Columns, Domain, Matrix
from rung.linear.formula_design import Grouping, Layout
from rung.linear.links import Link, distribution
from rung.linear.mixed import normal_points
from rung.linear.response import AVERAGING_POINTS

_POINTS = normal_points(AVERAGING_POINTS)


def in_order(edges: Any, cuts: int) -> Any:
    """The edges, each raised to the one before it where relaxed terms make them cross."""
    xp, ordered = namespace(edges), [edges[:, :1]]
    for cut in range(1, cuts):
        ordered.append(xp.maximum(ordered[-1], edges[:, cut : cut + 1]))
    return xp.concat(ordered, axis=1)


class _Saved(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Intercepts(_Saved):
    grouping: Grouping
    sd: float
    keys: tuple[int, ...]  # In ascending order.
    effects: tuple[float, ...]


class Equation(_Saved):
    """All of a fitted formula, as data. Loading it parses no formula, and runs none."""

    link: Link
    layout: Layout
    per_cut: Matrix  # The cut, and minus each term's effect.
    scale_layout: Layout
    scale_effects: tuple[float, ...]
    intercepts: tuple[Intercepts, ...]

    @property
    def domains(self) -> tuple[Domain, ...]:
        """Of the terms that cannot take every number."""
        found = (basis.domain for basis in self.layout.bases)
        return tuple(dict.fromkeys(filter(None, found)))


def columns_in(table: TableInput, numbers: Any, codes: Any) -> Columns:
    """A table's arrays as columns by name. A missing number is the median."""
    xp = namespace(codes)
    found = {}
    for name, (which, place) in table.column_places().items():
        own = (numbers, codes)[which][:, place.start : place.start + 1]
        if name not in table.categories:
            values = xp.astype(own, xp.float64) + table.origins.get(name, 0)
            median = xp.asarray(np.array(table.unscaled(name)[0]))
            own = xp.where(xp.isnan(values), median, values)
        found[name] = own
    return found


@dataclass(frozen=True)
class FormulaModel(Predictor):
    """A row of a known group gets that group's effect. Any other's are averaged out."""

    table: TableInput
    equation: Equation

    @cached_property
    def _groups(self) -> list[tuple[Array, Array]]:
        return [(np.array(each.keys), np.array(each.effects)) for each in self.equation.intercepts]

    def group_keys(self, *arrays: Array) -> dict[str, Array]:
        """For each random intercept, a number that stands for each row's group."""
        columns, groupings = (
            columns_in(self.table, *arrays),
            (x.grouping for x in self.equation.intercepts),
        )
        return {each.name: each.keys(columns, self.table)[:, 0] for each in groupings}

    def probabilities(self, *arrays: Any) -> Any:
        xp, equation, columns = namespace(arrays[1]), self.equation, columns_in(self.table, *arrays)
        edges = equation.layout.times(columns, np.array(equation.per_cut).T)
        if equation.scale_effects:
            effects = np.r_[0, equation.scale_effects][:, None]
            edges = edges / xp.exp(equation.scale_layout.times(columns, effects))
        edges = in_order(edges, len(equation.per_cut))
        if not equation.intercepts:
            return level_chances(distribution(equation.link, edges))

        variance = 0.0
        for intercepts, (keys, effects) in zip(equation.intercepts, self._groups, strict=True):
            own, keys = intercepts.grouping.keys(columns, self.table), xp.asarray(keys)
            places = places_in(keys, own)
            is_known = xp.astype(gather(keys, places) == own, xp.float64)
            edges = edges - is_known * gather(xp.asarray(effects), places)
            variance = variance + (1 - is_known) * intercepts.sd**2
        points, weights = map(xp.asarray, _POINTS)
        below = distribution(
            equation.link, edges[:, :, None] + xp.sqrt(variance)[:, :, None] * points
        )
        return level_chances(xp.sum(below * weights, axis=2))

    def stored(self) -> Stored:
        return {"equation": np.frombuffer(self.equation.model_dump_json().encode(), np.uint8)}

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.probabilities(*symbols)
