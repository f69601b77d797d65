"""Checks of a row with several inputs: each input's own, and whether it is there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._core.arrays import Array, Stored, part_of, prefixed
from rung._core.errors import listing
from rung.inputs.image import ImageInput
from rung.review.base import EMPTY, Check, Norm, Sample
from rung.review.image import ImageNorm
from rung.review.table import TableNorm
from rung.review.text import TextNorm

_KINDS: dict[str, type[Norm]] = {"table": TableNorm, "image": ImageNorm, "text": TextNorm}


@dataclass(frozen=True)
class MixedNorm(Norm):
    """A check's name starts with its section: the kind of its input, and that one's place."""

    norms: dict[str, Norm]
    is_complete: Array  # For each base model: whether every training row had its input.

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        norms = {
            section: _KINDS[section.partition("-")[0]].fit(own)
            for section, _, _, own in sections_of(sample)
        }
        return cls(norms, sample.feed.present[sample.rows].all(0))

    def checks(self, sample: Sample) -> dict[str, Check]:
        feed, checks = sample.feed, {}
        present, names = feed.present[sample.rows], np.array(list(map(repr, feed.columns)))
        lacking = ~present & self.is_complete
        for section, column, has_it, own in sections_of(sample):
            for name, check in self.norms[section].checks(own).items():
                checks[f"{section}/{name}"] = _over_all_rows(check, has_it, column)
        checks.pop(f"table/{EMPTY}", None)  # Beside other inputs, those values are merely missing.
        is_empty = ~present.any(1) & feed.table.missing[sample.rows].all(1)
        return checks | {
            EMPTY: Check(is_empty, 0, lambda row: "every value is missing"),
            "missing": Check(
                lacking.any(1),
                0,
                lambda row: (
                    f"it lacks {listing(dict.fromkeys(names[lacking[row]]))}, "
                    "which training always had"
                ),
            ),
        }

    def stored(self) -> Stored:
        stored = {"is_complete": self.is_complete}
        for section, norm in self.norms.items():
            stored |= prefixed(section, norm.stored())
        return stored

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        sections = {name.partition(".")[0] for name in stored} - {"is_complete"}
        norms = {
            each: _KINDS[each.partition("-")[0]].restored(part_of(stored, each))
            for each in sections
        }
        return cls(norms, stored["is_complete"])


def sections_of(sample: Sample) -> Iterator[tuple[str, str | None, Array, Sample]]:
    """Each input's section, its column, which rows have it, and the sample of those."""
    mixed, feed, features = sample.preprocessing, sample.feed, iter(sample.features)
    if mixed.table.column_places():
        yield (
            "table",
            None,
            np.ones(len(sample.rows), bool),
            Sample(mixed.table, feed.table, sample.rows),
        )
    for place, (column, base) in enumerate(mixed.base_inputs):
        if feed.columns.index(column) == place:
            has_it, is_image = feed.present[sample.rows, place], isinstance(base, ImageInput)
            own = Sample(
                base,
                feed.feeds[place],
                sample.rows,
                (next(features),) if is_image else (),
                sample.owners,
            )
            yield f"{'image' if is_image else 'text'}-{place}", column, has_it, own.part(has_it)


def _over_all_rows(check: Check, has_it: Array, column: str | None) -> Check:
    scores, places = np.full(len(has_it), np.nan), has_it.cumsum() - 1
    scores[has_it] = check.scores
    where = f"in {column!r}, " if column else ""
    return check._replace(scores=scores, reason=lambda row: where + check.reason(places[row]))
