"""The folder that `evaluate` and `score` write with `--out`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rung._core.errors import collecting_warnings, require, warn
from rung._core.results import Evaluation
from rung._disk.files import RESULTS_FORMAT
from rung._disk.guard import about_to_replace
from rung._disk.products import REPORT
from rung._disk.small_results import EVALUATION
from rung.data.table_files import name_of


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
    name = name_of(data)
    record = {
        "format_version": RESULTS_FORMAT,
        "name": name,
        "warnings": warnings,
        "evaluation": result,
    }
    page = page_of([Evaluated(name, dict(result), warnings)], examples=True)[0]
    EVALUATION.write(folder, record, {REPORT: page})
    return result
