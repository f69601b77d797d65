"""Recognising the public data sets that `known.toml` describes."""

import os
import re
import tomllib
from fnmatch import fnmatch
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._core.errors import RungError
from rung._settings import FileSettings
from rung.reading.cells import as_text, keys
from rung.reading.folders import is_hidden
from rung.reading.table import Table
from rung.reading.tables import table_chunks

GRADES = ("0", "1", "2", "3", "4")
PATIENT = "patient"
_DEEPEST = 4


class _Part(BaseModel):
    file: str
    images: list[str]


class KnownSet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    columns: list[str]
    grade: list[str]
    names: str = ""
    folder: str = ""
    patient: tuple[str, str] | None = None
    ignore: list[str] = []
    images: list[str] = []
    parts: dict[str, _Part] = {}

    def describes(self, table: Table) -> bool:
        if (
            not all(map(table.find, self.columns))
            or self.folder not in str(Path(table.source).resolve().parent).lower()
        ):
            return False
        return bool(
            re.search(self.names, as_text(table.cells[table.find(self.columns[0])]).iloc[0])
        )

    def title(self, table: Table) -> str:
        """The set's name, which a GDRBench file spells out in each path."""
        if self.parts:
            return self.name
        found = re.search(self.names, str(table.cells.iloc[0, 0]))
        spelled = found[1] if found else self.name
        return next(
            (each.name for each in known_sets() if each.name.lower() == spelled.lower()), spelled
        )

    def image_folder(self, label_file: Path) -> Path:
        parts = [
            part for part in self.parts.values() if fnmatch(label_file.name.lower(), part.file)
        ]
        names = [name for part in parts for name in part.images] + self.images
        options = [label_file.parent / name for name in names]
        return next((folder for folder in options if folder.is_dir()), label_file.parent)

    def completed(self, table: Table) -> Table:
        """The table with one column of grades and, where known, one of patients."""
        cells = table.cells.copy()
        first, *others = (table.column(name, "the grade") for name in self.grade)
        for other in others:
            mine, theirs = keys(cells[first]), keys(cells[other])
            clash = ((mine != "") & (theirs != "") & (mine != theirs)).to_numpy()
            if clash.any():
                raise RungError(
                    f"{table.place(int(clash.argmax()))}: both eyes are graded. Keep one."
                )
            cells[first] = mine.where(mine != "", theirs)
        if self.patient:
            names = as_text(cells[table.column(self.patient[0], "the patient")])
            cells[PATIENT] = pd.Series(names.str.extract(self.patient[1])[0]).fillna(names)
        return table.with_cells(cells)


@cache
def known_sets() -> list[KnownSet]:
    text = (files("rung.data") / "known.toml").read_text(encoding="utf-8")
    return [KnownSet(**each) for each in tomllib.loads(text)["sets"]]


def set_of(table: Table) -> KnownSet | None:
    return next((each for each in known_sets() if each.describes(table)), None)


def label_files(folder: Path) -> dict[str, Path]:
    """The label file of each official split under a folder; empty if it is no known set."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        too_deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST
        folders[:] = [] if too_deep else sorted(name for name in folders if not is_hidden(name))
        for name in sorted(
            name for name in names if name.lower().endswith((".csv", ".txt", ".xlsx"))
        ):
            path = Path(parent, name)
            for known in known_sets():
                for split, part in known.parts.items():
                    if is_hidden(name) or not fnmatch(name.lower(), part.file):
                        continue
                    if not known.describes(next(table_chunks(path, FileSettings()))):
                        continue
                    if split in found:
                        raise RungError(
                            f"{folder} holds both {found[split]} and {path}. Give the folder of "
                            "one data set."
                        )
                    found[split] = path
    return found
