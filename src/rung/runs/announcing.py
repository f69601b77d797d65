"""Reading the data and making the plan, while telling the user what was found and chosen."""

from collections.abc import Sequence
from typing import Any

from rung._core.errors import by_owner, listing, warn
from rung._core.progress import say
from rung._settings import DataSettings, FitSettings, pick
from rung._settings.config import Layers
from rung.data.audit import Audit, audit_of
from rung.data.dataset import Dataset
from rung.data.earlier import earlier_forms
from rung.data.loading import read_datasets
from rung.learners.registry import NETWORK
from rung.linear.formula import parse_formula
from rung.planning import wording
from rung.planning.plan import Plan
from rung.planning.resolving import Request
from rung.planning.sides import sides_of
from rung.runs.identity import data_key

_ABOUT_COLUMNS = ("by", "per", "test_folds", "formula", "option", "probabilities", "score")


def require_known_methods(names: list[str]) -> None:
    for name in names:
        from rung.methods import lookup  # Only if there are any, since it imports torch.

        lookup(name)


def read_and_announce(
    data: Any, per_target: Sequence[dict[str, Any]], begun: list[dict[str, Any]]
) -> tuple[list[Dataset], list[Audit]]:
    """From each target's settings. `begun` has the identities of any work that is resumed."""
    settings = [pick(DataSettings, values) for values in per_target]
    about_columns = {name: per_target[0].get(name) for name in _ABOUT_COLUMNS}
    sides = sides_of(pick(FitSettings, about_columns))
    datasets = read_datasets(data, settings, sides)
    known = [identity.get("data") for identity in begun]
    if known and data_key(datasets) not in known:
        forms = earlier_forms(data, settings, sides)
        datasets = next((form for form in forms if data_key(form) in known), datasets)
    datasets[0].require_images()
    audits = [
        audit_of(dataset, values) for dataset, values in zip(datasets, per_target, strict=True)
    ]
    for audit in audits:
        opening = f"For {audit.target!r}, read" if audits[1:] else "Read"
        scale = f"Scale, from {audit.order_from}: {listing(audit.levels, 24)}"
        say(f"{opening} {audit.rows_text()}. {scale}")
    for note in by_owner({audit.target: audit.notes for audit in audits}):
        say(note)
    for message in by_owner({audit.target: audit.warnings for audit in audits}):
        warn(message)
    return datasets, audits


def resolve_and_announce(dataset: Dataset, layers: Layers, begun: dict[str, Any]) -> Plan:
    request = Request(dataset, pick(FitSettings, layers.values())).as_begun(begun)
    request = request.with_learners_named_as_method()
    if layers.named_methods():  # Settings per method are about the network.
        request = request.filled(learner=(NETWORK,))
    is_network_by_method = request.given.method and not request.given.learner
    if request.leaves_learners_open:
        learners, reason, _ = request.default
        say(f"For {reason}, Rung chooses {listing(learners)}. --learner overrides that.")
        request = request.changed(learner=learners)
    plan = request.plan()
    if NETWORK in plan.learners:
        # Now that the method is known, a preset or a file may have settings for it.
        values = layers.values(plan.settings.method, dataset.known_set)
        values |= {"method": plan.settings.method, "learner": request.given.learner}
        request = Request(dataset, pick(FitSettings, values)).as_begun(begun)
        plan = request.plan()
    if unused := request.unused_flags(plan):
        warn(wording.unused_warning(unused, plan))
    if is_network_by_method and dataset.schema.sole_image and plan.settings.tune == "frozen":
        say(
            "--method asks for the network alone. To keep the default blend and change the head "
            f"of its patches, pass --option method={plan.settings.method} instead."
        )
    is_frozen_network = not request.given.learner and plan.settings.tune == "frozen"
    if is_frozen_network and dataset.schema.sole_image and plan.settings.effort == "best":
        say(
            "A flag about networks asks for the network alone, so --effort best fine-tunes "
            "nothing. Leave that flag out, and set the epochs with --option tuning_epochs=N."
        )
    if plan.settings.formula is not None:
        for note in parse_formula(plan.settings.formula).notes:
            warn(note)
    say(f"Recipe: {wording.recipe_text(plan)}")
    return plan
