"""Every setting and its meaning. Flags, TOML files, presets and keywords all fill these classes.

None means "let Rung choose". The choice is announced and saved with the model.
"""

import csv
import json
import re
import reprlib
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from rung._core.errors import RungError, choices
from rung._disk.files import is_too_deep
from rung._disk.guard import require_kept

Rule = Literal[
    "mode", "median", "mean", "balanced-mode", "balanced-median", "thresholds", "within-one", "cost"
]
Metric = Literal[
    "mae",
    "rmse",
    "accuracy",
    "off_by_one",
    "balanced_accuracy",
    "amae",
    "mmae",
    "auoc",
    "qwk",
    "kendall_tau_b",
]
RULES: tuple[str, ...] = get_args(Rule)
USUAL_PROMISE = 0.9
# The first two can be repeated.
_OF_A_TARGET = ("ignore_label", "relabel", "order", "optimize", "rule", "costs")


def _items(value: Any) -> Any:
    """A list from `a,b,"c, d"`, or from any sequence."""
    if isinstance(value, str):
        return [item.strip() for item in next(csv.reader([value], skipinitialspace=True), [])]
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, range) else [value] if isinstance(value, int) else value


def _texts(value: Any) -> Any:
    items = _items(value)
    return [str(item) for item in items] if isinstance(items, list | tuple) else items


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _repeated(value: Any) -> Any:
    return _texts([value] if isinstance(value, str) else value)


def _options(value: Any) -> Any:
    """A dictionary from `name=value` texts, whose values are JSON or plain words."""
    if isinstance(value, Mapping):
        return {
            key: item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()
        }
    options: dict[str, Any] = {}
    for pair in _repeated(value):
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError("write it as name=value, such as lam=0.1")
        if (name := name.strip()) in ("relax", "reference", "scale") and name in options:
            text = f"{options[name]},{text}"  # These name columns, and so add up.
        try:
            options[name] = json.loads(text)
        except ValueError:
            options[name] = text.strip()
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
    if is_too_deep(options):
        raise ValueError("it is nested too deeply")
    return options


def _renamings(value: Any) -> Any:
    """A dictionary from `OLD=NEW` texts, in which a label may hold `<=` or `>=`."""
    if isinstance(value, Mapping):
        return {str(old): str(new) for old, new in value.items()}
    pairs = [re.fullmatch(r"(.+?)(?<![<>])=(.+)", pair) for pair in _repeated(value)]
    found = {pair[1].strip(): pair[2].strip() for pair in pairs if pair}
    if len(found) < len(pairs):
        raise ValueError("write it as OLD=NEW, such as 4=3, with each OLD once")
    return found


def _by_target(value: Any) -> Any:
    """Each target's own settings, from `TARGET:SETTING=VALUE` texts or a dictionary of those."""
    found: dict[Any, dict[str, Any]] = {}
    if isinstance(value, Mapping):
        found = {name: dict(own) for name, own in value.items() if isinstance(own, Mapping)}
        if len(found) < len(value):
            raise ValueError("give a dictionary of settings for each target")
    for text in () if found or not value else _repeated(value):
        if not (parts := re.fullmatch(r"(.+?):\s*([a-z_-]+)=(.*)", text)):
            raise ValueError("write it as TARGET:SETTING=VALUE, such as pain:rule=mode")
        own, name = found.setdefault(parts[1].strip(), {}), parts[2].replace("-", "_")
        own[name] = [*own.get(name, ()), parts[3]] if name in _OF_A_TARGET[:2] else parts[3]
    if strays := [name for own in found.values() for name in own if name not in _OF_A_TARGET]:
        raise ValueError(f"all targets share {strays[0]}. Each has its {', '.join(_OF_A_TARGET)}")
    return {str(name): own for name, own in found.items()}


def _matrix(value: Any) -> Any:
    """Rows from `0,1;5,0`, or from a file with one row per line."""
    if not isinstance(value, str | Path):
        return _items(value)
    text = str(value)
    if len(text) < 250 and Path(text).is_file():
        require_kept(text)
        lines = Path(text).read_text(encoding="utf-8-sig").replace(";", ",").splitlines()
    else:
        lines = text.split(";")
    return [line.replace(",", " ").split() for line in lines if line.strip()]


