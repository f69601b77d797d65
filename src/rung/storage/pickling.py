"""A pickled model holds the saved format, so that every later release opens it."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from rung._disk.files import require_readable_format
from rung.grading.parts import Parts
from rung.learners import registry
from rung.storage import old_pickles
from rung.storage.contents import FORMAT_VERSION, as_safetensors
from rung.storage.folder import deserialised, serialised

_PLACE = Path("this pickle")  # For messages.


def state_of(parts: Parts) -> dict[str, Any]:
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


def parts_of(state: dict[str, Any]) -> Parts:
    require_readable_format(_PLACE, state["content"], FORMAT_VERSION)
    registry.LEARNERS.update(state["own_learners"])
    for name, method in state["own_methods"].items():
        from rung.methods import adopt  # Only if there are any, since it imports torch.

        adopt(name, method)
    return deserialised(state["content"], state["weights"], _PLACE, "auto")
