"""What DATA can be: a table, a folder of class folders, a folder of images or a known set."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from rung._errors import RungError, listing
from rung._settings import ReadSettings
from rung.data import known
from rung.reading.pictures import SUFFIXES, find_pictures, is_hidden, is_picture, on_disk, spelled
from rung.reading.tables import Table, table_chunks

IMAGE, LABEL = "image", "label"
_SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}


class ImageFolder:
    """Finds the file that a name means, whatever its case, slashes or extension."""

    def __init__(self, root: Path) -> None:
        root = root.expanduser()
        if not root.is_dir():
            raise RungError(f"{root} is not a folder. Give the folder of images with --images.")
        self.root = root.absolute()

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in find_pictures(self.root):
            index[_stem(path.name)].append(path)
        return dict(index)

    @cached_property
    def _folders(self) -> set[str]:
        return {path.parent.name.casefold() for paths in self._by_stem.values() for path in paths}

    def candidates(self, name: str) -> list[Path]:
        if "\\x" in name and os.path.isfile(exact := on_disk(self.root / name)):
            return [Path(exact)]
        name = name.strip().replace("\\", "/")
        if name and os.path.isfile(self.root / name):
            return [self.root / name]
        *folders, last = name.casefold().removeprefix("./").split("/")
        found = self._by_stem.get(_stem(last), [])
        if folders and (folders[-1] in self._folders or os.path.isdir((self.root / name).parent)):
            # The named folder exists, so a namesake in another one is another image.
            found = [path for path in found if path.parent.name.casefold() == folders[-1]]

        def likeness(path: Path) -> tuple[int, bool, bool]:
            pairs = zip(folders[::-1], path.parts[-2::-1], strict=False)
            shared = list(takewhile(lambda pair: pair[0] == pair[1].casefold(), pairs))
            return len(shared), path.name.casefold() == last, path.parent == self.root

        best = max(map(likeness, found), default=None)
        return [path for path in found if likeness(path) == best]

    def locate(self, name: str) -> tuple[str, str]:
        """The file's path, or else the reason why there is none."""
        found = self.candidates(name)
        if len(found) == 1:
            return spelled(found[0]), ""
        if found:
            return "", f"{name!r} could be {listing(map(spelled, found), 3)}; narrow --images"
        return "", f"no image {name!r} under {spelled(self.root)}"


def _stem(name: str) -> str:
    stem, dot, suffix = name.casefold().rpartition(".")
    return stem if dot + suffix in SUFFIXES else name.casefold()


@dataclass(frozen=True)
class Chunk:
    """Some rows of DATA, with what their source says about them."""

    table: Table
    split: str = "train"
    folder: ImageFolder | None = None
    known_set: known.KnownSet | None = None
    image_column: str | None = None
    target: str | None = None

    @property
    def group(self) -> str | None:
        return known.PATIENT if self.known_set and self.known_set.patient else None


def is_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and os.path.isdir(Path(source).expanduser())


def chunks(source: Any, settings: ReadSettings, expected: Collection[str] = ()) -> Iterator[Chunk]:
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(x, str | Path) for x in source)
    ):
        source = pd.DataFrame({"c1": [spelled(each) for each in source]})
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    if path and not os.path.exists(path):
        remedy = "Check the path." if path.suffix else "Check the path, or give texts as a list."
        raise RungError(f"Cannot read {str(path)[:200]}: there is no such file or folder. {remedy}")
    if path and path.is_dir():
        files = known.label_files(path)
        for split in ("train", "valid", "test"):
            if split in files:
                yield from _table_chunks(
                    files[split], settings, expected, split if "train" in files else "train"
                )
        if not files:
            yield from folder_chunks(path)
    elif path and path.is_file() and is_picture(path):
        table = Table(pd.DataFrame({IMAGE: [spelled(path.name)]}, index=[1]), str(path), "image")
        yield Chunk(table, folder=ImageFolder(path.parent), image_column=IMAGE)
    else:
        yield from _table_chunks(source, settings, expected, "train")


def _table_chunks(
    source: Any, settings: ReadSettings, expected: Collection[str], split: str
) -> Iterator[Chunk]:
    file = Path(source).expanduser() if isinstance(source, str | Path) else None
    folder, known_set = None, None
    for table in table_chunks(source, settings, expected):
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


def folder_chunks(root: Path) -> Iterator[Chunk]:
    names = [path.relative_to(root) for path in find_pictures(root)]
    if not names:
        tables = [p for p in sorted(root.rglob("*")) if p.is_file() and not is_hidden(p.name)]
        hint = f" Name one of its files: {listing(tables, 4)}." if tables else " Check the path."
        raise RungError(f"{root} holds no images and is no known data set.{hint}")
    tops = {name.parts[0].lower() for name in names}
    has_splits = tops <= _SPLIT_NAMES.keys() and "train" in {_SPLIT_NAMES[top] for top in tops}
    rows = defaultdict(list)
    for name in names:
        inner = name.parts[1:] if has_splits else name.parts
        split = _SPLIT_NAMES[name.parts[0].lower()] if has_splits else "train"
        rows[split].append((spelled(name.as_posix()), spelled(inner[0]) if len(inner) > 1 else ""))
    folder = ImageFolder(root)
    for split in ("train", "valid", "test"):
        if rows[split]:
            cells = pd.DataFrame(
                rows[split], [name for name, _ in rows[split]], [IMAGE, LABEL], dtype="str"
            )
            yield Chunk(Table(cells, str(root), "file"), split, folder, None, IMAGE, LABEL)
