"""Folders of images: finding a file by its name, and the layouts that give splits and labels."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from rung._core.errors import RungError, counted, listing
from rung._disk.guard import require_kept
from rung.reading import label_studio
from rung.reading.archives import as_given, on_this_disk
from rung.reading.arrow import TEXT
from rung.reading.cells import keys
from rung.reading.folders import find_pictures, folded, is_hidden, shared_folders
from rung.reading.pictures import SUFFIXES, on_disk, spelled
from rung.reading.table import Table

IMAGE, LABEL = "image", "label"
SPLITS = ("train", "valid", "test")
ONE_HOT_FILE = "_classes.csv"  # Roboflow's.
_LABEL_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", ONE_HOT_FILE)
_SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "dev": "valid",
    "development": "valid",
    "eval": "eval",
    "evaluation": "eval",
    "test": "test",
    "testing": "test",
}


class ImageFolder:
    """Finds the file that a name means, whatever its case, slashes or extension."""

    def __init__(self, root: Path) -> None:
        root = on_this_disk(root)
        if not root.is_dir():
            raise RungError(f"{root} is not a folder. Give the folder of images with --images.")
        self.root = root.absolute()
        self._named_as: dict[Path, str] = {}
        self._chosen: dict[tuple[tuple[str, ...], str], list[Path]] = {}

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[Path]]:
        """Each file under its stem, under that with its folder, and so on upwards."""
        index = defaultdict(list)
        for path in find_pictures(self.root):
            parts = (*map(folded, path.parent.parts), _stem(path.name))
            for start in range(max(0, len(self.root.parts) - 1), len(parts)):
                index[parts[start:]].append(path)
        return dict(index)

    @cached_property
    def _folders(self) -> set[str]:
        return {tail[0] for tail in self._by_tail if len(tail) == 2}

    def candidates(self, name: str) -> list[Path]:
        """The one file, or two of those that fit equally well, or none."""
        found = map(self._named, (name, *label_studio.file_names(name)))
        return next(filter(None, found), [])

    def _named(self, name: str) -> list[Path]:
        if "\\x" in name and os.path.isfile(on_disk(self.root / name)):
            return [Path(on_disk(self.root / name))]
        name = name.strip().replace("\\", "/")
        if name and os.path.isfile(self.root / name):
            return [self.root / name]
        *folders, last = folded(name).removeprefix("./").split("/")
        tails = ((*folders[start:], _stem(last)) for start in range(len(folders) + 1))
        tail = next((each for each in tails if each in self._by_tail), ())
        if not tail or (
            folders
            and len(tail) == 1
            # The named folder exists, so a namesake in another one is another image.
            and (folders[-1] in self._folders or os.path.isdir((self.root / name).parent))
        ):
            return []

        def likeness(path: Path) -> tuple[bool, bool]:
            return folded(path.name) == last, path.parent == self.root

        if (tail, last) not in self._chosen:
            found = self._by_tail[tail]
            best = max(map(likeness, found))
            self._chosen[tail, last] = [path for path in found if likeness(path) == best][:2]
        return self._chosen[tail, last]

    def locate(self, name: str) -> tuple[str, str]:
        """The file's path, or else the reason why there is none."""
        found = self.candidates(name)
        if len(found) == 1:
            if rival := self._rival(name, found[0]):
                return (
                    "",
                    f"{rival!r} and {name!r} both lead to {spelled(found[0])}; check --images",
                )
            require_kept(found[0])
            return spelled(found[0]), ""
        if found:
            return "", f"{name!r} could be {' or '.join(map(spelled, found))}; narrow --images"
        return "", f"no image {name!r} under {spelled(self.root)}"

    def _rival(self, name: str, file: Path) -> str | None:
        """An earlier name in other folders that led to this file: a/left.jpg for b/left.jpg."""
        earlier = self._named_as.setdefault(file, name)
        is_other = earlier != name and shared_folders(earlier, name) is None
        # Two uploads of one name are two files, of which the folder has one.
        is_other = is_other or label_studio.upload_of(earlier) != label_studio.upload_of(name)
        return earlier if is_other else None


