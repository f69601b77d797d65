"""The tables that the terminal, the report and a study's files all show."""

from collections.abc import Collection, Iterable
from typing import Any

from rung._core.errors import listing
from rung._disk.products import AVERAGE
from rung.metrics.confusion import HIGHER_IS_BETTER, as_loss
from rung.report.tables.formats import Cell, Table

# The JSON of a run, a study, or a part of one. `_core/results.py` has their keys.
Results = dict[str, Any]

METRICS = {
    "mae": ("MAE", "How many levels off a prediction is, on average."),
    "amae": ("AMAE", "MAE with every true level weighted alike, so rare levels count in full."),
    "auoc": ("A_UOC", "Errors and their size on a scale of 0 to 1, every level weighted alike."),
    "qwk": ("QWK", "Agreement beyond chance, with far misses counting most. 1 is perfect."),
    "kendall_tau_b": (
        "Tau-b",
        "How well predictions put rows in order. 1 is perfect, 0 is chance.",
    ),
    "linear_kappa": ("Linear kappa", "Agreement beyond chance, with a miss counted by its size."),
    "kappa": ("Kappa", "Agreement beyond chance, with all misses alike."),
    "spearman_rho": ("Spearman's rho", "The correlation of the ranks."),
    "balanced_accuracy": (
        "Bal. acc.",
        "The share graded exactly right, averaged over true levels.",
    ),
    "accuracy": ("Accuracy", "The share graded exactly right."),
    "off_by_one": ("Within one", "The share that is right or one level off."),
    "rmse": ("RMSE", "Like MAE, with large errors weighing more."),
    "mmae": ("MMAE", "The MAE of the level that fares worst."),
    "rps": ("RPS", "The error of the whole predicted distribution, mindful of the order."),
    "nll": ("NLL", "Surprise at the true level. Confident mistakes cost most."),
    "ece": ("ECE", "The gap between confidence and accuracy."),
    "unimodal_share": ("One peak", "The share of predicted distributions with a single peak."),
    "coverage": ("Coverage", "The share of intervals that hold the true level."),
    "width": ("Width", "The number of levels in an interval, on average."),
}
IN_LEVELS = ("mae", "amae", "rmse", "mmae", "width")
_HEADLINE = ("mae", "amae", "auoc", "qwk", "kendall_tau_b", "balanced_accuracy", "accuracy")
_MARKS = "The best is in bold, and the second best in italics or underlined."


def metric_name(key: str) -> str:
    return METRICS[key][0]


def _heading(key: str) -> str:
    return metric_name(key) + (
        "" if key == "coverage" else " ↑" if key in HIGHER_IS_BETTER else " ↓"
    )


def heading_with_unit(key: str) -> str:
    name = metric_name(key)
    return _heading(key).replace(name, f"{name}, levels") if key in IN_LEVELS else _heading(key)


def unit_of(scored: Results) -> str:
    if scored.get("per"):
        return "cases"
    return "ratings" if scored.get("raters") else "rows"


