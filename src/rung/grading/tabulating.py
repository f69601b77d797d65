"""The tables that `predict` gives, per row or per case."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, warn
from rung._core.progress import say
from rung._settings import PredictSettings
from rung.data.roles import Roles
from rung.decisions.cases import Cases
from rung.decisions.scored import Decisions, joined_if_any
from rung.grading import explaining
from rung.grading.parts import Decided, Parts
from rung.grading.predictions import prediction_columns, prediction_table, with_handed_over
from rung.grading.rows import Graded, graded_chunks, require_all
from rung.grading.stack import image_inputs
from rung.reading.cells import key
from rung.reading.samples import holds_images
from rung.reading.table import joined

_LONGEST_NAME = 80


class Answer(NamedTuple):
    """About some rows or cases."""

    ids: pd.Series
    decided: Decided
    reviews: Array | None
    problems: Array
    reasons: Sequence[Array] = ()  # For each target.
    copied: pd.DataFrame | None = None
    decided_by: Mapping[str, Array] = {}  # The identifier of each case's deciding row, by prefix.


def decisions(parts: Parts, data: Any, settings: PredictSettings) -> list[Decisions]:
    """Each target's decisions alone. A row that cannot be graded is an error here."""
    chunks = _required(graded_chunks(parts, data, settings, shows_reviews=False))
    by_chunk = [answer.decided.by_target for answer in _answers(parts, chunks, settings, None)]
    return [Decisions.joined(own) for own in zip(*by_chunk, strict=True)]


def tables(
    parts: Parts, data: Any, settings: PredictSettings, heatmaps: Path | None
) -> Iterator[pd.DataFrame]:
    if settings.explain:
        explaining.require_explainable(parts)
        if parts.schema.sole_text:
            say("Each reason's number is how far that part of the text moves the expected level.")
        else:
            bases = listing(f"{base:.2f}" for base in explaining.base_levels(parts))
            say(f"Reasons move the expected level from {bases}, that of a typical row.")
    chunks = graded_chunks(parts, data, settings, shows_reviews=True)
    if (per := parts.schema.roles.per) and not settings.per:
        say(f"The model's promises and shares hold per {per!r}. Add --per {shlex.quote(per)}.")
    for answer in _answers(parts, chunks, settings, heatmaps):
        yield _table(parts, answer)


def _table(parts: Parts, answer: Answer) -> pd.DataFrame:
    reviews = with_handed_over(answer.reviews, parts.handed_over(answer.decided))
    if reviews is not None:
        reviews = np.where(answer.problems == "", reviews, "")
    problems = answer.problems if image_inputs(parts) else None
    columns = prediction_columns(parts, answer.decided, reviews, problems, answer.reasons)
    for prefix, names in answer.decided_by.items():
        is_taken = answer.ids.name == f"{prefix}decided_by"
        columns[prefix + ("deciding_row" if is_taken else "decided_by")] = names
    table = prediction_table(parts, answer.ids, columns)
    if answer.copied is None:
        return table
    return _with_copied(table, answer.copied, str(answer.ids.name))


def _copied(chunk: Graded, names: tuple[str, ...]) -> pd.DataFrame | None:
    """The cells that `--copy` names, as the file has them."""
    table = chunk.rows.chunk.table
    if not names:
        return None
    if "all" in map(key, names) and not table.find("all"):
        found = [name for name in table.names if not holds_images(table.cells[name])]
    else:
        found = list(dict.fromkeys(table.column(name, "--copy") for name in table.listed(names)))
    if held := [name for name in found if holds_images(table.cells[name])]:
        raise RungError(f"--copy cannot carry {held[0]!r}, which holds images. Leave it out.")
    return table.cells[found].reset_index(drop=True)


def _with_copied(table: pd.DataFrame, copied: pd.DataFrame, identifier: str) -> pd.DataFrame:
    """A column that has the name of one of Rung's own gets `input_` before it."""
    columns: dict[str, pd.Series] = {}
    for name in (each for each in copied if each != identifier or each != table.columns[0]):
        free = name
        while free in table or free in columns or (free != name and free in copied):
            free = f"input_{free}"
        columns[free] = copied[name]
    return pd.concat([table, pd.DataFrame(columns)], axis=1) if columns else table


def _required(chunks: Iterator[Graded]) -> Iterator[Graded]:
    for chunk in chunks:
        require_all(chunk.problems)
        yield chunk


def _answers(
    parts: Parts, chunks: Iterator[Graded], settings: PredictSettings, heatmaps: Path | None
) -> Iterator[Answer]:
    named = _named(parts, chunks, heatmaps)
    if settings.per:
        yield _per_case(parts, named, settings)
        return
    for ids, chunk in named:
        yield _per_row(parts, ids, chunk, settings)


