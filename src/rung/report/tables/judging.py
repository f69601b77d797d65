"""In plain words and tables: how well a model does, for whom, against what, and on which data."""

import numpy as np

from rung._core.cut import cases_text
from rung._core.errors import counted, listing
from rung.evaluation.subgroups import FEWEST_ROWS
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import (
    Results,
    heading_with_unit,
    metric_name,
    number,
    span,
    unit_of,
)

_FEWEST_OF_A_LEVEL = 5
_SHOWN_CHANGES, _SHOWN_COLUMNS = 10, 20


def _table(title: str, header: list[str], rows: list[list[object]], note: str = "") -> Table:
    return Table(title, header, [[Cell(str(text)) for text in row] for row in rows], note)


def summary(scored: Results, kind: str) -> str:
    """How many are graded exactly, how many nearly, and where the model fails."""
    metrics, levels = scored["metrics"], scored["levels"]
    text = (
        f"Of {scored['rows']:,} {kind} {unit_of(scored)}, the model grades "
        f"{metrics['accuracy']:.0%} exactly"
    )
    text += f" and {metrics['off_by_one']:.0%} within one level." if len(levels) > 2 else "."
    counts = np.array(scored["confusion"])
    rows = counts.sum(1)
    errors = (counts * np.abs(np.subtract(*np.indices(counts.shape)))).sum(1) / rows.clip(1)
    errors *= rows >= min(_FEWEST_OF_A_LEVEL, rows.max())
    if not errors.any():
        return text
    worst = int(errors.argmax())
    wrong = np.where(np.arange(len(levels)) == worst, 0, counts[worst])
    return (
        f"{text} It does worst where the true level is {levels[worst]}: it gets "
        f"{counts[worst, worst]} of those {rows[worst]} right, and grades {wrong.max()} of them "
        f"as {levels[wrong.argmax()]}."
    )


def _with_span(each: Results, key: str, form: str) -> str:
    ends = span(each["intervals"].get(key), form)
    return number(each["metrics"][key], form) + (f" ({ends})" if ends else "")


def _is_most(subgroup: Results, scored: Results) -> bool:
    return bool(2 * subgroup["rows"] > scored["rows"])


def referral_summary(scored: Results) -> list[str]:
    refer = scored.get("refer")
    if not refer or refer["sensitivity"] is None:
        return []
    return [
        f"It refers {refer['share']:.0%} of the scored {unit_of(scored)}, and so catches "
        f"{refer['sensitivity']:.0%} of those that are {cases_text(refer)}."
    ]


def subgroup_tables(scored: Results) -> list[Table]:
    forms = {"accuracy": ".0%", "mae": ".2f", "bias": "+.2f"}
    header = ["Exact", "Mean error, levels", "Bias, levels"]
    if "refer" in scored:
        forms["sensitivity"] = ".0%"
        header.append("Sensitivity")
    note = (
        "Brackets hold 95% intervals. A bias above 0 means that the grades are too high. A finding "
        "compares with all other rows, and allows for the number of comparisons. Rows whose true "
        "levels are high tend to be graded too low by any model, which can pass for a bias."
    )

    def row(name: str, each: Results) -> list[object]:
        finding = ", ".join(each["findings"])
        if each["too_small"]:
            finding = "too few others" if _is_most(each, scored) else "too few to judge"
        return [name, each["rows"], *(_with_span(each, *pair) for pair in forms.items()), finding]

    return [
        _table(
            f"By {column}",
            [column, unit_of(scored).capitalize(), *header, "Finding"],
            [row(*pair) for pair in subgroups.items()],
            note,
        )
        for column, subgroups in scored.get("by", {}).items()
    ]


def joint_subgroup_tables(refer: Results) -> list[Table]:
    """Of the one referral of several targets."""

    def row(name: str, each: Results) -> list[object]:
        rates = (_with_span(each, key, ".0%") for key in ("sensitivity", "specificity"))
        finding = "too few to judge" if each["too_small"] else ", ".join(each["findings"])
        return [name, each["rows"], *rates, finding]

    return [
        _table(
            f"Referral by {column}",
            [column, "Scored", "Sensitivity", "Specificity", "Finding"],
            [row(*pair) for pair in subgroups.items()],
            "Brackets hold 95% intervals.",
        )
        for column, subgroups in refer.get("by", {}).items()
    ]


