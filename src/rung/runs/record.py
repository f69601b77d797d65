"""The record of a run: what `run.json` holds and `rung fit --json` prints."""

from typing import Any, Literal

from rung._core.records import Metrics, Record
from rung._disk.files import RESULTS_FORMAT
from rung.data.audit import Audit
from rung.scales.scale import Level


class RowCounts(Record):
    train: int
    valid: int
    test: int
    skipped: int


class Baseline(Record):
    """Always predicting the median level."""

    level: Level
    metrics: Metrics


class LearnerResult(Record):
    weight: float
    valid: Metrics  # Its own, with a calibration of its own.
    options: dict[str, Any]


class RunRecord(Record):
    format_version: int = RESULTS_FORMAT
    key: str
    method: str
    seed: int
    rule: str
    levels: tuple[Level, ...]
    rows: RowCounts
    interval_rows: int
    test: Metrics
    valid: Metrics
    learners: dict[str, LearnerResult] = {}  # noqa: RUF012 (pydantic copies it)
    scored_on: Literal["test", "validation"]
    scored_rows: str | None = None  # A hash of their places in their file, and of their labels.
    baseline: Baseline
    by_rule: dict[str, Metrics]
    as_given: Metrics | None = None  # Of another model's outputs, before their calibration.
    matched_rule: str
    evaluation: dict[str, Any]
    by: dict[str, Any] = {}  # noqa: RUF012
    referral: dict[str, Any] | None = None
    coefficients: list[dict[str, Any]] | None = None  # These two after `--learner linear`.
    linear: dict[str, Any] | None = None
    known_groups: dict[str, float] | None = None  # Of scored rows, by random intercept.
    tables: list[str] = []  # noqa: RUF012 (the files of estimates that this run wrote)
    inputs: dict[str, Any] | None = None  # What each of several adds.
    best_epoch: int
    history: list[dict[str, int | float | None]]
    history_of: str = "network"
    settings: dict[str, Any]
    data: Audit
    warnings: list[str]
    identity: dict[str, Any]
    versions: dict[str, str]
    seconds: float


class TargetsRecord(Record):
    """The record of a run with several targets."""

    format_version: int = RESULTS_FORMAT
    key: str
    method: str
    seed: int
    targets: dict[str, RunRecord]
    referral: dict[str, Any] | None  # These two are about all targets together.
    refer: dict[str, Any] | None
    warnings: list[str]
    identity: dict[str, Any]
    versions: dict[str, str]
    seconds: float
