"""All of a model but its learnt arrays, and how older formats become today's."""

import hashlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rung._core.arrays import Array, Stored
from rung._settings import FitSettings
from rung._version import __version__
from rung.data.schema import Schema
from rung.decisions.any_referral import AnyReferral
from rung.decisions.decider import Decider
from rung.learners.blend import Share
from rung.scales.scale import Level, Scale

_LIBRARIES = (
    *("torch", "lightning", "timm", "transformers", "tokenizers", "tabm", "numpy", "pandas"),
    *("pillow", "optuna", "scikit-learn"),
)
# Format 1 kept these among the preprocessing.
_OF_THE_ENCODER = ("architecture", "bins", "mean", "std")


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
    # Of a model with several targets. The fields above then repeat those of the first.
    targets: tuple["Description", ...] = ()
    any_referral: AnyReferral | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        shares = self.learners.values()
        sizes = {len(share.calibration.bias) for share in shares if share.calibration}
        if sizes | {len(self.decisions.counts)} != {len(Scale(self.levels))}:
            raise ValueError("its parts differ in their number of levels")
        weight = sum(share.weight for share in shares)
        if tuple(self.learners) != self.settings.learner_names or abs(weight - 1) > 1e-6:
            raise ValueError("its learners do not make a whole blend")
        if self.any_referral and len(self.any_referral.condition.cuts) != len(self.targets):
            raise ValueError("its referral does not fit its targets")
        return self


def hash_of_labels(labels: Array) -> str:
    return hashlib.sha256(labels.astype("<i8").tobytes()).hexdigest()[:16]


def library_versions() -> dict[str, str]:
    versions = {"rung": __version__}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def content_of_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Every model was one network then."""
    if not isinstance(content.get("preprocessing"), dict):
        return content
    preprocessing = dict(content["preprocessing"])
    encoder = {name: preprocessing.pop(name) for name in _OF_THE_ENCODER if name in preprocessing}
    preprocessing.pop("augment", None)  # The settings have it too.
    if "tokenizer" in preprocessing:
        preprocessing["has_own_words"] = encoder.get("architecture") is None
    return content | {
        "preprocessing": preprocessing,
        "encoder": encoder,
        "learners": {"network": {}},
    }


def arrays_of_format_1(stored: Stored) -> Stored:
    prefixes = {"stem": "frozen", "members": "network"}
    parts = {name: name.partition(".") for name in stored}
    return {
        f"{prefixes.get(first, first)}.{rest}": stored[name]
        for name, (first, _, rest) in parts.items()
    }
