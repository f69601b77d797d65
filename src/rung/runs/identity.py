"""What decides a run's result. It names the run, and tells whether `--resume` is the same work."""

import hashlib
import json
from pathlib import Path
from typing import Any

from rung._core.errors import RungError, listing
from rung._disk.files import jsonable
from rung._identity import identifying
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.learners.recipe import leaves_learners_open
from rung.learners.registry import NETWORK


def identity_of(dataset: Dataset, settings: FitSettings) -> dict[str, Any]:
    """The split follows from the data and the settings."""
    return {"data": dataset.fingerprint, "settings": identifying(settings)}


def as_begun(dataset: Dataset, given: FitSettings, begun: dict[str, Any]) -> FitSettings:
    """For `--resume`: the choices made at the start, which an older release may have made."""
    if begun and leaves_learners_open(dataset, given):
        given = given.changed(learner=tuple(begun.get("learner") or [NETWORK]))
    if begun.get("accelerator") in ("cuda", "mps"):  # 1.0 made other choices there.
        if given.accelerator == "auto" and dataset.schema.kind == "table":
            given = given.changed(accelerator=begun["accelerator"])
        if begun.get("tune") == "full":
            given = given.filled(**{name: begun[name] for name in ("tune", "batch_size", "epochs")})
    if begun.get("optimize") == given.optimize and not given.costs:
        return given.filled(rule=begun.get("rule"))
    return given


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
