"""Reading a panel's ratings, from one table or from a file for each rater."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing
from rung._core.progress import say
from rung._settings import PanelSettings
from rung.data.annotations import names_raters, with_labels_in
from rung.data.grouping import first_rows
from rung.data.items import item_columns, repeat_warnings, with_items
from rung.data.observations import UNNAMED, Observations
from rung.data.rater_scales import scale_warnings
from rung.data.roles import Roles, Selection
from rung.data.sources import Chunk, is_folder
from rung.reading.archives import on_this_disk
from rung.reading.cells import as_text
from rung.reading.folders import is_hidden
from rung.reading.pictures import SUFFIXES
from rung.reading.table import Table, joined
from rung.reading.tables import read_table
from rung.scales.labels import label_columns
from rung.scales.ordering import find_scale
from rung.scales.scale import Scale

_RATERS = "the raters of all files"  # A column that is added to each of several.
_MANY_UNMATCHED = 0.1  # As a share of a file's items.
_NO_TABLES = (*SUFFIXES, ".md", ".html", ".pdf", ".py", ".ipynb")
_LAYOUTS = (
    "Say how the ratings are laid out. With a row for each, give --item COL --target COL, and "
    "--rater COL if raters are named. With a column for each rater, give --raters a,b,c."
)


class Rated(NamedTuple):
    ratings: Observations
    scale: Scale
    ids: pd.DataFrame  # A row for each item, with the columns that name it.
    table: Table  # All files, one after the other.
    rows: Array  # Each rating's position in that table.
    folder: Path  # Where the first file lies.
    skipped: int
    warnings: list[str]


def read_ratings(data: Any, settings: PanelSettings) -> Rated:
    sources = _sources_of(data)
    is_file_a_rater = len(sources) > 1 and not settings.raters
    if is_file_a_rater and not settings.item:
        raise RungError("With a file for each rater, give --item COL, which says what was rated.")
    rater_names = _rater_names(sources) if is_file_a_rater else [None] * len(sources)
    chunks, roles, names = zip(
        *(_read(*each, settings) for each in zip(sources, rater_names, strict=True)), strict=True
    )
    if settings.rater and not any(chunk.table.find(settings.rater) for chunk in chunks):
        chunks[0].table.column(settings.rater, "--rater")
    named = [(chunk.table, name) for chunk, own in zip(chunks, names, strict=True) for name in own]
    columns = label_columns(named, (*settings.ignore_label, *settings.missing), settings)
    warnings = scale_warnings(columns, roles[0]) if settings.order is None else []
    scale, origin, of_scale = find_scale(columns, settings.order)
    warnings += of_scale + repeat_warnings(chunks[0].table, roles[0], names[0][0])
    for note in (note for chunk in chunks for note in chunk.table.notes):
        say(note)
    say(f"Scale, from {origin}: {listing(scale.levels, 24)}")

    encoded = map(scale.encode, columns)
    selections = [
        own.select(chunk, np.column_stack([next(encoded) for _ in own_names]), settings)
        for chunk, own, own_names in zip(chunks, roles, names, strict=True)
    ]
    for selection, own_names in zip(selections, names, strict=True):
        if not len(selection.rows):
            source = selection.table.source
            raise RungError(f"{source} has no ratings in {listing(map(repr, own_names))}.")
    whole = Selection.joined(selections)
    table = joined(chunk.table for chunk in chunks)
    ratings = _without_idle_raters(roles[0].observations(selections, len(scale)), warnings)
    if whole.skipped:
        warnings.append(f"Skipped {counted(whole.skipped, 'row')} with no rating that counts.")
    ids = _ids(chunks, roles, whole.rows[first_rows(ratings.items)])
    files = np.repeat(np.arange(len(selections)), [len(each.rows) for each in selections])
    if is_file_a_rater:
        warnings += _unmatched_warnings(ratings.items, files, chunks, ids)
    rows = whole.rows
    if (is_old := _is_in_an_earlier_file(ratings, files)).any():
        say(f"Left out {counted(int(is_old.sum()), 'rating')} that an earlier file has too.")
        ratings, rows = ratings.take(~is_old), rows[~is_old]
    if np.bincount(ratings.items).max() < 2:
        raise RungError(
            f"{table.source}: no item has two ratings, so there is no agreement to measure. "
            "Check --item or --raters."
        )
    folder = on_this_disk(sources[0]).parent if isinstance(sources[0], str | Path) else Path()
    return Rated(ratings, scale, ids, table, rows, folder, whole.skipped, warnings)


def _is_in_an_earlier_file(ratings: Observations, files: Array) -> Array:
    """A later export often holds the earlier one. `files` has the number of each rating's file."""
    if not files.any():
        return np.zeros(len(files), bool)
    alike = pd.Series(files).groupby([ratings.items, ratings.raters, ratings.labels], sort=False)
    return np.asarray((files > alike.transform("min")) & (ratings.raters != UNNAMED))


def _unmatched_warnings(
    items: Array, files: Array, chunks: Sequence[Chunk], ids: pd.DataFrame
) -> list[str]:
    """A file that spells names otherwise has items that the others lack, and lacks theirs."""
    pairs = pd.DataFrame({"item": items, "file": files}).drop_duplicates()
    pairs["is_alone"] = ~pairs["item"].duplicated(keep=False)
    by_file = pairs.groupby("file")["is_alone"].agg(["sum", "mean", "size"])
    suspects = by_file[len(ids) - by_file["size"] >= by_file["sum"] / 2]
    if not (suspects["mean"] >= _MANY_UNMATCHED).any():
        return []
    file = suspects["mean"].idxmax()
    item = pairs["item"][pairs["is_alone"] & (pairs["file"] == file)].iat[0]
    return [
        f"{chunks[file].table.source}: {suspects.at[file, 'sum']:,} of its items, such as "
        f"{', '.join(ids.iloc[item])!r}, are in no other file. If they should be, write their "
        "names as the other files do."
    ]


