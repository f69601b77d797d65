"""Results for the terminal. Users' text is never read as markup."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from rung._core.errors import counted, listing
from rung._core.progress import say
from rung._core.text import printable
from rung._disk.files import to_json
from rung.report.tables.formats import Cell, Table

Results = dict[str, Any]
note = say
_MOST_DUPLICATES = 10
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def show(work: Callable[[], Any], as_json: bool, describe: Callable[[Results], None]) -> Results:
    with redirect_stdout(sys.stderr):  # Whatever a library prints is no result.
        results: Results = work()
    if as_json:
        print(to_json(results))
    else:
        describe(results)
    return results


class _Defused(io.TextIOBase):
    def write(self, text: str) -> int:
        return sys.stdout.write(_CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text))


def csv_output() -> Any:
    """Standard output. Unless that is a file, it spells out what a terminal would obey."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # Or Windows would change the line breaks within cells.
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            return sys.stdout
    return _Defused()


def records(predictions: Any) -> Results:
    from rung.grading.predictions import failed_rows

    return {
        "rows": len(predictions),
        "failed": failed_rows(predictions),
        "predictions": predictions.to_dict("records"),
    }


def line(text: str = "") -> None:
    print(printable(text))


def table(content: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    console = Console()
    # A file or a pipe keeps no styles, and need not fit a window.
    signs = {} if console.is_terminal else {"best": "** ", "second": "* "}
    console = console if console.is_terminal else Console(width=200)
    styles = {"best": "bold", "second": "underline", "": ""}
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(content.header):
        is_figure = index and name not in ("How to read it", "What was rated")
        grid.add_column(
            Text(printable(name)), justify="right" if is_figure else "left", overflow="fold"
        )
    for row in content.rows:
        grid.add_row(
            *(
                Text(signs.get(cell.mark, "") + printable(cell.text), styles[cell.mark])
                for cell in row
            )
        )
    line(f"\n{content.title}")
    console.print(grid)
    is_marked = any(cell.mark for row in content.rows for cell in row)
    if content.note:
        line(content.note + (" ** is best, * second." if signs and is_marked else ""))


def inspection(audit: Results) -> None:
    from rung.report.tables.overview import counts_table, imbalance_table

    line(
        f"{audit['name']}: {audit['rows']} labelled rows of {audit['kind']} input, "
        f"{audit['skipped']} skipped."
    )
    line(
        f"The labels are in {audit['target']!r}, and their order comes from {audit['order_from']}."
    )
    columns = [(name, kind, "used") for name, kind in audit["columns"].items()]
    columns += [(name, kind, "left out") for name, kind in audit["left_out"].items()]
    table(
        Table(
            "Columns", ["Name", "Type", "Role"], [[Cell(text) for text in row] for row in columns]
        )
    )
    table(counts_table(audit))
    table(imbalance_table({audit["name"]: audit}))
    repeats = audit["duplicates"]
    line(
        f"\nDuplicates: {counted(repeats['sets'], 'set')}"
        + (
            f", of which the first {_MOST_DUPLICATES}:"
            if repeats["sets"] > _MOST_DUPLICATES
            else ""
        )
    )
    for members in repeats["members"][:_MOST_DUPLICATES]:
        line(
            "  "
            + listing(
                (f"{each['id']} ({each['split']}, label {each['label']})" for each in members), 4
            )
        )
    for text in audit["notes"]:
        note(text)
    for text in audit["warnings"]:
        note(f"Warning: {text}")


def _by_target(results: Results, describe: Callable[[Results], None]) -> None:
    """Describe the results or, with several targets, each one's and then their referral."""
    from rung.report.tables import judging, screening

    if "targets" not in results:
        describe(results)
        return
    for name, own in results["targets"].items():
        line(f"\n== {name} ==")
        describe(own)
    if results.get("refer"):
        line("\n== All targets ==")
        referred = screening.referral_of_targets(results)
        for each in screening.referral_tables(referred, results.get("referral")):
            table(each)
        for each in judging.joint_subgroup_tables(results["refer"]):
            table(each)
        refer = results["refer"]
        for text in (*screening.missed_cases(refer), *judging.joint_comparison(refer)):
            line(text)


def evaluation(scored: Results, folder: Path | None) -> None:
    _by_target(scored, _evaluation)
    if folder:
        _places(folder, {"Report": "report.html"})


def _evaluation(scored: Results) -> None:
    from rung.report.tables import judging
    from rung.report.tables.overview import (
        cuts_table,
        grades_table,
        metrics_table,
        unrounded_scores,
    )
    from rung.report.tables.scores import unit_of

    title = f"{scored['rows']} {unit_of(scored)} scored, {scored['skipped']} skipped"
    table(metrics_table(scored, title, baseline=scored["baseline"]))
    for text in unrounded_scores(scored):
        line(text)
    table(grades_table(scored))
    table(cuts_table(scored))
    _screening(scored, None)
    if "against" in scored:
        for each in judging.comparison_tables(scored):
            table(each)
        line(f"\n{judging.comparison_verdict(scored)}")


def drift(found: Results) -> None:
    from rung.report.tables import judging

    for each in judging.drift_tables(found):
        table(each)
    line(f"\n{found['verdict']}")


def _screening(scored: Results, referral: Results | None) -> None:
    from rung.report.tables import judging, raters, screening

    for each in raters.model_tables(scored):
        table(each)
    for each in (*screening.referral_tables(scored, referral), *judging.subgroup_tables(scored)):
        table(each)
    texts = [*screening.faults(scored), *screening.review_share(scored)]
    if texts := [*texts, *raters.model_verdicts(scored), *judging.subgroup_verdicts(scored)]:
        line("\n" + "\n".join(texts))


def panel(found: Results, folder: Path | None) -> None:
    from rung.report.tables import raters

    table(raters.agreement_table(found))
    for each in (*raters.raters_tables(found, 20), *raters.pairs_tables(found, 28)):
        table(each)
    table(raters.doubtful_table(found, 5))
    line("\n" + "\n".join(raters.summary(found)))
    if folder:
        _places(folder, {"Consensus": "consensus.csv", "Report": "report.html"})
    else:
        line("With --out, every item's consensus and a report are written too.")


def report(runs: dict[str, Results], path: str, has_figures: bool) -> None:
    from rung.report.tables.nesting import comparison_tables

    for each in comparison_tables(runs):
        table(each)
        line()
    line(f"Wrote {path}")
    if has_figures:
        line(f"The figures are in {Path(path).with_suffix('')}-figures")


def calibration(result: Results) -> None:
    from rung.report.tables.screening import calibration_table

    _by_target(result, lambda own: table(calibration_table(own)))
    line(f"\nWrote the calibrated model to {result['out']}")


def run(results: Results, folder: Path) -> None:
    _by_target(results, _run)
    files = {"Predictions": "predictions.csv", "Suspects": "suspects.csv", "Report": "report.html"}
    _places(
        folder,
        {"Model": "model", **files, **({"Tables": "tables"} if results.get("tables") else {})},
    )


def _run(results: Results) -> None:
    from rung.report.tables import estimates
    from rung.report.tables.overview import headline_table, inputs_tables, is_blend, learners_table

    for each in (*inputs_tables(results), *estimates.main_tables(results)):
        table(each)
    if results["settings"].get("formula") and results["linear"]:
        for each in estimates.margins_tables(results["linear"]):
            table(each)
    if is_blend(results):
        table(learners_table(results))
    table(headline_table(results))
    for text in estimates.scored_groups(results):
        line(text)
    _screening(results["evaluation"], results.get("referral"))


def study(results: Results, folder: Path) -> None:
    from rung.report.tables.rankings import study_tables

    for name, tables in reversed(study_tables(results, most_metrics=4).items()):
        outcome = results["sets"].get(name) or results["average"]
        line(f"\n== {name} ==")
        for each in tables.values():
            table(each)
        line(f"\n{outcome['verdict']}\nThe winner on validation data is {outcome['winner']}.")
    if results["failed"]:
        line(f"Left out {counted(len(results['failed']), 'failed run')}. --resume tries again.")
    _places(
        folder, {"Model": "model", "Models": "models", "Tables": "tables", "Report": "report.html"}
    )


def _places(folder: Path, names: dict[str, str]) -> None:
    line()
    for title, name in names.items():
        if (folder / name).exists():
            line(f"{title + ':':13}{folder / name}")
