"""Deciding which column has which role."""

from itertools import chain
from typing import Any

from rung._errors import RungError, listing
from rung._settings import DataSettings
from rung._threads import on_all_cores
from rung.data.schema import ENCODED, Schema, image_column_in
from rung.data.sources import Chunk
from rung.data.wordings import is_non_answer
from rung.reading.cells import as_text, key, keys
from rung.reading.columns import (
    Column,
    as_category,
    decimal_mark,
    describe,
    first_year_of_format_1,
    looks_like_prose,
    sample_of,
)
from rung.reading.vectors import vector_width

_OF_A_TABLE = ("number", "category", "date", "vector")


def _target(chunk: Chunk, settings: DataSettings, others: list[str], notes: list[str]) -> str:
    table = chunk.table
    if settings.target:
        return table.column(settings.target, "--target")
    if chunk.target:
        return chunk.target
    if len(others) == 1 or not table.has_header:
        notes.append(f"The labels are taken from the column {others[-1]!r}; --target overrides.")
        return others[-1]
    raise RungError(
        f"{table.source}: name the column of labels with --target. It has: "
        f"{listing(table.cells.columns, 30)}."
    )


def _names_images(chunk: Chunk, name: str) -> bool:
    """Whether a further column names image files, with or without their extension."""
    names = sample_of(chunk.table.cells[name])[:10]
    if names.empty or names.str.isdigit().all() or not chunk.folder:
        return False
    return all(map(chunk.folder.candidates, names))


def _default_inputs(chunk: Chunk, columns: list[Column]) -> list[Column]:
    """The table's own columns, or else its only text."""
    usable = [column for column in columns if column.kind in _OF_A_TABLE]
    texts = [column for column in columns if column.kind == "text"]
    if not usable and len(texts) != 1:
        raise RungError(
            f"{chunk.table.source} has no column to learn from. Name a column of text with --text, "
            "several with --use, images with --images, or categories with --category."
        )
    return usable or texts


def _named_inputs(
    chunk: Chunk, settings: DataSettings, columns: list[Column], target: str, notes: list[str]
) -> list[Column]:
    """Those of `--use`, in the file's order."""
    table, given = chunk.table, settings.use or ()

    def is_phrases(column: Column) -> bool:
        """Titles are too short for prose and too varied for categories."""
        if column.kind not in ("identifier", "category") or column.name in map(
            table.find, settings.category
        ):
            return False
        sample = sample_of(table.cells[column.name])
        return bool(
            sample.nunique() > max(50, len(sample) / 2) and sample.str.contains(" ").mean() > 0.3
        )

    columns = [
        Column(name=each.name, kind="text") if is_phrases(each) else each for each in columns
    ]
    if list(map(key, given)) == ["all"]:
        return [
            each for each in columns if each.kind in (*_OF_A_TABLE, *ENCODED)
        ] or _default_inputs(chunk, columns)
    names = {table.column(name, "--use") for name in given}
    for name in names - {each.name for each in columns if each.kind != "empty"}:
        role = "holds the labels" if name == target else "is empty, dropped or has another role"
        raise RungError(f"{table.source}: --use names {name!r}, which {role}. Leave it out.")
    return [
        as_category(table, each.name, settings.missing, notes)
        if each.kind == "identifier"
        else each
        for each in columns
        if each.name in names
    ]


