"""The learner `linear` with a formula: terms made from the columns, a spread, random intercepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array, Arrays, Stored, gather, namespace, places_in
from rung._core.errors import RungError, choices
from rung._settings import Listed
from rung.data.dataset import Dataset
from rung.data.formula import parse_formula
from rung.decisions.link import level_chances
from rung.inputs.table import TableInput
from rung.learners.base import Fitted, Predictor, Task
from rung.learners.featurisers import Front
from rung.learners.likelihood.bases import Columns, Matrix, as_matrix
from rung.learners.likelihood.estimate import Estimate, estimate
from rung.learners.likelihood.extended import USUAL_POINTS, Extended, extended, require_estimable
from rung.learners.likelihood.formula_design import FormulaDesign, Grouping, Layout, design_of
from rung.learners.likelihood.links import Link, distribution
from rung.learners.likelihood.mixed import normal_points
from rung.learners.likelihood.response import AVERAGING_POINTS
from rung.learners.likelihood.summary import summary_of, tester_of
from rung.learners.linear import Linear, in_order, obstacle_of
from rung.reading.cells import key

OWN_OPTIONS = ("scale", "points")
_POINTS = normal_points(AVERAGING_POINTS)


class _Saved(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Intercepts(_Saved):
    grouping: Grouping
    sd: float
    keys: tuple[int, ...]  # In ascending order.
    effects: tuple[float, ...]


class _Equation(_Saved):
    """All of a fitted formula, as data. Loading it parses no formula, and runs none."""

    link: Link
    layout: Layout
    per_cut: Matrix  # The cut, and minus each term's effect.
    scale_layout: Layout
    scale_effects: tuple[float, ...]
    intercepts: tuple[_Intercepts, ...]


@dataclass(frozen=True)
class FormulaModel(Predictor):
    """A row of a known group gets that group's effect. Any other's are averaged out."""

    table: TableInput
    equation: _Equation

    def _columns(self, numbers: Any, codes: Any) -> Columns:
        xp, found = namespace(codes), {}
        for name, (which, place) in self.table.column_places().items():
            own = (numbers, codes)[which][:, place.start : place.start + 1]
            if name not in self.table.categories:
                values = xp.astype(own, xp.float64) + self.table.origins.get(name, 0)
                median = xp.asarray(np.array(self.table.unscaled(name)[0]))
                own = xp.where(xp.isnan(values), median, values)
            found[name] = own
        return found

    @cached_property
    def _groups(self) -> list[tuple[Array, Array]]:
        return [(np.array(each.keys), np.array(each.effects)) for each in self.equation.intercepts]

    def group_keys(self, *arrays: Array) -> dict[str, Array]:
        """For each random intercept, a number that stands for each row's group."""
        columns, groupings = self._columns(*arrays), (x.grouping for x in self.equation.intercepts)
        return {each.name: each.keys(columns, self.table)[:, 0] for each in groupings}

    def probabilities(self, *arrays: Any) -> Any:
        xp, equation, columns = namespace(arrays[1]), self.equation, self._columns(*arrays)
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


class Solved(NamedTuple):
    plain: Estimate
    whole: Extended | None  # With random intercepts or a varying spread.
    model: FormulaModel


