"""What DATA can be: one table or many, images in files or in memory, or a known set."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing
from rung._disk.places import is_url, local_copy, place_of
from rung._settings import ReadSettings
from rung.data import folders, known
from rung.data.downloads import as_entered
from rung.data.folders import IMAGE, LABEL, SPLITS, ImageFolder
from rung.data.table_files import TableFile, matching_images, table_files
from rung.reading.archives import as_given, on_this_disk
from rung.reading.cells import as_text
from rung.reading.folders import find_pictures
from rung.reading.held_images import images_in, npz_splits
from rung.reading.pictures import is_picture, spelled
from rung.reading.table import NoRows, Table, no_rows
from rung.reading.tables import read_table, table_chunks


@dataclass(frozen=True)
class Chunk:
    """Some rows of DATA, with what their source says about them."""

    table: Table
    split: str = "train"
    folder: ImageFolder | None = None
    known_set: known.KnownSet | None = None
    image_column: str | None = None
    target: str | None = None
    numbers: Array | None = None  # Of its rows in their file, from 1, unless they just count up.

    @property
    def row_numbers(self) -> Array:
        return np.arange(1, len(self.table.cells) + 1) if self.numbers is None else self.numbers

    def take(self, rows: Array) -> "Chunk":
        """Some of its rows, by a mask or by positions, which may repeat."""
        numbers = self.row_numbers[rows]
        if np.array_equal(numbers, self.row_numbers):
            return self
        return replace(self, table=self.table.take(rows), numbers=numbers)

    @property
    def group(self) -> str | None:
        return known.PATIENT if self.known_set and self.known_set.patient else None


def is_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and os.path.isdir(on_this_disk(source))


def may_have_splits(source: Any) -> bool:
    if is_folder(source):
        files = table_files(source)
        return (
            not files or files[-1].split != "train" or bool(known.label_files(on_this_disk(source)))
        )
    return _is_npz(source) or _is_dataset_dict(source)


def _is_dataset_dict(source: Any) -> bool:
    """Hugging Face's dictionary of a Dataset for each split."""
    return isinstance(source, dict) and hasattr(source, "push_to_hub")


def holds_loose_images(source: Any) -> bool:
    """Whether it is a folder whose images are files, and no cells of a table."""
    return is_folder(source) and not table_files(source)


def _is_npz(source: Any) -> bool:
    return isinstance(source, str | Path) and str(source).lower().endswith(".npz")


def chunks(
    source: Any, settings: ReadSettings, expected: Collection[str] = (), every_row: bool = False
) -> Iterator[Chunk]:
    if is_folder(source) and (by_split := known.label_files(on_this_disk(source))):
        for split in (each for each in SPLITS if each in by_split):
            own = split if "train" in by_split else "train"
            yield from _table_chunks(by_split[split], settings, expected, own)
        return
    if files := table_files(source):
        yield from _file_chunks(files, settings, expected, every_row)
        return
    source = matching_images(source) or (place_of(source) if is_url(source) else source)
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(x, str | Path) for x in source)
    ):
        source = pd.DataFrame({"c1": [spelled(each) for each in source]})
    path = on_this_disk(source) if isinstance(source, str | Path) else None
    if path and not os.path.exists(path):
        remedy = "Check the path." if path.suffix else "Check the path, or give texts as a list."
        raise RungError(
            f"Cannot read {as_given(path)[:200]}: there is no such file or folder. {remedy}"
        )
    if path and path.is_dir():
        yield from _labelled_folder_chunks(path, settings, expected)
    elif path and _is_npz(path):
        for split, pixels, labels in npz_splits(path):
            table = _table_of_images(list(pixels), f"{path}, {split}", {LABEL: labels})
            yield Chunk(table, split, ImageFolder(path.parent), None, IMAGE, LABEL)
    elif path and path.is_file() and is_picture(path):
        table = _table_of_images([spelled(path.name)], str(path), {})
        yield Chunk(table, folder=ImageFolder(path.parent), image_column=IMAGE)
    elif _is_dataset_dict(source):
        named = dict(zip(folders.splits_of(list(source)), source.values(), strict=True))
        for split in (each for each in SPLITS if each in named):
            yield from _table_chunks(named[split], settings, expected, split, every_row)
    elif images := images_in(source):
        table = _table_of_images(images, "the given images", {})
        yield Chunk(table, folder=ImageFolder(settings.images or Path()), image_column=IMAGE)
    else:
        yield from _table_chunks(source, settings, expected, "train", every_row)


