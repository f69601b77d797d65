"""A pickled model holds the saved format, so that every later release opens it."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load

from rung._core.jsonable import jsonable
from rung._disk.files import require_readable_format
from rung.grading.graph import Graph
from rung.grading.parts import OneTarget, Parts
from rung.learners import registry
from rung.storage import old_pickles
from rung.storage.contents import (
    FORMAT_VERSION,
    as_safetensors,
    content_of,
    described_by,
    packed,
    unpacked,
)
from rung.storage.folder import deserialised, serialised
from rung.storage.graph_file import graph_of
from rung.storage.migrations import current_content

_PLACE = Path("this pickle")  # For messages.


def state_of(parts: Parts) -> dict[str, Any]:
    if isinstance(parts.predictor, Graph):
        return _state_of_exported(parts, parts.predictor)
    content, weights = serialised(parts)
    description = parts.shared
    learners = {name: registry.lookup(name) for name in description.learners}
    methods = {}
    if method := description.settings.method:
        from rung.methods import lookup  # Only for a network, since it imports torch.

        methods[method] = lookup(method)
    return {
        "content": content,
        "weights": weights,
        # A user's own class goes by name, as it does in any pickle, and is registered again.
        "own_learners": _not_rungs(learners),
        "own_methods": _not_rungs(methods),
    }


def _state_of_exported(parts: Parts, graph: Graph) -> dict[str, Any]:
    """Not just its file, since the model may have been given another rule."""
    return {
        "content": jsonable(content_of(parts)),
        "weights": packed(parts, {"one_peak": np.array(graph.has_one_peak)}),
        "graph": graph.content,
    }


def fingerprint(parts: Parts) -> str:
    """A hash of all that decides the predictions."""
    predictor = parts.predictor
    if isinstance(predictor, OneTarget):
        predictor = predictor.whole
    content = jsonable(content_of(parts))
    for fields in (content, *content.get("targets", ())):
        fields.pop("versions", None)
    digest = sha256(json.dumps(content).encode())
    is_exported = isinstance(predictor, Graph)
    digest.update(packed(parts, {} if is_exported else predictor.stored()))
    digest.update(getattr(predictor, "content", b""))
    return digest.hexdigest()


def _not_rungs(classes: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in classes.items() if not each.__module__.startswith("rung.")}


def state_of_old_pickle(attributes: dict[str, Any]) -> dict[str, Any]:
    content, arrays = old_pickles.saved_model_in(attributes)
    weights = as_safetensors(arrays)
    return old_pickles.run_in(attributes) | {
        "content": content | {"weights_sha256": sha256(weights).hexdigest()},
        "weights": weights,
        "own_learners": {},
        "own_methods": {},
    }


def parts_of(state: dict[str, Any], accelerator: str = "auto") -> Parts:
    require_readable_format(_PLACE, state["content"], FORMAT_VERSION)
    if "graph" in state:
        described = described_by(current_content(state["content"]), _PLACE)
        stored = load(state["weights"])
        return unpacked(described, graph_of(state["graph"], described, stored), stored)
    registry.LEARNERS.update(state["own_learners"])
    for name, method in state["own_methods"].items():
        from rung.methods import adopt  # Only if there are any, since it imports torch.

        adopt(name, method)
    return deserialised(state["content"], state["weights"], _PLACE, accelerator)