def find_schema(
    chunk: Chunk, settings: DataSettings, notes: list[str], as_format_1: bool
) -> tuple[Schema, list[Column]]:
    """The schema, and the columns that it leaves out."""
    table = chunk.table
    dropped = {table.column(name, "--drop") for name in settings.drop}
    categories = {table.column(name, "--category") for name in settings.category}
    group = table.column(settings.group, "--group") if settings.group else None
    group = group or chunk.group
    id_column = table.column(settings.id_column, "--id-column") if settings.id_column else None
    weights = table.column(settings.weights, "--weights") if settings.weights else None
    time = table.column(settings.time, "--time") if settings.time else None
    taken = {*dropped, group, id_column, weights, time}
    free = [name for name in table.cells.columns if name not in taken]

    text = table.column(settings.text, "--text") if settings.text else None
    image = None if text and not settings.use else image_column_in(chunk, settings)
    image = None if image in dropped else image
    widths = {
        name: vector_width(table.cells[name], settings.missing) for name in free if not as_format_1
    }
    if not (text or image or settings.use or any(widths.values())) and len(free) == 2:
        prose = [
            name
            for name in free
            if name != table.find(settings.target or "") and looks_like_prose(table.cells[name])
        ]
        text = prose[0] if len(prose) == 1 else None
    sole = None if settings.use else text or image
    target = _target(
        chunk, settings, [name for name in free if name not in (text, image)] or free, notes
    )
    if target in (text, image, group, weights, time):
        raise RungError(
            f"{table.source}: the column {target!r} cannot be the labels and an input, group, "
            "weight or time too."
        )

    mark = decimal_mark(table)
    notes_of: dict[str, list[str]] = {name: [] for name in free if name not in (target, sole)}

    def described(name: str) -> Column:
        own_notes = notes_of[name]
        if name in (text, image):
            return Column(name=name, kind="text" if name == text else "image")
        if name in categories:
            return as_category(table, name, settings.missing, own_notes)
        if widths.get(name):
            return Column(name=name, kind="vector", width=widths[name])
        if image and settings.images and _names_images(chunk, name):
            return Column(name=name, kind="image")
        return describe(table, name, settings, mark, own_notes)

    if as_format_1:
        settings = settings.filled(first_year=first_year_of_format_1())
    others = on_all_cores(described, notes_of)
    notes += [] if sole else chain.from_iterable(notes_of.values())
    if as_format_1:
        others = [column.model_copy(update={"distinct": ()}) for column in others]
    for column in others:
        labels = table.value_labels.get(column.name, {}) if column.kind == "number" else {}
        used = set(keys(table.cells[column.name], settings.missing)) if labels else set()
        notes += [
            f"In {column.name!r}, {code} means {words!r}, and is read as a number. To read it as "
            f"missing, pass --missing={code}."
            for code, words in labels.items()
            if code in used and is_non_answer(key(words))
        ]
    if settings.use:
        inputs = _named_inputs(chunk, settings, others, target, notes)
    elif sole:
        inputs = [Column(name=sole, kind="text" if text else "image")]
    else:
        inputs = _default_inputs(chunk, others)
    kinds = [column.kind for column in inputs if column.kind in ENCODED]
    kind: Any = "table" if not kinds else "mixed" if len(inputs) > 1 else kinds[0]
    used = {column.name for column in inputs}
    identifiers = [
        column.name for column in others if column.kind == "identifier" and column.name not in used
    ]
    identifiers += [
        name
        for name in table.cells.columns
        if name in dropped and as_text(table.cells[name]).is_unique
    ]
    schema = Schema(
        kind=kind,
        inputs=tuple(inputs),
        target=target,
        id_column=id_column or (None if kind == "image" else next(iter(identifiers), None)),
        group=group,
        weights=weights,
        time=time,
        ignore_label=(*settings.ignore_label, *(chunk.known_set.ignore if chunk.known_set else ())),
        missing=settings.missing,
        fundus=bool(
            "image" in kinds and (chunk.known_set if settings.fundus is None else settings.fundus)
        ),
        encoding=None
        if (settings.encoding or "utf").lower().startswith("utf")
        else settings.encoding,
        headerless_width=None if table.has_header else table.cells.shape[1],
    )
    # What --use leaves out needs no word, but for the identifiers that `all` passes over.
    left_out = [column for column in others if column.name not in used]
    return schema, [each for each in left_out if not settings.use or each.kind == "identifier"]
