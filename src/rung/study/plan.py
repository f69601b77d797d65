"""What a study will run, checked before anything is trained."""

from dataclasses import dataclass
from typing import Any

from rung._config import Layers
from rung._errors import RungError, choices
from rung._products import file_name
from rung._settings import DataSettings, FitSettings, StudySettings, pick
from rung.data.dataset import Dataset
from rung.data.splits import make_split
from rung.methods import Range
from rung.methods._method import lookup
from rung.training.fit import read_and_announce
from rung.training.identity import as_begun
from rung.training.train import resolve

DEFAULT_METHODS = ("ce", "corn", "coral", "clm", "lp", "exp-mse")
RATE = "lr"
_RATE_FACTOR = 5


@dataclass(frozen=True)
class Contender:
    """A method with any fixed options, on one data set."""

    name: str
    settings: FitSettings
    space: dict[str, Range]

    def with_values(self, values: dict[str, float], seed: int) -> FitSettings:
        options = {name: value for name, value in values.items() if name != RATE}
        rate = values.get(RATE, self.settings.lr)
        return self.settings.changed(option=self.settings.option | options, lr=rate, seed=seed)


@dataclass(frozen=True)
class Arena:
    """A data set, its audit and the methods that compete on it."""

    name: str
    dataset: Dataset
    found: dict[str, Any]
    contenders: list[Contender]


def make_plan(
    data: Any, layers: Layers, study: StudySettings, is_remote: bool, begun: dict[str, Any]
) -> list[Arena]:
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
    for each in (*names, *layers.named_methods()):
        lookup(each.split(":")[0])

    arenas = []
    for name, table in sets.items():
        if "data" not in table:
            raise RungError(f'[datasets.{name}] names no data. Add data = "PATH".')
        own = layers.with_set({key: value for key, value in table.items() if key != "data"})
        for key in table.keys() - {"data", *DataSettings.model_fields, *FitSettings.model_fields}:
            raise RungError(
                f"[datasets.{name}]: unknown setting {key!r}. "
                f"{choices(key, DataSettings.model_fields)}"
            )
        dataset, found = read_and_announce(table["data"], own.values())
        earlier = begun.get(name or dataset.name, {}).get("settings", {})
        contenders = [
            _contender(each, dataset, own, is_remote, earlier.get(each, {})) for each in names
        ]
        _require_one_test(dataset, contenders)
        arenas.append(Arena(name or dataset.name, dataset, found, contenders))
    if len({each.settings.optimize for arena in arenas for each in arena.contenders}) > 1:
        raise RungError("A study ranks by one metric. Set optimize once, for all methods and sets.")
    return arenas


def _contender(
    name: str, dataset: Dataset, layers: Layers, is_remote: bool, begun: dict[str, Any]
) -> Contender:
    method, *pairs = name.split(":")
    fixed = FitSettings.of({"option": pairs}).option
    values = layers.values(method, dataset.known_set)
    given = as_begun(pick(FitSettings, {**values, "method": method}), begun)
    # One test set for all seeds, or tuning across the seeds' splits would see test rows.
    settings = resolve(
        dataset, given.changed(option=given.option | fixed, seed=0).filled(split_seed=0), is_remote
    )
    space = {key: span for key, span in lookup(method).search_space.items() if key not in fixed}
    if given.lr is None and settings.lr:
        space[RATE] = Range(settings.lr / _RATE_FACTOR, settings.lr * _RATE_FACTOR, log=True)
    return Contender(name, settings, space)


def _require_one_test(dataset: Dataset, contenders: list[Contender]) -> None:
    if len({(each.settings.split_seed, each.settings.test_share) for each in contenders}) > 1:
        raise RungError("All methods must share one test set. Set split_seed and test_share once.")
    if not len(make_split(dataset, contenders[0].settings).test):
        raise RungError(
            f"{dataset.name} has no test rows to compare on. Raise --test-share, or give --test."
        )
