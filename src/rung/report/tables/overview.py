"""The main tables of one run and its data, for the terminal and the report."""

from collections.abc import Collection

from rung._core.errors import listing
from rung.metrics.confusion import as_loss
from rung.report.tables.formats import Table
from rung.report.tables.scores import (
    METRICS,
    Results,
    heading,
    heading_with_unit,
    headline,
    metric_name,
    number,
    plain_cells,
    span,
    unit_of,
    with_span,
)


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
        rows.append(plain_cells(*row, *([METRICS[key][1]] if explained else [])))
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
            plain_cells(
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
        plain_cells(*(listing(one[field] for one in members) for field in ("id", "label")))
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
        plain_cells(name, f"{each['weight']:.0%}", *(number(each["valid"][key]) for key in keys))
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
    return Table("Learners in the blend", ["Learner", "Weight", *map(heading, keys)], rows, note)


def inputs_tables(run: Results) -> list[Table]:
    if not (inputs := run.get("inputs")):
        return []
    key = next(iter(inputs["all"]))  # The metric of --optimize, or "cost" under --costs.
    name, whole = metric_name(key) if key in METRICS else "Cost", inputs["all"][key]
    rows = []
    for each, scores in inputs["each"].items():
        alone, without = (scores[part][key] for part in ("alone", "without"))
        gain = as_loss(key, without) - as_loss(key, whole)
        rows.append(plain_cells(each, number(alone), number(without), number(gain, "+.3f")))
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


def grades_table(scored: Results) -> Table:
    extra = [name for name in ("coverage", "width") if name in scored["grades"][0]]
    rows = [
        plain_cells(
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
        plain_cells(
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
        plain_cells(
            level, count, f"{count / audit['rows']:.1%}", *(each[index] for each in splits.values())
        )
        for index, (level, count) in enumerate(zip(audit["levels"], audit["counts"], strict=True))
    ]
    return Table(
        "Levels, lowest first", ["Level", "Rows", "Share", *map(str.capitalize, splits)], rows
    )


def imbalance_table(sets: dict[str, Results]) -> Table:
    rows = [
        plain_cells(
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