def _sources_of(data: Any) -> list[Any]:
    if isinstance(data, list | tuple) and data and all(isinstance(x, str | Path) for x in data):
        return [source for each in data for source in _sources_of(each)]
    if not is_folder(data):
        return [data]
    files = [
        path
        for path in sorted(on_this_disk(data).iterdir())
        if path.is_file() and not is_hidden(path.name)
        if not (path.name.lower().endswith(_NO_TABLES) or path.name.lower().startswith("readme"))
    ]
    if not files:
        raise RungError(f"{data} holds no tables. Give a folder with a file for each rater.")
    return files


def _rater_names(files: list[Any]) -> Sequence[str | None]:
    stems = [Path(each).stem for each in files]
    names = stems if len(set(stems)) == len(stems) else list(map(str, files))
    if len(set(names)) < len(names):
        raise RungError("A file is given twice. Name each rater's file once.")
    return names


def _read(
    source: Any, rater: str | None, settings: PanelSettings
) -> tuple[Chunk, Roles, tuple[str, ...]]:
    """One file, its roles and its columns of ratings. `rater` stands in if it names no raters."""
    named = (settings.target, settings.rater, *(settings.raters or ()))
    expected = [*filter(None, named), *(settings.item.split(",") if settings.item else ())]
    table = read_table(source, settings, expected)
    if settings.target and not settings.raters:
        table.column(settings.target, "--target")  # While the choices are the file's own columns.
    chunk = with_items(Chunk(table), settings.item, None)
    if rater is not None:
        chunk = _with_raters(chunk, rater, settings)
        settings = settings.changed(rater=_RATERS)
    roles = Roles().with_flags(chunk.table, settings)
    if not (roles.has_ratings or settings.target):
        raise RungError(_LAYOUTS)
    names = roles.raters or (_rating_column(chunk.table, settings, roles),)
    if not roles.raters:
        chunk = with_items(
            with_labels_in(chunk, names[0], settings.order or ()), roles.item, names[0]
        )
        roles = roles.found_in(chunk.table)
    if not roles.has_ratings:
        raise RungError(_LAYOUTS)
    if roles.item in names or roles.rater in names or (roles.item and roles.item == roles.rater):
        raise RungError(
            "The items, the raters and the ratings need a column each. Check the flags."
        )
    return roles.written_out(chunk, settings), roles, names


def _with_raters(chunk: Chunk, name: str, settings: PanelSettings) -> Chunk:
    """One file of several. People's export may lie beside a file for each judge."""
    table = chunk.table
    column = table.find(settings.rater or "")
    item = table.column(str(settings.item), "--item")
    if not column and table.cells[item].duplicated().any():
        column = next(filter(names_raters, table.names), None)
        remedy = f"call their column {settings.rater!r}" if settings.rater else "pass --rater"
        table.note(
            f"{table.source}: the raters are those of {column!r}."
            if column
            else f"{table.source} counts as one rater, who rates some items again. If it has "
            f"several raters, {remedy}."
        )
    raters = table.cells[column] if column else name
    return replace(chunk, table=table.with_cells(table.cells.assign(**{_RATERS: raters})))


def _rating_column(table: Table, settings: PanelSettings, roles: Roles) -> str:
    if settings.target:
        return table.column(settings.target, "--target")
    taken = {
        *roles.columns,
        *filter(names_raters, table.names),
        *(item_columns(table, roles.item) if roles.item else ()),
    }
    if len(left := [name for name in table.names if name not in taken]) != 1:
        raise RungError(
            f"{table.source}: name the column of ratings with --target. It has: "
            f"{listing(table.names, 30)}."
        )
    return left[0]


def _ids(chunks: Sequence[Chunk], roles: Sequence[Roles], rows: Array) -> pd.DataFrame:
    """Of these rows among all. Each file may spell the columns' names in its own way."""
    if not roles[0].item:
        starts = np.cumsum([0, *(chunk.row_numbers[-1] for chunk in chunks[:-1])])
        numbers = [start + chunk.row_numbers for start, chunk in zip(starts, chunks, strict=True)]
        return pd.DataFrame({"row": np.concatenate(numbers)[rows]})
    parts = [
        chunk.table.cells[item_columns(chunk.table, str(own.item))]
        for chunk, own in zip(chunks, roles, strict=True)
    ]
    cells = pd.concat(each.set_axis(parts[0].columns, axis=1) for each in parts).iloc[rows]
    return cells.reset_index(drop=True).apply(lambda column: as_text(column).str.strip())


def _without_idle_raters(ratings: Observations, warnings: list[str]) -> Observations:
    is_active = np.isin(np.arange(len(ratings.rater_names)), ratings.raters)
    if is_active.all():
        return ratings
    names = np.array(ratings.rater_names, object)
    warnings.append(f"Left out {listing(map(repr, names[~is_active]))}, with no ratings.")
    raters = (is_active.cumsum() - 1)[ratings.raters]
    return replace(ratings, raters=raters, rater_names=tuple(names[is_active]))
