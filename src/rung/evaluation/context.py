"""What a reader needs beside the scores: a baseline, and the curves of the figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rung._core.results import Evaluation, Level
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.diagnostics import mean_distributions, reliability, remaining_error
from rung.metrics.confusion import GRADE_METRICS


def baseline_of(seen: Observations, scored: Scored, levels: Sequence[Level]) -> dict[str, Any]:
    """The scores of always giving the median level of the rows that were seen."""
    reached = seen.level_weights().cumsum()
    median = int(reached.searchsorted(reached[-1] / 2))
    always = Scored.of_grades(scored.observations, np.full(len(scored), median))
    return {"level": levels[median], "metrics": {x: always.metric(x) for x in GRADE_METRICS}}


def add_context(result: Evaluation, scored: Scored, levels: Sequence[Level]) -> None:
    result["baseline"] = baseline_of(scored.observations, scored, levels)
    if scored.has_probs:
        result["curves"] = {
            "distributions": mean_distributions(scored),
            "reliability": reliability(scored),
            "remaining_error": remaining_error(scored),
        }
