"""In plain words and tables: how raters agree with each other, and a model with them."""

from rung._core.errors import listing
from rung.report.tables.formats import Cell, Table
from rung.report.tables.overview import Results, heading_with_unit, number, span

_MOST_NAMED = 8
_WORDS_FOR_ALPHA = (
    (0.8, "which is usually called reliable"),
    (0.67, "which is usually called enough for tentative conclusions"),
    (-float("inf"), "which is usually called too low to rely on a single rating"),
)
_FINDINGS = {
    "higher": "Graded higher than the others",
    "lower": "Graded lower than the others",
    "erratic": "Erratic, with over 1.5 times the noise of the usual rater",
}
_VERDICTS = {"better": "better", "worse": "less well", "unclear": "equally well within chance"}
_METRICS = {
    "mae": "the mean error",
    "amae": "the error with all levels weighted alike",
    "qwk": "QWK",
}


def _table(title: str, header: list[str], rows: list[list[object]], note: str) -> Table:
    return Table(title, header, [[Cell(str(text)) for text in row] for row in rows], note)


def summary(found: Results) -> list[str]:
    counted = f"{found['ratings']:,} ratings of {found['items']:,} items"
    if (alpha := found["alpha"]) is None:
        return [f"The agreement of the {counted} is undefined, since they do not vary."]
    ends = span(found["alpha_interval"], ".2f")
    words = next(text for least, text in _WORDS_FOR_ALPHA if round(alpha, 2) >= least)
    lines = [
        f"In {counted}, the raters agree with an alpha of {alpha:.2f}"
        + (f" (95% interval {ends})" if ends else "")
        + f", {words}.",
        "Krippendorff's alpha is 1 where raters always agree, and 0 where they do so only by "
        "chance.",
    ]
    for finding, text in _FINDINGS.items():
        if names := [each["rater"] for each in found["raters"] if finding in each["findings"]]:
            lines.append(f"{text}: {listing(names, _MOST_NAMED)}.")
    if found["raters"] and not any(each["findings"] for each in found["raters"]):
        lines.append("No rater stands out as higher, lower or erratic.")
    return lines


def shown_raters(found: Results, most: int) -> list[Results]:
    """From the highest grader to the lowest. Of very many, those with findings or many ratings."""
    first = sorted(found["raters"], key=lambda each: (not each["findings"], -each["ratings"]))
    return sorted(first[:most], key=lambda each: -each["severity"])


def _part(shown: int, total: int) -> str:
    return f" These are {shown} of {total}; --json has all." if shown < total else ""


def raters_tables(found: Results, most: int) -> list[Table]:
    rows: list[list[object]] = [
        [
            each["rater"],
            each["ratings"],
            number(each["severity"], "+.2f"),
            span(each["severity_interval"], "+.2f"),
            number(each["noise"], ".2f"),
            ", ".join(each["findings"]),
        ]
        for each in shown_raters(found, most)
    ]
    note = (
        "Severity is by how many levels a rater grades above the mean rater, on the same items. "
        "Noise is the typical size of their remaining error, in levels."
        + _part(len(rows), len(found["raters"]))
    )
    header = ["Rater", "Ratings", "Severity", "95% interval", "Noise", "Finding"]
    return [_table("Raters", header, rows, note)] if rows else []


def pairs_tables(found: Results, most: int) -> list[Table]:
    pairs = sorted(found["pairs"], key=lambda each: (each["interval"] is None, each["kappa"] or 0))
    rows: list[list[object]] = [
        [
            " and ".join(each["raters"]),
            each["items"],
            number(each["kappa"], ".2f"),
            span(each["interval"], ".2f"),
        ]
        for each in pairs[:most]
    ]
    note = "Quadratic weighted kappa: 1 is perfect, and 0 is chance." + _part(len(rows), len(pairs))
    header = ["Pair", "Shared items", "Kappa", "95% interval"]
    return [_table("Pairs, the least agreeing first", header, rows, note)] if rows else []


def doubtful_table(found: Results, most: int) -> Table:
    rows: list[list[object]] = [
        [each["item"], listing(each["ratings"], 10), each["consensus"], f"{each['doubt']:.2f}"]
        for each in found["doubtful"][:most]
    ]
    note = (
        "Doubt is by how many levels the consensus is expected to be off. It is high where ratings "
        "differ, are few, or come from erratic raters. consensus.csv has it for every item."
    )
    header = ["Item", "Ratings", "Consensus", "Doubt"]
    return _table("Items that most need another opinion", header, rows, note)


def model_verdicts(scored: Results) -> list[str]:
    if not (found := scored.get("raters")):
        return []
    mae, parts = found["mae"], []
    for finding, words in _VERDICTS.items():
        if names := [text for name, text in _METRICS.items() if found[name]["finding"] == finding]:
            parts.append(f"{words} by {' and '.join(names)}")
    return [
        f"Beside another rater, the model agrees with a rater {'; '.join(parts)}. "
        f"On {found['items']:,} items with several ratings, it is "
        f"{mae['model']:.2f} levels from a rating on average, and another rater "
        f"{mae['raters']:.2f}."
    ]


def model_tables(scored: Results) -> list[Table]:
    if not (found := scored.get("raters")):
        return []
    rows: list[list[object]] = [
        [
            heading_with_unit(name),
            number(found[name]["model"]),
            number(found[name]["raters"]),
            number(found[name]["difference"], "+.3f"),
            span(found[name]["interval"], "+.3f"),
        ]
        for name in _METRICS
    ]
    note = (
        "Both are scored against the same single ratings, on the items that have several and with "
        "each item counted once. A model that has learnt the panel's "
        "middle can beat a rater here, which does not make it right where the panel is wrong."
    )
    header = ["Metric", "Model", "Another rater", "Difference", "95% interval"]
    return [_table("Agreement with a rater", header, rows, note)]