def _count_or_name(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"\s*-?\d+\s*", value):
        return value
    if isinstance(value, bool) or not 2 <= float(value) <= 50 or float(value) % 1:
        raise ValueError("give a number from 2 to 50, or the name of a column")
    return int(value)


Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Real | Path) else v)]
Listed = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Repeated = Annotated[tuple[str, ...], BeforeValidator(_repeated)]
Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=1_000_000)], ...],
    BeforeValidator(_items),
    Field(max_length=100),
]
Options = Annotated[dict[str, Any], BeforeValidator(_options)]
Renamings = Annotated[dict[str, str], BeforeValidator(_renamings)]
Costs = Annotated[tuple[tuple[float, ...], ...], BeforeValidator(_matrix)]


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def by_name(cls) -> dict[str, FieldInfo]:
        """The fields by their keywords. `copy` is an alias, since pydantic has that name."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Validate, with errors in the user's terms."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                raise RungError(
                    f"Unknown setting {name!r}. {choices(name, cls.by_name())}"
                ) from None
            if name == "target" and hasattr(values[name], "__len__"):
                raise RungError(
                    "Here, target names a column. Add the labels to the data as one, and name it."
                ) from None
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "less_than" and problem["ctx"]["lt"] == 1:
                reason += ", as 0.2 is for 20%"
            raise RungError(
                f"{flag(name)} cannot be {reprlib.repr(values[name])}: {reason}."
            ) from None

    def changed(self, **values: Any) -> Self:
        """A copy with these values."""
        return self.model_copy(update=values)

    def filled(self, **defaults: Any) -> Self:
        """A copy with these values wherever the choice was left to Rung."""
        return self.changed(**{k: v for k, v in defaults.items() if getattr(self, k) is None})


def _require_several(probabilities: tuple[str, ...] | None) -> None:
    if probabilities and not 2 <= len(probabilities) == len(set(probabilities)):
        raise RungError(
            "--probabilities lists a different column for each level, as in p1,p2,p3. A single "
            "number is given as --score to rung fit, and as --predicted to rung score."
        )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class FileSettings(Settings):
    """How to read a table file."""

    sep: str | None = _setting(None, "The separator, such as ';', 'tab' or 'space'.")
    encoding: str | None = _setting(None, "The text encoding, such as cp1250.")
    header: bool | None = _setting(None, "Whether the first row names the columns.")
    decimal: Literal[".", ","] | None = _setting(None, "The decimal mark.")
    dates: Literal["day-first", "month-first"] | None = _setting(None, "How to read 01/02/2024.")
    first_year: int | None = _setting(
        None, "The earliest year that two digits can mean, such as 1930.", ge=1000, le=9900
    )
    sheet: str | None = _setting(None, "The sheet of an Excel file.")
    missing: Repeated = _setting((), "A further text that means a missing input. Repeatable.")
    _code_pages: tuple[str, ...] = ()
    _keeps_bad_rows: bool = False

    @property
    def code_pages(self) -> tuple[str, ...]:
        """The code page of a model's training file, if any, which new files likely share."""
        return self._code_pages

    def with_code_page(self, encoding: str | None) -> Self:
        copy = self.model_copy()
        copy._code_pages = (encoding,) if encoding else self._code_pages
        return copy

    @property
    def keeps_bad_rows(self) -> bool:
        """Whether a row that cannot be read joins its table's `faults`, and raises no error."""
        return self._keeps_bad_rows

    def keeping_bad_rows(self) -> Self:
        copy = self.model_copy()
        copy._keeps_bad_rows = True
        return copy


class ReadSettings(FileSettings):
    """How to find the rows and their inputs."""

    images: Path | None = _setting(None, "The folder of the images that a label file names.")
    image_column: Name | None = _setting(None, "The column of image names.")
    text: Name | None = _setting(None, "The column of free text to learn from.")
    id_column: Name | None = _setting(None, "The column that identifies a row in predictions.")


