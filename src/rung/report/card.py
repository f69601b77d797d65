"""What a notebook shows of a model."""

from html import escape
from typing import Any

from rung._core import notebook
from rung.report.results import Results, sources_of
from rung.report.tables import estimates, judging, overview, raters, screening
from rung.report.tables.formats import Table


def card(title: str, results: Results | None) -> str:
    shown, lines = [], []
    if results and "evaluation" in results:
        scored = results["evaluation"]
        shown = [
            overview.headline_table(results),
            *screening.referral_tables(scored, results.get("referral")),
        ]
        shown += [*overview.inputs_tables(results), *estimates.main_tables(results)[:1]]
        shown += estimates.random_tables(results.get("linear") or {})
        shown += [*raters.model_tables(scored), *judging.subgroup_tables(scored)]
        lines = [*screening.faults(scored), *screening.review_share(scored)]
        lines += [*judging.subgroup_verdicts(scored), *estimates.scored_groups(results)]
    elif results and "targets" in results:
        shown = [overview.targets_table(results)] if "identity" in results else []
        referred = screening.referral_of_targets(results)
        shown += screening.referral_tables(referred, results["referral"])
    elif results:
        shown = [screening.calibration_table(results)]
    texts = (f"<p>{escape(line)}</p>" for line in lines)
    return "\n".join(
        [
            f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(title)}</code>',
            *map(_html, shown),
            *texts,
            "</div>",
        ]
    )


def _html(table: Table) -> str:
    header = "".join(f"<th>{escape(name)}</th>" for name in table.header)
    rows = ("".join(f"<td>{escape(cell.text)}</td>" for cell in row) for row in table.rows)
    return (
        f"<p><b>{escape(table.title)}</b></p><table><thead><tr>{header}</tr></thead><tbody>"
        f"{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"
        f"<p><small>{escape(table.whole_note)}</small></p>"
    )


def show_page(model: Any, examples: bool) -> None:
    """Show a model's report in a notebook, within a frame so that their styles keep apart."""
    from rung.report._page import page_of

    page, _ = page_of(sources_of([model]), examples)
    style = "width: 100%; height: 80vh; min-height: 600px; border: 0"
    notebook.show(
        f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(page)}"></iframe>',
        "The report",
    )
