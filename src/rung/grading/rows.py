"""New rows through a model: their probabilities, and why a person should look at them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, warn
from rung._core.progress import progress, say
from rung._settings import ReadSettings
from rung.data.schema import Rows
from rung.decisions.scored import joined_if_any
from rung.grading.parts import Parts
from rung.inputs.base import Feed
from rung.review.base import Sample
from rung.review.reviewer import count_strange, source_warnings

_IMAGES_HELD_AT_ONCE = 2048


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
        raise RungError(f"{place}: its values overflow the model. Check their units.")
    problems = rows.problems.copy()
    for row, reason in feed.problems.items():
        problems[row] = problems[row] or reason
    return problems


def require_all(problems: Array) -> None:
    if failed := [reason for reason in problems if reason]:
        raise RungError(
            f"Cannot find or read {counted(len(failed), 'image')}:\n  " + "\n  ".join(failed[:50])
        )


def graded(parts: Parts, rows: Rows) -> Graded:
    feed = parts.preprocessing.feed(rows.inputs)
    raws = []
    reviews = []
    for raw, sample in samples(parts, feed, len(rows.inputs)):
        raws.append(raw)
        reviews.append(parts.reviews(sample))
    raw = np.concatenate(raws)
    problems = problems_of(rows, feed, raw)
    reasons = joined_if_any(reviews)
    return Graded(
        rows, raw, problems, None if reasons is None else np.where(problems == "", reasons, "")
    )


def graded_chunks(
    parts: Parts, data: Any, settings: ReadSettings, shows_reviews: bool
) -> Iterator[Graded]:
    """Unless the caller shows each row's review, a warning gives the first."""
    said = total = flagged = strange = 0
    first = ""
    for rows in parts.schema.read(data, settings):
        table = rows.chunk.table
        for note in table.notes[said:]:
            say(note)
        said, chunk = len(table.notes), graded(parts, rows)
        total += len(chunk.raw)
        if chunk.reviews is not None and (chunk.reviews != "").any():
            places = np.flatnonzero(chunk.reviews != "")
            first = first or f"{table.place(places[0])}: {chunk.reviews[places[0]]}"
            flagged += len(places)
            strange += count_strange(chunk.reviews[places])
        yield chunk
    for note in table.notes[said:]:
        say(note)
    messages = source_warnings(strange, total)
    if flagged and not shows_reviews:
        opening = messages or [
            f"{flagged} of {counted(total, 'row')} should get a person's review."
        ]
        messages = [f"{opening[0]} The first is {first}. predict_table gives each row's reason."]
    for message in messages:
        warn(message)
