"""What Rung says of a plan, and the names by which users ask for one."""

import sys
from typing import Any

from rung._core.errors import listing
from rung._settings import FitSettings
from rung.learners import registry
from rung.planning.plan import Plan

_ANNOUNCED = (
    *("method", "encoder", "tune", "layers", "image_size", "augment", "folds", "epochs", "lr"),
    *("batch_size", "rule", "accelerator", "precision"),
)
_OF_TRAINING = {"--tune", "--epochs", "--patience", "--lr", "--batch-size", "--weight-decay"}


def learners_in(name: str) -> tuple[str, ...]:
    """The learners that a name such as `ridge+forest:trees=50` means; none for a method's name.

    A user's own method keeps its name, even that of a learner.
    """
    parts = tuple(name.split(":")[0].split("+"))
    own_methods = sys.modules["rung.methods"].names() if "rung.methods" in sys.modules else []
    is_learner = bool(parts[0]) and parts[0] not in own_methods and parts[0] in registry.names()
    return parts if len(parts) > 1 or is_learner else ()


def options_in(name: str) -> dict[str, Any]:
    """The options that follow the colons in a name such as `exp-mse:power=1`."""
    return FitSettings.of({"option": name.split(":")[1:]}).option


def recipe_text(plan: Plan, shows_method: bool = True) -> str:
    used = plan.used_settings() if shows_method else plan.used_settings() - {"method"}
    if registry.TUNED in plan.learners:
        used -= {"tune"}  # The other learners' encoder is frozen, but not its own.
    values = {name: getattr(plan.settings, name) for name in _ANNOUNCED if name in used}
    items = [
        f"{name.replace('_', ' ')} {each}" for name, each in values.items() if each is not None
    ]
    bases = [
        f"{each.columns.inputs[0].name!r} by {each.settings.encoder}" for each in plan.base_models
    ]
    return "; ".join([", ".join([f"learner {'+'.join(plan.learners)}", *items]), *bases])


def unused_warning(flags: list[str], plan: Plan | None = None) -> str:
    verb = "has" if len(flags) == 1 else "have"
    text = f"{listing(flags, 20)} {verb} no effect on this kind of data and model."
    if plan and registry.NETWORK not in plan.learners and _OF_TRAINING & set(flags):
        text += " Only --learner network is trained that way. Other learners take --option."
    return text
