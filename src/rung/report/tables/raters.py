"""In plain words and tables: how raters agree with each other, and a model with them."""

from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from rung._core.errors import counted, listing
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import Results, heading_with_unit, number, span

_MOST_NAMED = 8
_RATERS_IN_A_GRID = range(6, 17)
_WORDS_FOR_ALPHA = (
    (0.8, "which is usually called reliable"),
    (0.67, "which is usually called enough for tentative conclusions"),
    (-float("inf"), "which is usually called too low to rely on a single rating"),
)
_FINDINGS = {
    "higher": "Graded higher than the others",
    "lower": "Graded lower than the others",
    "erratic": "Erratic, with over 1.5 times the noise of the usual rater",
    "uninformative": "Gave one level or did not follow the others",
}
_MEASURES = {
    "exact": ("Exact agreement", "The share of pairs of ratings that are the same."),
    "within_one": ("Within one level", "The share that differ by one level at most."),
    "alpha": ("Krippendorff's alpha", "Ordinal. 1 is perfect, and 0 is chance."),
    "ac2": ("Gwet's AC2", "Quadratic weights. It stays high where one level is common."),
    "fleiss_kappa": ("Fleiss' kappa", "It counts a near miss like a far one."),
    "icc": ("ICC", "Of a single rating, for absolute agreement."),
}
_COMMON_LEVEL, _WIDE_GAP = 0.6, 0.2
_SHOWN_CHARACTERS = 60
_VERDICTS = {"better": "better", "worse": "less well", "unclear": "equally well within chance"}
_METRICS = {
    "mae": "MAE",
    "amae": "AMAE",
    "qwk": "QWK",
}


def _table(title: str, header: list[str], rows: list[list[object]], note: str) -> Table:
    return Table(title, header, [[Cell(str(text)) for text in row] for row in rows], note)


def summary(found: Results) -> list[str]:
    size = f"{found['ratings']:,} ratings of {found['items']:,} items"
    if (alpha := found["alpha"]) is None:
        return [f"Alpha is undefined, since the {size} do not vary where an item has several."]
    agreement = found["agreement"]
    opening = f"In {size}, the raters agree with an alpha of {alpha:.2f}"
    ends = span(found["alpha_interval"], ".2f")
    verdict = "" if _is_flattered(found) else f", {_words_for(alpha)}"
    lines = [
        f"{opening} (95% interval {ends}){verdict}."
        if ends
        else f"{opening}. Too few items have several ratings that vary for a verdict.",
        f"Two ratings of an item are the same in {agreement['exact']:.0%} of the pairs, and within "
        f"one level in {agreement['within_one']:.0%}.",
        *_of_independent_raters(found),
        *_why_measures_differ(found),
    ]
    for finding, text in _FINDINGS.items():
        if names := [each["rater"] for each in found["raters"] if finding in each["findings"]]:
            lines.append(f"{text}: {listing(names, _MOST_NAMED)}.")
    if shared := [each["rater"] for each in found["raters"] if each["is_noise_shared"]]:
        lines.append(
            f"The ratings cannot tell who is the noisy one among {listing(shared, _MOST_NAMED)}. "
            "That needs ten items that three independent raters share. So they are given the same "
            "noise, and the consensus takes no side."
        )
    elif ends and found["raters"] and not any(each["findings"] for each in found["raters"]):
        lines.append("No rater stands out as higher, lower or erratic.")
    return lines


def _words_for(alpha: float) -> str:
    return next(text for least, text in _WORDS_FOR_ALPHA if round(alpha, 2) >= least)


def _is_flattered(found: Results) -> bool:
    """Whether copies or repeats earn a better verdict than the independent ratings get."""
    own = found["independent"]
    if not own or own["alpha"] is None or own["alpha"] >= found["alpha"]:
        return False
    return _words_for(own["alpha"]) != _words_for(found["alpha"])


def _of_independent_raters(found: Results) -> list[str]:
    if not (own := found["independent"]) or own["alpha"] is None:
        return []
    left_out = []
    if own["repeats"]:
        left_out.append(f"the {counted(own['repeats'], 'rating')} that a rater gave an item again")
    if own["left_out"]:
        left_out.append(f"{listing(own['left_out'], _MOST_NAMED)}, who add no opinion of their own")
    ends = span(own["alpha_interval"], ".2f")
    line = (
        f"Without {' and '.join(left_out)}, alpha is {own['alpha']:.2f}"
        f"{f' ({ends})' if ends else ''}, and exact agreement {own['agreement']['exact']:.0%}."
    )
    if ends and _is_flattered(found):
        line += f" Go by this alpha, {_words_for(own['alpha'])}."
    return [line]


