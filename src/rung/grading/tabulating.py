"""The tables that `predict` gives, per row or per case."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, warn
from rung._core.progress import quietly, say
from rung._disk.cache import storing_nothing
from rung._settings import PredictSettings
from rung.data.roles import Roles
from rung.data.rows import Rows
from rung.decisions.cases import Cases
from rung.decisions.scored import Decisions, joined_if_any
from rung.grading import explaining
from rung.grading.heat_maps import write_heat_maps
from rung.grading.new_rows import with_notes_said
from rung.grading.parts import Decided, Parts
from rung.grading.predictions import (
    Predictions,
    prediction_columns,
    prediction_table,
    with_handed_over,
)
from rung.grading.rows import Graded, Reviewed, graded_chunks, require_all, uniform
from rung.grading.stack import image_inputs
from rung.reading.cells import key
from rung.reading.samples import holds_images
from rung.reading.table import FRAME, NoRows, Table, joined


class Answer(NamedTuple):
    """About some rows or cases."""

    ids: pd.Series
    decided: Decided
    reviews: Array | None
    problems: Array
    reasons: Sequence[Array]  # For each target.
    own: Table  # The user's cells of any identifier, and of the copied columns.
    copied: list[str]
    decided_by: Mapping[str, Array] = {}  # The identifier of each case's deciding row, by prefix.


def decisions(parts: Parts, data: Any, settings: PredictSettings) -> list[Decisions]:
    """Each target's decisions alone. A row that cannot be graded is an error here."""
    reviewed = Reviewed()
    rows = with_notes_said(parts.schema.read(data, settings))
    chunks = _required(graded_chunks(parts, rows, reviewed, keeps_bad_rows=False))
    by_chunk = [answer.decided.by_target for answer in _answers(parts, chunks, settings, None, 1)]
    reviewed.warn(shows_reviews=False)
    return [Decisions.joined(own) for own in zip(*by_chunk, strict=True)]


def announce(parts: Parts, settings: PredictSettings, heatmaps: Path | None) -> None:
    """Refuse what this model cannot give, and say how to read the rest."""
    images = image_inputs(parts)
    if heatmaps and not images:
        raise RungError("Heat maps are for image models. Leave out --heatmaps.")
    if heatmaps and not all(heat for _, heat in images.values()):
        raise RungError(
            "This ONNX file gives no heat maps, since its model lacks the learner patches. Use the "
            "model's folder."
        )
    if settings.explain:
        explaining.require_explainable(parts)
        if parts.schema.sole_text:
            say("Each reason's number is how far that part of the text moves the expected level.")
        else:
            bases = listing(f"{base:.2f}" for base in explaining.base_levels(parts))
            say(f"Reasons move the expected level from {bases}, that of a typical row.")
    if (per := parts.schema.roles.per) and not settings.per:
        say(f"The model's promises and shares hold per {per!r}. Add --per {shlex.quote(per)}.")


def streamed(
    parts: Parts, rows: Iterable[Rows], settings: PredictSettings, heatmaps: Path | None
) -> Iterator[Predictions]:
    """The predictions of all the rows, a chunk at a time."""
    reviewed = Reviewed()
    yield from tables(parts, rows, settings, heatmaps, reviewed, first_number=1)
    reviewed.warn(shows_reviews=True)


def tables(
    parts: Parts,
    rows: Iterable[Rows],
    settings: PredictSettings,
    heatmaps: Path | None,
    reviewed: Reviewed,
    first_number: int,
) -> Iterator[Predictions]:
    """The predictions of rows that may be a part of more."""
    chunks = graded_chunks(parts, rows, reviewed, keeps_bad_rows=True)
    first = None
    try:
        for answer in _answers(parts, chunks, settings, heatmaps, first_number):
            predictions = _predictions(parts, answer)
            own = (answer.own.source, list(predictions.table))
            first = first or own
            require_same_columns(first, own)
            yield predictions
    except NoRows as error:
        if error.table is None:  # A text file of no rows may have been cut off.
            raise
        yield of_no_rows(parts, error.table, settings)


