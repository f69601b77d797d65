"""The tables that `predict` gives, per row or per case."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, warn
from rung._core.progress import say
from rung._settings import PredictSettings
from rung.decisions.cases import Cases
from rung.decisions.decider import Decisions
from rung.grading import explaining
from rung.grading.parts import Parts
from rung.grading.predictions import prediction_table, table_of, with_handed_over
from rung.grading.rows import Graded, graded_chunks, require_all
from rung.grading.stack import image_inputs
from rung.grading.targets import target_columns
from rung.reading.cells import as_text, key
from rung.reading.samples import holds_images
from rung.reading.side_columns import cases_in
from rung.reading.table import joined

_LONGEST_NAME = 80


class Answer(NamedTuple):
    ids: pd.Series
    decided: Decisions
    reviews: Array | None
    problems: Array
    reasons: Array | None = None
    copied: pd.DataFrame | None = None
    decided_by: Array | None = None  # The identifier of each case's deciding row.


def decisions(parts: Parts, data: Any, settings: PredictSettings) -> Iterator[Decisions]:
    """The decisions alone, chunk by chunk. A row that cannot be graded is an error here."""
    chunks = _required(graded_chunks(parts, data, settings, shows_reviews=False))
    return (each.decided for each in _answers(parts, chunks, settings, None))


def tables(
    parts: Parts, data: Any, settings: PredictSettings, heatmaps: Path | None
) -> Iterator[pd.DataFrame]:
    if settings.explain:
        explaining.require_explainable(parts)
        if parts.description.columns.sole_text:
            say("Each reason's number is how far that part of the text moves the expected level.")
        else:
            base = explaining.base_level(parts)
            say(f"Reasons move the expected level from {base:.2f}, that of a typical row.")
    chunks = graded_chunks(parts, data, settings, shows_reviews=True)
    if (per := parts.description.settings.per) and not settings.per:
        say(f"The model's promises and shares hold per {per!r}. Add --per {shlex.quote(per)}.")
    for answer in _answers(parts, chunks, settings, heatmaps):
        ids, decided, reviews, problems, reasons, copied, decided_by = answer
        shown = problems if image_inputs(parts) else None
        if (doubted := with_handed_over(reviews, parts.description.decisions, decided)) is not None:
            reviews = np.where(problems == "", doubted, "")
        table = prediction_table(ids, parts.scale, decided, reviews, shown)
        if reasons is not None:
            reasons = np.where(problems == "", reasons, "")
            table = table.rename(columns={"reasons": "id"})
            table.insert(table.shape[1] - 1, "reasons", reasons)  # Before `doubt`, which is newer.
        if decided_by is not None:
            name = "deciding_row" if table.columns[0] == "decided_by" else "decided_by"
            table[name] = np.where(problems == "", decided_by, "")
        yield table if copied is None else _with_copied(table, copied, str(ids.name))


def tables_of_targets(
    parts: Parts, data: Any, settings: PredictSettings, heatmaps: Path | None
) -> Iterator[pd.DataFrame]:
    """As `tables`, for a model with several targets."""
    if settings.explain:
        explaining.require_explainable(parts)
    chunks = graded_chunks(parts, data, settings, shows_reviews=True)
    for ids, chunk in _named(parts, chunks, heatmaps):
        problems = chunk.problems if image_inputs(parts) else None
        columns = target_columns(parts, chunk.raw, chunk.reviews, problems)
        if settings.explain:
            columns |= explaining.reason_columns(parts, chunk.rows)
        table, copied = table_of(ids, columns), _copied(chunk, settings.copy_)
        table = table.round({name: 8 for name in columns if not name.endswith("_prediction")})
        yield table if copied is None else _with_copied(table, copied, str(ids.name))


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
        decided = parts.description.decisions.decide(chunk.raw)
        reasons, copied = _reasons(parts, chunk, settings), _copied(chunk, settings.copy_)
        yield Answer(ids, decided, chunk.reviews, chunk.problems, reasons, copied)


def _reasons(parts: Parts, chunk: Graded, settings: PredictSettings) -> Array | None:
    return np.array(explaining.reasons(parts, chunk.rows), object) if settings.explain else None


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
    owners, raws, troubles, doubts, reasons = [], [], [], [], []
    names, copies = [], []
    for ids, chunk in chunks:
        names.append(ids.to_numpy(object))
        copies.append(_copied(chunk, settings.copy_))
        table = chunk.rows.chunk.table
        name = table.column(str(settings.per), "--per")
        owners.append(table.with_cells(table.cells[[name]]))
        raws.append(chunk.raw)
        troubles.append(chunk.problems)
        reasons.append(_reasons(parts, chunk, settings))
        doubts.append(
            np.full(len(chunk.raw), "", object) if chunk.reviews is None else chunk.reviews
        )
    table, problems = joined(owners), np.concatenate(troubles)
    cases, is_graded = Cases(cases_in(table, name), parts.pool(settings.pool)), problems == ""
    has_grade = cases.mean(is_graded) > 0
    # The image that could not be read may have been the worse one.
    if unread := list(problems[~is_graded & has_grade[cases.of_rows]]):
        warn(
            f"Cases were graded without {counted(len(unread), 'image')}, and go for review. The "
            f"first: {unread[0]}"
        )
    reviews = np.where(is_graded, np.concatenate(doubts), "one of its images could not be read")
    decider = parts.description.decisions
    decided, deciding_rows = cases.decide(decider, decider.decide(np.concatenate(raws)), is_graded)
    return Answer(
        as_text(table.cells[name].iloc[cases.first_rows]).str.strip(),
        decided,
        np.where(has_grade, cases.reasons(reviews), "")
        if parts.reviewer or image_inputs(parts)
        else None,
        np.where(has_grade, "", cases.reasons(problems)),
        np.concatenate(reasons)[deciding_rows] if settings.explain else None,  # type: ignore[arg-type]
        pd.concat(copies).iloc[deciding_rows].reset_index(drop=True) if settings.copy_ else None,
        None if cases.pool == "mean" else np.concatenate(names)[deciding_rows],
    )
