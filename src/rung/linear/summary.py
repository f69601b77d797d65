"""All that a statistician reads off a fit, as the records that `fit --json` prints."""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise
from typing import Any, Literal

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import counted, listing
from rung._core.records import Record
from rung._core.threads import on_allowed_cores
from rung.linear.estimate import Estimate
from rung.linear.extended import Extended, ExtendedTester
from rung.linear.margins import cumulative_effects
from rung.linear.outline import outline_of
from rung.linear.response import Response
from rung.linear.testing import Statistics, Tester, crossings
from rung.linear.variances import random_intercepts, warnings_about

_Z = 1.959963984540054  # Of a 95% interval.
_FEW_CLUSTERS = 30
_INFLATED = 1000
_MOST_FACTORS = 40


class Coefficient(Record):
    """A positive estimate raises the level. `lower` and `upper` bound the odds ratio."""

    term: str
    estimate: float | None = None
    se: float | None = None
    odds_ratio: float | None = None
    lower: float | None = None
    upper: float | None = None
    p: float | None = None
    column: str
    model_se: float | None = None  # Not robust.
    spread: float  # A number's standard deviation, and else 1.
    problem: str | None = None
    is_binary: bool = False  # It has two values that are 1 apart, such as 0 and 1.


class Summary(Record):
    link: str
    rows: int
    rows_left_out: dict[str, int]
    missing: dict[str, int]
    errors: Literal["model", "robust", "clustered"]
    references: dict[str, str]
    coefficients: list[Coefficient]
    thresholds: list[dict[str, Any]]
    log_likelihood: float
    aic: float
    bic: float
    tests: list[dict[str, Any]]
    proportional_odds: list[dict[str, Any]]  # The last, whose column is None, is the overall test.
    marginal_effects: list[dict[str, Any]]
    warnings: list[str]
    formula: str | None = None
    parameters: int | None = None
    scale: list[dict[str, Any]] = []  # noqa: RUF012 (pydantic copies it)
    random: list[dict[str, Any]] = []  # noqa: RUF012
    points: int | None = None  # Of the quadrature. 1 is the Laplace approximation.
    curves: list[dict[str, Any]] = []  # noqa: RUF012
    outline: dict[str, Any] | None = None  # By which a report tells that two fits are nested.


def tester_of(fit: Estimate, is_weighted: bool, whole: Extended | None) -> Tester:
    # Random intercepts model the groups, so errors need no clustering then.
    dataset = fit.design.dataset
    clusters = None
    if dataset.clusters_errors and not (whole and whole.groups):
        clusters = dataset.observations.take(fit.rows).group_numbers
    is_robust = is_weighted or clusters is not None
    return (
        ExtendedTester.of(whole, is_robust, clusters) if whole else Tester(fit, is_robust, clusters)
    )


def _tests_of_terms(tester: Tester, names: list[str]) -> list[Statistics]:
    """Each term is tested in the model without the interactions that contain it (type II)."""
    fit, parts = tester.fit, tester.fit.design.parts_of_terms()
    owners, sets = (
        np.array([term.column for term in fit.design.terms]),
        {x: set(parts[x]) for x in names},
    )

    def tested(name: str) -> Statistics:
        containing = np.isin(owners, [other for other in names if sets[name] < sets[other]])
        if not containing.any():
            return tester.of_terms(owners == name)
        if isinstance(tester, ExtendedTester) and not tester.can_refit:
            return Statistics(int((fit.is_used & (owners == name)).sum()), None, None)
        return tester.without(containing).of_terms(owners == name)

    return _for_each(tester, tested, names)


def _for_each(
    tester: Tester, work: Callable[[Any], Statistics], items: list[Any]
) -> list[Statistics]:
    # Random intercepts keep their last modes, so threads would disturb each other.
    return list(map(work, items)) if len(tester.sds) else on_allowed_cores(work, items)


def summary_of(tester: Tester) -> Summary:
    fit, design = tester.fit, tester.fit.design
    dataset, owners = design.dataset, np.array([term.column for term in design.terms])
    columns = list(dict.fromkeys(owners[fit.is_used].tolist()))
    ordinary = list(dict.fromkeys(owners[fit.is_used & ~fit.is_relaxed].tolist()))
    tested = ordinary if len(fit.present) > 2 else []  # One cut has nothing to differ from.
    coefficients = coefficients_of(tester)  # First, so that the threads find the covariance cached.
    effects = _tests_of_terms(tester, columns)
    masks = [owners == name for name in tested]
    if tested:
        masks.append(fit.is_used)
    departures = _for_each(tester, tester.of_proportional_odds, masks)
    value, count = tester.log_likelihood, len(tester.covariance)
    tests = [_test(*each, "wald") for each in zip(columns, effects, strict=True)]
    ranked = [
        each["column"] for each in sorted(tests, key=lambda each: each["p"] or each["wald_p"] or 0)
    ]
    response = None if fit.is_separated else Response(tester)
    further: dict[str, Any] = {}
    if isinstance(tester, ExtendedTester):
        further = {"scale": _scale_effects(tester), "random": random_intercepts(tester)}
        further["points"] = getattr(tester.whole.optimum.model, "points", None)
    return Summary(
        link=fit.point.likelihood.link,
        rows=len(fit.rows),
        rows_left_out={
            "held_out": int(dataset.counts.sum()) - design.offered,
            "incomplete": design.offered - len(fit.rows),
        },
        missing=design.incomplete,
        errors=tester.errors,
        references={
            name: dataset.spellings[name].get(each, each) or "missing"
            for name, each in design.references.items()
        },
        coefficients=coefficients,
        thresholds=thresholds_of(tester),
        log_likelihood=value,
        aic=2 * count - 2 * value,
        bic=count * np.log(len(fit.rows) * fit.mean_weight) - 2 * value,
        tests=tests,
        proportional_odds=[
            _test(*each, "score") for each in zip([*tested, None], departures, strict=False)
        ],
        marginal_effects=_marginal_effects(tester, response) if response else [],
        warnings=warnings_of(tester),
        formula=design.formula,
        parameters=count,
        curves=response.curves(ranked) if response else [],
        outline=outline_of(tester),
        **further,
    )