def _why_measures_differ(found: Results) -> list[str]:
    share = max(found["counts"]) / found["ratings"]
    if share < _COMMON_LEVEL or (found["agreement"]["ac2"] or 0) - found["alpha"] < _WIDE_GAP:
        return []
    level = found["levels"][found["counts"].index(max(found["counts"]))]
    return [
        f"Alpha is far below that, since {share:.0%} of all ratings are {level}: raters who "
        "ignored the items would agree nearly as often. Alpha, kappa and the ICC ask whether "
        "raters agree on which items are the exceptions. AC2 gives credit for the common level. "
        "It rises with the number of levels, so give the whole scale with --order."
    ]


def agreement_table(found: Results) -> Table:
    values = {
        **found["agreement"],
        "alpha": found["alpha"],
        "alpha_interval": found["alpha_interval"],
    }
    rows: list[list[object]] = []
    for name, (title, reading) in _MEASURES.items():
        form = ".0%" if name in ("exact", "within_one") else ".2f"
        rows.append(
            [title, number(values[name], form), span(values[f"{name}_interval"], form), reading]
        )
    return _table("Agreement", ["Measure", "Value", "95% interval", "How to read it"], rows, "")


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
            number(each["exact"], ".0%"),
            number(each["within_one"], ".0%"),
        ]
        for each in pairs[:most]
    ]
    note = "Quadratic weighted kappa: 1 is perfect, and 0 is chance." + _part(len(rows), len(pairs))
    header = ["Pair", "Shared items", "Kappa", "95% interval", "Exact", "Within one"]
    listed = [_table("Pairs, the least agreeing first", header, rows, note)] if rows else []
    return _kappa_grids(pairs) + listed


def _kappa_grids(pairs: list[Results]) -> list[Table]:
    """All pairs at a glance, where their list is too long for that."""
    kappas = {frozenset(each["raters"]): each["kappa"] for each in pairs}
    names = sorted({name for each in pairs for name in each["raters"]})
    if len(names) not in _RATERS_IN_A_GRID:
        return []
    rows: list[list[object]] = []
    for place, name in enumerate(names, 1):
        own = (kappas.get(frozenset((name, other))) for other in names)
        rows.append([f"{place}. {name}", *("" if x is None else f"{x:.2f}" for x in own)])
    header = ["Rater", *map(str, range(1, len(names) + 1))]
    return [_table("The kappa of each pair", header, rows, "")]


def votes(item: Results) -> str:
    """An item's ratings, with who gave them."""
    if not all(item["raters"]):
        return listing(item["ratings"], 10)
    by_level = groupby(zip(item["ratings"], item["raters"], strict=True), itemgetter(0))
    return "; ".join(
        f"{level} by {listing([name for _, name in own], _MOST_NAMED)}" for level, own in by_level
    )


DOUBTFUL_TITLE = "Items that most need another opinion"
DOUBT_NOTE = (
    "Doubt is by how many levels the consensus is expected to be off. It is high where ratings "
    "differ, are few, or come from erratic raters. consensus.csv has it for every item."
)


def doubtful_table(found: Results, most: int) -> Table:
    shown = found["doubtful"][:most]
    header = ["Item", "Ratings", "Consensus", "Doubt"]
    rows: list[list[object]] = [
        [each["item"], votes(each), each["consensus"], f"{each['doubt']:.2f}"] for each in shown
    ]
    if any(contents := list(map(_in_brief, shown))):
        header.append("What was rated")
        rows = [[*row, content] for row, content in zip(rows, contents, strict=True)]
    return _table(DOUBTFUL_TITLE, header, rows, DOUBT_NOTE)


def _in_brief(item: Results) -> str:
    """The longest of its texts, or else its image's name."""
    text = " ".join(max(item.get("texts", {}).values(), key=len, default="").split())
    text = text or PurePath(item.get("image", "")).name
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def model_verdicts(scored: Results) -> list[str]:
    if not (found := scored.get("raters")):
        return []
    if found["finding"] == "too_few":
        return [
            "There are too few items with several ratings to set the model beside a rater: "
            f"{found['items']:,}, where a verdict needs ten that are independent."
        ]
    mae, parts = found["mae"], []
    for finding, words in _VERDICTS.items():
        if names := [text for name, text in _METRICS.items() if found[name]["finding"] == finding]:
            parts.append(f"{words} by {listing(names)}")
    return [
        f"Beside another rater, the model agrees with a rater {'; '.join(parts)}. "
        f"On {found['items']:,} items with several ratings, it is "
        f"{mae['model']:.2f} levels from a rating on average, and another rater "
        f"{mae['raters']:.2f}."
        + (f" That leaves out {listing(void)}." if (void := found.get("left_out")) else "")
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
