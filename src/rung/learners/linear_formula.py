"""The learner `linear` with a formula: terms made from the columns, a spread, random intercepts."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from rung._core.arrays import Array, Stored
from rung._core.errors import RungError, choices
from rung._predictor import Predictor
from rung._settings import Listed
from rung.data.dataset import Dataset
from rung.inputs.table import TableInput
from rung.learners.base import Fitted, Task
from rung.learners.featurisers import FittedFeaturiser
from rung.learners.linear import Linear, obstacle_of
from rung.linear.bases import as_matrix
from rung.linear.equation import Equation, FormulaModel, Intercepts
from rung.linear.estimate import Estimate, estimate
from rung.linear.extended import USUAL_POINTS, Extended, extended, require_estimable
from rung.linear.formula import parse_formula
from rung.linear.formula_design import FormulaDesign, design_of
from rung.linear.summary import summary_of, tester_of
from rung.reading.cells import key

OWN_OPTIONS = ("scale", "points")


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

        def fold(train: Array, held: Array, seed: int) -> FormulaModel:
            rows = np.intersect1d(train, design.rows)
            return self.solved(design, rows, task.row_weights, solved).model

        def summary() -> Any:
            return summary_of(tester_of(solved.plain, is_weighted, solved.whole))

        models = task.per_fold(fold)
        held_out = task.over_folds(models, task.feed)
        return Fitted(solved.model, held_out, summary=summary, fold_predictors=tuple(models))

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
            Intercepts(
                grouping=each.grouping, sd=sd, keys=each.keys.tolist(), effects=effects.tolist()
            )
            for each, sd, (effects, _) in (
                zip(whole.groups, whole.extras, whole.effects, strict=False) if whole else ()
            )
        ]
        intercepts.sort(key=lambda each: design.groupings.index(each.grouping))
        equation = Equation(
            link=self.link,
            layout=design.layout,
            per_cut=as_matrix(per_cut),
            scale_layout=design.scale_layout,
            scale_effects=whole.extras.tolist() if whole and design.scale_terms else (),
            intercepts=tuple(intercepts),
        )
        return Solved(plain, whole, FormulaModel(design.table, equation))

    def rebuilt(self, stored: Stored, featuriser: FittedFeaturiser, level_count: int) -> Predictor:
        assert isinstance(featuriser.preprocessing, TableInput)
        equation = Equation.model_validate_json(stored["equation"].tobytes())
        model = FormulaModel(featuriser.preprocessing, equation)
        if model.probabilities(*featuriser.preprocessing.probe(1)).shape != (1, level_count):
            raise ValueError("its formula has another number of levels")
        return model
