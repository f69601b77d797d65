"""All that a model knows of one target, but for its learnt arrays."""

import hashlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rung._core.arrays import Array
from rung._settings import FitSettings
from rung._version import __version__
from rung.data.schema import Schema
from rung.decisions.decider import Decider
from rung.learners.blend import Share
from rung.linear.bases import Domain
from rung.review.formula import GroupKind
from rung.scales.scale import Level, Scale

_LIBRARIES = (
    *("torch", "lightning", "timm", "transformers", "tokenizers", "tabm", "numpy", "pandas"),
    *("pillow", "optuna", "scikit-learn"),
)


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    levels: tuple[Level, ...]
    settings: FitSettings
    columns: Schema
    encoder: dict[str, Any] | None  # A Backbone's fields, which only torch's side can check.
    learners: dict[str, Share]
    decisions: Decider
    versions: dict[str, str]
    training_labels: str  # A hash, by which `evaluate` notices the training data.
    spellings: dict[str, dict[str, str]] = {}  # Of the categories whose key is another text.
    # One for each text and image among several inputs. The alias is the stored key.
    base_models: tuple["Description", ...] = Field((), alias="readers")
    calibration_labels: str | None = None  # As `training_labels`, of the rows given to `calibrate`.
    # For texts: numbers of words, each with how far it moves the expected level.
    length_curve: tuple[tuple[float, float], ...] = ()
    domains: tuple[Domain, ...] = ()  # Of a formula's terms. A row outside one goes for review.
    unproven: tuple[GroupKind, ...] = ()  # No held-out rows of these kinds back the promises.

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        shares = self.learners.values()
        sizes = {len(share.calibration.bias) for share in shares if share.calibration}
        if sizes | {len(self.decisions.counts)} != {len(Scale(self.levels))}:
            raise ValueError("its parts differ in their number of levels")
        weight = sum(share.weight for share in shares)
        if tuple(self.learners) != self.settings.learner_names or abs(weight - 1) > 1e-6:
            raise ValueError("its learners do not make a whole blend")
        return self


def hash_of_labels(labels: Array) -> str:
    return hashlib.sha256(labels.astype("<i8").tobytes()).hexdigest()[:16]


def library_versions() -> dict[str, str]:
    versions = {"rung": __version__}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
