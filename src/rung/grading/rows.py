"""New rows through a model: their probabilities, and why a person should look at them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, collecting_warnings, counted, gist, warn
from rung._core.progress import progress
from rung._disk.cache import storing_nothing
from rung.data.rows import Rows
from rung.decisions.scored import joined_if_any
from rung.grading.parts import Parts
from rung.inputs.base import Feed
from rung.review.base import Sample
from rung.review.reviewer import count_strange, source_warnings

_IMAGES_HELD_AT_ONCE = 2048
_OVERFLOW = "its values overflow the model. Check their units."


class Graded(NamedTuple):
    rows: Rows
    raw: Array  # The predictor's probabilities.
    problems: Array  # Why a row has none, or the empty text.
    reviews: Array | None


def samples(parts: Parts, feed: Feed, count: int) -> Iterator[tuple[Array, Sample]]:
    """The predictor's probabilities, and what the review needs, some rows at a time."""
    step = _IMAGES_HELD_AT_ONCE if feed.is_costly else count
    with progress("Predicting", count) as advance:
        for start in range(0, count, step):
            rows = np.arange(start, min(start + step, count))
            raw, features = parts.predictor.over_with_features(feed, rows, advance)
            yield raw, Sample(parts.preprocessing, feed, rows, features)
    for message in (*feed.warnings, *feed.surprises):
        warn(message)


def problems_of(rows: Rows, feed: Feed, raw: Array) -> Array:
    if not np.isfinite(raw).all():
        place = rows.chunk.table.place(int((~np.isfinite(raw)).any(1).argmax()))
        raise RungError(f"{place}: {_OVERFLOW}")
    problems = rows.problems.copy()
    for row, reason in feed.problems.items():
        problems[row] = problems[row] or reason
    return problems


def require_all(problems: Array) -> None:
    if failed := [reason for reason in problems if reason]:
        raise RungError(
            f"Cannot find or read {counted(len(failed), 'image')}:\n  " + "\n  ".join(failed[:50])
        )


def graded(parts: Parts, rows: Rows, keeps_bad_rows: bool = False) -> Graded:
    feed = parts.preprocessing.feed(rows.inputs)
    raws = []
    reviews = []
    for raw, sample in samples(parts, feed, len(rows.inputs)):
        raws.append(raw)
        reviews.append(parts.reviews(sample))
    raw = np.concatenate(raws)
    if keeps_bad_rows and not (is_finite := np.isfinite(raw).all(1)).all():
        rows = replace(rows, problems=np.where(is_finite, rows.problems, _OVERFLOW))
        raw[~is_finite] = uniform(parts)
    problems = problems_of(rows, feed, raw)
    reasons = joined_if_any(reviews)
    return Graded(
        rows, raw, problems, None if reasons is None else np.where(problems == "", reasons, "")
    )


def uniform(parts: Parts) -> Array:
    """Probabilities that stand in for those of a row which gets no grade."""
    sizes = [len(target.scale) for target in parts.targets]
    return np.repeat(1 / np.array(sizes), sizes)


@dataclass
class Reviewed:
    """How many rows were graded, and how many of them should get a person's review."""

    total: int = 0
    flagged: int = 0
    strange: int = 0  # Those that are unlike the training rows.
    first: str = ""

    def add(self, other: "Reviewed") -> None:
        self.total += other.total
        self.flagged += other.flagged
        self.strange += other.strange
        self.first = self.first or other.first

    def warn(self, shows_reviews: bool) -> None:
        """Unless the caller shows each row's review, a warning gives the first."""
        messages = source_warnings(self.strange, self.total)
        if self.flagged and not shows_reviews:
            opening = messages or [
                f"{self.flagged} of {counted(self.total, 'row')} should get a person's review."
            ]
            messages = [
                f"{opening[0]} The first is {self.first}. predict_table gives each row's reason."
            ]
        for message in messages:
            warn(message)


def _reviewed(chunk: Graded) -> Reviewed:
    if chunk.reviews is None or not len(places := np.flatnonzero(chunk.reviews != "")):
        return Reviewed(len(chunk.raw))
    first = f"{chunk.rows.chunk.table.place(places[0])}: {chunk.reviews[places[0]]}"
    return Reviewed(len(chunk.raw), len(places), count_strange(chunk.reviews[places]), first)


def graded_chunks(
    parts: Parts, chunks: Iterable[Rows], reviewed: Reviewed, keeps_bad_rows: bool
) -> Iterator[Graded]:
    said = set()
    for rows in chunks:
        # New rows seldom come again, and there may be millions, so the cache keeps none.
        with storing_nothing(), collecting_warnings() as messages:
            chunk = graded(parts, rows, keeps_bad_rows)
        for message in messages:
            if gist(message) not in said:
                said.add(gist(message))
                warn(message)
        reviewed.add(_reviewed(chunk))
        yield chunk
