"""The tables that rank runs, or the methods of a study."""

from collections.abc import Iterable
from typing import Any

from rung._core.errors import listing
from rung._disk.products import AVERAGE
from rung.metrics.confusion import as_loss
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import (
    Results,
    heading,
    headline,
    metric_name,
    number,
    plain_cells,
    span,
)

_MARKS = "The best is in bold, and the second best in italics or underlined."


def _ranked(
    key: str, means: list[float | None], texts: list[str], sds: list[float | None]
) -> list[Cell]:
    """Values that print alike share a mark."""
    losses = [round(as_loss(key, mean), 3) for mean in means]
    places = sorted(set(losses) - {float("inf")}) if len(means) > 1 else []
    marks: dict[float, Any] = dict(zip(places, ("best", "second"), strict=False))
    return [
        Cell(text, marks.get(loss, ""), (("mean", mean), ("sd", sd), ("mark", marks.get(loss, ""))))
        for text, loss, mean, sd in zip(texts, losses, means, sds, strict=True)
    ]


def _column(summary: Results, part: str, key: str) -> list[Cell]:
    means, sds = ([each[part][key][name] for each in summary.values()] for name in ("mean", "sd"))
    texts = [
        number(mean) + ("" if sd is None else f" ± {sd:.3f}")
        for mean, sd in zip(means, sds, strict=True)
    ]
    return _ranked(key, means, texts, sds)


def _from_columns(
    title: str, first: str, names: Iterable[str], columns: dict[str, list[Cell]], note: str
) -> Table:
    rows = [list(row) for row in zip(plain_cells(*names), *columns.values(), strict=True)]
    return Table(title, [first, *columns], rows, note, _MARKS)


def runs_table(runs: dict[str, Results], metric: str) -> Table:
    columns = {}
    for key in headline(metric):
        values = [run["evaluation"]["metrics"][key] for run in runs.values()]
        spans = [
            span(run["evaluation"]["intervals"].get(key), ".2f") if key == metric else ""
            for run in runs.values()
        ]
        texts = [
            number(value) + (f" ({ends})" if ends else "")
            for value, ends in zip(values, spans, strict=True)
        ]
        columns[heading(key)] = _ranked(key, values, texts, [None] * len(runs))
    return _from_columns(
        "Held-out results", "Run", runs, columns, "Brackets hold the 95% interval."
    )


def study_tables(study: Results, most_metrics: int | None = None) -> dict[str, dict[str, Table]]:
    """A study's tables, by data set and then by kind."""
    outcomes = {**({AVERAGE: study["average"]} if study["average"] else {}), **study["sets"]}
    return {
        name: _outcome_tables(study, outcome, most_metrics) for name, outcome in outcomes.items()
    }


def _rules_used(runs: list[Results]) -> str:
    rules = list(dict.fromkeys(run["rule"] for run in runs))
    if len(rules) == 1:
        return f"The rule is {rules[0]}."
    uses = []
    for rule in rules:
        methods = dict.fromkeys(run["method"] for run in runs if run["rule"] == rule)
        uses.append(f"{rule} for {listing(methods, 20)}")
    return f"The rule is {'; '.join(uses)}."


def _outcome_tables(study: Results, outcome: Results, most_metrics: int | None) -> dict[str, Table]:
    metric, reference = study["optimize"], study["reference"]
    summary = dict(
        sorted(
            outcome["summary"].items(),
            key=lambda each: as_loss(metric, each[1]["test"][metric]["mean"]),
        )
    )
    has_seeds = study["seeds"] > 1
    spread = "Mean ± standard deviation over seeds." if has_seeds else "One seed."
    tables = {
        "results": _from_columns(
            "Test results, best first",
            "Method",
            summary,
            {
                heading(key): _column(summary, "test", key)
                for key in headline(metric)[:most_metrics]
            },
            f"{spread} {_rules_used(study['runs'])}",
        ),
        "rules": _from_columns(
            f"{metric_name(metric)} by decision rule",
            "Method",
            summary,
            {
                title: _column(summary, part, metric)
                for part, title in (
                    ("plain", "Test, plain rule"),
                    ("matched", "Test, matched rule"),
                    ("valid", "Validation"),
                )
            },
            "The plain rule takes the most probable level, uncalibrated. The matched rule suits "
            "the metric. Validation picks the winner.",
        ),
    }
    rows = [
        [
            Cell(name),
            Cell(number(each["difference"], "+.3f"), parts=(("", each["difference"]),)),
            Cell(
                span(each["interval"], "+.3f"),
                parts=tuple(zip(("low", "high"), each["interval"], strict=True)),
            ),
            Cell(each["finding"]),
        ]
        for name in summary
        if (each := outcome["differences"].get(name))
    ]
    if rows:
        luck = "the test rows and the seeds" if has_seeds else "the test rows alone"
        note = (
            f"Intervals reflect {luck}, and hold all together 95 times in 100. One that spans 0 "
            "is unclear."
        )
        tables["differences"] = Table(
            f"Difference from {reference} in test {metric_name(metric)}",
            ["Method", "Difference", "Interval", "Finding"],
            rows,
            note,
        )
    return tables
