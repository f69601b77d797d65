"""What decides a run's result. It names the run, and tells whether `--resume` is the same work."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rung._core.errors import RungError, listing
from rung._core.jsonable import jsonable
from rung._identity import identifying
from rung.data.dataset import Dataset
from rung.planning.plan import Plan


def identity_of(dataset: Dataset, plan: Plan) -> dict[str, Any]:
    """The split follows from the data and the settings."""
    return {"data": dataset.fingerprint, "settings": identifying(plan.settings)}


def data_key(datasets: Sequence[Dataset]) -> str:
    """What an identity has of the data sets of a run's targets."""
    if len(datasets) == 1:
        return datasets[0].fingerprint
    return key_of({dataset.schema.target: dataset.fingerprint for dataset in datasets})


def key_of(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(jsonable(identity), sort_keys=True).encode()).hexdigest()[:16]


def require_same(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    now = jsonable(now)
    if "sets" in before and "sets" in now:
        now = _without_further_runs(now, before)
    if changes := _changes(before, now):
        raise RungError(
            f"Cannot resume {folder}, since this differs from its start: {listing(changes, 5)}. "
            "Restore that, or start again with --overwrite."
        )


def _without_further_runs(study: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """A study may gain methods. It may gain seeds too, unless its tuning rests on them."""
    sets = {}
    for name, each in study["sets"].items():
        begun = before["sets"].get(name, each)["settings"]
        settings = {method: own for method, own in each["settings"].items() if method in begun}
        sets[name] = each | {"settings": settings}
    seeds = study["seeds"] if before["trials"] else min(study["seeds"], before["seeds"])
    return study | {"methods": before["methods"], "seeds": seeds, "sets": sets}


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = []
    for name in {**before, **now}:
        old, new = before.get(name), now.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            changes += _changes(old, new)
        elif isinstance(old, dict) and name not in now:
            changes.append(f"{name} is left out")
        elif isinstance(new, dict) and name not in before:
            changes.append(f"{name} is new")
        elif old != new:
            changes.append("the data" if name == "data" else f"{name} ({old} then, {new} now)")
    return list(dict.fromkeys(changes))
