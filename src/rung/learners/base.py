"""The contract: a Learner takes a Task, and gives a Predictor of probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, ArrayRecord, Arrays, Stored, union_of
from rung._core.errors import RungError
from rung._core.range import Range
from rung._core.records import Record
from rung._core.threads import on_allowed_cores
from rung._predictor import Predictor
from rung.data.dataset import Dataset
from rung.data.observations import Observations
from rung.decisions.decider import Decider
from rung.decisions.scored import Scored
from rung.inputs.base import ArrayFeed, Feed, JoinedFeed
from rung.inputs.table import Slot, TableInput
from rung.learners.featurisers import FittedFeaturiser

Result = TypeVar("Result")


def seed_for(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


@dataclass(frozen=True)
class ArrayPredictor(ArrayRecord, Predictor):
    """A predictor whose fields are arrays and numbers, and whose code keeps to the array API.

    That is enough to save, load and export it. Subclass it as a frozen dataclass, and define
    `probabilities`, from a matrix of shape (rows, columns) to one of shape (rows, levels).

    Examples:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Logits(rung.learners.ArrayPredictor):
        ...     weights: np.ndarray
        ...     def probabilities(self, matrix):
        ...         return rung.learners.softmax(matrix @ self.weights)
    """

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        import ndonnx

        values = {each.name: getattr(self, each.name) for each in fields(self)}
        constants = {name: ndonnx.asarray(each) for name, each in values.items() if np.ndim(each)}
        try:
            return replace(self, **constants).probabilities(*symbols)
        except (AttributeError, TypeError, ValueError) as error:
            raise RungError(
                f"Cannot export {type(self).__name__} ({error}). In its `probabilities`, take "
                "functions from xp = matrix.__array_namespace__(), and not from NumPy."
            ) from error


@dataclass(frozen=True)
class Task:
    """What a learner is to learn. Rung makes it, and gives every learner of a model the same.

    Attributes:
        matrix: One row of float32 numbers for each row of the data, held-out ones too. A table's
            numbers are centred and scaled. A missing one is 0, with a further column that marks
            it. A category has a column of 0 and 1 for each value or, if it has many, a few numbers
            that are made from other rows' labels.
        labels: Each row's level, from 0 to `level_count - 1`. A level may have no rows.
        training_weights: Each row's weight, with a mean of 1 over the training rows.
        folds: Pairs of arrays: the rows to train on, and the validation rows to predict.
        training_rows: The rows that any fold trains on.
        seed: For whatever is random.

    Examples:
        >>> def fit(self, task):
        ...     held_out = task.per_fold(lambda rows, held, seed: predicted(rows, held))
        ...     return Fitted(fitted_on(task.training_rows), task.pooled(held_out))
    """

    feed: Feed  # Past the frozen encoder, if there is one, and without any patches or tokens.
    featuriser: FittedFeaturiser
    observations: Observations
    folds: list[tuple[Array, Array]]
    decider: Decider  # Not fitted yet.
    optimize: str
    calibrate: bool
    seed: int
    checkpoint: Path | None = None
    log_folder: Path | None = None
    table: tuple[Dataset, TableInput] | None = None  # If the matrix is made of a table's columns.
    directions: Mapping[str, int] = field(default_factory=dict)  # 1 or -1, by column.
    is_sole_learner: bool = False
    scored_columns: tuple[str, ...] = ()  # The vectors that hold the base models' scores.
    part_feed: Feed | None = None  # The features of `feed`, with each row's patches or tokens.
    pixel_feed: Feed | None = None  # If a learner reads the images beside a frozen encoder.
    firsts: Array | None = None  # Where rows are ratings: for each, the first of the same input.
    owners: Array | None = None  # Whose each row is. By default its group's.
    effect_feed: Feed | None = None  # A table's, if it has categories that are encoded.

    @cached_property
    def for_learners(self) -> "Task":
        """The task with numbers in the place of those categories."""
        if not (self.effect_feed and self.table):
            return self
        featuriser = self.featuriser.for_learners
        assert isinstance(featuriser.preprocessing, TableInput)
        table = self.table[0], featuriser.preprocessing
        return replace(
            self, feed=self.effect_feed, featuriser=featuriser, table=table, effect_feed=None
        )

    @cached_property
    def labels(self) -> Array:
        """A learner may look at every row's label, so a missing one, which no fold uses, is 0."""
        return np.asarray(self.observations.labels.clip(0))

    @property
    def weights(self) -> Array | None:
        """None if all rows count alike."""
        return self.observations.weights if self.observations.is_weighted else None

    def distinct(self, rows: Array) -> Array:
        """One row for each input among these, so that an encoder need read it only once."""
        return rows if self.firsts is None else np.unique(self.firsts[rows])

    def with_repeats(self, distinct: Array) -> tuple[Array, Array]:
        """All the rows that have these rows' inputs, and for each its place among these."""
        if self.firsts is None:
            return distinct, np.arange(len(distinct))
        own = [self._rows_by_input[row] for row in distinct]
        return np.concatenate(own), np.repeat(np.arange(len(own)), list(map(len, own)))

    def once_per_input(self, compute: Callable[[Array], Array], rows: Array) -> Array:
        """`compute(rows)`, from one row for each input."""
        if self.firsts is None:
            return compute(rows)
        distinct, places = np.unique(self.firsts[rows], return_inverse=True)
        return np.asarray(compute(distinct)[places])

    @cached_property
    def _rows_by_input(self) -> dict[int, Array]:
        assert self.firsts is not None
        order = self.firsts.argsort(kind="stable")
        distinct, starts = np.unique(self.firsts[order], return_index=True)
        return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))

    @property
    def whole_feed(self) -> Feed:
        """The arrays that the model's blend takes."""
        if self.pixel_feed:
            return JoinedFeed(self.feed_with_parts, self.pixel_feed)
        return self.feed_with_parts

    @property
    def feed_with_parts(self) -> Feed:
        return self.part_feed or self.feed

    @property
    def is_quick(self) -> bool:
        return self.featuriser.options.effort == "quick"

    @property
    def level_count(self) -> int:
        """The number of levels on the scale."""
        return len(self.decider.counts)

    @cached_property
    def matrix(self) -> Array:
        """One row of numbers for each row of the data."""
        if self.featuriser.frozen and isinstance(self.feed, ArrayFeed):
            return np.asarray(self.featuriser.as_matrix(*self.feed.arrays))
        return self.feed.map(self.featuriser.as_matrix, np.arange(len(self.labels)))

    @cached_property
    def training_rows(self) -> Array:
        return union_of(*(rows for rows, _ in self.folds))

    @cached_property
    def validation_rows(self) -> Array:
        return union_of(*(rows for _, rows in self.folds))

    @cached_property
    def column_directions(self) -> Array | None:
        """1 or -1 for each column of the matrix that may only raise or lower the level."""
        if not (self.table and self.directions):
            return None
        signs = {Slot("number", name): sign for name, sign in self.directions.items()}
        return np.array([signs.get(slot, 0) for slot in self.table[1].slots])

    @cached_property
    def row_weights(self) -> Array:
        """Each row's own weight times that of its level."""
        by_level = np.array(self.decider.class_weights or np.ones(self.level_count))
        return np.asarray(by_level[self.labels] * (1 if self.weights is None else self.weights))

    @cached_property
    def training_weights(self) -> Array:
        """Row weights, scaled to a mean of 1 over the training rows."""
        return np.asarray(self.row_weights / self.row_weights[self.training_rows].mean())

    def per_fold(self, work: Callable[[Array, Array, int], Result]) -> list[Result]:
        """`work(training rows, validation rows, seed)` for each fold, side by side."""
        jobs = [(*fold, seed_for(self.seed, index)) for index, fold in enumerate(self.folds)]
        return on_allowed_cores(lambda job: work(*job), jobs)

    def pooled(self, per_fold: Sequence[Array]) -> Array:
        """For each validation row, the mean result of the folds that held it out."""
        total = np.zeros((len(self.validation_rows), *per_fold[0].shape[1:]))
        count = np.zeros(len(total))
        for each, (_, rows) in zip(per_fold, self.folds, strict=True):
            places = np.searchsorted(self.validation_rows, rows)
            total[places] += each
            count[places] += 1
        return np.asarray((total.T / count).T)

    def over_folds(self, predictors: Sequence[Predictor], feed: Feed) -> Array:
        """The validation rows' probabilities, from a predictor for each fold."""
        pairs = zip(predictors, self.folds, strict=True)
        return self.pooled([predictor.over(feed, held) for predictor, (_, held) in pairs])

    @cached_property
    def validation(self) -> Observations:
        return self.observations.take(self.validation_rows)

    def fitted_decider(self, held_out: Array, keep_shape: bool = False) -> Decider:
        """The decider that a model would get with these validation probabilities."""
        raw = Scored.of_probs(self.validation, held_out)
        return self.decider.fitted(raw, self.calibrate, keep_shape)

    def validation_metrics(self, held_out: Array, keep_shape: bool = False) -> dict[str, float]:
        """The metric to optimise, and RPS to break its ties, as the finished model would decide."""
        decider = self.fitted_decider(held_out, keep_shape)
        scored = Scored(self.validation, decider.decide(held_out))
        if decider.rule == "cost":
            costs = decider.cost_matrix()[scored.labels, scored.grades]
            main = {"valid_cost": self.validation.average(costs)}
        else:
            main = {f"valid_{self.optimize}": scored.metric(self.optimize)}
        return main | {"valid_rps": scored.metric("rps")}

    def loss(self, probs: Array, rows: Array) -> float:
        """The weighted negative log-likelihood of these rows."""
        chances = probs[np.arange(len(rows)), self.labels[rows]].clip(1e-12)
        return float(np.average(-np.log(chances), weights=self.training_weights[rows]))


