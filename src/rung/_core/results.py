"""The types of the dictionaries that the public functions return.

Each has the keys that its command prints with `--json`, and a test keeps the two equal.
"""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Level: TypeAlias = bool | int | float | str
# A value is None where the metric is undefined. Any, so that no caller has to rule that out.
Metrics: TypeAlias = dict[str, float | Any]
Details: TypeAlias = dict[str, Any]


class Inspection(TypedDict):
    name: str
    known_set: str | None
    kind: str
    target: str
    levels: list[Level]
    order_from: str
    counts: list[int]
    splits: dict[str, list[int]]
    rows: int
    skipped: int
    imbalance: Metrics
    columns: dict[str, str]
    left_out: dict[str, str]
    duplicates: Details
    groups_across_splits: int
    image_problems: list[str]
    notes: list[str]
    warnings: list[str]


# Both ends are None where there is no interval.
Interval: TypeAlias = list[float] | Any
# Of a promise. It has failed if the whole interval lies under it.
Finding: TypeAlias = Literal["held", "unclear", "failed"]


class LevelScores(TypedDict):
    level: Level
    rows: int
    recall: float
    recall_interval: Interval
    coverage: NotRequired[float]
    width: NotRequired[float]


class Rates(TypedDict):
    sensitivity: float
    sensitivity_interval: Interval
    specificity: float
    specificity_interval: Interval


class CutScores(Rates):
    at_least: Level
    auc: NotRequired[float]


class PredictiveValues(TypedDict):
    prevalence: float
    share: float
    ppv: float
    npv: float


class ReferralRates(Rates, PredictiveValues):
    cases: int
    ppv_interval: Interval
    npv_interval: Interval


class Roc(TypedDict):
    sensitivity: list[float]
    specificity: list[float]


class ReferralScores(ReferralRates):
    asked: float
    finding: Finding
    auc: float
    roc: Roc
    at_prevalence: NotRequired[PredictiveValues]
    at_least: NotRequired[Level | None]  # These two of one target.
    at_most: NotRequired[Level]
    condition: NotRequired[str]  # These two of several.
    rows: NotRequired[int]
    # Of several targets, after `--by` and `--against`.
    by: NotRequired[dict[str, dict[str, "SubgroupScores"]]]
    against: NotRequired[dict[str, "Difference"]]
    referrals: NotRequired[int]
    newly_missed: NotRequired[int]
    missed: NotRequired[list[Any]]


class CoverageScores(TypedDict):
    asked: float
    finding: Finding
    failed_levels: list[Level]


class ReviewShare(TypedDict):
    rows: int
    share: float


class HandOverScores(ReviewShare):
    asked: float
    limit: float
    remaining_mae: float


class SubgroupScores(TypedDict):
    rows: int
    metrics: Metrics
    intervals: dict[str, Interval]
    findings: list[str]
    too_small: bool


class Difference(TypedDict):
    difference: float
    lower: float
    upper: float


class Comparison(TypedDict):
    metric: str
    finding: Literal["better", "worse", "unclear"]
    grades: int
    nearer: int
    further: int
    referrals: NotRequired[int]
    newly_missed: NotRequired[int]


class Evaluation(TypedDict):
    rows: int
    levels: list[Level]
    metrics: Metrics
    intervals: dict[str, Interval]
    intervals_left_out: dict[str, str]
    confusion: list[list[int]]
    grades: list[LevelScores]
    cuts: list[CutScores]
    is_weighted: NotRequired[bool]
    skipped: NotRequired[int]
    rule: NotRequired[str]
    order_from: NotRequired[str]
    baseline: NotRequired[Details]
    curves: NotRequired[Details]
    unrounded: NotRequired[Metrics]
    coverage: NotRequired[CoverageScores]
    refer: NotRequired[ReferralScores]
    review: NotRequired[ReviewShare]
    hand_over: NotRequired[HandOverScores]
    raters: NotRequired[Details]
    per: NotRequired[str]
    by: NotRequired[dict[str, dict[str, SubgroupScores]]]
    against: NotRequired[dict[str, Difference]]
    comparison: NotRequired[Comparison]
    changed: NotRequired[list[Details]]
    targets: NotRequired[dict[str, "Evaluation"]]


class ColumnDrift(TypedDict):
    shifted: bool
    gap: float
    change: str


class GradeDrift(TypedDict):
    levels: list[Level]
    before: list[float]
    now: list[float]
    shifted: bool


class Drift(TypedDict):
    rows: int
    shifted: list[str]
    verdict: str
    columns: dict[str, ColumnDrift]
    grades: GradeDrift
    targets: NotRequired[dict[str, GradeDrift]]


class ModelResults(TypedDict, total=False):
    """The results of a fit or, with the last keys, of a calibration."""

    format_version: int
    key: str
    method: str
    seed: int
    rule: str
    levels: list[Level]
    rows: Any  # The counts by split after a fit, and one count after a calibration.
    interval_rows: int
    test: Metrics
    valid: Metrics
    learners: dict[str, Details]
    scored_on: Literal["test", "validation"]
    scored_rows: str
    baseline: Details
    by_rule: dict[str, Metrics]
    as_given: Metrics | Any
    matched_rule: str
    evaluation: Evaluation
    by: dict[str, dict[str, SubgroupScores]]
    referral: Details | Any
    coefficients: list[Details] | Any
    linear: Details | Any
    known_groups: dict[str, float]
    tables: list[str]
    inputs: Details | Any
    best_epoch: int
    history: list[Metrics]
    history_of: str
    settings: Details
    data: Inspection
    warnings: list[str]
    identity: Details
    versions: dict[str, str]
    seconds: float
    targets: dict[str, "ModelResults"]
    refer: ReferralScores | Any

    skipped: int
    counts: list[int]
    before: Evaluation
    after: Evaluation


class StudyResults(TypedDict):
    format_version: int
    optimize: str
    reference: str
    methods: list[str]
    seeds: int
    trials: int
    winner: str
    sets: dict[str, Details]
    average: Details | Any
    versions: dict[str, str]
    runs: list[Details]
    failed: list[Details]
    identity: Details


class Written(TypedDict):
    rows: int
    failed: int


class Exported(TypedDict):
    out: str
    inputs: list[str]
    outputs: list[str]
    largest_difference: float


class Prepared(TypedDict):
    out: str
    prepared: int
    failed: list[str]


class RaterResults(TypedDict):
    format_version: int
    name: str
    levels: list[Level]
    ratings: int
    items: int
    skipped: int
    alpha: float | Any
    alpha_interval: list[float] | Any
    agreement: Details
    independent: Details | Any
    counts: list[int]
    copies: list[list[str]]
    pairs: list[Details]
    raters: list[Details]
    doubtful: list[Details]
    warnings: list[str]
    consensus: NotRequired[Any]  # A DataFrame, which only Python gets.
