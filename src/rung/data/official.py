"""The official splits of DATA: its own folders or files, a column, `--valid` and `--test`."""

import os
from dataclasses import replace
from itertools import permutations
from typing import Any

from rung._core.errors import RungError, listing
from rung._settings import DataSettings
from rung.data.annotations import with_labels_in
from rung.data.folders import SPLITS
from rung.data.items import with_items
from rung.data.roles import Roles
from rung.data.rows import image_column_in
from rung.data.schema import Schema
from rung.data.sources import Chunk, chunks
from rung.reading.cells import key
from rung.reading.samples import holds_images, sample_of
from rung.reading.table import joined


def read_splits(source: Any, settings: DataSettings, expected: list[str]) -> dict[str, Chunk]:
    """Each split of the source, whole."""
    by_split: dict[str, list[Chunk]] = {}
    for chunk in chunks(source, settings, expected):
        by_split.setdefault(chunk.split, []).append(chunk)
    whole = {}
    for split, parts in by_split.items():
        _require_alike(parts, settings)
        chunk = replace(parts[0], table=joined(each.table for each in parts))
        target = settings.target or chunk.target or "label"
        chunk = with_labels_in(chunk, target, settings.order or ())
        whole[split] = with_items(chunk, settings.item, target)
    return whole


def _require_alike(parts: list[Chunk], settings: DataSettings) -> None:
    """Several files are one table only if their columns and their codes mean the same."""
    first, *others = {part.table.source: part for part in parts}.values()
    dropped = set(map(key, settings.drop))
    for other in others:
        for one, lacking in permutations((first.table, other.table)):
            absent = [name for name in one.names if not lacking.find(name)]
            absent = [name for name in absent if key(name) not in dropped]
            if absent and not lacking.omits_empty:
                raise RungError(
                    f"{lacking.source} lacks {listing(map(repr, absent), 5)}, which {one.source} "
                    "has. Give the files the same columns, --drop such a column, or name only the "
                    "files that belong together."
                )
        for name, labels in other.table.value_labels.items():
            if first.table.value_labels.get(name, labels) != labels:
                raise RungError(
                    f"{other.table.source} and {first.table.source} label the codes of {name!r} "
                    "differently. Give them the same labels."
                )
    roots = {part.folder.root for part in parts if part.folder}
    if len(roots) > 1 and (column := image_column_in(first, settings)):
        names = first.table.cells[column]
        if not holds_images(names) and not all(map(os.path.isabs, sample_of(names))):
            raise RungError(
                f"{first.table.source} and other files name images in folders of their own. Name "
                "each image from one folder, and give that with --images."
            )


def split_by_column(chunk: Chunk, roles: Roles) -> dict[str, Chunk]:
    of_rows = roles.splits_in(chunk.table)
    named = [split for split in SPLITS if split in of_rows]
    return {split: replace(chunk.take(of_rows == split), split=split) for split in named}


def with_given_sets(
    splits: dict[str, Chunk], settings: DataSettings, expected: list[str]
) -> dict[str, Chunk]:
    """The splits in their order, with `--valid` and `--test` in place of the source's own."""
    found = dict(splits)
    first = splits["train"].table
    is_plain = not (first.has_header or splits["train"].known_set)
    same = settings.filled(header=False if is_plain else None)
    for split, given in (("valid", settings.valid), ("test", settings.test)):
        if given is not None:
            parts = read_splits(given, same, [*expected, *first.names])
            found[split] = replace(parts.get(split) or parts["train"], split=split)
    return {split: found[split] for split in SPLITS if split in found}


def unlabelled_sets(splits: dict[str, Chunk], schema: Schema, settings: DataSettings) -> list[str]:
    """The validation or test sets whose labels are withheld, by -1 or in a data set's folder."""
    training = splits["train"]
    if schema.roles.raters:
        return []
    uses_minus_one = (
        (training.table.keys(schema.target) == "-1").any() if len(splits) > 1 else False
    )
    found = []
    for split, chunk in list(splits.items())[1:]:
        name = chunk.table.find(schema.target) or chunk.target
        is_minus_one = bool(name and (chunk.table.keys(name) == "-1").any())
        is_named = getattr(settings, split) is not None
        if schema.has_labels(chunk) or (is_minus_one and uses_minus_one):
            continue
        if is_minus_one or not is_named or name in chunk.table.value_labels:
            found.append(split)
    return found
