"""The held-out rows on which a model's promises are set.

A model with random intercepts predicts a known patient otherwise than a new one. Its promises must
hold for both kinds, so the held-out rows count once as they are, and once as if they were new.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.outcome import Outcome
from rung.grading.parts import Parts
from rung.reading.cells import codes_of
from rung.review.formula import GroupKind

# With fewer, a promise that held for that kind would be of no use for the other.
_FEWEST_KNOWN_ROWS, _FEWEST_NEW_GROUPS = 20, 30


class HeldOutRows(NamedTuple):
    """Rows whose labels the model has not seen."""

    observations: Sequence[Observations]  # For each target.
    # Each target's calibrated probabilities, if the groups in the given columns were new.
    probs: Callable[[tuple[str, ...]], Sequence[Array]]
    groupings: pd.DataFrame  # The columns of any random intercepts.
    is_known: Mapping[str, Array]  # For each of those: whether the model had seen the row's group.

    def take(self, is_kept: Array) -> Self:
        return type(self)(
            [own.take(is_kept) for own in self.observations],
            lambda new_columns: [probs[is_kept] for probs in self.probs(new_columns)],
            self.groupings[is_kept],
            {column: is_known[is_kept] for column, is_known in self.is_known.items()},
        )

    def unproven_kinds(self) -> tuple[GroupKind, ...]:
        """The kinds of group of which these rows are too few to back a promise."""
        kinds = []
        for column, is_known in self.is_known.items():
            if is_known.sum() < min(_FEWEST_KNOWN_ROWS, len(is_known) / 2):
                kinds.append(GroupKind(column, "known"))
            elif _count(self.groupings[column]) < _FEWEST_NEW_GROUPS:
                kinds.append(GroupKind(column, "new"))
        return tuple(kinds)


def _count(groups: pd.Series) -> int:
    """A row with an empty cell is a group of its own."""
    return len(np.unique(codes_of(groups)))


class Evidence(NamedTuple):
    """Of cases, where the model grades those."""

    as_they_are: Outcome
    kinds: list[Outcome]  # A promise must hold for each of these.

    @classmethod
    def of(
        cls,
        parts: Parts,
        rows: HeldOutRows,
        pools: Sequence[str] | None,
        unproven: Sequence[GroupKind],
    ) -> Self:
        def outcome(new_columns: tuple[str, ...]) -> Outcome:
            observations = rows.observations
            if new_columns:
                # Crossed groupings together would tie all rows into one.
                finest = max(new_columns, key=lambda column: _count(rows.groupings[column]))
                groups = codes_of(rows.groupings[finest])
                observations = [own.tied_by(groups) for own in observations]
            return Outcome.of(parts, observations, parts.decide_on(rows.probs(new_columns)))

        plain = outcome(())
        known = [name for name in rows.is_known if GroupKind(name, "known") not in unproven]
        new = tuple(name for name in rows.is_known if GroupKind(name, "new") not in unproven)
        kinds = []
        if known and (is_known := np.all([rows.is_known[name] for name in known], 0)).any():
            kinds.append(plain.take(is_known))
        if new:
            kinds += map(outcome, dict.fromkeys([new, *((name,) for name in new)]))
        as_they_are = plain.per_case(parts, pools)
        return cls(as_they_are, [kind.per_case(parts, pools) for kind in kinds] or [as_they_are])

    def of_target(self, place: int) -> list[Scored]:
        """Each kind's rows that have this target's label."""
        kinds = [kind.by_target[place].labelled() for kind in self.kinds]
        return [kind for kind in kinds if len(kind)] or [
            self.as_they_are.by_target[place].labelled()
        ]