def require_same_columns(first: tuple[str, list[str]], other: tuple[str, list[str]]) -> None:
    """Each is a file, and the columns of its predictions."""
    if first[1] != other[1]:
        odd = listing(map(repr, sorted(set(first[1]) ^ set(other[1]))), 5)
        raise RungError(
            f"The predictions of {first[0]} and of {other[0]} would differ in the columns {odd}. "
            "Give the files the same columns, or name those to --copy."
        )


def of_no_rows(parts: Parts, table: Table | None, settings: PredictSettings) -> Predictions:
    """The columns that such a table's predictions have. They are those of a made-up row."""
    schema = parts.schema
    names = [column.name for column in schema.inputs]
    if table is None or not table.names:
        table = Table(pd.DataFrame(columns=names, dtype="string"), FRAME)
    made_up = pd.DataFrame("", [1], table.names, object)
    for name in filter(None, map(table.find, image_inputs(parts))):
        if table.cells[name].dtype == object:
            made_up[name] = b""  # A column of names would be one of texts.
    if settings.per:
        made_up[table.column(settings.per, "--per")] = "1"
    with quietly():
        (rows,) = schema.read(made_up, settings)
    texts = np.array([""], object)
    chunk = Graded(rows, uniform(parts)[None], texts, texts if parts.reviewer else None)
    (answer,) = _answers(parts, iter([chunk]), settings.changed(explain=False), None, 1)
    reasons = [texts] * len(parts.targets) if settings.explain else []
    own = table.with_cells(table.cells[table.cells.columns.intersection(answer.own.names)])
    return _predictions(parts, answer._replace(reasons=reasons, own=own), length=0)


def _predictions(parts: Parts, answer: Answer, length: int | None = None) -> Predictions:
    reviews = with_handed_over(answer.reviews, parts.handed_over(answer.decided))
    if reviews is not None:
        reviews = np.where(answer.problems == "", reviews, "")
    columns = prediction_columns(parts, answer.decided, reviews, answer.problems, answer.reasons)
    for prefix, ids in answer.decided_by.items():
        is_taken = answer.ids.name == f"{prefix}decided_by"
        columns[prefix + ("deciding_row" if is_taken else "decided_by")] = ids
    table = prediction_table(parts, answer.ids, columns).iloc[:length]
    names = _names_of_copied(table, answer.copied, str(answer.ids.name))
    cells = answer.own.cells.reset_index(drop=True)
    if names:
        table = pd.concat([table, cells[list(names.values())].set_axis(names, axis=1)], axis=1)
    if not image_inputs(parts):
        table["error"] = table.pop("error")  # Programs know the other columns by their places.
    if answer.ids.name in cells:
        names = {str(table.columns[0]): str(answer.ids.name), **names}
    carried = {name: cells[source] for name, source in names.items()}
    types = {name: answer.own.stored_types.get(source) for name, source in names.items()}
    return Predictions(table, carried, types)


def _copied(table: Table, names: tuple[str, ...]) -> list[str]:
    """The columns that `--copy` names, as the file spells them."""
    if "all" in map(key, names) and not table.find("all"):
        found = [name for name in table.names if not holds_images(table.cells[name])]
    else:
        found = list(dict.fromkeys(table.column(name, "--copy") for name in table.listed(names)))
    if held := [name for name in found if holds_images(table.cells[name])]:
        raise RungError(f"--copy cannot carry {held[0]!r}, which holds images. Leave it out.")
    return found


def _names_of_copied(table: pd.DataFrame, copied: list[str], identifier: str) -> dict[str, str]:
    """Each by its name in the table. One that is named as Rung's own gets `input_` before it."""
    names: dict[str, str] = {}
    for name in (each for each in copied if each != identifier or each != table.columns[0]):
        free = name
        while free in table or free in names or (free != name and free in copied):
            free = f"input_{free}"
        names[free] = name
    return names


def _required(chunks: Iterator[Graded]) -> Iterator[Graded]:
    for chunk in chunks:
        require_all(chunk.problems)
        yield chunk