def number(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None else format(value, form)


def span(interval: list[float | None] | None, form: str = ".3f") -> str:
    return (
        ""
        if not interval or None in interval
        else " to ".join(number(end, form) for end in interval)
    )


def headline(first: str) -> list[str]:
    return list(dict.fromkeys([first, *_HEADLINE]))


def _cells(*texts: object) -> list[Cell]:
    return [Cell(str(text)) for text in texts]


def metrics_table(
    scored: Results,
    title: str,
    keys: Collection[str] = METRICS,
    baseline: Results | None = None,
    explained: bool = False,
    as_given: Results | None = None,
) -> Table:
    rows = []
    for key in (key for key in keys if key in scored["metrics"]):
        row = [
            heading_with_unit(key),
            number(scored["metrics"][key]),
            span(scored["intervals"].get(key)),
        ]
        others = (each for each in (as_given, baseline and baseline["metrics"]) if each)
        row += [number(each[key]) if key in each else "" for each in others]
        rows.append(_cells(*row, *([METRICS[key][1]] if explained else [])))
    header = [
        "Metric",
        "Model",
        "95% interval",
        *(["As it came"] if as_given else []),
        *(["Baseline"] if baseline else []),
        *(["How to read it"] if explained else []),
    ]
    notes = (
        [f"The baseline always predicts the median level, {baseline['level']}."] if baseline else []
    )
    if as_given:
        grade = "most probable level" if "rps" in as_given else "rounded score"
        notes.append(f"As it came, a grade is the {grade}.")
    left_out = {
        key: why for key, why in scored.get("intervals_left_out", {}).items() if key in keys
    }
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(metric_name(key) for key in left_out if left_out[key] == reason)
        notes.append(f"No interval for {names}: {reason}.")
    return Table(title, header, rows, " ".join(notes))


def headline_keys(run: Results) -> list[str]:
    """A calibration is there for the probabilities' sake."""
    of_probabilities = ["rps", "nll", "ece"] if run["method"] == "outputs" else []
    return [*headline(run["settings"]["optimize"]), *of_probabilities, "coverage", "width"]


def headline_table(run: Results) -> Table:
    scored = run["evaluation"]
    rows = f"{scored['rows']} {run['scored_on']}"
    title = f"{model_name(run)} with the {run['rule']} rule, on {rows} {unit_of(scored)}"
    keys = headline_keys(run)
    return metrics_table(scored, title, keys, run["baseline"], as_given=run.get("as_given"))


def unrounded_scores(scored: Results) -> list[str]:
    if not (own := scored.get("unrounded")):
        return []
    return [
        "Predictions are rounded to the nearest level. Unrounded, and in the labels' own units, "
        f"their MAE is {number(own['mae'])}, their RMSE {number(own['rmse'])} and Spearman's rho "
        f"{number(own['spearman_rho'])}."
    ]


def targets_table(run: Results) -> Table:
    keys, rows = ("mae", "amae", "qwk", "accuracy"), []
    for name, each in run["targets"].items():
        scored = each["evaluation"]
        rows.append(
            _cells(
                name,
                f"{scored['rows']} {each['scored_on']}",
                *(number(scored["metrics"][key]) for key in keys),
                number(each["baseline"]["metrics"]["mae"]),
            )
        )
    header = ["Target", "Rows", *map(heading_with_unit, keys), "Baseline MAE"]
    return Table("Each target", header, rows, "The baseline always predicts the median level.")


def duplicates_tables(data: Results) -> list[Table]:
    """The sets of duplicates whose labels differ, if there are any."""
    sets = [each for each in data["duplicates"]["members"] if len({x["label"] for x in each}) > 1]
    rows = [
        _cells(*(listing(one[field] for one in members) for field in ("id", "label")))
        for members in sets
    ]
    count = data["duplicates"]["conflicting"]
    note = (
        f"{len(rows)} of {count} sets. Rows without an identifier count from 1, below the header."
    )
    title = "Duplicates with conflicting labels"
    return [Table(title, ["Which", "Labels"], rows, note)] if rows else []


def learners_table(run: Results) -> Table:
    keys = headline(run["settings"]["optimize"])[:3]
    members = {**run["learners"], "the blend": {"weight": 1, "valid": run["valid"]}}
    rows = [
        _cells(name, f"{each['weight']:.0%}", *(number(each["valid"][key]) for key in keys))
        for name, each in members.items()
    ]
    note = (
        "On validation rows, which also set the weights, so the blend's row is a little "
        "flattering. The weights suit the probabilities, so by another metric a member may lead."
    )
    if tuned := members.get("tuned"):
        note += (
            " The row of tuned is that of one copy. Where it has two, new images do better."
            if tuned["weight"]
            else " Fine-tuning did not help here, so the model does without it."
        )
    return Table("Learners in the blend", ["Learner", "Weight", *map(_heading, keys)], rows, note)


def inputs_tables(run: Results) -> list[Table]:
    if not (inputs := run.get("inputs")):
        return []
    key = next(iter(inputs["all"]))  # The metric of --optimize, or "cost" under --costs.
    name, whole = metric_name(key) if key in METRICS else "Cost", inputs["all"][key]
    rows = []
    for each, scores in inputs["each"].items():
        alone, without = (scores[part][key] for part in ("alone", "without"))
        gain = as_loss(key, without) - as_loss(key, whole)
        rows.append(_cells(each, number(alone), number(without), number(gain, "+.3f")))
    note = (
        f"On validation rows, with a quicker blend than the model's, under which all inputs have "
        f"{name} {number(whole)}. A gain near 0 means that the others already say as much."
    )
    return [
        Table("What each input adds", ["Input", f"{name} alone", "Without it", "Gain"], rows, note)
    ]


def is_blend(run: Results) -> bool:
    return len(run.get("learners", ())) > 1


def model_name(run: Results) -> str:
    return f"A blend of {len(run['learners'])} learners" if is_blend(run) else str(run["method"])


def with_span(entry: Results, name: str) -> str:
    ends = span(entry[f"{name}_interval"], ".2f")
    return number(entry[name], ".2f") + (f" ({ends})" if ends else "")


def grades_table(scored: Results) -> Table:
    extra = [name for name in ("coverage", "width") if name in scored["grades"][0]]
    rows = [
        _cells(
            each["level"],
            each["rows"],
            with_span(each, "recall"),
            *(number(each[name], ".2f") for name in extra),
        )
        for each in scored["grades"]
    ]
    note = "Recall is the share of a true level graded exactly right, with its 95% interval."
    return Table(
        "Each level",
        ["Level", unit_of(scored).capitalize(), "Recall", *map(metric_name, extra)],
        rows,
        note,
    )


def cuts_table(scored: Results) -> Table:
    extra = ["auc"] if "auc" in scored["cuts"][0] else []
    rows = [
        _cells(
            each["at_least"],
            with_span(each, "sensitivity"),
            with_span(each, "specificity"),
            *(number(each[name]) for name in extra),
        )
        for each in scored["cuts"]
    ]
    note = (
        "Sensitivity is the share of such rows that are caught, and specificity the share of the "
        "others that are cleared, by the grade alone. A referral has a threshold of its own."
    )
    return Table(
        "Screening for a level or higher",
        ["At least", "Sensitivity", "Specificity", *map(str.upper, extra)],
        rows,
        note,
    )


def counts_table(audit: Results) -> Table:
    splits = audit["splits"] if len(audit["splits"]) > 1 else {}
    rows = [
        _cells(
            level, count, f"{count / audit['rows']:.1%}", *(each[index] for each in splits.values())
        )
        for index, (level, count) in enumerate(zip(audit["levels"], audit["counts"], strict=True))
    ]
    return Table(
        "Levels, lowest first", ["Level", "Rows", "Share", *map(str.capitalize, splits)], rows
    )


def imbalance_table(sets: dict[str, Results]) -> Table:
    rows = [
        _cells(
            name,
            audit["rows"],
            *(number(audit["imbalance"][key]) for key in ("ir", "min_max", "entropy")),
        )
        for name, audit in sets.items()
    ]
    note = "All three measures are 1 for even levels. A ratio above 1.5 is highly imbalanced."
    return Table(
        "Imbalance",
        ["Data", "Rows", "Imbalance ratio", "Min / max", "Entropy"],
        rows,
        note,
    )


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
    rows = [list(row) for row in zip(_cells(*names), *columns.values(), strict=True)]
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
        columns[_heading(key)] = _ranked(key, values, texts, [None] * len(runs))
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
                _heading(key): _column(summary, "test", key)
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
