"""Putting a model's parts together: the input, any encoder, the learners and their blend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rung._core.arrays import Array, Stored, part_of
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs.base import Feed, Input
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput
from rung.learners import registry
from rung.learners.base import Fitted, Predictor, Task, mean_of_views
from rung.learners.blend import Blend, OnMatrix, Share
from rung.learners.recipe import learners_of, needs_torch, network_options

if TYPE_CHECKING:
    from rung.learners.neural.backbone import Backbone
    from rung.learners.neural.frozen import FrozenEncoder


@dataclass(frozen=True)
class Front:
    """What all learners of a model share, between the columns and them."""

    preprocessing: Input
    backbone: "Backbone | None" = None  # How to build the encoder, if torch has a part.
    frozen: "FrozenEncoder | None" = None

    @property
    def as_matrix(self) -> Callable[..., Any]:
        return mean_of_views if self.frozen else self.preprocessing.matrix

    def feeds(self, dataset: Dataset) -> tuple[Feed, Feed]:
        """The rows before and after any frozen encoder. With one, this fills the cache."""
        feed = self.preprocessing.feed(
            dataset.inputs, dataset.sole_images.digests if dataset.sole_images else None
        )
        feed.is_read_again = not self.frozen
        return feed, self.frozen.training_feed(feed, len(dataset.labels)) if self.frozen else feed

    def before(self, blend: Blend) -> Predictor:
        """The predictor of the preprocessing's own arrays."""
        return self.frozen.before(blend) if self.frozen else blend


def fit_front(dataset: Dataset, rows: Array, settings: FitSettings) -> Front:
    if needs_torch(dataset.schema.kind, settings):
        from rung.learners.neural.building import fit_encoder

        return Front(*fit_encoder(dataset, rows, settings))
    inputs = dataset.inputs.iloc[rows]
    if settings.encoder == registry.TFIDF:
        return Front(TextInput.fit(inputs.iloc[:, 0], settings.max_tokens or 0))
    return Front(TableInput.fit(inputs, dataset.schema.inputs))


def fit_learners(front: Front, task: Task, settings: FitSettings) -> dict[str, Fitted]:
    fits = {}
    for name in learners_of(settings):
        if name == registry.NETWORK:
            from rung.learners.neural.building import network_learner

            learner = network_learner(front, settings, network_options(settings))
            fits[name] = learner.fit(task)
        else:
            fitted = registry.create(name, settings.option).fit(task)
            fits[name] = fitted._replace(predictor=OnMatrix(front.as_matrix, fitted.predictor))
    return fits


def restored(
    kind: str,
    preprocessing: Input,
    backbone: dict[str, Any] | None,
    shares: dict[str, Share],
    settings: FitSettings,
    level_count: int,
    stored: Stored,
) -> tuple[Front, Blend]:
    """A saved model's parts. A ValueError or the like says that they do not fit together."""
    front = Front(preprocessing)
    if needs_torch(kind, settings):
        from rung.learners.neural.building import restored_encoder

        front = Front(
            preprocessing,
            *restored_encoder(kind, preprocessing, backbone, settings, part_of(stored, "frozen")),
        )
    members: dict[str, Predictor] = {}
    for name in shares:
        if name == registry.NETWORK:
            from rung.learners.neural.building import network_learner

            learner = network_learner(front, settings, network_options(settings))
            members[name] = learner.restored(
                part_of(stored, name), level_count, settings.folds or 1
            )
        else:
            inner = registry.LEARNERS[name].restored(part_of(stored, name))
            members[name] = OnMatrix(front.as_matrix, inner)
            probe = [np.zeros((1, 1, front.frozen.width), np.float32)] if front.frozen else None
            if members[name].probabilities(*probe or preprocessing.probe(1)).shape != (
                1,
                level_count,
            ):
                raise ValueError(f"{name} has another number of levels")
    return front, Blend(members, shares)