def _p_value(statistic: float | None, df: int) -> float | None:
    from scipy.special import chdtrc

    return None if statistic is None else float(chdtrc(df, statistic))


def _test(column: str | None, found: Statistics, second: str) -> dict[str, Any]:
    return {
        "column": column,
        "df": found.df,
        "statistic": found.likelihood_ratio,
        "p": _p_value(found.likelihood_ratio, found.df),
        f"{second}_statistic": found.direct,
        f"{second}_p": _p_value(found.direct, found.df),
        **({"thresholds_cross": found.cuts_cross} if second == "score" else {}),
    }


def _error(contrast: Array, covariance: Array) -> float:
    return float(max(contrast @ covariance @ contrast, 0) ** 0.5)


def _cut_names(fit: Estimate) -> list[str]:
    levels = fit.design.dataset.scale.labels(fit.present)
    return [f"{below}|{above}" for below, above in pairwise(levels)]


def coefficients_of(tester: Tester) -> list[Coefficient]:
    fit, found = tester.fit, []
    is_unbounded = fit.is_unbounded(np.eye(len(fit.covariance)))
    for place, term in enumerate(fit.design.terms):
        spread = fit.spread[place]
        values = fit.point.likelihood.matrix[:, place + 1] * spread
        about = {
            "column": term.column,
            "spread": spread if term.kind == "number" else 1,
            "is_binary": bool(np.isclose(np.abs(values - values.min() - 0.5), 0.5).all()),
        }
        if place in fit.left_out:
            found.append(Coefficient(term=term.name, problem=fit.left_out[place], **about))
            continue
        at_cuts = [f"{term.name} at {cut}" for cut in _cut_names(fit)]
        for cut, name in enumerate(at_cuts if fit.is_relaxed[place] else [term.name]):
            own = fit.structure[cut, place + 1]
            if is_unbounded[own]:
                found.append(Coefficient(term=name, problem="separates the levels", **about))
                continue
            value = -fit.point.coefficients[cut, place + 1] / spread
            error = max(tester.covariance[own, own], 1e-300) ** 0.5 / spread
            odds = {"odds_ratio": value, "lower": value - _Z * error, "upper": value + _Z * error}
            has_odds = fit.point.likelihood.link == "logit" and not len(tester.scale_effects)
            found.append(
                Coefficient(
                    term=name,
                    estimate=value,
                    se=error,
                    p=_p_value(min(abs(value / error), 1e100) ** 2, 1),
                    model_se=(fit.covariance[own, own] / fit.mean_weight) ** 0.5 / spread,
                    **{key: np.exp(each) for key, each in odds.items() if has_odds and each < 700},
                    **about,
                )
            )
    return found


def thresholds_of(tester: Tester) -> list[dict[str, Any]]:
    """The cuts and their errors, for a row with numbers of 0 and the reference categories."""
    fit, found = tester.fit, []
    at_zero, count = np.r_[1, -fit.centre / fit.spread], len(fit.covariance)
    for cut, name in enumerate(_cut_names(fit)):
        contrast = np.zeros(len(fit.covariance) + 1)
        contrast[fit.structure[cut]] = at_zero
        numbers = (
            fit.point.coefficients[cut] @ at_zero,
            _error(contrast[:-1], tester.covariance[:count, :count]),
        )
        value, error = (None, None) if fit.is_unbounded(contrast[None, :-1])[0] else numbers
        found.append({"term": name, "estimate": value, "se": error})
    return found


def _scale_effects(tester: Tester) -> list[dict[str, Any]]:
    """A positive estimate widens the spread, by a factor of its exponential."""
    found, first = [], len(tester.fit.covariance)
    for place, term in enumerate(tester.fit.design.scale_terms):
        value, error = (
            tester.scale_effects[place],
            tester.covariance[first + place, first + place] ** 0.5,
        )
        p = _p_value((value / error) ** 2, 1)
        found.append({"term": term.name, "estimate": value, "se": error, "p": p})
    return found


