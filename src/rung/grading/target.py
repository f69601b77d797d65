"""One thing that a model grades. A model has a tuple of them, and most have a tuple of one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from rung._settings import FitSettings
from rung.decisions.decider import Decider
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves
from rung.grading.description import Description
from rung.review.drift import Reference
from rung.scales.scale import Scale


@dataclass(frozen=True)
class Target:
    """A scale and its Decider, with what was kept of its held-out rows."""

    description: Description
    curves: OperatingCurves | None = None  # A model of format 1 lacks it until it is calibrated.
    doubts: DoubtCurves | None = None  # One of format 2 lacks these two likewise.
    reference: Reference | None = None

    @property
    def name(self) -> str:
        return self.description.columns.target

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.description.levels)

    @property
    def decider(self) -> Decider:
        return self.description.decisions

    @property
    def settings(self) -> FitSettings:
        return self.description.settings

    def described_with(self, **fields: Any) -> Self:
        return replace(self, description=self.description.model_copy(update=fields))

    def with_decider(self, decider: Decider, **settings: Any) -> Self:
        return self.described_with(decisions=decider, settings=self.settings.changed(**settings))
