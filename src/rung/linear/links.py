"""Links: P(level <= k) is the link's distribution function at cut k less the row's score."""

from typing import Any, Literal, get_args

import numpy as np

from rung._core.arrays import Array, namespace, sigmoid

Link = Literal["logit", "probit", "cloglog"]
LINKS: tuple[Link, ...] = get_args(Link)  # A saved model holds its link's place here.
VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}

_HIGHEST = 30.0  # Where the complementary log-log has long reached 1, and does not overflow yet.


def distribution(link: Link, values: Any) -> Any:
    """The link's distribution function, for NumPy's arrays or ndonnx's symbols."""
    xp = namespace(values)
    if link == "logit":
        return sigmoid(values)
    if link == "cloglog":
        return 1 - xp.exp(-xp.exp(xp.clip(values, None, _HIGHEST)))
    if xp is np:
        return tail_and_density(link, values, 1)[0]
    from spox.opset.ai.onnx.v21 import erf  # The array API has none, and ONNX's is for float32.

    error = xp.asarray(erf(xp.astype(values * 0.5**0.5, xp.float32).unwrap_spox()))
    return 0.5 + 0.5 * xp.astype(error, xp.float64)


def quantile(link: Link, shares: Array) -> Array:
    from scipy.special import logit, ndtri

    if link == "cloglog":
        return np.asarray(np.log(-np.log1p(-shares)))
    return np.asarray((logit if link == "logit" else ndtri)(shares))


def tail_and_density(link: Link, values: Array, side: Array | int) -> tuple[Array, Array]:
    """The lower tail where `side` is 1 and the upper where it is -1, so that no digits are lost."""
    if link == "logit":
        tail = 1 / (1 + np.exp((-side * values).clip(max=700)))
        return tail, tail * (1 - tail)
    if link == "probit":
        from scipy.special import ndtr

        return ndtr(side * values), np.exp(-0.5 * values**2) / (2 * np.pi) ** 0.5
    power = np.exp(values.clip(max=_HIGHEST))
    upper = np.exp(-power)
    return np.where(np.greater(side, 0), -np.expm1(-power), upper), power * upper


def density_bend(link: Link, growth: Array) -> Array:
    """The second derivative of the density as a share of it, from `density_growth`."""
    if link == "cloglog":
        return np.asarray(growth**2 + growth - 1)
    return np.asarray(1.5 * growth**2 - 0.5 if link == "logit" else growth**2 - 1)


def density_growth(link: Link, values: Array) -> Array:
    """The slope of the density, as a share of the density."""
    if link == "cloglog":
        return np.asarray(1 - np.exp(values.clip(max=_HIGHEST)))
    return -np.tanh(values / 2) if link == "logit" else -values
