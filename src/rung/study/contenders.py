"""What a study will run, checked before anything is trained."""

from dataclasses import dataclass
from typing import Any

from rung._core.errors import RungError, choices, warn
from rung._core.range import Range
from rung._disk.products import file_name
from rung._settings import DataSettings, FitSettings, StudySettings, pick
from rung._settings.config import Layers
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.data.splits import make_split
from rung.learners.registry import NETWORK
from rung.planning import wording
from rung.planning.plan import Plan
from rung.planning.resolving import Request
from rung.runs.announcing import read_and_announce, require_known_methods

DEFAULT_METHODS = ("ce", "corn", "coral", "clm", "lp", "exp-mse")
RATE = "lr"
_RATE_FACTOR = 5


@dataclass(frozen=True)
class Contender:
    """A method, a learner or a blend, with any fixed options, on one data set."""

    name: str
    plan: Plan
    space: dict[str, Range]
    start: dict[str, Any]  # The values that tuning has to beat.
    unused_flags: list[str]

    @property
    def whole_numbers(self) -> set[str]:
        """The names of the options that must be integers."""
        return {
            name
            for learner in self.plan.learners.values()
            for name, field in type(learner).model_fields.items()
            if field.annotation in (int, int | None)
        }

    def with_values(self, values: dict[str, float], seed: int) -> Plan:
        options = {name: value for name, value in values.items() if name != RATE}
        rate = values.get(RATE, self.plan.settings.lr)
        return self.plan.changed(option=self.plan.settings.option | options, lr=rate, seed=seed)


@dataclass(frozen=True)
class StudySet:
    """A data set, its audit and the methods that compete on it."""

    name: str
    dataset: Dataset
    audit: Audit
    contenders: list[Contender]


def study_sets_of(
    data: Any, layers: Layers, study: StudySettings, is_remote: bool, begun: dict[str, Any]
) -> list[StudySet]:
    """`begun` has the identity of each data set of a study that is being resumed."""
    values = layers.values()
    sets: dict[str | None, dict[str, Any]] = values.get("datasets") or {None: {"data": data}}
    if ("datasets" in values) == (data is not None):
        raise RungError("Give either DATA or a TOML file with [datasets.NAME] tables.")
    names = study.methods or DEFAULT_METHODS
    for kind, given in (("method", names), ("data set", sets)):
        if len({file_name(str(name)).lower() for name in given}) < len(given):
            raise RungError(
                f"A {kind} is listed twice among {', '.join(map(str, given))}. Name each once."
            )
    methods = [name.split(":")[0] for name in names if not wording.learners_in(name)]
    require_known_methods([*methods, *layers.named_methods()])

    study_sets = []
    for name, table in sets.items():
        if "data" not in table:
            raise RungError(f'[datasets.{name}] names no data. Add data = "PATH".')
        own = layers.with_set({key: value for key, value in table.items() if key != "data"})
        known = {"data", *DataSettings.model_fields, *FitSettings.model_fields}
        if unknown := [key for key in table if key not in known]:
            raise RungError(
                f"[datasets.{name}]: unknown setting {unknown[0]!r}. "
                f"{choices(unknown[0], DataSettings.model_fields)}"
            )
        (dataset,), (audit,) = read_and_announce(
            table["data"], [own.values()], list(begun.values())
        )
        earlier = begun.get(name or dataset.name, {}).get("settings", {})
        contenders = [
            _contender(each, dataset, own, is_remote, earlier.get(each, {})) for each in names
        ]
        _require_one_test(dataset, contenders)
        flags = contenders[0].unused_flags
        if unused := [
            flag for flag in flags if all(flag in each.unused_flags for each in contenders)
        ]:
            warn(wording.unused_warning(unused))
        study_sets.append(StudySet(name or dataset.name, dataset, audit, contenders))
    plans = [each.plan for study_set in study_sets for each in study_set.contenders]
    if len({each.deciding.optimize for each in plans}) > 1:
        raise RungError("A study ranks by one metric. Set optimize once, for all methods and sets.")
    return study_sets


def _contender(
    name: str, dataset: Dataset, layers: Layers, is_remote: bool, begun: dict[str, Any]
) -> Contender:
    first, fixed, learners = name.split(":")[0], wording.options_in(name), wording.learners_in(name)
    values = layers.values(None if learners else first, dataset.known_set)
    values |= {"learner": learners or None, "method": None if learners else first}
    request = Request(dataset, pick(FitSettings, values), is_remote).as_begun(begun)
    # One test set for all seeds, or tuning across the seeds' splits would see test rows.
    plan = request.changed(option=request.given.option | fixed, seed=0).filled(split_seed=0).plan()
    rate = plan.settings.lr
    space: dict[str, Range] = {}
    start: dict[str, Any] = {RATE: rate}
    for learner_name, learner in plan.learners.items():
        start |= learner.option_values()
        space |= learner.tuning_space()
        if learner_name == NETWORK and rate and request.given.lr is None:
            space[RATE] = Range(rate / _RATE_FACTOR, rate * _RATE_FACTOR, log=True)
    space = {key: span for key, span in space.items() if key not in fixed}
    return Contender(name, plan, space, start, request.unused_flags(plan))


def _require_one_test(dataset: Dataset, contenders: list[Contender]) -> None:
    splittings = [each.plan.splitting for each in contenders]
    if len({(each.split_seed, each.test_share) for each in splittings}) > 1:
        raise RungError("All methods must share one test set. Set split_seed and test_share once.")
    if not len(make_split(dataset, splittings[0]).test):
        raise RungError(
            f"{dataset.name} has no test rows to compare on. Raise --test-share, or give --test."
        )
