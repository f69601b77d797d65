"""The settings as typed keywords, for editors and type checkers.

Each class has the fields of the settings class of the same name, and a test keeps them equal. The
descriptions stay with those fields, from where `documented` copies them into docstrings.
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from rung._settings import Metric, Rule, Settings

Function = TypeVar("Function", bound=Callable[..., Any])
Name: TypeAlias = str | float  # A column or a label, either of which may be a number.
Names: TypeAlias = Name | Iterable[Name]
Costs: TypeAlias = str | Path | Iterable[Iterable[float]]


class FileKeywords(TypedDict, total=False):
    sep: str | None
    encoding: str | None
    header: bool | None
    no_header: bool | None
    decimal: Literal[".", ","] | None
    dates: Literal["day-first", "month-first"] | None
    first_year: int | None
    sheet: str | None
    missing: Names | None


class ReadKeywords(FileKeywords, total=False):
    images: str | Path | None
    image_column: Name | None
    text: Name | None
    id_column: Name | None


class RowKeywords(TypedDict, total=False):
    ignore_label: Names | None
    relabel: Mapping[Any, Any] | Iterable[str] | None
    group: Name | None
    weights: Name | None
    counts: Name | None


class ScaleKeywords(FileKeywords, RowKeywords, total=False):
    order: Names | None


class ScoreKeywords(ScaleKeywords, total=False):
    probabilities: Names | None
    by: Names | None


class JudgeKeywords(TypedDict, total=False):
    by: Names | None
    prevalence: float | None


class CaseKeywords(TypedDict, total=False):
    per: Name | None
    pool: Literal["highest", "lowest", "mean"] | None


class PredictKeywords(CaseKeywords, ReadKeywords, total=False):
    explain: bool | None
    copy: Names | None


class DriftKeywords(ReadKeywords, total=False):
    group: Name | None


class RatingKeywords(TypedDict, total=False):
    """Without `target`, which some functions take by position."""

    item: Names | None
    rater: Name | None
    raters: Names | None


class PanelKeywords(RatingKeywords, ScaleKeywords, total=False):
    text: Name | None
    images: str | Path | None
    image_column: Name | None
    examples: bool | None


class LabelKeywords(RatingKeywords, ReadKeywords, RowKeywords, total=False):
    target: Name | None


class EvaluateKeywords(JudgeKeywords, CaseKeywords, LabelKeywords, total=False):
    pass


class DataKeywords(RatingKeywords, ScaleKeywords, ReadKeywords, total=False):
    """Without `target`, which `fit` and `compare` take by position."""

    valid: Any
    test: Any
    time: Name | None
    use: Names | None
    drop: Names | None
    category: Names | None
    fundus: bool | None


class InspectKeywords(DataKeywords, total=False):
    target: Name | None


class DecisionKeywords(TypedDict, total=False):
    rule: Rule | None
    costs: Costs | None
    refer: Name | None
    sensitivity: float | None
    hand_over: float | None
    coverage: float | None
    coverage_per_level: bool | None


class CalibrateKeywords(DecisionKeywords, LabelKeywords, total=False):
    pass


class TrainKeywords(DecisionKeywords, total=False):
    effort: Literal["quick", "normal", "best"] | None
    optimize: Metric | None
    calibrate: bool | None
    balance: Literal["none", "weights", "sampling"] | None
    increasing: Names | None
    decreasing: Names | None
    test_share: float | None
    valid_share: float | None
    split_seed: int | None
    folds: int | None
    encoder: str | Path | None
    pretrained: bool | None
    tune: Literal["frozen", "partial", "full"] | None
    layers: int | None
    hidden: int | str | Iterable[int] | None
    dropout: float | None
    batch_norm: bool | None
    standardize: bool | None
    image_size: int | None
    augment: Literal["none", "flips", "crop", "paper"] | None
    skip_padding: bool | None
    max_tokens: int | None
    epochs: int | None
    patience: int | None
    keep: Literal["best", "last"] | None
    lr: float | None
    schedule: Literal["constant", "cosine"] | None
    weight_decay: float | None
    batch_size: int | None
    accelerator: Literal["auto", "cpu", "cuda", "mps"] | None
    devices: int | None
    precision: Literal["32", "16-mixed", "bf16-mixed"] | None
    logger: Literal["csv", "tensorboard"] | None
    examples: bool | None


class FitKeywords(JudgeKeywords, CaseKeywords, DataKeywords, TrainKeywords, total=False):
    targets: Names | None
    per_target: Mapping[str, Mapping[str, Any]] | Iterable[str] | None
    learner: Iterable[str] | None
    formula: str | None
    probabilities: Names | None
    score: Name | None
    method: str | None
    option: Mapping[str, Any] | Iterable[str] | None
    test_folds: int | str | None
    seed: int | None


class CompareKeywords(DataKeywords, TrainKeywords, total=False):
    methods: Iterable[str] | None
    seeds: int | None
    trials: int | None
    trial_epochs: int | None
    threads: int | None


def documented(*kinds: type[Settings]) -> Callable[[Function], Function]:
    """List the fields of these classes in a docstring, below its line for `**settings`."""

    def decorate(function: Function) -> Function:
        lines = []
        for line in (function.__doc__ or "").splitlines():
            lines.append(line)
            if line.lstrip().startswith("**settings:"):
                indent = line[: line.index("*")] + "    "
                lines += ["", *(each for kind in kinds for each in _described(kind, indent))]
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


def _described(kind: type[Settings], indent: str) -> list[str]:
    entries = []
    for name, field in kind.by_name().items():
        # A flag is repeated where a keyword takes a list.
        text = str(field.description).replace("Repeatable.", "It may be a list.")
        if field.default not in (None, (), {}):
            text += f" Default: {field.default!r}."
        entries.append(
            textwrap.fill(
                f"- `{name}`: {text}", 100, initial_indent=indent, subsequent_indent=indent + "  "
            )
        )
    return entries
