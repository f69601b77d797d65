"""Reading the data and making the plan, while telling the user what was found and chosen."""

from typing import Any

from rung._core.errors import listing, warn
from rung._core.progress import say
from rung._settings import DataSettings, FitSettings, pick
from rung._settings.config import Layers
from rung.data.audit import Audit, audit_of
from rung.data.dataset import Dataset
from rung.data.earlier import earlier_forms
from rung.data.loading import read_dataset
from rung.learners.registry import NETWORK
from rung.planning import wording
from rung.planning.plan import Plan
from rung.planning.resolving import Request


def require_known_methods(names: list[str]) -> None:
    for name in names:
        from rung.methods import lookup  # Only if there are any, since it imports torch.

        lookup(name)


def about_columns(values: dict[str, Any]) -> FitSettings:
    """The settings of a fit that name columns, and so must be known as the data is read."""
    names = ("by", "per", "test_folds", "formula", "option")
    return pick(FitSettings, {name: values.get(name) for name in names})


def read_and_announce(
    data: Any, values: dict[str, Any], begun: list[dict[str, Any]]
) -> tuple[Dataset, Audit]:
    """`begun` has the identities of the data sets of any work that is being resumed."""
    settings = pick(DataSettings, values)
    dataset = read_dataset(data, settings, about_columns(values))
    known = [each.get("data") for each in begun]
    if known and dataset.fingerprint not in known:
        forms = earlier_forms(dataset, data, settings)
        dataset = next((each for each in forms if each.fingerprint in known), dataset)
    dataset.require_images()
    audit = audit_of(dataset, [name for name, each in values.items() if each is not None])
    say(f"Read {audit.rows_text()}. Scale, from {audit.order_from}: {listing(audit.levels, 24)}")
    for note in audit.notes:
        say(note)
    for message in audit.warnings:
        warn(message)
    return dataset, audit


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
    say(f"Recipe: {wording.recipe_text(plan)}")
    return plan
