"""What one run is to do, with no choice left open."""

from dataclasses import dataclass
from typing import Any, Self

from rung.data.dataset import Dataset
from rung.decisions.any_referral import Condition, condition_of
from rung.model.promises import Promises
from rung.planning.plan import Plan
from rung.runs.identity import data_key, identity_of


@dataclass(frozen=True)
class RunSpec:
    datasets: tuple[Dataset, ...]  # For each target. All have the same rows and inputs.
    plans: tuple[Plan, ...]
    # The referral is of the model as a whole, so the plans of several targets have none.
    condition: Condition | None
    sensitivity: float | None
    prevalence: float | None

    @classmethod
    def of(cls, dataset: Dataset, plan: Plan) -> Self:
        """For one target."""
        settings = plan.settings
        scales = {dataset.schema.target: dataset.scale}
        condition = None if settings.refer is None else condition_of(settings.refer, scales)
        return cls(
            (shown(dataset, plan),), (plan,), condition, settings.sensitivity, settings.prevalence
        )

    @property
    def names(self) -> list[str]:
        return [dataset.schema.target for dataset in self.datasets]

    @property
    def promises(self) -> Promises:
        shared = self.plans[0].settings
        return Promises(
            self.condition,
            self.sensitivity,
            shared.hand_over,
            shared.coverage,
            shared.coverage_per_level,
        )

    @property
    def identity(self) -> dict[str, Any]:
        by_target = list(map(identity_of, self.datasets, self.plans))
        if len(by_target) == 1:
            return by_target[0]
        pairs = zip(self.names, by_target, strict=True)
        settings: dict[str, Any] = {"targets": {name: own["settings"] for name, own in pairs}}
        if self.condition:
            settings["condition"] = self.condition.text
            settings["sensitivity"] = self.sensitivity
            settings["prevalence"] = self.prevalence
        return {"data": data_key(self.datasets), "settings": settings}


def shown(dataset: Dataset, plan: Plan) -> Dataset:
    """With `--no-examples`, nothing that is trained on it learns to spell a name."""
    return dataset if plan.settings.examples else dataset.without_names()