def _table_of_images(images: list[Any], source: str, others: dict[str, Any]) -> Table:
    cells = {IMAGE: np.fromiter(images, object, len(images)), **others}
    return Table(pd.DataFrame(cells, range(1, len(images) + 1)), source, "image")


def _labelled_folder_chunks(
    root: Path, settings: ReadSettings, expected: Collection[str]
) -> Iterator[Chunk]:
    by_folder = list(folder_chunks(root))
    files = folders.label_files_within(root)
    listed = [
        _listed_images(files[split], settings, split if "train" in files else "train")
        for split in SPLITS
        if split in files
    ]
    if not listed or not all(chunk.image_column for chunk in listed):
        yield from by_folder
    elif by_folder[0].table.cells[LABEL].nunique() > 1 and (
        # A model that learnt from class folders expects them again.
        IMAGE in expected or not any(map(listed[0].table.find, expected or [LABEL]))
    ):
        by_folder[0].table.note(f"The labels are the folders' names, not {listed[0].table.source}.")
        yield from by_folder
    else:
        if unlisted := _unlisted(root, listed):
            listed[0].table.note(
                f"Left out {counted(len(unlisted), 'image')} that no label file lists: "
                f"{listing(unlisted, 5)}."
            )
        yield from listed


def _file_chunks(
    files: list[TableFile], settings: ReadSettings, expected: Collection[str], every_row: bool
) -> Iterator[Chunk]:
    """The rows of each file in turn. Those of none are passed over, unless all are such."""
    like = files[0].like
    notes = files[0].notes
    empty = None
    is_empty = True
    for file in files:
        try:
            for chunk in _chunks_of_file(file, settings, expected, every_row):
                table = replace(file, like=like).completed(chunk.table)
                like = like or tuple(table.names)
                is_empty = False
                for note in notes:
                    table.note(note)
                notes = ()
                yield replace(chunk, table=table)
        except NoRows as error:
            if error.table is not None:
                empty = file.completed(error.table)
    if is_empty:
        raise no_rows(listing((file.shown for file in files), 1), empty)


def _chunks_of_file(
    file: TableFile, settings: ReadSettings, expected: Collection[str], every_row: bool
) -> Iterator[Chunk]:
    with local_copy(file.place) as path:
        try:
            yield from _table_chunks(path, settings, expected, file.split, every_row, file.shown)
        except RungError as error:
            error.args = (str(error).replace(str(path), file.shown),)
            raise


def _listed_images(file: Path, settings: ReadSettings, split: str) -> Chunk:
    is_one_hot = file.name == folders.ONE_HOT_FILE
    table = read_table(file, settings.filled(header=True))
    table = folders.from_one_hot(table) if is_one_hot else table
    folder = ImageFolder(file.parent)
    return Chunk(table, split, folder, None, table.find("file_name"), table.find(LABEL))


def _unlisted(root: Path, listed: list[Chunk]) -> list[str]:
    named = {
        path
        for chunk in listed
        for name in as_text(chunk.table.cells[chunk.image_column])
        for path in (chunk.folder.candidates(name) if chunk.folder else ())
    }
    root = root.absolute()
    return [spelled(path.relative_to(root)) for path in find_pictures(root) if path not in named]


def _table_chunks(
    source: Any,
    settings: ReadSettings,
    expected: Collection[str],
    split: str,
    every_row: bool = False,
    name: str = "",
) -> Iterator[Chunk]:
    file = on_this_disk(source) if isinstance(source, str | Path) else None
    folder, known_set = None, None
    for table in map(as_entered, table_chunks(source, settings, expected, every_row, name)):
        if folder is None:
            known_set = known.set_of(table)
            beside = (
                known_set.image_folder(file)
                if known_set and file
                else file.parent
                if file
                else Path()
            )
            # --images may hold the folders of all official splits, whose names can repeat.
            within = (
                [settings.images / beside.name, settings.images]
                if settings.images and known_set
                else []
            )
            folder = ImageFolder(
                next((each for each in within if each.is_dir()), settings.images or beside)
            )
        if known_set:
            image, grade = table.find(known_set.columns[0]), table.find(known_set.grade[0])
            yield Chunk(known_set.completed(table), split, folder, known_set, image, grade)
        else:
            yield Chunk(table, split, folder)


def folder_chunks(root: Path, every_image: bool = False) -> Iterator[Chunk]:
    folder = ImageFolder(root)
    for split, table in folders.folder_tables(root, every_image).items():
        yield Chunk(table, split, folder, None, IMAGE, LABEL)
