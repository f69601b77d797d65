"""Opening any file or object that holds a table."""

import gzip
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rung._core.errors import RungError, require
from rung._settings import FileSettings
from rung.reading import class_labels, formats, image_tags, records
from rung.reading.archives import as_given, on_this_disk
from rung.reading.encodings import (
    WINDOWS_PAGES,
    encoding_of_file,
    is_unicode,
    not_text,
    text_blocks,
)
from rung.reading.frames import as_frame, frame_chunks
from rung.reading.grids import filled_rows, row_chunks
from rung.reading.labelled import PROGRAMS, read_labelled
from rung.reading.sheets import sheet_rows
from rung.reading.signatures import Format, format_of
from rung.reading.table import FRAME, Table, Upload, joined


def read_table(source: Any, settings: FileSettings, expected: Collection[str] = ()) -> Table:
    return joined(table_chunks(source, settings, expected))


def table_chunks(
    source: Any,
    settings: FileSettings,
    expected: Collection[str] = (),
    every_row: bool = False,
    name: str = "",
) -> Iterator[Table]:
    """At least one chunk of at least one row. `expected` names help to recognise the header.

    With `every_row`, a row of empty cells is kept, so that predictions line up with the file.
    `name` is what messages call the file, if not by its path.
    """
    blank = Table(pd.DataFrame(), FRAME, decimal=settings.decimal)
    blank = replace(blank, faults={} if settings.keeps_bad_rows else None)
    if not isinstance(source, str | Path | Upload):
        names = class_labels.names_in_object(source)
        frame = class_labels.decoded(as_frame(source), names)
        yield from frame_chunks([frame], class_labels.with_names(blank, names), expected)
        return
    path: Any = source if isinstance(source, Upload) else on_this_disk(source)
    name = name or (source.name if isinstance(source, Upload) else as_given(path))
    blank = replace(blank, source=name)
    try:
        kind = format_of(path)
        if kind == "text":
            yield from _text_chunks(path, settings, expected, blank, every_row)
        else:
            yield from _binary_chunks(path, kind, settings, expected, blank)
    except zipfile.BadZipFile as error:
        raise RungError(f"{name} is damaged ({error}). Copy it again.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RungError(f"{name} is a damaged or cut-off gzip file. Copy it again.") from None
    except OSError as error:
        raise RungError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from None


def _text_chunks(
    path: Path, settings: FileSettings, expected: Collection[str], blank: Table, every_row: bool
) -> Iterator[Table]:
    encoding = settings.encoding or encoding_of_file(path, settings.code_pages or WINDOWS_PAGES)
    if not (settings.encoding or is_unicode(encoding)):
        blank.note(f"{blank.source} is not UTF-8, and is read as {encoding}; --encoding overrides.")
    blank = replace(blank, unit="line", encoding=None if is_unicode(encoding) else encoding)
    start = next(text_blocks(path, encoding), "")
    if records.is_json(path.name, start) or image_tags.is_xml(start):
        return _record_chunks(path, encoding, start, expected, blank, every_row)
    rows, separator = formats.text_rows(path, encoding, settings.sep, blank.declared)
    blank = replace(blank, separator=separator)
    narrowest = None
    if separator == formats.ONE_COLUMN:
        narrowest = 1
    elif every_row:
        narrowest = 2
    header = settings.header if separator else True
    return row_chunks(filled_rows(rows, blank, narrowest), blank, header, expected, separator)


def _record_chunks(
    path: Path, encoding: str, start: str, expected: Collection[str], blank: Table, every_row: bool
) -> Iterator[Table]:
    if records.is_one_per_line(start):
        rows = records.rows_of(partial(records.line_records, path, encoding, blank), expected)
    else:
        blank = replace(blank, unit="record")
        if image_tags.is_xml(start):
            found = list(enumerate(image_tags.cvat_records(path, encoding), start=1))
        else:
            found = list(records.document_records(path, encoding, expected, blank))
        rows = records.rows_of(found.copy, expected)
    blank = replace(blank, omits_empty=True)
    rows = filled_rows(rows, blank, 2 if every_row else None)
    return row_chunks(rows, blank, True, expected, None)


def _binary_chunks(
    path: Path, kind: Format, settings: FileSettings, expected: Collection[str], blank: Table
) -> Iterator[Table]:
    """Each library is imported only for its own format, since the slim install lacks them."""
    if kind in ("parquet", "arrow"):
        require("pyarrow")
        from rung.reading.parquet import columnar_chunks

        return columnar_chunks(path, kind, blank, expected)
    if kind in PROGRAMS:
        require("pyreadstat")
        frame, blank = read_labelled(path, kind, settings.encoding, blank)
        return frame_chunks([frame], blank, expected)
    if kind == "r":
        require("rdata")
        from rung.reading.r_files import read_r

        frame, blank = read_r(path, settings, expected, blank)
        return frame_chunks([frame], blank, expected)
    if kind == "pdf":
        raise not_text(path)
    if kind == "zip":
        raise RungError(f"{blank.source} is an archive. Unpack it, and give one of its tables.")
    rows = sheet_rows(path, kind, settings.sheet, expected, blank.notes)
    return row_chunks(filled_rows(rows, blank, None), blank, settings.header, expected, None)