def _answers(
    parts: Parts,
    chunks: Iterator[Graded],
    settings: PredictSettings,
    heatmaps: Path | None,
    first_number: int,
) -> Iterator[Answer]:
    named = _named(parts, chunks, heatmaps, first_number)
    if settings.per:
        yield _per_case(parts, named, settings)
        return
    for ids, chunk in named:
        yield _per_row(parts, ids, chunk, settings)


def _per_row(parts: Parts, ids: pd.Series, chunk: Graded, settings: PredictSettings) -> Answer:
    with storing_nothing():
        reasons = explaining.reasons(parts, chunk.rows) if settings.explain else []
    table = chunk.rows.chunk.table
    copied = _copied(table, settings.copy_)
    identifier = [] if chunk.rows.ids is None else [ids.name]
    own = table.with_cells(table.cells[list(dict.fromkeys([*identifier, *copied]))])
    decided = parts.decide(chunk.raw)
    return Answer(ids, decided, chunk.reviews, chunk.problems, reasons, own, copied)


def _named(
    parts: Parts, chunks: Iterator[Graded], heatmaps: Path | None, start: int
) -> Iterator[tuple[pd.Series, Graded]]:
    """Each chunk with its rows' identifiers. Heat maps are named after those."""
    for chunk in chunks:
        numbers = pd.Series(np.arange(start, start + len(chunk.raw)), name="row")
        start += len(chunk.raw)
        ids = numbers if chunk.rows.ids is None else chunk.rows.ids
        if heatmaps:
            write_heat_maps(parts, chunk, numbers, ids, heatmaps)
        yield ids, chunk


def _per_case(
    parts: Parts, chunks: Iterator[tuple[pd.Series, Graded]], settings: PredictSettings
) -> Answer:
    answers = []
    raws = []
    case_tables = []
    for ids, chunk in chunks:
        table = chunk.rows.chunk.table
        roles = Roles().with_flags(table, settings)
        raws.append(chunk.raw)
        answers.append(_per_row(parts, ids, chunk, settings))
        kept = dict.fromkeys([*roles.columns, *answers[-1].copied])
        case_tables.append(table.with_cells(table.cells[list(kept)]))
    table = joined(case_tables)
    cases = Cases(roles.cases_in(table))
    problems = np.concatenate([answer.problems for answer in answers])
    is_graded = problems == ""
    has_grade = cases.any(is_graded)
    thing = "image" if image_inputs(parts) else "row"
    # The one that could not be read may have been the worse one.
    if unread := list(problems[~is_graded & has_grade[cases.of_rows]]):
        warn(
            f"Cases were graded without {counted(len(unread), thing)}, and go for review. The "
            f"first: {unread[0]}"
        )
    reviews = joined_if_any([answer.reviews for answer in answers])
    if reviews is not None or image_inputs(parts) or unread:
        own = np.full(len(problems), "", object) if reviews is None else reviews
        reviews = cases.reasons(np.where(is_graded, own, f"one of its {thing}s could not be read"))

    rows = parts.decide(np.concatenate(raws))
    pools = parts.pools(settings.pool)
    deciding = [
        cases.deciding_rows(own, pool, is_graded)
        for own, pool in zip(rows.by_target, pools, strict=True)
    ]
    row_ids = np.concatenate([answer.ids.to_numpy(object) for answer in answers])
    reasons = map(np.concatenate, zip(*(answer.reasons for answer in answers), strict=True))
    return Answer(
        ids=roles.case_names(table).iloc[cases.first_rows],
        decided=parts.decide_cases(rows, cases, pools, [is_graded] * len(pools)),
        reviews=reviews,
        problems=np.where(has_grade, "", cases.reasons(problems)),
        reasons=[texts[own] for texts, own in zip(reasons, deciding, strict=False)],
        own=table.take(deciding[0]),
        copied=answers[0].copied,
        decided_by={
            prefix: row_ids[own]
            for prefix, own, pool in zip(parts.prefixes, deciding, pools, strict=True)
            if pool != "mean"
        },
    )
