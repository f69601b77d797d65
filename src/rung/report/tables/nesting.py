"""Linear fits side by side: AIC, BIC, and the likelihood-ratio test where one contains another."""

from itertools import combinations, permutations
from typing import Any

from rung.report.tables.estimates import p_text, text_table
from rung.report.tables.formats import Table
from rung.report.tables.scores import Results, number

_MOST_FACTORS = 6
_OTHER_POINTS = "other points of quadrature, so give both --option points=1"


def _spans(large: Results, small: Results) -> bool:
    """Whether the columns of one factor, with a constant, can make those of another."""
    if large == small:
        return True
    if large["basis"] == "category":
        return bool(small["columns"] == large["columns"])
    if large["of"] != small["of"] or small["basis"] not in ("plain", "poly"):
        return False
    highest = {"poly": large["degree"], "bs": large["degree"], "ns": 1, "plain": 1}[large["basis"]]
    return bool(small["degree"] <= highest)


def _has_its_parts(term: Results, terms: list[Results]) -> bool:
    """Whether all that an interaction is made of are terms too."""
    present = [sorted(map(str, each["factors"])) for each in terms]
    factors = sorted(map(str, term["factors"]))
    parts = (part for size in range(1, len(factors)) for part in combinations(factors, size))
    return all(list(part) in present for part in parts)


def _holds(terms: list[Results], small: Results) -> bool:
    for large in terms:
        if (
            len(large["factors"]) != len(small["factors"])
            or small["is_relaxed"] > large["is_relaxed"]
        ):
            continue
        if sorted(map(str, large["factors"])) == sorted(map(str, small["factors"])):
            return True
        if len(large["factors"]) <= _MOST_FACTORS and _has_its_parts(large, terms):
            orders = permutations(large["factors"])
            if any(all(map(_spans, order, small["factors"])) for order in orders):
                return True
    return False


def _obstacle(small: Results, large: Results) -> str:
    """Why the smaller fit cannot be tested against the larger, or the empty text."""
    inner, outer = small.get("outline"), large.get("outline")
    if not inner or not outer:
        return "an earlier release made one, so fit it again"
    shared = inner["columns"].keys() & outer["columns"].keys()
    if inner["rows"] != outer["rows"]:
        return "other rows"
    if any(inner["columns"][name] != outer["columns"][name] for name in shared):
        return "other values"
    if (
        small["link"] != large["link"]
        or small["parameters"] >= large["parameters"]
        or not set(inner["scale"]) <= set(outer["scale"])
        or not all(each in outer["groupings"] for each in inner["groupings"])
        or not all(_holds(outer["terms"], each) for each in inner["terms"])
    ):
        return "not nested"
    if {small["errors"], large["errors"]} != {"model"}:
        return "weights or clusters"
    if inner["is_constrained"] or outer["is_constrained"]:
        return "a constraint"
    if small["points"] not in (None, large["points"]):
        return _OTHER_POINTS
    return ""


def _ratio_test(small: Results, large: Results) -> Results:
    from scipy.special import chdtrc

    statistic = max(2 * (large["log_likelihood"] - small["log_likelihood"]), 0)
    df = large["parameters"] - small["parameters"]
    p = float(chdtrc(df, statistic))
    # A variance cannot be negative, so under the null it sits at 0 in half of all samples.
    if len(large["random"]) == len(small["random"]) + 1:
        p = (p + (float(chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
    return {"statistic": statistic, "df": df, "p": p}


def compared(runs: dict[str, Results]) -> list[Results]:
    """A record for each linear fit, tested against the largest of the others that it contains."""
    fits = {name: run["linear"] for name, run in runs.items() if run.get("linear")}
    if len(fits) < 2:
        return []
    counts = {name: round(x["aic"] / 2 + x["log_likelihood"]) for name, x in fits.items()}
    names, found = sorted(fits, key=lambda name: counts[name]), []
    for place, name in enumerate(names):
        fit = fits[name]
        record: dict[str, Any] = {"run": name, "formula": fit.get("formula")}
        record |= {"parameters": counts[name]}
        record |= {key: fit[key] for key in ("rows", "log_likelihood", "aic", "bic")}
        record |= dict.fromkeys(("against", "statistic", "df", "p", "problem"))
        obstacles = {other: _obstacle(fits[other], fit) for other in reversed(names[:place])}
        nested = [other for other, each in obstacles.items() if each in ("", _OTHER_POINTS)]
        nearest = next(iter(nested or obstacles), None)
        if nearest and obstacles[nearest]:
            record["problem"] = obstacles[nearest]
        elif nearest:
            record |= {"against": nearest, **_ratio_test(fits[nearest], fit)}
        found.append(record)
    return found


def comparison_tables(runs: dict[str, Results]) -> list[Table]:
    if not (records := compared(runs)):
        return []
    rows = [
        [
            each["run"],
            *(str(each[key]) for key in ("rows", "parameters")),
            *(f"{each[key]:.2f}" for key in ("log_likelihood", "aic", "bic")),
            each["against"] or ("no test" if each["problem"] else ""),
            *(
                ["", "", ""]
                if each["p"] is None
                else [number(each["statistic"], ".2f"), str(each["df"]), p_text(each["p"])]
            ),
        ]
        for each in records
    ]
    notes = [f"{each['run']} is {each['formula']}." for each in records if each["formula"]]
    notes.append(
        "A lower AIC or BIC is better. A small p says that the fit is better than the smaller one "
        "that it contains, by the likelihood-ratio test. For one further random intercept, p "
        "allows for a variance being at least 0. For more, it is too large."
    )
    notes += [
        f"{each['run']} has no test: {each['problem']}." for each in records if each["problem"]
    ]
    outlines = [runs[each["run"]]["linear"].get("outline") for each in records]
    if len({x["rows"] for x in outlines if x}) > 1 or len({x["rows"] for x in records}) > 1:
        notes.append(
            "These fits rest on different rows, so neither their AIC nor their BIC can be "
            "compared. Missing values can cause that, and so can --test-share."
        )
    header = [
        "Run",
        "Rows",
        "Parameters",
        "Log-likelihood",
        "AIC",
        "BIC",
        "Against",
        "χ²",
        "df",
        "p",
    ]
    return [text_table("Linear fits compared", header, rows, " ".join(notes))]
