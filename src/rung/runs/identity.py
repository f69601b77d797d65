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
    if changes := _changes(before, jsonable(now)):
        raise RungError(
            f"Cannot resume {folder}, since this differs from its start: {listing(changes, 5)}. "
            "Restore that, or start again with --overwrite."
        )


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = []
    for name in {**before, **now}:
        old, new = before.get(name), now.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            changes += _changes(old, new)
        elif old != new:
            changes.append("the data" if name == "data" else f"{name} ({old} then, {new} now)")
    return list(dict.fromkeys(changes))