class Epoch(NamedTuple):
    """One point of the learning curve of a learner that is no network."""

    train_loss: float
    held_out: Array


class Fitted(NamedTuple):
    """What `Learner.fit` returns.

    Attributes:
        predictor: The model that is saved and used.
        held_out: Probabilities of shape (validation rows, levels), as `Task.pooled` gives them.

    Examples:
        >>> Fitted(predictor, task.pooled(held_out))  # doctest: +SKIP
    """

    predictor: Predictor
    held_out: Array  # For each validation row, from the folds that did not train on it.
    history: Callable[[], list[dict[str, float]]] | None = None  # Called only if it is shown.
    best_epoch: int = 1
    warnings: tuple[str, ...] = ()
    diverged: bool = False
    summary: Callable[[], Record] | None = None  # Estimates and tests, if they are asked for.
    fold_predictors: tuple[Predictor, ...] = ()  # Of a formula: one for each fold.


def history_of(task: Task, epochs: Sequence[Epoch]) -> list[dict[str, float]]:
    return [
        {
            "epoch": number,
            "train_loss": train_loss,
            "valid_loss": task.loss(held_out, task.validation_rows),
            **task.validation_metrics(held_out),
        }
        for number, (train_loss, held_out) in enumerate(epochs, 1)
    ]


