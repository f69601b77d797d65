"""The kinds of file that predictions are written to."""

import io
import json
import math
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import pandas as pd

from rung._core.errors import RungError, require
from rung._core.jsonable import jsonable
from rung._disk import tables
from rung._disk.places import Place
from rung.grading.parts import Parts
from rung.grading.predictions import Predictions, rounded, write_csv
from rung.scales.scale import Level

_MOST_ROWS_OF_A_SHEET = 2**20 - 1


@dataclass(frozen=True)
class Format(ABC):
    """A file is written at once, or in pieces that are then joined."""

    levels: dict[str, Sequence[Level]]  # Of each column that holds grades.

    @abstractmethod
    def write(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None: ...

    def write_piece(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        self.write(chunks, file)

    def join(self, pieces: Sequence[Place], columns: list[str], file: IO[bytes]) -> None:
        for piece in pieces:
            with piece.open("rb") as opened:
                shutil.copyfileobj(opened, file)

    def require_room(self, rows: int) -> None:  # noqa: B027 (most formats hold any number)
        """Refuse more rows than the format can hold."""


class Csv(Format):
    def write(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        for place, chunk in enumerate(chunks):
            file.write(_csv(chunk.table, header=not place))

    def write_piece(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        file.writelines(_csv(chunk.table, header=False) for chunk in chunks)

    def join(self, pieces: Sequence[Place], columns: list[str], file: IO[bytes]) -> None:
        file.write(_csv(pd.DataFrame(columns=columns), header=True))
        super().join(pieces, columns, file)


def _csv(table: pd.DataFrame, header: bool) -> bytes:
    text = io.StringIO(newline="")
    write_csv(table, text, header)
    return text.getvalue().encode()


class JsonLines(Format):
    def write(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        for chunk in chunks:
            file.write("".join(_json_lines(chunk)).encode())


def _json_lines(chunk: Predictions) -> Iterator[str]:
    table = rounded(chunk.table)
    columns = [_json_values(chunk.carried.get(name, own)) for name, own in table.items()]
    names = list(table)
    encode = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode
    for row in zip(*columns, strict=True):
        yield encode(dict(zip(names, row, strict=True))) + "\n"


def _json_values(column: pd.Series) -> list[Any]:
    """JSON has no infinity, so that becomes a text."""
    values = tables.python_values(column, missing=None)
    return [str(each) if isinstance(each, float) and math.isinf(each) else each for each in values]


def _as_json(value: object) -> object:
    return jsonable(value) if hasattr(value, "tolist") else str(value)


class Excel(Format):
    """A workbook cannot be added to, so its pieces are JSON Lines.

    An object there is a row, and a list names the columns that their source stores as text.
    """

    def write(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        chunks = iter(chunks)
        first = next(chunks)
        self.write_piece(chain([first], chunks), content := io.BytesIO())
        self._write_sheet(content.getvalue(), list(first.table), file)

    def write_piece(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        require("xlsxwriter")
        rows = 0
        for chunk in chunks:
            rows += len(chunk.table)
            self.require_room(rows)
            texts = [name for name, kind in chunk.stored_types.items() if "string" in str(kind)]
            file.write("".join([json.dumps(texts), "\n", *_json_lines(chunk)]).encode())

    def join(self, pieces: Sequence[Place], columns: list[str], file: IO[bytes]) -> None:
        super().join(pieces, columns, content := io.BytesIO())
        self._write_sheet(content.getvalue(), columns, file)

    def _write_sheet(self, content: bytes, columns: list[str], file: IO[bytes]) -> None:
        texts = set(self.levels)
        rows = []
        for record in map(json.loads, content.splitlines()):
            if isinstance(record, list):
                texts.update(record)
            else:
                rows.append([str(x) if isinstance(x, list | dict) else x for x in record.values()])
        table = pd.DataFrame(rows, None, columns, object)
        texts.update(name for name, cells in table.items() if any(map(_is_code, cells)))
        tables.write_xlsx(table, file, codes=texts)

    def require_room(self, rows: int) -> None:
        if rows > _MOST_ROWS_OF_A_SHEET:
            raise RungError(
                f"Excel holds at most {_MOST_ROWS_OF_A_SHEET:,} rows. Write .parquet or .csv."
            )


def _is_code(cell: object) -> bool:
    """Digits that a number would not keep. The rest of their column then stays text too."""
    return isinstance(cell, str) and bool(re.fullmatch(r"0\d+|\d{16,}", cell))


class Parquet(Format):
    def write(self, chunks: Iterable[Predictions], file: IO[bytes]) -> None:
        require("pyarrow")
        from rung.batch import parquet

        parquet.write((parquet.as_arrow(chunk, self.levels) for chunk in chunks), file)

    def join(self, pieces: Sequence[Place], columns: list[str], file: IO[bytes]) -> None:
        from rung.batch import parquet

        parquet.join(pieces, file)


_BY_ENDING: dict[str, type[Format]] = {
    ".csv": Csv,
    ".parquet": Parquet,
    ".xlsx": Excel,
    ".jsonl": JsonLines,
}


def ending_of(out: Place) -> str:
    """The empty text if there is none, as in grades-2024.01."""
    found = re.search(r"(?<=.)\.[a-z]\w*$", out.name.lower())
    return found[0] if found else ""


def format_of(ending: str, parts: Parts) -> Format:
    if ending not in _BY_ENDING:
        raise RungError(
            f"Rung cannot write {ending} files. End --out in one of {', '.join(_BY_ENDING)}."
        )
    levels: dict[str, Sequence[Level]] = {
        prefix + name: target.scale.levels
        for prefix, target in zip(parts.prefixes, parts.targets, strict=True)
        for name in ("prediction", "lower", "upper")
    }
    return _BY_ENDING[ending](levels)
