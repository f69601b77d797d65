"""DATA as many tables: a folder of parts, several paths or a pattern, here or in a remote store."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from rung._core.errors import RungError, counted, listing
from rung._disk.places import Place, Remote, is_url, matches, place_of, reaching, walk
from rung.data.split_files import split_files
from rung.reading import folders
from rung.reading.archives import as_given, on_this_disk
from rung.reading.cells import key
from rung.reading.pictures import SUFFIXES, is_picture
from rung.reading.table import Table

_ENDING = re.compile(
    r"(?i)\.(parquet|parq|pq|arrow|feather|csv|tsv|jsonl?|ndjson|xlsx?|ods|arff|sav|dta|sas7bdat"
    r"|xpt|rds)(\.gz)?$"
)
_PART = re.compile(r"part-\d+[\w-]*|\d{6}_\d+(_copy_\d+)?")  # Hadoop and Hive give no ending.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Such a table keeps the files of its earlier versions too, and only its log says which count.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", ".metadata.json": "Iceberg"}


@dataclass(frozen=True)
class TableFile:
    """One of the files."""

    place: Place
    name: str  # Its path within DATA.
    shown: str  # In messages.
    partitions: dict[str, str]  # The columns that its folders give, as month=2024-01 does.
    split: str = "train"
    notes: tuple[str, ...] = ()
    like: tuple[str, ...] = ()  # The columns of the first file.

    @property
    def root(self) -> str:
        """The folder that its name starts from."""
        return str(self.place)[: -len(self.name)]

    @property
    def stem(self) -> str:
        return _ENDING.sub("", self.name)

    def completed(self, table: Table) -> Table:
        """Its table with the partitions, and with the first file's spelling and order."""
        new = {name: value for name, value in self.partitions.items() if not table.find(name)}
        if new:
            table = table.with_cells(table.cells.assign(**new))
        if not self.like or tuple(table.names) == self.like:
            return table
        own = set(table.names)
        spare = {key(name): name for name in self.like if name not in own}
        renamed = {
            name: spare.pop(key(name), name) for name in table.names if name not in self.like
        }
        cells = table.cells.rename(columns=renamed)
        order = dict.fromkeys([*(name for name in self.like if name in cells), *cells])
        by_column: dict[str, Any] = {
            field: {renamed.get(name, name): each for name, each in getattr(table, field).items()}
            for field in ("value_labels", "stored_types")
        }
        return replace(table, cells=cells[list(order)], **by_column)


def partitions_of(names: Iterable[str]) -> dict[str, str]:
    pairs = (name.partition("=") for name in names)
    return {
        unquote(column): "" if value == _NO_VALUE else unquote(value)
        for column, equals, value in pairs
        if column and equals
    }


def names_tables(texts: Iterable[object]) -> bool:
    return all(_ENDING.search(str(each)) for each in texts)


def is_pattern(source: Any) -> bool:
    """A file may have brackets in its name, and then that is meant."""
    if isinstance(source, Remote):
        return glob.has_magic(source.path) and not source.exists()
    return glob.has_magic(str(source)) and not os.path.exists(on_this_disk(source))  # noqa: PTH110


def matching_images(source: Any) -> list[Place]:
    """The images that a pattern such as photos/*.jpg names."""
    if not isinstance(source, str | Path) or is_url(source) or not is_pattern(source):
        return []
    found = sorted(matches(place_of(source)), key=lambda place: _naturally(place.as_posix()))
    return [place for place in found if _is_picture_name(place.name)]


def table_files(source: Any) -> list[TableFile]:
    """The files in their order. It is empty for a sole file on this disk, and for other data."""
    if isinstance(source, list | tuple):
        if source and all(isinstance(each, TableFile) for each in source):
            return list(source)
        return _listed(list(map(place_of, source))) if _lists_tables(source) else []
    if not isinstance(source, str | Path | Remote):
        return []
    place = place_of(source)
    if isinstance(place, Remote) or (is_pattern(place) and not matching_images(place)):
        return _listed([place])
    folder = on_this_disk(place)
    if not os.path.isdir(folder):  # noqa: PTH112
        return []
    if by_split := split_files(folder):
        return [
            replace(_file(path, folder), split=split if "train" in by_split else "train")
            for split, paths in by_split.items()
            for path in paths
        ]
    with reaching(folder):
        tables, others = _tables_in(folder)
    return _files(tables, folder, others) if tables else []


def _lists_tables(items: Sequence[Any]) -> bool:
    """Other lists hold texts, rows or the names of images."""

    def is_tables(item: Any) -> bool:
        return isinstance(item, Remote) or names_tables([item]) or os.path.isdir(item)  # noqa: PTH112

    if not items or not all(isinstance(each, str | Path | Remote) for each in items):
        return False
    if isinstance(items[0], str):
        return all(is_url(each) or is_tables(each) for each in items)
    return not _is_picture_name(items[0].name) and any(map(is_tables, items))