def _marginal_effects(tester: Tester, response: Response) -> list[dict[str, Any]]:
    """Each term's mean effect on the expected level, and on each level's probability.

    By the delta method, an effect with the gradient g has the variance g' V g.
    """
    fit, found = tester.fit, []
    by_term = ((fit.design.terms[place].name, *rest) for place, *rest in cumulative_effects(fit))
    levels = fit.design.dataset.scale.labels(fit.present)
    heights = fit.present if levels.dtype == object else levels.astype(float)
    to_chances = np.diff(np.eye(len(levels) - 1), axis=0, prepend=0, append=0)
    outcomes = np.vstack([heights @ to_chances, to_chances])
    for name, effects, slopes in response.cumulative_effects() if fit.design.formula else by_term:
        sizes = outcomes @ effects
        errors = np.sqrt(
            (outcomes @ slopes @ tester.covariance * (outcomes @ slopes)).sum(1).clip(0)
        )
        found.append(
            {
                "term": name,
                "effect": sizes[0],
                "se": errors[0],
                "levels": [
                    {"level": level, "effect": size, "se": error}
                    for level, size, error in zip(
                        levels.tolist(), sizes[1:], errors[1:], strict=True
                    )
                ],
            }
        )
    return found


def _products(fit: Estimate) -> list[tuple[str, str, str]]:
    """The columns that were made by multiplying two others, and those two."""
    inputs = fit.design.dataset.inputs
    names = [x.name for x in fit.design.terms if x.kind == "number" and x.name in inputs]
    if len(names) > _MOST_FACTORS or len(fit.rows) < 30:
        return []
    rows = np.random.default_rng(0).permutation(fit.rows)[:500]
    values = inputs[names].iloc[rows].to_numpy(float).T
    found = []
    for first, second in combinations_with_replacement(range(len(names)), 2):
        product = values[first] * values[second]
        gaps = np.abs(values - product).max(1)
        if product.any() and gaps[first] and gaps[second]:
            places = np.flatnonzero(gaps < 1e-3 * product.std())
            found += [(names[place], names[first], names[second]) for place in places]
    return found


def warnings_of(tester: Tester) -> list[str]:
    fit, design, found = tester.fit, tester.fit.design, []
    lacking = listing((f"{name!r} ({count})" for name, count in design.incomplete.items()), 6)
    if left := design.offered - len(fit.rows):
        found.append(
            f"The estimates leave out {counted(left, 'row')} with a missing value, in {lacking}."
        )
    elif lacking:
        found.append(
            f"Most rows have a missing value, in {lacking}, so being missing is a term of its own. "
            "That can bias the other estimates; --drop such columns to check."
        )
    reasons = [f"{design.terms[place].name!r} {why}" for place, why in fit.left_out.items()]
    if reasons:
        shown = reasons if len(reasons) <= 6 else [*reasons[:6], "and more"]
        found.append(f"Not estimated: {'; '.join(shown)}.")
    if fit.is_separated:
        names = [
            repr(each.term)
            for each in coefficients_of(tester)
            if each.problem == "separates the levels"
        ]
        found.append(
            f"Separation: some levels are told apart without error, so there is no finite estimate "
            f"for {listing(names, 6) or 'the thresholds'}. Merge rare values, --drop the "
            "column, or add rows. Predictions come from a fit with a weak penalty."
        )
    used = np.flatnonzero(fit.is_used)
    matrix = fit.point.likelihood.matrix
    inflation = np.linalg.inv(
        (matrix.T @ matrix)[np.ix_(used + 1, used + 1)] / len(matrix)
    ).diagonal()
    close = [design.terms[place] for place in used[inflation > _INFLATED]]
    # The numbers of a vector, or a text's scores, are expected to be alike, and go only together.
    whole = {column.name for column in design.dataset.schema.inputs if column.kind != "vector"}
    if columns := list(dict.fromkeys(term.column for term in close if term.column in whole)):
        found.append(
            f"Nearly collinear: {listing(map(repr, columns), 6)}. The others explain over 99.9% of "
            "each, so their separate estimates mean little. --drop one."
        )
    for made, first, second in _products(fit)[:3]:
        found.append(
            f"{made!r} is {first!r} times {second!r}. The marginal effects and the figures "
            "wrongly change each as if the others stayed. Leave it out, and give the product with "
            "--formula, as a * b or poly(a, 2)."
        )
    if crossed := crossings(fit, fit.point.coefficients):
        found.append(
            f"With relaxed columns, the thresholds cross in {counted(crossed, 'row')}, which then "
            "give a level no chance. Relax fewer columns."
        )
    if isinstance(tester, ExtendedTester):
        found += warnings_about(tester)
    if tester.clusters is not None and tester.clusters.max() + 1 < _FEW_CLUSTERS:
        found.append(
            f"Clustered errors from {counted(tester.clusters.max() + 1, 'group')} are too "
            f"small. They need about {_FEW_CLUSTERS}."
        )
    return found