class RowSettings(Settings):
    """Which rows count, and which belong together."""

    ignore_label: Repeated = _setting(
        (), "A label off the scale, whose rows are skipped. Repeatable."
    )
    relabel: Renamings = _setting({}, "Read one label as another: OLD=NEW. Repeatable.")
    group: Name | None = _setting(
        None, "A column, such as the patient, whose rows belong together; or none."
    )
    weights: Name | None = _setting(None, "A column that says how much each row counts.")
    counts: Name | None = _setting(None, "A column that says how many equal rows each stands for.")


class SubgroupSettings(Settings):
    """For whom to give scores of their own."""

    by: Repeated = _setting((), "A column, such as the site, to score each value of. Repeatable.")


class JudgeSettings(SubgroupSettings):
    """What to report of a model's scores."""

    prevalence: float | None = _setting(
        None, "The share of cases at which to state the predictive values of --refer.", gt=0, lt=1
    )


class ScaleSettings(FileSettings, RowSettings):
    """How to read labels with no model at hand."""

    order: Listed | None = _setting(None, "The labels, lowest first: low,medium,high.")


class ScoreSettings(SubgroupSettings, ScaleSettings):
    """The settings of `rung score`."""

    probabilities: Listed | None = _setting(
        None, "The columns of predicted probabilities, the lowest level first."
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        _require_several(self.probabilities)


class RatingSettings(Settings):
    """Where the labels are, and how to find several raters' labels of one item."""

    target: Name | None = _setting(None, "The column of labels.")
    item: Annotated[Name, BeforeValidator(_joined)] | None = _setting(
        None, "With a row for each rating: the column of what was rated, or several as a,b."
    )
    rater: Name | None = _setting(None, "With --item: the column of who rated it.")
    raters: Listed | None = _setting(None, "With a column for each rater: those columns, a,b,c.")

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.rater and self.raters:
            raise RungError(
                "--rater is for a row per rating, and --raters for a column per rater. Give one."
            )
        if self.rater and not self.item:
            raise RungError("--rater needs --item, with the column that says what was rated.")
        if self.raters is not None and len(self.raters) < 2:
            raise RungError(
                "--raters lists two columns or more, one for each rater. A single column of "
                "raters' names goes in --rater."
            )


class PanelSettings(RatingSettings, ScaleSettings):
    """The settings of `rung raters`."""

    text: Name | None = _setting(None, "The column of the text that was rated, to show it.")
    images: Path | None = _setting(None, "The folder of the images that were rated, to show them.")
    image_column: Name | None = _setting(None, "The column of image names.")
    examples: bool = _setting(True, "Show the doubtful items' texts and images.")

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.weights:
            raise RungError("Every rating counts alike here. Leave out --weights.")


class LabelSettings(RatingSettings, ReadSettings, RowSettings):
    """How to find the rows, their inputs and their labels."""


class CaseSettings(Settings):
    """How to give one grade to several rows, such as those of a patient."""

    per: Name | None = _setting(None, "A column, such as the patient, to give one grade each.")
    pool: Literal["highest", "lowest", "mean"] | None = _setting(
        None, "Which of a case's rows gives its grade. By default the end that is referred."
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.pool and not self.per:
            raise RungError("--pool needs --per, with the column that names each row's case.")


class PredictSettings(CaseSettings, ReadSettings):
    """The settings of `rung predict`, but for the decision rule."""

    explain: bool = _setting(
        False, "Add `reasons`: the columns or sentences that moved each grade."
    )
    copy_: Repeated = Field(
        (), alias="copy", description="A column to carry into the predictions, or all. Repeatable."
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.explain and self.pool == "mean":
            raise RungError("--explain gives the reasons of one row. Leave out --pool mean.")


class DriftSettings(ReadSettings):
    """The settings of `rung drift`."""

    group: Name | None = _setting(
        None, "A column, such as the patient, whose rows belong together; or none."
    )


class EvaluateSettings(JudgeSettings, CaseSettings, LabelSettings):
    """The settings of `rung evaluate`, but for the decision rule."""


class DataSettings(ScaleSettings, LabelSettings):
    """How to read the data that a model learns from."""

    valid: Any = _setting(None, "Validation data.")
    test: Any = _setting(None, "Test data.")
    time: Name | None = _setting(
        None, "A column of dates or numbers. The latest rows are held out."
    )
    use: Listed | None = _setting(None, "The columns to learn from, of any kinds: a,b,c or all.")
    drop: Repeated = _setting((), "A column to leave out. Repeatable.")
    category: Repeated = _setting((), "A column to read as categories. Repeatable.")
    fundus: bool | None = _setting(None, "Crop photographs to the retina. On for known sets.")


class RuleSettings(Settings):
    """How probabilities become a grade."""

    rule: Rule | None = _setting(None, "The decision rule. By default it matches --optimize.")
    costs: Costs | None = _setting(None, "Costs with a row per true level: '0,1;5,0', or a file.")
    refer: Name | None = _setting(
        None,
        "Add `refer`, true where a row may be at this level or higher, or at '<=LEVEL'. For "
        "several targets: 'a>=2,b>=1'.",
    )
    sensitivity: float | None = _setting(
        None,
        "The share of such rows that `refer` must catch. By default 0.9, and all graded so.",
        gt=0,
        lt=1,
    )

    hand_over: float | None = _setting(
        None, "The share of rows, the most doubtful, to send for review.", ge=0, lt=1
    )

    def rule_or(self, default: str) -> str:
        return self.rule or ("cost" if self.costs else default)

    def with_implied(self) -> Self:
        """A checked copy. An open sensitivity stays open, since a given one means more."""
        if self.sensitivity and self.refer is None:
            raise RungError("--sensitivity needs --refer, with the lowest level to catch.")
        return self


class DecisionSettings(RuleSettings):
    """The rule, and the promises that held-out rows must back."""

    coverage: float | None = _setting(
        None, "Fit intervals of this coverage, such as 0.9.", gt=0, lt=1
    )
    coverage_per_level: bool = _setting(False, "Make the intervals hold for each true level.")

    def with_implied(self) -> Self:
        implied = super().with_implied()
        return implied.filled(coverage=USUAL_PROMISE) if self.coverage_per_level else implied


class CalibrateSettings(DecisionSettings, LabelSettings):
    """A new site's labels, and what to fit on them."""


class TrainSettings(DecisionSettings):
    """How to train, whatever the method."""

    effort: Literal["quick", "normal", "best"] = _setting(
        "normal", "How much time the default recipe may spend."
    )
    optimize: Metric = _setting("mae", "The metric that picks the rule and the epoch.")
    calibrate: bool = _setting(True, "Calibrate the probabilities on held-out rows.")
    balance: Literal["none", "weights", "sampling"] = _setting(
        "none", "Even out the levels in training."
    )
    increasing: Repeated = _setting((), "More of this column never lowers the grade. Repeatable.")
    decreasing: Repeated = _setting((), "More of this column never raises the grade. Repeatable.")
    test_share: float = _setting(0.2, "The share held out when there is no test data.", ge=0, lt=1)
    valid_share: float | None = _setting(
        None, "The share for validation, with one fold.", gt=0, lt=1
    )
    split_seed: int | None = _setting(None, "Seeds the test split alone.", ge=0, lt=2**32)
    folds: int | None = _setting(
        None, "The number of folds, whose models are averaged.", ge=1, le=50
    )

    encoder: Name | None = _setting(
        None, "tabm, mlp, lstm, tfidf, a timm or transformers name, or a folder."
    )
    pretrained: bool = _setting(True, "Start a named encoder from its published weights.")
    tune: Literal["frozen", "partial", "full"] | None = _setting(
        None, "How much of that encoder learns."
    )
    layers: int | None = _setting(
        None, "Keep only so many of an image encoder's layers; 0 keeps all.", ge=0
    )
    hidden: Sizes | None = _setting(None, "The widths of the hidden layers: 300,200.")
    dropout: float | None = _setting(None, "The dropout rate.", ge=0, lt=1)
    batch_norm: bool = _setting(False, "Build the mlp from the CORN paper's blocks.")
    standardize: bool = _setting(True, "Scale the numbers of a table.")
    image_size: int | None = _setting(
        None, "The side of the square that the encoder sees.", ge=16, le=4096
    )
    augment: Literal["none", "flips", "crop", "paper"] | None = _setting(
        None, "The augmentation of images."
    )
    skip_padding: bool | None = _setting(
        None, "Leave out an image's black patches. On where the images have some."
    )
    max_tokens: int | None = _setting(None, "Texts are cut to this many tokens.", ge=4)

    epochs: int | None = _setting(None, "The most epochs to train.", ge=1)
    patience: int | None = _setting(
        None, "Stop after this many epochs without gain; 0 never stops.", ge=0
    )
    keep: Literal["best", "last"] | None = _setting(None, "Which epoch's weights to keep.")
    lr: float | None = _setting(
        None, "The learning rate. Its default depends on the kind of input.", gt=0
    )
    schedule: Literal["constant", "cosine"] | None = _setting(None, "The learning rate's course.")
    weight_decay: float | None = _setting(None, "AdamW's weight decay.", ge=0)
    batch_size: int | None = _setting(None, "Rows per step, over all devices.", ge=1)

    accelerator: Literal["auto", "cpu", "cuda", "mps"] = _setting("auto", "The kind of device.")
    devices: int = _setting(1, "Train each network on this many devices, with DDP.", ge=1)
    precision: Literal["32", "16-mixed", "bf16-mixed"] | None = _setting(
        None, "Mixed by default, where the hardware gains from it."
    )
    logger: Literal["csv", "tensorboard"] | None = _setting(None, "Also log through Lightning.")
    examples: bool = _setting(True, "Show examples and identifiers in the report.")


class FitSettings(JudgeSettings, CaseSettings, TrainSettings):
    """How to train one model: what the user asked for or, once resolved, what is saved."""

    learner: Listed | None = _setting(
        None,
        "What to blend: network, boosting, corn-trees, forest, ridge, linear, perceptron, patches, "
        "tuned or words.",
    )
    formula: str | None = _setting(
        None, "The terms of a linear model: 'drug * week + bs(age, df=4) + (1 | patient)'."
    )
    probabilities: Listed | None = _setting(
        None, "Calibrate another model: its columns of probabilities, the lowest level first."
    )
    score: Name | None = _setting(None, "Calibrate another model: the column of its one number.")
    method: str | None = _setting(None, "The method of the network or of patches, such as corn.")
    option: Options = _setting({}, "An option of the method or a learner: lam=0.1. Repeatable.")
    test_folds: Annotated[str | int, BeforeValidator(_count_or_name)] | None = _setting(
        None, "Score every row once, in this many folds or those of a column, and then fit on all."
    )
    seed: int = _setting(0, "Seeds the splits and the training.", ge=0, lt=2**32)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.probabilities and self.score:
            raise RungError("Give --probabilities or --score, and not both.")
        _require_several(self.probabilities)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of another model's outputs, if it is one that is calibrated."""
        return self.probabilities or ((self.score,) if self.score else ())

    @property
    def learner_names(self) -> tuple[str, ...]:
        """Resolved settings name no learner for the network alone, as those of format 1 do."""
        return self.learner or ("network",)

    @property
    def model_name(self) -> str:
        """A network goes by its method, and a blend by its members."""
        return "+".join(self.learner) if self.learner else str(self.method)


class TargetSettings(Settings):
    """How to grade several things with one model."""

    targets: Listed | None = _setting(None, "Several columns of labels for one model: a,b.")
    per_target: Annotated[dict[str, dict[str, Any]], BeforeValidator(_by_target)] = _setting(
        {}, "One target's own order, rule or the like: TARGET:SETTING=VALUE. Repeatable."
    )


class StudySettings(Settings):
    """What a study compares, and how often."""

    methods: Listed | None = _setting(
        None, "Methods or learners, with any fixed options: ce,exp-mse:power=1,ridge+forest."
    )
    seeds: int = _setting(5, "The number of seeds per method.", ge=1)
    trials: int = _setting(0, "Tuning trials per method.", ge=0)
    trial_epochs: int | None = _setting(None, "The epochs of a tuning trial.", ge=1)
    threads: int = _setting(1, "Threads per run. Results depend on it, so it is fixed.", ge=1)


Chosen = TypeVar("Chosen", bound=Settings)


def pick(kind: type[Chosen], values: Mapping[str, Any]) -> Chosen:
    """The settings of one class, from values meant for several."""
    return kind.of({key: value for key, value in values.items() if key in kind.by_name()})
