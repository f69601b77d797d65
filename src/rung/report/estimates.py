"""The tables of `--learner linear`."""

from rung._core.errors import listing
from rung.report.formats import Cell, Table
from rung.report.tables import Results, number

_ERRORS = {
    "model": "",
    "robust": " Errors are robust.",
    "clustered": " Errors are clustered by group.",
}
_MOST_LEVELS_SHOWN = 8


def _size(value: float | None) -> str:
    return "" if value is None else f"{value:#.4g}".removesuffix(".")


def _p(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else number(value, ".4f")


def _table(title: str, header: list[str], rows: list[list[str]], note: str) -> Table:
    return Table(title, header, [list(map(Cell, row)) for row in rows], note)


def coefficients_table(run: Results) -> Table:
    fit, rows = run["linear"], []
    has_odds = fit["link"] == "logit"
    for each in run["coefficients"]:
        row = [each["term"], _size(each["estimate"]) or "none", _size(each["se"])]
        if has_odds:
            span = " to ".join(_size(each[end]) or "∞" for end in ("lower", "upper"))
            row += [_size(each["odds_ratio"]), "" if each["lower"] is None else span]
        rows.append([*row, each["problem"] or _p(each["p"])])
    header = ["Term", "Estimate", "SE", *(["Odds ratio", "95% interval"] if has_odds else []), "p"]
    held, incomplete = (fit["rows_left_out"][key] for key in ("held_out", "incomplete"))
    note = (
        "A positive estimate raises the level, per unit of a number or against a category's "
        "reference."
    )
    if fit["references"]:
        references = (f"{name}: {value}" for name, value in fit["references"].items())
        note += f" The references are {listing(references, 30)}."
    note += _ERRORS[fit["errors"]]
    if held:
        is_cut = "test" not in run["data"]["splits"] and not run["settings"]["test_folds"]
        remedy = " (--test-share 0 keeps the test rows)" if is_cut and run["rows"]["test"] else ""
        note += f" Not used: {held} rows that the split set aside{remedy}."
    if incomplete:
        note += f" Not used: {incomplete} rows with a missing value."
    total = fit["rows"] + held + incomplete
    return _table(
        f"Estimates with the {fit['link']} link, from {fit['rows']} of {total} rows",
        header,
        rows,
        note,
    )


def thresholds_table(fit: Results) -> Table:
    rows = [
        [each["term"], _size(each["estimate"]) or "none", _size(each["se"])]
        for each in fit["thresholds"]
    ]
    note = (
        f"Log-likelihood {fit['log_likelihood']:.2f}, AIC {fit['aic']:.2f}, BIC {fit['bic']:.2f}."
    )
    return _table("Thresholds", ["Between", "Estimate", "SE"], rows, note)


def tests_table(fit: Results) -> Table:
    is_robust = fit["errors"] != "model"
    odds = {each["column"]: each for each in fit["proportional_odds"]}

    def cells(test: Results | None, second: str) -> list[str]:
        if not test:
            return ["", "", ""]
        prefix = f"{second}_" if is_robust else ""
        mark = "*" if not is_robust and test.get("thresholds_cross") else ""
        return [
            number(test[f"{prefix}statistic"], ".2f") + mark,
            str(test["df"]),
            _p(test[f"{prefix}p"]),
        ]

    rows = [
        [each["column"], *cells(each, "wald"), *cells(odds.get(each["column"]), "score")]
        for each in fit["tests"]
    ]
    if odds:
        rows.append(["All together", "", "", "", *cells(odds[None], "score")])
    note = (
        ("Robust Wald and score tests." if is_robust else "Likelihood-ratio tests.")
        + " The first asks whether the column matters. The second asks whether its effect differs "
        "between thresholds; if so, try --option relax=COLUMN."
    )
    if any("*" in row[4] for row in rows):
        note += " * The relaxed thresholds cross in some rows, so this may be too large."
    return _table(
        "Tests", ["Column", "Effect: χ²", "df", "p", "Proportional odds: χ²", "df", "p"], rows, note
    )


def margins_tables(fit: Results) -> list[Table]:
    if not (effects := fit["marginal_effects"]):
        return []
    count = len(effects[0]["levels"])
    if count > _MOST_LEVELS_SHOWN:
        count = 0
    rows = [
        [
            each["term"],
            _size(each["effect"]),
            _size(each["se"]),
            *(f"{one['effect']:+.2g}" for one in each["levels"][:count]),
        ]
        for each in effects
    ]
    header = [
        "Term",
        "Expected level",
        "SE",
        *(f"P({one['level']})" for one in effects[0]["levels"][:count]),
    ]
    note = "The mean change over all rows, per unit of a number or against a category's reference."
    return [_table("Average marginal effects", header, rows, note)]


def main_tables(run: Results) -> list[Table]:
    if not (fit := run.get("linear")):
        return []
    tables = [coefficients_table(run), thresholds_table(fit)]
    return [*tables, tests_table(fit)] if fit["tests"] else tables
