"""The cumulative link model (McCullagh 1980). With the logit, it is the proportional odds model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from rung._core.arrays import Array, namespace, product
from rung._core.errors import RungError
from rung._core.range import Range
from rung._settings import Listed
from rung.decisions.link import fit_link, level_chances
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.linear.design import MOST_TERMS, Design
from rung.linear.equation import in_order
from rung.linear.estimate import Estimate, estimate
from rung.linear.links import LINKS, Link, distribution
from rung.linear.summary import summary_of, tester_of

_SLIGHT_PENALTY = 1e-3  # Just enough to keep the estimates finite where a column separates.
_MOST_BLOCK_CELLS = 30_000_000


@dataclass(frozen=True)
class LinearModel(ArrayPredictor):
    coefficients: Array
    cuts: Array
    link: int = 0
    departures: Array = field(default_factory=lambda: np.empty((0, 0)))  # Of relaxed columns.

    def probabilities(self, *arrays: Any) -> Any:
        xp = namespace(arrays[0])
        matrix = xp.astype(arrays[0], xp.float64)
        edges = self.cuts - product(matrix, self.coefficients[:, None])
        if self.departures.shape[0]:
            edges = in_order(edges + product(matrix, self.departures), self.cuts.shape[0])
        return level_chances(distribution(LINKS[self.link], edges))


def _references(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): str(each) for name, each in value.items()}
    pairs = [each.partition(":") for each in str(value).split(",")]
    if not all(colon for _, colon, _ in pairs):
        raise ValueError("write it as COLUMN:VALUE, such as colour:red")
    return {name.strip(): each.strip() for name, _, each in pairs}


class Linear(Learner):
    """Alone on a table it is fitted by plain maximum likelihood, and summarised."""

    predictor = LinearModel
    search_space: ClassVar = {"penalty": Range(_SLIGHT_PENALTY, 100, log=True)}
    keeps_directions: ClassVar = True

    penalty: float = Field(0, ge=0)  # On standardised coefficients.
    link: Link = "logit"
    relax: Listed = ()
    reference: Annotated[dict[str, str], BeforeValidator(_references)] = Field(default_factory=dict)

    @property
    def _is_special(self) -> bool:
        return bool(self.link != "logit" or self.relax or self.reference)

    def needs_each_value(self, is_alone: bool) -> bool:
        """Maximum likelihood does, since it gives each value's estimate."""
        return not self.penalty and (is_alone or self._is_special)

    def fit(self, task: Task) -> Fitted:
        is_special = self._is_special
        if not (task.table and self.needs_each_value(task.is_sole_learner)):
            if is_special:
                raise RungError(
                    "The options link, relax and reference are for a table, with no penalty."
                )
            return self._penalised(task)
        dataset, table = task.table
        rows = np.union1d(task.training_rows, task.validation_rows)
        design = Design.of(dataset, table, rows[dataset.official[rows] == "train"], self.reference)
        folds = [np.intersect1d(train, design.rows) for train, _ in task.folds]
        if obstacle := obstacle_of(design, folds):
            if is_special:
                raise RungError(f"{obstacle} Leave out the options link, relax and reference.")
            return self._penalised(task)._replace(
                warnings=(f"{obstacle} This fit has a slight penalty, and no table of estimates.",)
            )

        def fold(train: Array, held: Array, seed: int) -> Array:
            rows = np.intersect1d(train, design.rows)
            return np.asarray(
                self.estimated(design, rows, task.row_weights, task.directions)[1].probabilities(
                    task.matrix[held]
                )
            )

        fit, model = self.estimated(design, design.rows, task.row_weights, task.directions)
        is_weighted = task.weights is not None or task.decider.class_weights is not None
        tester = tester_of(fit, is_weighted, None)
        summary = (lambda: summary_of(tester)) if task.is_sole_learner else None
        return Fitted(model, task.pooled(task.per_fold(fold)), summary=summary)

    def estimated(
        self, design: Design, rows: Array, weights: Array, directions: Mapping[str, int]
    ) -> tuple[Estimate, LinearModel]:
        relaxed = {design.dataset.schema.input_named(name, "relax") for name in self.relax}
        if both := sorted(relaxed & directions.keys()):
            raise RungError(
                f"{both[0]!r} cannot be relaxed and keep to one direction too. Choose one."
            )
        is_relaxed = np.array([term.column in relaxed for term in design.terms], bool)
        signs = np.array(
            [
                directions.get(term.column, 0) if term.kind == "number" else 0
                for term in design.terms
            ]
        )
        fit = estimate(design, rows, weights, self.link, is_relaxed, signs)
        per_cut = fit.for_prediction(len(design.dataset.scale), signs)
        slopes, offsets = design.from_matrix(fit.centre)
        departures = slopes @ (per_cut[:, 1:] - per_cut[0, 1:]).T if relaxed else np.empty((0, 0))
        cuts = per_cut[:, 0] + per_cut[:, 1:] @ offsets
        return fit, LinearModel(-slopes @ per_cut[0, 1:], cuts, LINKS.index(self.link), departures)

    def _penalised(self, task: Task) -> Fitted:
        matrix, weights = task.matrix, task.training_weights
        penalty, signs = self.penalty or _SLIGHT_PENALTY, task.column_directions

        def fitted_on(rows: Array) -> LinearModel:
            data = matrix[rows], task.labels[rows], weights[rows]
            return LinearModel(*fit_link(*data, task.level_count, penalty, signs))

        held_out = task.per_fold(lambda rows, held, _: fitted_on(rows).probabilities(matrix[held]))
        return Fitted(fitted_on(task.training_rows), task.pooled(held_out))


def obstacle_of(design: Design, parts: list[Array]) -> str:
    """Why maximum likelihood cannot be fitted on each of these sets of rows, or the empty text."""
    dataset, count = design.dataset, len(design.terms)
    if count > MOST_TERMS or len(dataset.scale) * count**2 > _MOST_BLOCK_CELLS:
        return f"{count} terms on {len(dataset.scale)} levels are too many for maximum likelihood."
    if any(len(np.unique(dataset.labels[rows])) < 2 for rows in parts):
        return "The rows without a missing value have one level only."
    return ""
