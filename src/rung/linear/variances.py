"""What a summary says of random intercepts: their spread, with an interval, and each group."""

from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung.linear.climbing import Optimum
from rung.linear.extended import ExtendedTester, Groups
from rung.linear.links import VARIANCES

_Z = 1.959963984540054
_NO_SPREAD = 1e-3
_FEW_GROUPS = 10
_PRECISE = 0.06  # With an error under this share of it, the log of a spread is as good as normal.
_MOST_PROFILE_STEPS = 12


def random_intercepts(tester: ExtendedTester) -> list[dict[str, Any]]:
    """In the order of the formula."""
    whole, sds, found = tester.whole, tester.sds, []
    total = sds @ sds + VARIANCES[tester.fit.point.likelihood.link]
    first = len(whole.optimum.parameters) - len(sds)
    for place, (groups, (effects, errors)) in enumerate(
        zip(whole.groups, whole.effects, strict=True)
    ):
        sd, error = sds[place], tester.covariance[first + place, first + place] ** 0.5
        if is_precise := error < _PRECISE * sd:
            lower, upper = sd * np.exp(np.array([-_Z, _Z]) * error / sd)
        else:
            lower, upper = (_profile_end(whole.optimum, first + place, side) for side in (-1, 1))
        names = _names(tester, groups)
        found.append(
            {
                "group": groups.grouping.name,
                "sd": sd if sd > _NO_SPREAD else 0.0,
                "lower": lower,
                "upper": upper,
                "interval": "log" if is_precise else "profile",
                "icc": sd**2 / total,
                "groups": len(names),
                "effects": [
                    {"value": names[at], "effect": effects[at], "se": errors[at]}
                    for at in groups.firsts.argsort()
                ],
            }
        )
    order = [each.name for each in whole.plain.design.groupings]  # type: ignore[attr-defined]
    return sorted(found, key=lambda each: order.index(each["group"]))


def _names(tester: ExtendedTester, groups: Groups) -> list[str]:
    dataset = tester.fit.design.dataset
    columns = [
        [
            dataset.spellings[name].get(each, each)
            for each in dataset.inputs[name].iloc[groups.firsts]
        ]
        for name in groups.grouping.columns
    ]
    return [":".join(each) for each in zip(*columns, strict=True)]


def _profile_end(optimum: Optimum, place: int, side: int) -> float | None:
    """The spread, below or above the estimate, at which the likelihood has fallen by 1.92.

    The root of twice that fall is nearly linear in the spread, so secants find it in a few fits.
    """
    sd, sign = abs(optimum.parameters[place]), np.copysign(1, optimum.parameters[place])

    def excess(value: float) -> float:
        held: Array = np.array([place])
        return float(
            max(2 * (optimum.value - optimum.holding(held, sign * value).value), 0) ** 0.5 - _Z
        )

    near, near_excess = sd, -_Z
    far = 0.0 if side < 0 else sd + _Z * min(optimum.covariance[place, place] ** 0.5, 1)
    far_excess = excess(far)
    if side < 0 and far_excess <= 0:
        return 0.0
    for _ in range(_MOST_PROFILE_STEPS):
        if far_excess > 0:
            break
        near, near_excess, far = far, far_excess, far + max(far - sd, 0.1)
        far_excess = excess(far)
    else:
        return None
    from scipy.optimize import brentq

    known = {near: near_excess, far: far_excess}
    return float(brentq(lambda value: known.get(value) or excess(value), near, far, xtol=5e-4))


def warnings_about(tester: ExtendedTester) -> list[str]:
    found = []
    if not tester.whole.optimum.has_converged or (tester.sds > 20).any():
        found.append(
            "The fit did not converge, so do not rely on its estimates. Groups whose rows all have "
            "one level can cause that, and so can too many terms. Simplify the model."
        )
    for groups, sd in zip(tester.whole.groups, tester.sds, strict=True):
        name = groups.grouping.name
        if sd <= _NO_SPREAD:
            found.append(
                f"The variance of {name!r} is estimated as zero: its groups differ no more than "
                "chance would make them. The fit is the same without that random intercept."
            )
        if len(groups.keys) < _FEW_GROUPS:
            found.append(
                f"Too few groups: {name!r} has {len(groups.keys)}, and a spread needs about "
                f"{_FEW_GROUPS}. It is rough, and errors of terms that vary between them are too "
                "small."
            )
    return found
