"""Rung's table models as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from rung._core.errors import warn
from rung._core.progress import quietly
from rung._settings import FitSettings
from rung.estimators.tabular import TableEstimator
from rung.learners.resolving import Request
from rung.learners.wording import unused_warning
from rung.runs.train import train


class OrdinalClassifier(TableEstimator):
    """Parameters are those of `rung.fit`, and None leaves the choice to Rung.

    Every row is used, with none held out for a test. A DataFrame may hold categories, dates and
    missing values. `settings` takes any further training settings by name.
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        learner: str | Sequence[str] | None = None,
        order: Sequence[Any] | None = None,
        option: Mapping[str, Any] | None = None,
        optimize: str = "mae",
        rule: str | None = None,
        costs: Any = None,
        encoder: str | None = None,
        hidden: Sequence[int] | None = None,
        dropout: float | None = None,
        folds: int | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.learner = learner
        self.order = order
        self.option = option
        self.optimize = optimize
        self.rule = rule
        self.costs = costs
        self.encoder = encoder
        self.hidden = hidden
        self.dropout = dropout
        self.folds = folds
        self.epochs = epochs
        self.lr = lr
        self.batch_size = batch_size
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with quietly():
            dataset = self._dataset(X, y, sample_weight)
        given = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in FitSettings.model_fields and value is not None
        }
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = (
            self.random_state if is_seed else check_random_state(self.random_state).randint(2**31)
        )
        settings = FitSettings.of(
            {"seed": int(seed), **given, **(self.settings or {}), "test_share": 0}
        )

        with quietly():
            request = Request(dataset, settings)
            plan = request.plan()
            if unused := request.unused_flags(plan):
                warn(unused_warning(unused))
            trained = train(dataset, plan, None)
        self._model = trained.model()
        self._costs = trained.description.decisions.cost_matrix()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"learner": None, **state})  # Release 1.0 had no such parameter.