class Learner(BaseModel, ABC):
    """A kind of model. Its fields are its options, which users set with `--option`.

    Attributes:
        predictor: The class of the predictor that `fit` makes, by which a saved one is loaded.
        search_space: A `Range` for each option that a study may tune.

    Examples:
        >>> class NearestMean(rung.learners.Learner):
        ...     predictor = Clouds  # Your own subclass of ArrayPredictor.
        ...     shrinkage: float = 1.0
        ...     def fit(self, task): ...  # doctest: +SKIP
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    search_space: ClassVar[Mapping[str, Range]] = {}
    predictor: ClassVar[type[ArrayPredictor]]
    reads_matrix: ClassVar[bool] = True  # Or else the feed's own arrays, such as pixels.
    reads_patches: ClassVar[bool] = False  # Whether it needs an image's patches.
    reads_pixels: ClassVar[bool] = False  # Whether it needs the image itself beside those.
    reads_tokens: ClassVar[bool] = False  # Whether it needs a text's tokens.
    keeps_directions: ClassVar[bool] = False  # Whether it obeys `task.column_directions`.
    needs_base_models: ClassVar[bool] = False  # Whether it is for several inputs only.

    @abstractmethod
    def fit(self, task: Task) -> Fitted:
        """Train on each fold of the task. The predictor takes rows of `task.matrix`."""

    @classmethod
    def restored(cls, stored: Stored) -> Predictor:
        """The predictor whose `stored()` gave these arrays."""
        return cls.predictor.restored(stored)

    def rebuilt(self, stored: Stored, featuriser: FittedFeaturiser, level_count: int) -> Predictor:
        """As `restored`, for a predictor that its arrays alone do not describe."""
        return self.restored(stored)

    def needs_each_value(self, is_alone: bool) -> bool:
        """Whether even a large category must have a column for each value."""
        return False

    @classmethod
    def option_names(cls) -> list[str]:
        return list(cls.model_fields)

    def option_values(self) -> dict[str, Any]:
        return self.model_dump()

    def tuning_space(self) -> Mapping[str, Range]:
        return self.search_space
