"""A formula's factors as columns of numbers, in a form that is saved as data and also exports.

The bases are those of R: `poly` is orthogonal over the training rows, and `bs` and `ns` have their
knots at quantiles and no intercept. So the estimates can be compared one by one.
"""

import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, gather, namespace, product
from rung._core.errors import RungError
from rung.linear.formula import Expression, Factor

Columns = Mapping[str, Any]  # As (rows, 1): numbers, or a category's codes with -1 for unknown.
Matrix = tuple[tuple[float, ...], ...]

_VAST = 1e300
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}


def evaluated(expression: Expression, columns: Columns, xp: Any) -> Any:
    if expression.kind == "column":
        return columns[expression.column]
    if expression.kind == "number":
        return xp.asarray(np.array(expression.number))
    arguments = [evaluated(each, columns, xp) for each in expression.arguments]
    with np.errstate(all="ignore"):
        if expression.kind in _OPERATORS:
            return _OPERATORS[expression.kind](*arguments)
        if expression.kind == "log1p":  # ONNX has none.
            return xp.log(1 + arguments[0])
        return getattr(xp, expression.kind)(*arguments)


class Domain(BaseModel):
    """The values that a term can take: those at which its expression lies within a span."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    expression: Expression
    span: tuple[float, float] = (-_VAST, _VAST)

    def holds(self, columns: Columns) -> Array:
        values = evaluated(self.expression, columns, np)[:, 0]
        low, high = self.span
        rounding = 1e-6 * max(abs(low), abs(high))  # New rows come as float32.
        return np.asarray((values >= low - rounding) & (values <= high + rounding))


class FittedBasis(BaseModel):
    """Its columns are some raw ones times `matrix`: powers, B-splines, or a 1 for the category."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["powers", "splines", "category"]
    expression: Expression
    matrix: Matrix
    span: tuple[float, float] = (0, 0)  # Of the expression, in training.
    centre: float = 0.0  # Of the powers, as is the next.
    unit: float = 1.0
    knots: tuple[float, ...] = ()  # With each end as often as the degree, and once more.
    end_slopes: Matrix = ()  # Of a natural spline's columns, which go on straight beyond the span.

    @property
    def domain(self) -> Domain | None:
        """None if it can take every number."""
        if self.kind == "splines" and not self.end_slopes:
            return Domain(expression=self.expression, span=self.span)
        return None if self.expression.kind == "column" else Domain(expression=self.expression)

    def of(self, columns: Columns) -> Any:
        """Shape (rows, width)."""
        xp = namespace(columns[self.expression.columns[0]])
        matrix = xp.asarray(np.array(self.matrix, np.float64))
        if self.kind == "category":
            return gather(matrix, columns[self.expression.column] + 1)[:, 0, :]
        values = evaluated(self.expression, columns, xp)
        low, high = (xp.asarray(np.array(end)) for end in self.span)
        # Such as the log of 0, which training did not have.
        values = xp.where(
            xp.isnan(values) | (values < -_VAST), low, xp.where(values > _VAST, high, values)
        )
        if self.kind == "splines":
            inside = xp.clip(values, *self.span)
            raw = _splines(inside, self.knots, len(self.matrix))
            if self.end_slopes:
                raw += [xp.clip(values - inside, None, 0), xp.clip(values - inside, 0, None)]
                matrix = xp.asarray(np.array(self.matrix + self.end_slopes, np.float64))
        else:
            raw = [xp.ones_like(values)]
            for _ in self.matrix[1:]:
                raw.append(raw[-1] * (values - self.centre) / self.unit)
        return product(xp.concat(raw, axis=1), matrix)


def _splines(values: Any, knots: tuple[float, ...], count: int) -> list[Any]:
    """So many B-splines, by the recursion of Cox and de Boor."""
    xp, basis = namespace(values), []
    for left, right in pairwise(knots):
        is_last = left < right == knots[-1]
        is_inside = (values >= left) & ((values <= right) if is_last else (values < right))
        basis.append(xp.astype(is_inside, xp.float64))

    def share(start: float, end: float) -> Any:
        return (values - start) / (end - start) if end != start else 0.0

    for degree in range(1, len(knots) - count):
        basis = [
            share(knots[at], knots[at + degree]) * basis[at]
            + share(knots[at + degree + 1], knots[at + 1]) * basis[at + 1]
            for at in range(len(basis) - 1)
        ]
    return basis


def as_matrix(values: Array) -> Matrix:
    return tuple(map(tuple, values.tolist()))


def fitted_basis(factor: Factor, values: Array) -> FittedBasis:
    """The basis of a factor of numbers, whose expression has these values in training."""
    distinct = len(np.unique(values))
    if factor.basis in ("poly", "bs", "ns") and distinct <= factor.df:
        raise RungError(
            f"{factor.label} needs over {factor.df} different values, and has {distinct}. Lower "
            "its degree or df, or use C() for a few values."
        )
    shared: dict[str, Any] = {"expression": factor.expression, "span": (values.min(), values.max())}
    if factor.basis in ("bs", "ns"):
        return FittedBasis(kind="splines", **_spline_fields(factor, values), **shared)

    centre, unit, matrix = 0.0, 1.0, np.eye(factor.degree + 1)[:, 1:]
    if factor.basis != "plain" and not factor.is_raw:
        centre = float(values.mean())
        unit = 1.0 if factor.basis == "center" or distinct < 2 else float(values.std(ddof=1))
    if factor.basis == "poly" and not factor.is_raw:
        triangle = np.linalg.qr(np.vander((values - centre) / unit, factor.degree + 1, True)).R
        matrix = (np.linalg.inv(triangle) * np.sign(triangle.diagonal()))[:, 1:]
    return FittedBasis(kind="powers", centre=centre, unit=unit, matrix=as_matrix(matrix), **shared)


def _spline_fields(factor: Factor, values: Array) -> dict[str, Any]:
    """The knots, the matrix from all B-splines to the factor's columns, and any `end_slopes`."""
    from scipy.interpolate import BSpline

    inner_count = factor.df - (1 if factor.basis == "ns" else factor.degree)
    ends = np.array([values.min(), values.max()])
    inner = _off_the_ends(np.quantile(values, np.linspace(0, 1, inner_count + 2)[1:-1]), *ends)
    if np.unique(inner, return_counts=True)[1].max(initial=0) > factor.degree:
        raise RungError(
            f"{factor.label} has so many equal values that knots coincide. Lower its df."
        )
    knots = np.pad(np.r_[ends[0], inner, ends[1]], factor.degree, "edge")
    identity = np.eye(len(knots) - factor.degree - 1)
    if factor.basis == "bs":
        return {"knots": tuple(knots), "matrix": as_matrix(identity[:, 1:])}
    # A natural spline does not bend at its ends.
    splines = BSpline(knots, identity, factor.degree)
    bends = splines(ends, nu=2)[:, 1:]
    matrix = identity[:, 1:] @ np.linalg.qr(bends.T, "complete")[0][:, 2:]
    slopes = splines(ends, nu=1) @ matrix
    return {"knots": tuple(knots), "matrix": as_matrix(matrix), "end_slopes": as_matrix(slopes)}


def _off_the_ends(knots: Array, low: float, high: float) -> Array:
    """As in R, a knot that lies on an end moves an eighth of the way to the next knot."""
    inside = knots[(knots > low) & (knots < high)]
    after_low = inside.min(initial=high)
    before_high = inside.max(initial=low)
    knots = np.where(knots == low, low + (after_low - low) / 8, knots)
    return np.where(knots == high, high - (high - before_high) / 8, knots)
