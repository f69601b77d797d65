"""The tables of `--learner linear`."""

from rung._core.errors import listing
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import Results, number

_ERRORS = {
    "model": "",
    "robust": " Errors are robust.",
    "clustered": " Errors are clustered by group.",
}
_MOST_LEVELS_SHOWN = 8


def size_text(value: float | None) -> str:
    return "" if value is None else f"{value:#.4g}".removesuffix(".")


def p_text(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else number(value, ".4f")


def text_table(title: str, header: list[str], rows: list[list[str]], note: str) -> Table:
    return Table(title, header, [list(map(Cell, row)) for row in rows], note)


def has_interactions(fit: Results) -> bool:
    terms = fit["outline"]["terms"] if fit.get("outline") else ()
    return any(len(term["factors"]) > 1 for term in terms)


def has_odds_ratios(fit: Results) -> bool:
    """Where the spread varies, so does an odds ratio between the thresholds."""
    return fit["link"] == "logit" and not fit.get("scale")


def span_text(lower: float | None, upper: float | None) -> str:
    return "" if lower is None else f"{size_text(lower)} to {size_text(upper) or '∞'}"


def coefficients_table(run: Results) -> Table:
    fit, rows = run["linear"], []
    has_odds = has_odds_ratios(fit)
    for each in run["coefficients"]:
        row = [each["term"], size_text(each["estimate"]) or "none", size_text(each["se"])]
        if has_odds:
            row += [size_text(each["odds_ratio"]), span_text(each["lower"], each["upper"])]
        rows.append([*row, each["problem"] or p_text(each["p"])])
    header = ["Term", "Estimate", "SE", *(["Odds ratio", "95% interval"] if has_odds else []), "p"]
    held, incomplete = (fit["rows_left_out"][key] for key in ("held_out", "incomplete"))
    note = (
        "A positive estimate raises the level, per unit of a number or against a category's "
        "reference."
    )
    if fit["references"]:
        references = (f"{name}: {value}" for name, value in fit["references"].items())
        note += f" The references are {listing(references, 30)}."
    if has_interactions(fit):
        note += (
            " Where a term is also in an interaction, its own row is for the other columns at 0, "
            "or at their reference."
        )
    note += _ERRORS[fit["errors"]]
    if held:
        is_cut = "test" not in run["data"]["splits"] and not run["settings"]["test_folds"]
        remedy = " (--test-share 0 keeps the test rows)" if is_cut and run["rows"]["test"] else ""
        why = ", some for --coverage" if run["settings"]["coverage"] else ""
        note += f" Not used: {held} rows that the split set aside{why}{remedy}."
    if incomplete:
        note += f" Not used: {incomplete} rows with a missing value."
    total = fit["rows"] + held + incomplete
    return text_table(
        f"Estimates with the {fit['link']} link, from {fit['rows']} of {total} rows",
        header,
        rows,
        note,
    )


def thresholds_table(fit: Results) -> Table:
    rows = [
        [each["term"], size_text(each["estimate"]) or "none", size_text(each["se"])]
        for each in fit["thresholds"]
    ]
    note = (
        f"Log-likelihood {fit['log_likelihood']:.2f}, AIC {fit['aic']:.2f}, BIC {fit['bic']:.2f}."
    )
    return text_table("Thresholds", ["Between", "Estimate", "SE"], rows, note)


def random_tables(fit: Results) -> list[Table]:
    rows = [
        [
            each["group"],
            str(each["groups"]),
            size_text(each["sd"]),
            span_text(each["lower"], each["upper"]),
            f"{each['icc']:.3f}",
        ]
        for each in fit.get("random", ())
    ]
    note = (
        "The SD is how much the groups' own effects differ, in the estimates' unit. The "
        "intraclass correlation (ICC) is that grouping's own share of the variance that the terms "
        "leave."
    )
    header = ["Grouping", "Groups", "SD", "95% interval", "ICC"]
    return [text_table("Random intercepts", header, rows, note)] if rows else []


def scale_tables(fit: Results) -> list[Table]:
    rows = [
        [each["term"], size_text(each["estimate"]), size_text(each["se"]), p_text(each["p"])]
        for each in fit.get("scale", ())
    ]
    note = "A positive estimate spreads the levels more widely, by a factor of its exponential."
    return [text_table("Scale", ["Term", "Estimate", "SE", "p"], rows, note)] if rows else []


def scored_groups(run: Results) -> list[str]:
    """Whether the scores are those of known groups, or of new ones."""
    found = []
    for name, share in (run.get("known_groups") or {}).items():
        if share == 0:
            found.append(
                f"The scores are for new groups of {name!r}: the model knew none of the scored "
                "ones, and averaged over groups."
            )
            continue
        amount = "each scored row" if share == 1 else f"{min(share, 0.99):.0%} of the scored rows"
        found.append(
            f"The scores are for known groups of {name!r}: for {amount}, the model had seen "
            f"others of its group, and used their effect. --group {name.split(':')[-1]} scores "
            "new groups."
        )
    return found


def tests_table(fit: Results) -> Table:
    is_robust = fit["errors"] != "model"
    unit = "term" if fit.get("formula") else "column"
    odds = {each["column"]: each for each in fit["proportional_odds"]}

    def cells(test: Results | None, second: str) -> list[str]:
        if not test:
            return ["", "", ""]
        prefix = f"{second}_" if is_robust else ""
        mark, is_unsound = "", test["p"] is None or test.get("thresholds_cross")
        if not is_robust and is_unsound:
            prefix, mark = f"{second}_", "" if test[f"{second}_p"] is None else "†"
        return [
            number(test[f"{prefix}statistic"], ".2f") + mark,
            str(test["df"]),
            p_text(test[f"{prefix}p"]),
        ]

    rows = [
        [each["column"], *cells(each, "wald"), *cells(odds.get(each["column"]), "score")]
        for each in fit["tests"]
    ]
    if odds:
        rows.append(["All together", "", "", "", *cells(odds[None], "score")])
    note = (
        ("Robust Wald and score tests." if is_robust else "Likelihood-ratio tests.")
        + f" The first asks whether the {unit} matters. The second asks whether its effect differs "
        f"between thresholds; if so, try --option relax={unit.upper()}."
    )
    if has_interactions(fit):
        note += " A term is tested without the interactions that contain it (type II)."
    if any("†" in cell for row in rows for cell in row[1:]):
        note += " † A Wald or score test, where the further fit would be slow or unsound."
    if any(row[3] == "n/a" or row[6] == "n/a" for row in rows):
        note += " A test is n/a where too few rows carry it."
    return text_table(
        "Tests",
        [unit.capitalize(), "Effect: χ²", "df", "p", "Proportional odds: χ²", "df", "p"],
        rows,
        note,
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
            size_text(each["effect"]),
            size_text(each["se"]),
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
    if fit.get("formula"):
        note += (
            " It goes through every term of the column, and a column of 0 and 1 goes from 0 to 1."
        )
    return [text_table("Average marginal effects", header, rows, note)]


def main_tables(run: Results) -> list[Table]:
    if not (fit := run.get("linear")):
        return []
    tables = [
        coefficients_table(run),
        *scale_tables(fit),
        *random_tables(fit),
        thresholds_table(fit),
    ]
    return [*tables, tests_table(fit)] if fit["tests"] else tables
