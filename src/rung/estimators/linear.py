"""The cumulative link model as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from rung._core.errors import RungError, warn
from rung._core.later import Later
from rung._core.progress import quietly
from rung._predictor import Predictor
from rung._settings import FitSettings, RuleSettings
from rung.decisions.decider import Decider
from rung.decisions.rules import rule_costs
from rung.estimators.tabular import TableEstimator
from rung.grading.description import Description, hash_of_labels, library_versions
from rung.grading.parts import Parts
from rung.inputs.table import TableInput
from rung.learners import registry
from rung.learners.blend import Blend, OnMatrix, Share
from rung.learners.linear import Linear, obstacle_of
from rung.learners.linear_formula import LinearWithFormula
from rung.linear import summary
from rung.linear.design import Design
from rung.linear.formula import quoted
from rung.linear.testing import Tester
from rung.model.model import Model
from rung.planning.sides import sides_of
from rung.scales.scale import Scale
from rung.storage import old_pickles


def _require_no_obstacle(design: Design) -> None:
    if obstacle := obstacle_of(design, [design.rows]):
        raise RungError(f"{obstacle} With 1 class or very many columns, use OrdinalClassifier.")


class LinearClassifier(TableEstimator):
    """The cumulative link model on all rows, by plain maximum likelihood, as R's `clm` fits it.

        P(level <= k | x) = F(threshold_k - coefficients . x)

    Args:
        link: F: "logit", which gives the proportional odds model, "probit" or "cloglog".
        formula: The terms, by the columns' names: "drug * week + bs(age, df=4) + (1 | patient)".
            By default each column is one.
        scale: The columns on which the spread of the hidden score depends.
        points: For one random intercept, the points of the quadrature. By default 15.
        relax: The columns whose effect may differ between thresholds.
        reference: For a column of categories, the value that its others are compared with.
        order: The labels, lowest first. It may name levels that no row has. Without it, the order
            is that of an ordered categorical, of numbers or of a well-known wording.
        rule: The decision rule, such as "mode" or "median".
        costs: A cost for each true level (rows) and predicted level (columns).

    Attributes:
        coefficients_: A DataFrame of estimates, errors and odds ratios, by term.
        thresholds_: A DataFrame of the thresholds and their errors.
        levels_: The labels, lowest first.
        model_: The fitted `rung.Model`, to save, explain, export or serve.

    Examples:
        >>> fitted = rung.LinearClassifier().fit(X, y)
        >>> list(fitted.thresholds_.index)
        ['low|medium', 'medium|high']
    """

    # For the pickles of releases that lacked these.
    formula: str | None = None
    scale: Sequence[str] = ()
    points: int | None = None

    def __init__(
        self,
        link: str = "logit",
        *,
        formula: str | None = None,
        scale: Sequence[str] = (),
        points: int | None = None,
        relax: Sequence[str] = (),
        reference: Mapping[str, Any] | None = None,
        order: Sequence[Any] | None = None,
        rule: str | None = None,
        costs: Any = None,
    ) -> None:
        self.link = link
        self.formula = formula
        self.scale = scale
        self.points = points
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
        """Fit the model on every row.

        Args:
            X: The inputs, one row each.
            y: Each row's label.
            sample_weight: How much each row counts. Weights make the errors robust.
            groups: Each row's cluster, such as its patient. Groups make the errors clustered.

        Returns:
            This estimator.

        Examples:
            >>> fitted = rung.LinearClassifier().fit(X, y)
        """
        options = {"link": self.link, "relax": self.relax, "reference": self.reference or {}}
        learner = registry.create("linear", options)
        own = {"scale": self.scale, "points": self.points}
        formula = self.formula and self.formula.rpartition("~")[2]
        left = (self.formula or "").rpartition("~")[0].strip(" `")
        if left in getattr(X, "columns", ()) and left != getattr(y, "name", left):
            raise RungError(
                f"The formula's left side is {left!r}, but the labels are y. Leave that side out."
            )
        asked = FitSettings.of({"formula": formula, "option": own})
        with quietly():
            dataset = self._dataset(X, y, sample_weight, groups, sides_of(asked))
        if formula is not None or self.scale or self.points:
            formula = formula or " + ".join(quoted(each.name) for each in dataset.schema.inputs)
            learner = registry.configured(LinearWithFormula, options | own, formula=formula)
        assert isinstance(learner, Linear)
        if dataset.schema.encoded_columns:
            raise RungError("X has no column of numbers, dates or categories. Give a table.")
        dataset = replace(dataset, scale=Scale(tuple(self.levels_.tolist())))
        table = TableInput.fit(dataset.inputs, dataset.schema.inputs)
        rows = np.arange(len(dataset.labels))
        is_weighted = dataset.observations.is_weighted
        weights = dataset.observations.weights if is_weighted else np.ones(len(rows))
        predictor: Predictor
        if isinstance(learner, LinearWithFormula):
            terms = learner.design(dataset, table, rows, is_weighted)
            _require_no_obstacle(terms)
            fit, whole, predictor = learner.solved(terms, terms.rows, weights)
        else:
            design = Design.of(dataset, table, rows, learner.reference)
            _require_no_obstacle(design)
            (fit, predictor), whole = learner.estimated(design, design.rows, weights, {}), None
        tester = summary.tester_of(fit, is_weighted, whole)
        for message in summary.warnings_of(tester):
            warn(message)
        estimates = [each.model_dump() for each in summary.coefficients_of(tester)]
        self.coefficients_ = pd.DataFrame(
            estimates, columns=list(summary.Coefficient.model_fields)
        ).set_index("term")
        self.thresholds_ = pd.DataFrame(summary.thresholds_of(tester)).set_index("term")
        self._keep(tester, predictor)
        return self

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if (
            self.formula
            and not reset
            and isinstance(X, pd.DataFrame)
            and hasattr(self, "feature_names_in_")
        ):
            return X  # As in R, new rows need only the formula's columns.
        return super()._frame(X, reset)

    def _keep(self, tester: Tester, predictor: Predictor) -> None:
        dataset, table = tester.fit.design.dataset, tester.fit.design.table
        formula = tester.fit.design.formula
        chosen = RuleSettings.of({"rule": self.rule, "costs": self.costs})
        counts = dataset.observations.level_weights()
        rule = chosen.rule_or("median")
        self._costs = rule_costs(rule, counts, None, chosen.costs)
        decider = Decider(rule=rule, counts=tuple(counts.tolist()), costs=chosen.costs)
        description = Description(
            levels=tuple(range(len(self.levels_))),
            settings=FitSettings.of({"learner": "linear", "calibrate": False, "formula": formula}),
            columns=dataset.schema,
            encoder=None,
            learners={"linear": Share()},
            decisions=decider,
            versions=library_versions(),
            training_labels=hash_of_labels(dataset.labels),
        )
        member = predictor if formula else OnMatrix(table.matrix, predictor)
        blend = Blend({"linear": member}, description.learners)
        self._model = Model(Parts.of(description, table, blend))
        # The tests take several further fits, so they wait until they are asked for.
        self._summary = Later(lambda: summary.summary_of(tester).as_json())

    def summary(self) -> dict[str, Any]:
        """Test the columns and the proportional odds, and work out the marginal effects.

        Returns:
            What `rung fit --json` has under `linear`, with the `coefficients`.

        Examples:
            >>> rung.LinearClassifier().fit(X, y).summary()["link"]
            'logit'
        """
        check_is_fitted(self, "_model")
        return deepcopy(dict(self._summary.value()))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_summary" in state:
            state["_summary"] = self.summary()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        old_fit = old_pickles.linear_fit_in(state) if "_tester" in state else None
        super().__setstate__(state)
        if old_fit:
            self._keep(*old_fit)
        elif "_summary" in state:
            self._summary = Later(None, state["_summary"])
