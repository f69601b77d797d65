"""Reading runs and studies back from their folders."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._disk.files import RESULTS_FORMAT, RUN, STUDY, read_json
from rung._disk.replacing import settle
from rung._disk.small_results import EVALUATION

Results = dict[str, Any]


@dataclass(frozen=True)
class Evaluated:
    """What `evaluate` or `score` gave."""

    name: str
    result: Results
    warnings: Sequence[str] = ()
    folder: Path | None = None

    def entries(self) -> list["Entry"]:
        by_name = self.result.get("targets") or {self.name: self.result}
        return [_entry_of_scores(name, scored) for name, scored in by_name.items()]


Source = Path | Evaluated | tuple[Results, Results]  # The last is a run's record and diagnostics.


@dataclass(frozen=True)
class Entry:
    """One model, or one method of a study with all its seeds."""

    name: str
    runs: list[Results]
    diagnostics: list[Results]
    trials: list[Results] = field(default_factory=list)

    @property
    def levels(self) -> list[Any]:
        return list(self.runs[0]["levels"])

    @property
    def metric(self) -> str:
        return str(self.runs[0]["settings"]["optimize"])

    @property
    def confusion(self) -> Array:
        return np.asarray(np.sum([run["evaluation"]["confusion"] for run in self.runs], axis=0))

    def first(self, key: str) -> Any:
        return self.diagnostics[0].get(key)

    def each(self, key: str) -> list[Any]:
        return [found[key] for found in self.diagnostics if key in found]


def _entry_of_scores(name: str, scored: Results) -> Entry:
    """As much of a run as the figures of scores read."""
    coverage = scored.get("coverage", {})
    settings = {
        "optimize": "mae",
        "coverage": coverage.get("asked"),
        "coverage_per_level": "failed_levels" in coverage,
    }
    run = {"levels": scored["levels"], "evaluation": scored, "settings": settings, "history": []}
    diagnostics = dict(scored.get("curves", {}))
    if diagnostics:
        diagnostics["raw_distributions"] = diagnostics["distributions"]
        diagnostics["reliability"] = {"after": diagnostics["reliability"]}
    return Entry(name, [run], [diagnostics])


class Lacking(KeyError):
    """An entry that a result file lacks, as against a fault of the code that draws it."""


def _read(path: Path) -> Results:
    class Stored(dict[str, Any]):
        def __missing__(self, key: str) -> None:
            raise Lacking(path, key)

    return read_json(path, RESULTS_FORMAT, object_hook=Stored)


def entries_of_targets(run: Results, diagnostics: Results, prefix: str = "") -> list[Entry]:
    return [
        Entry(prefix + name, [each], [diagnostics["targets"][name]])
        for name, each in run["targets"].items()
    ]


def _entry(name: str, folders: list[Path], trials: list[Results]) -> Entry:
    runs, diagnostics = (
        [_read(each / file) for each in folders] for file in (RUN, "diagnostics.json")
    )
    return Entry(name, runs, diagnostics, trials)


def read_study(folder: Path) -> Results | None:
    return _read(folder / STUDY) if (folder / STUDY).is_file() else None


def entries_of_set(folder: Path, study: Results, name: str, prefix: str = "") -> list[Entry]:
    outcome = study["sets"][name]
    return [
        _entry(
            prefix + method,
            [
                folder / run["folder"]
                for run in study["runs"]
                if (run["dataset"], run["method"]) == (name, method)
            ],
            outcome["tuning"].get(method, {}).get("trials", []),
        )
        for method in outcome["summary"]
    ]


def sources_of(given: Iterable[Any]) -> list[Source]:
    """The results of each given folder, model or evaluation."""
    if not (found := list(map(_source_of, given))):
        raise RungError("Give a model, an evaluation, or the folder of a run or a study.")
    return found


def _source_of(given: Any) -> Source:
    if isinstance(given, Mapping):
        if "confusion" not in next(iter(given.get("targets", {"": given}).values())):
            raise RungError("Give the results of evaluate or score, or else the model itself.")
        return Evaluated("the labelled rows", dict(given))
    source: Source = given._run() if hasattr(given, "_run") else Path(given).expanduser()
    if isinstance(source, Path):
        settle(source)
        if EVALUATION.is_in(source):
            record = _read(source / EVALUATION.record)
            return Evaluated(record["name"], record["evaluation"], record["warnings"], source)
    return source


def read_entries(folders: list[Source]) -> list[Entry]:
    """An entry for each run, for each method of a study, and for each of a run's targets."""
    entries = []
    for entry in read_runs(folders):
        prefix = f"{entry.name}: " if len(folders) > 1 else ""
        if "targets" in entry.runs[0]:
            entries += entries_of_targets(entry.runs[0], entry.diagnostics[0], prefix)
        else:
            entries.append(entry)
    return entries


def _name_of(source: Source) -> str:
    if isinstance(source, tuple):
        return str(source[0]["method"])
    return source.resolve().name if isinstance(source, Path) else source.name


def read_runs(folders: list[Source]) -> list[Entry]:
    names = list(map(_name_of, folders))
    names = [
        f"{name} ({place})" if names.count(name) > 1 else name
        for place, name in enumerate(names, 1)
    ]
    entries = []
    for name, folder in zip(names, folders, strict=True):
        if isinstance(folder, Evaluated):
            entries += replace(folder, name=name).entries()
        elif not isinstance(folder, Path):
            entries.append(Entry(name, [folder[0]], [folder[1]]))
        elif study := read_study(folder):
            for each in study["sets"]:
                prefix = f"{name}: " if len(folders) > 1 else ""
                if len(study["sets"]) > 1:
                    prefix += f"{each}: "
                entries += entries_of_set(folder, study, each, prefix)
        elif (folder / RUN).is_file():
            entries.append(_entry(name, [folder], []))
        elif (folder / "model.json").is_file():
            raise RungError(
                f"{folder} holds a model alone, with no run to report. Score it with rung evaluate."
            )
        else:
            raise RungError(
                f"{folder} holds no finished run or study. Give the --out folder of rung fit or "
                "rung compare, or finish the work there with --resume."
            )
    return entries