def _is_picture_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _listed(places: list[Place]) -> list[TableFile]:
    if len({getattr(place, "store", None) for place in places}) > 1:
        raise RungError("The files lie in several stores. Give those of one store at a time.")
    tables: list[Place] = []
    others: list[Place] = []
    roots = []
    for given in places:
        with reaching(given):
            found = _named_by(given)
            roots.append(_root_of(given))
            for place in found:
                within, beside = _tables_in(place) if place.is_dir() else ([place], [])
                if not within and place == given:
                    raise RungError(
                        f"{place} holds no tables. Give images as one folder on this disk."
                    )
                tables += within
                others += beside
    if not tables:
        raise RungError(
            f"Cannot read {str(places[0])[:200]}: there is no such file or folder, and as a "
            "pattern it matches no table. Check the path, or give texts as a list."
        )
    root = PurePosixPath(posixpath.commonpath(roots))
    while partitions_of([root.name]):  # Names then stay the same when another month is added.
        root = root.parent
    first = places[0]
    folder = replace(first, path=str(root)) if isinstance(first, Remote) else Path(root)
    return _files(tables, folder, others)


def _named_by(given: Place) -> list[Place]:
    if not is_pattern(given):
        if not given.exists():
            raise RungError(
                f"Cannot read {given}: there is no such file or folder. Check the path."
            )
        _require_unversioned(given.parent, [given.name])
        is_marker = given.name.startswith(("_SUCCESS", "_rung", "_metadata", "_common_metadata"))
        return [] if is_marker else [given]  # A shell's * names those too.
    depth = len(PurePosixPath(_root_of(given)).parts)
    found = []
    for place in sorted(matches(given), key=lambda place: _naturally(place.as_posix())):
        _require_unversioned(place.parent, [place.name])
        if not any(map(_is_hidden, PurePosixPath(_full_path(place)).parts[depth:])):
            found.append(place)
    return found


def _full_path(place: Place) -> str:
    return posixpath.normpath(place.absolute().as_posix())


def _root_of(given: Place) -> str:
    """The folder that holds all that a path or a pattern names."""
    if is_pattern(given):
        while glob.has_magic(given.as_posix()):
            given = given.parent
        return _full_path(given)
    return _full_path(given if given.is_dir() else given.parent)


def _is_hidden(name: str) -> bool:
    """Spark starts its own files with an underscore, and Excel its locks with ~$."""
    return folders.is_hidden(name) or (name.startswith(("_", "~$")) and "=" not in name)


def _naturally(path: str) -> list[int | str]:
    """So that part.10 follows part.9."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _require_unversioned(folder: Place, names: list[str]) -> None:
    for mark, kind in _VERSIONED.items():
        if any(name.endswith(mark) for name in names):
            raise RungError(
                f"{folder} belongs to a table of {kind}, whose files hold deleted rows too. Write "
                "its present rows as plain Parquet, or grade them in Spark."
            )


def _tables_in(folder: Place) -> tuple[list[Place], list[Place]]:
    """The tables under a folder, and its other files. Beside images, a table only lists those."""
    tables = []
    others = []
    for place in _visible_files(folder):
        if _ENDING.search(place.name) or _PART.fullmatch(place.name):
            tables.append(place)
        elif is_picture(place) if isinstance(place, Path) else _is_picture_name(place.name):
            return [], []
        else:
            others.append(place)
    documents = [each for each in tables if each.name.lower().endswith(".json")]
    if 0 < len(documents) < len(tables):  # Beside other tables, JSON describes those.
        tables = [each for each in tables if each not in documents]
        others += documents
    return sorted(tables, key=lambda place: _naturally(place.as_posix())), others


def _visible_files(folder: Place) -> Iterator[Place]:
    for parent, inner, names in walk(folder):
        _require_unversioned(parent, [*inner, *names])
        inner[:] = sorted(name for name in inner if not _is_hidden(name))
        yield from (parent / name for name in names if not _is_hidden(name))


def _file(place: Place, root: Place) -> TableFile:
    top = PurePosixPath(_full_path(root))
    name = PurePosixPath(_full_path(place)).relative_to(top)
    above = list(takewhile(lambda folder: "=" in folder, reversed(top.parts)))[::-1]
    shown = as_given(place) if isinstance(place, Path) else str(place)
    partitions = partitions_of([*above, *name.parent.parts])
    return TableFile(place.absolute(), str(name), shown, partitions)


def _files(tables: list[Place], root: Place, others: list[Place]) -> list[TableFile]:
    by_stem: dict[str, TableFile] = {}
    for file in (_file(place, root) for place in tables):
        twin = by_stem.setdefault(file.stem, file)
        if twin.name != file.name:
            raise RungError(
                f"{twin.shown} and {file.shown} may hold the same rows. Name those of one kind, "
                "as with *.csv, or rename one."
            )
    files = list(by_stem.values())
    if others:
        note = (
            f"Left out {counted(len(others), 'file')} whose ending is not that of a table: "
            f"{listing(others, 5)}. To read such files, name them with a pattern."
        )
        files[0] = replace(files[0], notes=(note,))
    return files


def name_of(source: Any) -> str:
    """What a report calls DATA."""
    if isinstance(source, str | Path | Remote):
        place = place_of(source)
        return place.resolve().name if isinstance(place, Path) else place.name
    if isinstance(source, list | tuple) and _lists_tables(source):
        return listing(map(name_of, source), 2)
    return "DataFrame"
