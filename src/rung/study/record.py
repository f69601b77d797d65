"""The record of a study: what `study.json` holds and `rung compare --json` prints."""

from typing import Any, Literal

from rung._core.records import Metrics, Record
from rung._disk.files import RESULTS_FORMAT
from rung.data.audit import Audit
from rung.runs.record import Baseline, RowCounts
from rung.scales.scale import Level


class Difference(Record):
    difference: float
    interval: tuple[float, float]
    finding: Literal["better", "worse", "unclear"]
    interval_left_out: str | None


class Outcome(Record):
    summary: dict[str, dict[str, Any]]
    differences: dict[str, Difference]
    verdict: str
    winner: str


class SetOutcome(Outcome):
    levels: tuple[Level, ...]
    rows: RowCounts
    baseline: Baseline
    warnings: list[str]
    model: str
    tuning: dict[str, dict[str, Any]]
    data: Audit


class RunName(Record):
    dataset: str
    method: str
    seed: int


class FinishedRun(RunName):
    test: Metrics
    valid: Metrics
    rule: str
    matched_rule: str
    plain: Metrics
    matched: Metrics
    folder: str


class FailedRun(RunName):
    error: str


class StudyRecord(Record):
    format_version: int = RESULTS_FORMAT
    optimize: str
    reference: str
    methods: list[str]
    seeds: int
    trials: int
    winner: str
    sets: dict[str, SetOutcome]
    average: Outcome | None
    versions: dict[str, str]
    runs: list[FinishedRun]
    failed: list[FailedRun]
    identity: dict[str, Any]