def joint_comparison(refer: Results) -> list[str]:
    if "against" not in refer:
        return []
    changes = [
        f"{name} differs by {number(each['difference'], '+.3f')} "
        f"({span([each['lower'], each['upper']], '+.3f')})"
        for name, each in refer["against"].items()
    ]
    missed = f" They are {listing(refer['missed'], _SHOWN_CHANGES)}." if refer["missed"] else ""
    return [
        f"Against the other model, {' and '.join(changes)}. {_referrals_changed(refer)}{missed}"
    ]


def _referrals_changed(found: Results) -> str:
    return (
        f"{counted(found['referrals'], 'referral')} changed, and this model misses "
        f"{counted(found['newly_missed'], 'case')} that the other caught."
    )


def subgroup_verdicts(scored: Results) -> list[str]:
    verdicts = []
    for column, subgroups in scored.get("by", {}).items():
        found = [
            f"{name} ({', '.join(each['findings'])})"
            for name, each in subgroups.items()
            if each["findings"]
        ]
        small = [
            name
            for name, each in subgroups.items()
            if each["too_small"] and not _is_most(each, scored)
        ]
        text = f"By {column}, " + (
            f"these differ from the rest beyond chance: {listing(found, 8)}."
            if found
            else "no subgroup clearly differs from the rest."
        )
        if all(each["too_small"] for each in subgroups.values()):
            text = (
                f"By {column}, there are too few to judge. That takes {FEWEST_ROWS} "
                f"{unit_of(scored)} in a subgroup, and as many outside it."
            )
        elif small:
            text += f" Too few to judge: {listing(small, 8)}."
        verdicts.append(text)
    return verdicts


def comparison_tables(scored: Results) -> list[Table]:
    rows: list[list[object]] = []
    for key, each in scored["against"].items():
        own = scored["metrics"][key] if key in scored["metrics"] else scored["refer"][key]
        other = None if own is None or each["difference"] is None else own - each["difference"]
        name = heading_with_unit(key) if key in scored["metrics"] else f"{key.capitalize()} \u2191"
        ends = span([each["lower"], each["upper"]], "+.3f")
        rows.append([name, number(own), number(other), number(each["difference"], "+.3f"), ends])
    header = ["Metric", "This model", "The other", "Difference", "95% interval"]
    tables = [
        _table("Against the other model", header, rows, "An interval that spans 0 may be chance.")
    ]
    if changed := scored["changed"]:
        names = {
            "id": "Which",
            "truth": "True",
            "prediction": "This model",
            "other_prediction": "The other",
            "refer": "Referred",
            "other_refer": "By the other",
        }
        tables.append(
            _table(
                f"The {unit_of(scored)} that changed, the worst first",
                [names[key] for key in changed[0]],
                [list(each.values()) for each in changed[:_SHOWN_CHANGES]],
                f"--json lists all {len(changed)}." if changed[_SHOWN_CHANGES:] else "",
            )
        )
    return tables


def comparison_verdict(scored: Results) -> str:
    found, unit = scored["comparison"], unit_of(scored)
    name = metric_name(found["metric"])
    text = f"This model is clearly {found['finding']} than the other, by {name}."
    if found["finding"] == "unclear":
        text = f"By {name}, these {unit} do not show either model to be better."
    text += (
        f" {found['grades']} of {scored['rows']} grades changed: {found['nearer']} came nearer the "
        f"truth, and {found['further']} moved away."
    )
    if "referrals" in found:
        text += f" {_referrals_changed(found)}"
    return text


def drift_tables(found: Results) -> list[Table]:
    tables = []
    if shifted := found["shifted"]:
        rows: list[list[object]] = [
            [name, f"{found['columns'][name]['gap']:.0%}", found["columns"][name]["change"]]
            for name in shifted[:_SHOWN_COLUMNS]
        ]
        note = "The gap is how far the share of rows up to some value has moved, at the most."
        note += f" --json lists all {len(shifted)}." if shifted[_SHOWN_COLUMNS:] else ""
        tables.append(_table("Inputs that have shifted", ["Input", "Gap", "Change"], rows, note))
    by_title = {f"{name!r} in": each for name, each in found.get("targets", {}).items()}
    for title, grades in (by_title or {"The grades of": found["grades"]}).items():
        shares = zip(grades["levels"], grades["before"], grades["now"], strict=True)
        rows = [[level, number(before, ".0%"), number(now, ".0%")] for level, before, now in shares]
        header = ["Level", "Held-out rows", "Now"]
        tables.append(_table(f"{title} {found['rows']} rows", header, rows))
    return tables
