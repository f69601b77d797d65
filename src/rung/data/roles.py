"""Deciding which column has which role."""

from itertools import chain

from rung._errors import RungError, listing
from rung._settings import DataSettings
from rung._threads import on_all_cores
from rung.data.schema import Schema, image_column_in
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
    image = None if text else image_column_in(chunk, settings)
    image = None if image in dropped else image
    widths = {
        name: vector_width(table.cells[name], settings.missing) for name in free if not as_format_1
    }
    if not (text or image or any(widths.values())) and len(free) == 2:
        prose = [
            name
            for name in free
            if name != table.find(settings.target or "") and looks_like_prose(table.cells[name])
        ]
        text = prose[0] if len(prose) == 1 else None
    sole = text or image
    target = _target(chunk, settings, [name for name in free if name != sole] or free, notes)
    if target in (sole, group, weights, time):
        raise RungError(
            f"{table.source}: the column {target!r} cannot be the labels and an input, group, "
            "weight or time too."
        )

    mark = decimal_mark(table)
    notes_of: dict[str, list[str]] = {name: [] for name in free if name not in (target, sole)}

    def described(name: str) -> Column:
        own_notes = notes_of[name]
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
    usable = [
        column for column in others if column.kind in ("number", "category", "date", "vector")
    ]
    if not sole and not usable:
        texts = [column.name for column in others if column.kind == "text"]
        if len(texts) != 1:
            raise RungError(
                f"{table.source} has no column to learn from. Name a column of text with --text, "
                "images with --images, or categories with --category."
            )
        sole = text = texts[0]
    inputs = [Column(name=sole, kind="text" if text else "image")] if sole else usable
    identifiers = [column.name for column in others if column.kind == "identifier"]
    identifiers += [
        name
        for name in table.cells.columns
        if name in dropped and as_text(table.cells[name]).is_unique
    ]
    schema = Schema(
        kind="text" if text else "image" if image else "table",
        inputs=tuple(inputs),
        target=target,
        id_column=id_column or (None if image else next(iter(identifiers), None)),
        group=group,
        weights=weights,
        time=time,
        ignore_label=(*settings.ignore_label, *(chunk.known_set.ignore if chunk.known_set else ())),
        missing=settings.missing,
        fundus=bool(image and (chunk.known_set if settings.fundus is None else settings.fundus)),
        encoding=None
        if (settings.encoding or "utf").lower().startswith("utf")
        else settings.encoding,
        headerless_width=None if table.has_header else table.cells.shape[1],
    )
    used = {column.name for column in inputs}
    return schema, [column for column in others if column.name not in used]