def _per_row(parts: Parts, ids: pd.Series, chunk: Graded, settings: PredictSettings) -> Answer:
    reasons = explaining.reasons(parts, chunk.rows) if settings.explain else []
    copied = _copied(chunk, settings.copy_)
    return Answer(ids, parts.decide(chunk.raw), chunk.reviews, chunk.problems, reasons, copied)


def _named(
    parts: Parts, chunks: Iterator[Graded], heatmaps: Path | None
) -> Iterator[tuple[pd.Series, Graded]]:
    """Each chunk with its rows' identifiers. Heat maps are named after those."""
    start, images = 1, image_inputs(parts)
    if heatmaps and not images:
        raise RungError("Heat maps are for image models. Leave out --heatmaps.")
    if heatmaps and not all(heat for _, heat in images.values()):
        raise RungError(
            "This ONNX file gives no heat maps, since its model lacks the learner patches. Use the "
            "model's folder."
        )
    for chunk in chunks:
        numbers = pd.Series(np.arange(start, start + len(chunk.raw)), name="row")
        start += len(chunk.raw)
        ids = numbers if chunk.rows.ids is None else chunk.rows.ids
        if heatmaps:
            _write_heat_maps(parts, chunk, numbers, ids, heatmaps)
        yield ids, chunk


def heat_maps_in(folder: Path) -> list[Path]:
    """The files that new heat maps might replace."""
    return [path for path in folder.glob("*.png") if re.match(r"[1-9]\d*-", path.name)]


def _write_heat_maps(
    parts: Parts, chunk: Graded, numbers: pd.Series, ids: pd.Series, folder: Path
) -> None:
    images = image_inputs(parts)
    for place, (column, (preprocessing, heat)) in enumerate(images.items(), 1):
        assert heat
        sources = chunk.rows.inputs[[column]]
        for row in np.flatnonzero((chunk.problems == "") & (sources[column] != "")):
            name = Path(str(ids.iloc[row])).stem
            if len(images) > 1:
                name = f"{name}-{place}-{column}"[-_LONGEST_NAME:]
            stem = re.sub(r"[^\w-]+", "_", name)[:_LONGEST_NAME]
            file = folder / f"{numbers[row]}-{stem}.png"
            preprocessing.write_heat_map(sources.iloc[row], heat, file)


def _per_case(
    parts: Parts, chunks: Iterator[tuple[pd.Series, Graded]], settings: PredictSettings
) -> Answer:
    answers = []
    raws = []
    case_tables = []
    for ids, chunk in chunks:
        table = chunk.rows.chunk.table
        roles = Roles().with_flags(table, settings)
        case_tables.append(table.with_cells(table.cells[roles.columns]))
        raws.append(chunk.raw)
        answers.append(_per_row(parts, ids, chunk, settings))
    table = joined(case_tables)
    cases = Cases(roles.cases_in(table))
    problems = np.concatenate([answer.problems for answer in answers])
    is_graded = problems == ""
    has_grade = cases.any(is_graded)
    # The image that could not be read may have been the worse one.
    if unread := list(problems[~is_graded & has_grade[cases.of_rows]]):
        warn(
            f"Cases were graded without {counted(len(unread), 'image')}, and go for review. The "
            f"first: {unread[0]}"
        )
    reviews = joined_if_any([answer.reviews for answer in answers])
    if reviews is not None or image_inputs(parts):
        own = np.full(len(problems), "", object) if reviews is None else reviews
        reviews = cases.reasons(np.where(is_graded, own, "one of its images could not be read"))

    rows = parts.decide(np.concatenate(raws))
    pools = parts.pools(settings.pool)
    deciding = [
        cases.deciding_rows(own, pool, is_graded)
        for own, pool in zip(rows.by_target, pools, strict=True)
    ]
    row_ids = np.concatenate([answer.ids.to_numpy(object) for answer in answers])
    reasons = map(np.concatenate, zip(*(answer.reasons for answer in answers), strict=True))
    copied = pd.concat([answer.copied for answer in answers]) if settings.copy_ else None
    return Answer(
        ids=roles.case_names(table).iloc[cases.first_rows],
        decided=parts.decide_cases(rows, cases, pools, [is_graded] * len(pools)),
        reviews=reviews,
        problems=np.where(has_grade, "", cases.reasons(problems)),
        reasons=[texts[own] for texts, own in zip(reasons, deciding, strict=False)],
        copied=None if copied is None else copied.iloc[deciding[0]].reset_index(drop=True),
        decided_by={
            prefix: row_ids[own]
            for prefix, own, pool in zip(parts.prefixes, deciding, pools, strict=True)
            if pool != "mean"
        },
    )
