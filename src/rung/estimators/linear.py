"""The cumulative link model as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from rung._arrays import Array
from rung._errors import RungError, warn
from rung._progress import quietly
from rung._settings import ReadSettings, RuleSettings
from rung.data.scale import Scale
from rung.decisions.rules import rule_costs
from rung.estimators.tabular import TableEstimator
from rung.inputs.table import TableInput
from rung.learners import registry
from rung.learners.likelihood import summary
from rung.learners.likelihood.design import Design
from rung.learners.linear import Linear, obstacle_of


class LinearClassifier(TableEstimator):
    """`--learner linear` on all rows: plain maximum likelihood, as R's `clm` fits it.

    `relax` names columns whose effect may differ between thresholds, and `reference` maps a
    category to the value that its others are compared with. After `fit`, `coefficients_` and
    `thresholds_` are DataFrames by term, and `summary()` adds the tests. For that it keeps the
    training rows, so mind who gets a pickle of it.
    """

    def __init__(
        self,
        link: str = "logit",
        *,
        relax: Sequence[str] = (),
        reference: Mapping[str, Any] | None = None,
        order: Sequence[Any] | None = None,
        rule: str | None = None,
        costs: Any = None,
    ) -> None:
        self.link = link
        self.relax = relax
        self.reference = reference
        self.order = order
        self.rule = rule
        self.costs = costs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # One slope cannot part classes that have no order.
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Weights make the errors robust, and groups make them clustered."""
        options = {"link": self.link, "relax": self.relax, "reference": self.reference or {}}
        learner, chosen = (
            registry.create("linear", options),
            RuleSettings.of({"rule": self.rule, "costs": self.costs}),
        )
        assert isinstance(learner, Linear)
        with quietly():
            dataset = self._dataset(X, y, sample_weight, groups)
        if dataset.schema.kind != "table":
            raise RungError("X has no column of numbers, dates or categories. Give a table.")
        dataset = replace(dataset, scale=Scale(tuple(self.levels_.tolist())))
        table, rows = (
            TableInput.fit(dataset.inputs, dataset.schema.inputs),
            np.arange(len(dataset.labels)),
        )
        design = Design.of(dataset, table, rows, learner.reference)
        if obstacle := obstacle_of(design, [design.rows]):
            raise RungError(f"{obstacle} With 1 class or very many columns, use OrdinalClassifier.")
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights
        fit, self._predictor = learner.estimated(design, design.rows, weights, {})
        self._tester = summary.tester_of(fit, dataset.weights is not None)
        for message in summary.warnings_of(self._tester):
            warn(message)
        estimates = [each.model_dump() for each in summary.coefficients_of(self._tester)]
        self.coefficients_ = pd.DataFrame(
            estimates, columns=list(summary.Coefficient.model_fields)
        ).set_index("term")
        self.thresholds_ = pd.DataFrame(summary.thresholds_of(self._tester)).set_index("term")
        counts = np.bincount(dataset.labels, weights, len(self.levels_))
        self._costs = rule_costs(chosen.rule_or("median"), counts, None, chosen.costs)
        return self

    def summary(self) -> dict[str, Any]:
        """What `fit --json` has under `linear`, with the `coefficients`."""
        check_is_fitted(self, "_tester")
        return summary.summary_of(self._tester).as_json()

    def _ordered_probabilities(self, X: Any) -> Array:
        check_is_fitted(self, "_tester")
        design = self._tester.fit.design
        chunks = design.dataset.schema.read(self._frame(X, reset=False), ReadSettings())
        matrices = (design.table.matrix(*design.table.arrays(rows.inputs)) for rows in chunks)
        probs = np.concatenate([self._predictor.probabilities(each) for each in matrices])
        return np.asarray(probs / probs.sum(1, keepdims=True))
