"""What `evaluate` and `score` add for a report, and the folder of their `--out`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rung._core.errors import collecting_warnings, require, warn
from rung._core.results import Evaluation, Level
from rung._disk.files import RESULTS_FORMAT
from rung._disk.guard import about_to_replace
from rung._disk.products import REPORT
from rung._disk.small_results import EVALUATION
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
    """The baseline, and the curves of the figures."""
    result["baseline"] = baseline_of(scored.observations, scored, levels)
    if scored.has_probs:
        result["curves"] = {
            "distributions": mean_distributions(scored),
            "reliability": reliability(scored),
            "remaining_error": remaining_error(scored),
        }


def reported(
    evaluate: Callable[[], Evaluation], data: Any, out: str | Path | None, overwrite: bool
) -> Evaluation:
    if out is None:
        return evaluate()
    require("jinja2", "matplotlib", "sklearn")
    from rung.report._page import page_of
    from rung.report.results import Evaluated

    folder = Path(out).expanduser()
    EVALUATION.require_room(folder, overwrite)
    with about_to_replace(EVALUATION.files_in(folder)), collecting_warnings() as warnings:
        result = evaluate()
    for message in warnings:
        warn(message)
    name = Path(data).resolve().name if isinstance(data, str | Path) else "DataFrame"
    record = {
        "format_version": RESULTS_FORMAT,
        "name": name,
        "warnings": warnings,
        "evaluation": result,
    }
    page = page_of([Evaluated(name, dict(result), warnings)], examples=True)[0]
    EVALUATION.write(folder, record, {REPORT: page})
    return result