class LinearWithFormula(Linear):
    reads_matrix: ClassVar = False
    keeps_directions: ClassVar = False

    formula: str
    scale: Listed = ()
    points: int | None = Field(None, ge=1, le=100)

    @classmethod
    def option_names(cls) -> list[str]:
        return [*Linear.option_names(), *OWN_OPTIONS]

    def option_values(self) -> dict[str, Any]:
        return self.model_dump(exclude={"formula"})

    def fit(self, task: Task) -> Fitted:
        assert task.table
        dataset, table = task.table
        if task.directions:
            raise RungError("A formula cannot promise --increasing or --decreasing. Leave one out.")
        is_weighted = task.weights is not None or task.decider.class_weights is not None
        rows = np.union1d(task.training_rows, task.validation_rows)
        design = self.design(dataset, table, rows[dataset.official[rows] == "train"], is_weighted)
        folds = [np.intersect1d(train, design.rows) for train, _ in task.folds]
        if obstacle := obstacle_of(design, folds):
            raise RungError(f"{obstacle} Simplify the formula.")
        solved = self.solved(design, design.rows, task.row_weights)

        def fold(train: Array, held: Array, seed: int) -> Array:
            own = self.solved(design, np.intersect1d(train, design.rows), task.row_weights, solved)
            return own.model.over(task.feed, held)

        def summary() -> Any:
            return summary_of(tester_of(solved.plain, is_weighted, solved.whole))

        return Fitted(solved.model, task.pooled(task.per_fold(fold)), summary=summary)

    def design(
        self, dataset: Dataset, table: TableInput, rows: Array, is_weighted: bool
    ) -> FormulaDesign:
        formula = parse_formula(self.formula)
        if self.penalty:
            raise RungError(
                "A formula is fitted by plain maximum likelihood. Leave out the penalty."
            )
        if formula.groupings and (self.scale or is_weighted):
            raise RungError(
                "Random intercepts go with neither the option scale, --weights nor --balance. "
                "Without the intercepts, --group makes the errors clustered."
            )
        if self.points and not formula.groupings:
            raise RungError("The option points is for a random intercept, such as (1 | id).")
        if (self.points or 1) > 1 and formula.groupings[1:]:
            raise RungError(
                "Quadrature is for one grouping, and several take the Laplace approximation. Leave "
                "out the option points."
            )
        design = design_of(self.formula, formula, self.scale, dataset, table, rows, self.reference)
        require_estimable(design)
        return design

    def _relaxed(self, design: FormulaDesign) -> Array:
        terms = {key(name).replace(" ", ""): name for name in design.factors}
        wanted = [key(name).replace(" ", "") for name in self.relax]
        for name, own in zip(self.relax, wanted, strict=True):
            if own not in terms:
                raise RungError(
                    f"relax names {name!r}, which is no term. {choices(name, design.factors)}"
                )
        return np.isin([term.column for term in design.terms], [terms[each] for each in wanted])

    def solved(
        self, design: FormulaDesign, rows: Array, weights: Array, near: Solved | None = None
    ) -> Solved:
        """The fit on these rows. `near` is one on much the same rows."""
        free, count = np.zeros(len(design.terms), int), len(design.dataset.scale)
        plain, whole = estimate(design, rows, weights, self.link, self._relaxed(design), free), None
        if design.groupings or design.scale_terms:
            points = self.points or (USUAL_POINTS if len(design.groupings) == 1 else 1)
            whole = extended(plain, points, near.whole if near else None)
        per_cut = (
            plain.in_own_units(whole.coefficients, count)
            if whole
            else plain.for_prediction(count, free)
        )
        intercepts = [
            _Intercepts(
                grouping=each.grouping, sd=sd, keys=each.keys.tolist(), effects=effects.tolist()
            )
            for each, sd, (effects, _) in (
                zip(whole.groups, whole.extras, whole.effects, strict=False) if whole else ()
            )
        ]
        intercepts.sort(key=lambda each: design.groupings.index(each.grouping))
        equation = _Equation(
            link=self.link,
            layout=design.layout,
            per_cut=as_matrix(per_cut),
            scale_layout=design.scale_layout,
            scale_effects=whole.extras.tolist() if whole and design.scale_terms else (),
            intercepts=tuple(intercepts),
        )
        return Solved(plain, whole, FormulaModel(design.table, equation))

    def rebuilt(self, stored: Stored, front: Front, level_count: int) -> Predictor:
        assert isinstance(front.preprocessing, TableInput)
        equation = _Equation.model_validate_json(stored["equation"].tobytes())
        model = FormulaModel(front.preprocessing, equation)
        if model.probabilities(*front.preprocessing.probe(1)).shape != (1, level_count):
            raise ValueError("its formula has another number of levels")
        return model
