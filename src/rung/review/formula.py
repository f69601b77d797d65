"""Rows for which a formula's prediction, or a promise about it, has no footing."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import listing
from rung.inputs.table import TableInput
from rung.linear.bases import Domain
from rung.linear.equation import columns_in
from rung.review.base import UNPROVEN, Sample


class GroupKind(NamedTuple):
    """The rows whose value in a random intercept's column the model knows, or does not."""

    column: str
    kind: Literal["known", "new"]


def known_groups(table: TableInput, codes: Array) -> dict[str, Array]:
    """For each column of a random intercept, the rows whose value the model has seen."""
    known = {}
    for place, (name, values) in enumerate(table.categories.items()):
        if name in table.groupings:
            blank = values.index("") if "" in values else -1
            known[name] = (codes[:, place] >= 0) & (codes[:, place] != blank)
    return known


def formula_faults(
    sample: Sample, domains: Sequence[Domain], unproven: Sequence[GroupKind]
) -> Iterator[tuple[Array, str]]:
    """Each reason for a review, with a mask of the rows that have it."""
    if not (domains or unproven):
        return
    numbers, codes = sample.feed.take(sample.rows)
    columns = columns_in(sample.preprocessing, numbers, codes)
    for domain in domains:
        names = listing(map(repr, dict.fromkeys(domain.expression.columns)))
        yield ~domain.holds(columns), f"the formula's term cannot take its value of {names}"
    known = known_groups(sample.preprocessing, codes)
    for column, kind in unproven:
        is_of_kind = known[column] if kind == "known" else np.logical_not(known[column])
        yield is_of_kind, f"its {column!r} is a {kind} one, {UNPROVEN}"