def _stem(name: str) -> str:
    stem, dot, suffix = folded(name).rpartition(".")
    return stem if dot + suffix in SUFFIXES else folded(name)


def splits_of(names: Sequence[str]) -> list[str | None]:
    """The split that each name stands for. `eval` is the test set, unless another one is."""
    stems = {name: re.sub("[ _-]?(set|data|images)$", "", name.lower()) for name in set(names)}
    found = [_SPLIT_NAMES.get(stems[name]) for name in names]
    meaning: str | None = "test"
    if "test" in found:
        meaning = None if "valid" in found else "valid"
    return [meaning if split == "eval" else split for split in found]


def folder_tables(root: Path, every_image: bool) -> dict[str, Table]:
    """Each split's images, labelled by their class folders."""
    notes: list[str] = []
    names = [path.relative_to(root) for path in find_pictures(root, notes)]
    if not names:
        files = [p for p in sorted(root.rglob("*")) if p.is_file() and not is_hidden(p.name)]
        hint = (
            f" Name one of its files: {listing(map(as_given, files), 4)}."
            if files
            else " Check the path."
        )
        raise RungError(f"{as_given(root)} holds no images and is no known data set.{hint}")
    splits = splits_of([name.parts[0] for name in names])
    # A class may be called "train", but it has no classes within it, and no "test" beside it.
    has_splits = (
        all(splits)
        or len(set(splits) - {None}) > 1
        or any(
            split == "train" and len(n.parts) > 2 for split, n in zip(splits, names, strict=True)
        )
    )
    rows, outside = defaultdict(list), []
    for name, split in zip(names, splits, strict=True):
        is_unlabelled_test = split == "test" and len(name.parts) == 2 and "train" in splits
        if has_splits and not every_image and (is_unlabelled_test or not split):
            outside.append(spelled(name.parts[0]))
            continue
        inner = name.parts[1:] if has_splits else name.parts
        row = spelled(name.as_posix()), spelled(inner[0]) if len(inner) > 1 else ""
        rows[split if split and has_splits and "train" in splits else "train"].append(row)
    if outside:
        notes.append(
            f"Left out {counted(len(outside), 'image')} in no split or class of {spelled(root)}: "
            f"{listing(dict.fromkeys(outside), 5)}."
        )
    within = defaultdict(set)
    for name in (each for each in names if len(each.parts) > 2 and not has_splits):
        within[name.parts[0]].add(spelled(name.parts[1]))
    first, *others = within.values() or [set()]
    if len(first) > 1 and others and all(each == first for each in others) and not every_image:
        notes.append(
            f"The labels are the outer folders' names, although each holds {listing(sorted(first))}"
            ". If those are the grades, make them the outer folders, or give a label file."
        )
    frames = {split: pd.DataFrame(rows[split], None, [IMAGE, LABEL], TEXT) for split in SPLITS}
    return {
        split: Table(cells.set_axis(cells[IMAGE].tolist()), as_given(root), "file", notes=notes)
        for split, cells in frames.items()
        if len(cells)
    }


def label_files_within(root: Path) -> dict[str, Path]:
    """The label file of each split, where Hugging Face's or Roboflow's layout has one."""
    entries = sorted(root.iterdir())
    folders = list(zip(splits_of([each.name for each in entries]), entries, strict=True))
    for places in ([("train", root)], folders):
        found = {
            split: folder / name
            for split, folder in places
            for name in _LABEL_FILES
            if split and (folder / name).is_file()
        }
        if found:
            return found
    return {}


def from_one_hot(table: Table) -> Table:
    """A table of file names and a column of 0 or 1 per class, as one of names and labels."""
    name, *classes = table.cells.columns
    marks = pd.DataFrame({each: keys(table.cells[each]) == "1" for each in classes})
    marks = marks.drop(columns="Unlabeled", errors="ignore")
    if marks.empty or (several := marks.sum(axis=1) > 1).any():
        place = table.source if marks.empty else table.place(int(several.argmax()))
        raise RungError(f"{place}: an image needs one grade. Mark one class with 1 in each row.")
    labels = marks.idxmax(axis=1).where(marks.any(axis=1), "")
    return table.with_cells(pd.DataFrame({"file_name": table.cells[name], LABEL: labels}))
