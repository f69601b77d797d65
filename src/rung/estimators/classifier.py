"""Rung's table models as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from rung._core.errors import warn
from rung._core.progress import quietly
from rung._settings import FitSettings
from rung.data.copies import with_equal_rows
from rung.estimators.tabular import TableEstimator
from rung.model.model import Model
from rung.planning.resolving import Request
from rung.planning.wording import unused_warning
from rung.runs.spec import RunSpec
from rung.runs.train import train

_OPTION = "option__"


class OrdinalClassifier(TableEstimator):
    """Rung's table models as a scikit-learn classifier. None leaves a choice to Rung.

    Every row is used, with none held out for a test. A DataFrame may hold categories, dates and
    missing values.

    Args:
        method: The network's method, such as "corn", "coral" or "exp-mse".
        learner: One of `rung.learners.names()`, or several for a blend.
        order: The labels, lowest first. It may name levels that no row has. Without it, the order
            is that of an ordered categorical, of numbers or of a well-known wording.
        option: Options of the method or the learners, such as `{"leaves": 8}`.
        optimize: The metric that picks the rule and the epoch.
        rule: The decision rule, such as "mode" or "median".
        costs: A cost for each true level (rows) and predicted level (columns).
        encoder: The network's body: "tabm" or "mlp".
        hidden: The widths of its hidden layers.
        dropout: Its dropout rate.
        folds: The number of folds, whose models are averaged.
        epochs: The most epochs to train.
        lr: The learning rate.
        batch_size: Rows per step.
        settings: Any further training keywords of `rung.fit`.
        random_state: Seeds the folds and the training.

    Attributes:
        levels_: The labels, lowest first.
        classes_: The labels, sorted, as scikit-learn's metrics assume.
        model_: The fitted `rung.Model`, to save, explain, export or serve.

    Examples:
        >>> fitted = rung.OrdinalClassifier(learner="ridge").fit(X, y)
        >>> fitted.model_.levels
        ['low', 'medium', 'high']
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Args:
            deep: Also give each option by itself, as in `option__leaves`.

        Returns:
            The parameters by name.

        Examples:
            >>> rung.OrdinalClassifier(option={"leaves": 8}).get_params()["option__leaves"]
            8
        """
        options = self.option if deep and isinstance(self.option, Mapping) else {}
        return super().get_params(deep) | {_OPTION + name: options[name] for name in options}  # type: ignore[no-any-return]

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as a search does.

        Args:
            **params: Those of the constructor, or single options, as in `option__leaves`.

        Returns:
            This estimator.

        Examples:
            >>> rung.OrdinalClassifier().set_params(option__leaves=8).option
            {'leaves': 8}
        """
        names = [name for name in params if name.startswith(_OPTION)]
        options = {name.removeprefix(_OPTION): params.pop(name) for name in names}
        super().set_params(**params)
        if options:
            self.option = {**(self.option or {}), **options}
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model on every row.

        Args:
            X: The inputs, one row each.
            y: Each row's label.
            sample_weight: How much each row counts.
            groups: Each row's patient or the like. A group's rows stay in one fold.

        Returns:
            This estimator.

        Examples:
            >>> fitted = rung.OrdinalClassifier(learner="ridge").fit(X, y)
        """
        with quietly():
            dataset = with_equal_rows(self._dataset(X, y, sample_weight, groups))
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
            request = Request(dataset, settings).with_learners_named_as_method()
            plan = request.plan()
            if unused := request.unused_flags(plan):
                warn(unused_warning(unused, plan))
            parts = train(RunSpec.of(dataset, plan)).finished_parts()
        self._model = Model(parts)
        self._costs = parts.targets[0].decider.cost_matrix()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"learner": None, **state})  # Release 1.0 had no such parameter.
