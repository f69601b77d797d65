"""The estimates of a linear fit as one table for a paper, with a paragraph on the method."""

import re
from typing import Any

from rung._core.errors import counted, listing
from rung._disk.products import ESTIMATES, GROUP_EFFECTS
from rung.report.tables.estimates import has_odds_ratios, p_text, size_text, span_text
from rung.report.tables.formats import Cell, Table, as_csv, as_html, as_latex_with_note, as_markdown
from rung.report.tables.scores import Results

_Z = 1.959963984540054
_LINKS = {"logit": "logit", "probit": "probit", "cloglog": "complementary log-log"}
_SD_INTERVALS = {"profile": "the profile likelihood", "log": "the standard error of its logarithm"}
_ERRORS = {
    "model": "Standard errors come from the observed information",
    "robust": "Rows were weighted, and standard errors are robust (sandwich)",
    "clustered": "Standard errors are robust (sandwich) and clustered by group",
}


def model_sentence(run: Results) -> str:
    fit, counts = run["linear"], run["data"]["counts"]
    levels = [level for level, count in zip(run["levels"], counts, strict=True) if count]
    kind = "cumulative link mixed model" if fit.get("random") else "cumulative link model"
    fitted = [*dict.fromkeys(each["column"] for each in run["coefficients"])]
    fitted += [f"(1 | {each['group']})" for each in fit.get("random", ())]
    terms = f", with the terms {' + '.join(fitted)}" if fit.get("formula") else ""
    return (
        f"A {kind} with the {_LINKS[fit['link']]} link was fitted by maximum likelihood to "
        f"{run['data']['target']} ({len(levels)} levels, from {levels[0]} to {levels[-1]}) in "
        f"{fit['rows']:,} rows{terms}."
    )


def _random_sentence(fit: Results) -> str:
    groups = listing(f"{each['group']} ({each['groups']:,} groups)" for each in fit["random"])
    how = "the Laplace approximation"
    if fit["points"] > 1:
        how = f"adaptive Gauss-Hermite quadrature with {fit['points']} points"
    sentence = f"Normal random intercepts for {groups} were integrated out by {how}."
    for kind, source in _SD_INTERVALS.items():
        if names := [each["group"] for each in fit["random"] if each["interval"] == kind]:
            sentence += f" The interval of the SD of {listing(names)} is from {source}."
    return sentence


def method_paragraph(run: Results) -> str:
    fit = run["linear"]
    sentences = [model_sentence(run)]
    if fit["random"]:
        sentences.append(_random_sentence(fit))
    if fit["scale"]:
        sentences.append(f"The log of the scale depends on {listing(fit['outline']['scale'], 30)}.")
    if any(term["is_relaxed"] for term in fit["outline"]["terms"]):
        sentences.append("Terms with a row for each threshold may differ between thresholds.")
    if incomplete := fit["rows_left_out"]["incomplete"]:
        sentences.append(f"The fit leaves out {counted(incomplete, 'row')} with a missing value.")
    if held := fit["rows_left_out"]["held_out"]:
        sentences.append(f"It holds out {counted(held, 'row')} to test predictions.")
    sentences.append("A positive estimate means a higher level.")
    if fit["references"]:
        references = (f"{name}: {value}" for name, value in fit["references"].items())
        sentences.append(f"The reference categories are {listing(references, 30)}.")
    sentences += [
        f"{_ERRORS[fit['errors']]}, and the estimates have Wald intervals and p-values.",
        f"The log-likelihood is {fit['log_likelihood']:.2f} with {fit['parameters']} parameters "
        f"(AIC {fit['aic']:.2f}, BIC {fit['bic']:.2f}).",
        f"The software was Rung {run['versions']['rung']}.",
    ]
    return " ".join(sentences)


def _cell(text: str, **parts: Any) -> Cell:
    """Its text has a true minus sign, and its parts give the CSV every digit."""
    numbers = tuple((name.replace("value", ""), each) for name, each in parts.items())
    return Cell(re.sub(r"(?<!e)-(?=\d)", "\N{MINUS SIGN}", text), parts=numbers)


def _row(name: str, found: Results, has_odds: bool) -> list[Cell]:
    value, error = found["estimate"], found.get("se")
    lower, upper = found.get("span", (None, None))
    if error is not None:
        lower, upper = value - _Z * error, value + _Z * error
    row = [
        Cell(name),
        _cell(size_text(value) or found.get("problem") or "none", value=value),
        _cell(size_text(error), value=error),
        _cell(span_text(lower, upper), lower=lower, upper=upper),
    ]
    if has_odds:
        ratio, lower, upper = (found.get(key) for key in ("odds_ratio", "lower", "upper"))
        text = "" if ratio is None else f"{size_text(ratio)} ({span_text(lower, upper)})"
        row.append(_cell(text, value=ratio, lower=lower, upper=upper))
    p = found.get("p")
    return [*row, _cell("" if p is None else p_text(p), value=p)]


def paper_table(run: Results) -> Table:
    fit = run["linear"]
    has_odds = has_odds_ratios(fit)
    named = [(each["term"], each) for each in run["coefficients"]]
    named += [(f"Scale: {each['term']}", each) for each in fit["scale"]]
    named += [(f"Threshold {each['term']}", each) for each in fit["thresholds"]]
    named += [
        (f"SD of {each['group']}", {"estimate": each["sd"], "span": (each["lower"], each["upper"])})
        for each in fit["random"]
    ]
    return Table(
        f"Estimates for {run['data']['target']}",
        ["Term", "Estimate", "SE", "95% interval", *(["Odds ratio"] if has_odds else []), "p"],
        [_row(name, found, has_odds) for name, found in named],
        method_paragraph(run),
    )


def files_for_a_paper(run: Results) -> dict[str, str]:
    """The text of each file, by its place in the run's folder."""
    table, forms = paper_table(run), (as_csv, as_markdown, as_latex_with_note, as_html)
    files = {name: form(table) for name, form in zip(ESTIMATES, forms, strict=True)}
    rows = [
        [
            Cell(each["group"]),
            Cell(one["value"]),
            _cell("", value=one["effect"]),
            _cell("", value=one["se"]),
        ]
        for each in run["linear"]["random"]
        for one in each["effects"]
    ]
    if rows:
        files[GROUP_EFFECTS] = as_csv(Table("", ["group", "value", "effect", "se"], rows))
    return files
