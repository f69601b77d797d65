"""Opening any file or object that holds a table."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rung._errors import RungError, require
from rung._settings import FileSettings
from rung.reading import formats
from rung.reading.frames import as_frame, frame_chunks
from rung.reading.grids import filled_rows, row_chunks
from rung.reading.sheets import sheet_rows
from rung.reading.table import Table, Upload, chunk_rows, joined

_ON_DISK_ONLY = rb"PAR1|\$FL|<sta|[f-s][\x01\x02]\x01\x00|\x1f\x8b|PK\x03\x04|\xd0\xcf"


def read_table(source: Any, settings: FileSettings, expected: Collection[str] = ()) -> Table:
    return joined(table_chunks(source, settings, expected))


def table_chunks(
    source: Any, settings: FileSettings, expected: Collection[str] = (), every_row: bool = False
) -> Iterator[Table]:
    """At least one chunk of at least one row. `expected` names help to recognise the header.

    With `every_row`, a row of empty cells is kept, so that predictions line up with the file.
    """
    is_file = isinstance(source, str | Path | Upload)
    path: Any = Path(source).expanduser() if isinstance(source, str | Path) else source
    blank = Table(
        pd.DataFrame(), str(path) if is_file else "the DataFrame", decimal=settings.decimal
    )
    if not is_file:
        yield from frame_chunks([as_frame(source)], blank, expected)
        return
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if isinstance(source, Upload) and re.match(_ON_DISK_ONLY, magic):
            raise RungError(f"{source} is no plain text. Save it as CSV.")
        if magic == b"PAR1":
            require("pyarrow")
            from rung.reading.parquet import parquet_frames

            yield from frame_chunks(parquet_frames(path, chunk_rows), blank, expected)
        elif magic in (b"$FL2", b"$FL3", b"<sta") or re.match(b"[f-s][\1\2]\1\0", magic):
            require("pyreadstat")
            from rung.reading.labelled import read_labelled

            frame, labels = read_labelled(path, magic.startswith(b"$"), settings.encoding)
            yield from frame_chunks([frame], replace(blank, value_labels=labels), expected)
        elif magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
            require("xlrd" if magic[0] == 0xD0 else "openpyxl")
            rows = sheet_rows(path, magic[0] == 0xD0, settings.sheet, expected, blank.notes)
            yield from row_chunks(
                filled_rows(rows, blank, None), blank, settings.header, expected, None
            )
        else:
            rows, separator = formats.text_rows(path, settings, blank.notes, blank.declared)
            blank = replace(blank, unit="line")
            narrowest = 1 if separator == formats.ONE_COLUMN else 2 if every_row else None
            header = settings.header if separator else True
            yield from row_chunks(
                filled_rows(rows, blank, narrowest), blank, header, expected, separator
            )
    except OSError as error:
        raise RungError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
