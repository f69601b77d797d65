"""Workbooks of Excel and LibreOffice. Cells keep their types, and a merged cell fills its range."""

import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from rung._core.errors import RungError, choices, require
from rung.reading.cells import key
from rung.reading.formats import Row
from rung.reading.ods import ods_sheets
from rung.reading.packing import check_unpacked_size
from rung.reading.sheet import Filled, Range, Sheet, StrayCells, cell_name
from rung.reading.signatures import format_of
from rung.reading.table import Upload
from rung.reading.values import Share

_TOP = 50  # The rows in which a sheet must show its header.
# A cell beyond so many empty rows or columns is no part of the table.
_MOST_EMPTY_ROWS = 10_000
_MOST_EMPTY_COLUMNS = 500


def sheet_rows(
    path: Path, kind: str, wanted: str | None, expected: Collection[str], notes: list[str]
) -> Iterator[Row]:
    """`kind` is "xlsx", "xls" or "ods"."""
    library, read = _READERS[kind]
    require(library)
    with path.open("rb") as file:
        try:
            if kind != "xls":
                sizes = (each.file_size for each in zipfile.ZipFile(file).infolist())
                check_unpacked_size(path, sum(sizes))
            sheet = _chosen(path, list(read(file)), wanted, expected, notes)
            yield from _unmerged(_written_out(sheet.rows()), sheet.merged())
        except StrayCells as error:
            raise RungError(f"{path}: {error}") from None
        except RungError:
            raise
        except Exception as error:  # The libraries raise whatever their parsers raise.
            raise RungError(
                f"{path} is not a readable {kind} file ({type(error).__name__}). If it is a "
                "workbook, save it again as xlsx, without a password."
            ) from None


def sheet_names(upload: Upload) -> list[str]:
    """The visible sheets of a workbook. Any other file, and a damaged one, has none."""
    if (kind := format_of(upload)) not in _READERS:
        return []
    library, read = _READERS[kind]
    require(library)
    try:
        if kind != "xls":
            entries = zipfile.ZipFile(upload.open("rb")).infolist()
            check_unpacked_size(upload, sum(each.file_size for each in entries))
        return [each.name for each in read(upload.open("rb")) if not each.is_hidden]
    except Exception:  # Reading its rows will say what is wrong.
        return []


def _chosen(
    path: Path,
    sheets: list[Sheet],
    wanted: str | None,
    expected: Collection[str],
    notes: list[str],
) -> Sheet:
    """The first visible sheet that has any of the expected columns."""
    tops = {
        sheet.name: {key(cell) for _, row in islice(sheet.rows(), _TOP) for cell in row.values()}
        - {""}
        for sheet in sheets
    }
    filled = [sheet for sheet in sheets if tops[sheet.name]]
    named = [sheet for sheet in filled if wanted is None or key(sheet.name) == key(wanted)]
    if not named:
        names = [sheet.name for sheet in filled]
        raise RungError(f"{path} has no such sheet with data. {choices(wanted or '', names)}")
    columns = set(map(key, expected))
    sheet = min(named, key=lambda each: (each.is_hidden, not columns & tops[each.name]))
    if len(named) > 1:
        notes.append(f"{path} has {len(named)} sheets; {sheet.name!r} is read. See --sheet.")
    return sheet


def _written_out(rows: Iterable[Filled]) -> Iterator[Row]:
    """Each filled row by its number from 1, with the first empty row of any gap before it."""
    width = 0
    height = 0
    for place, values in rows:
        for column in values if values and max(values) >= width else ():
            if width and column - width > _MOST_EMPTY_COLUMNS:
                raise _far_off(place, column)
            width = max(width, column + 1)
        if values:
            if height and place - height > _MOST_EMPTY_ROWS:
                raise _far_off(place, min(values))
            if place > height:
                yield height + 1, []
            height = place + 1
            yield height, list(map(values.get, range(max(values) + 1)))


def _far_off(row: int, column: int) -> StrayCells:
    return StrayCells(f"cell {cell_name(row, column)} lies far from the table. Delete it.")


def _unmerged(rows: Iterable[Row], ranges: Iterable[Range]) -> Iterator[Row]:
    waiting = sorted(ranges, reverse=True)
    spreading: list[tuple[Range, Any]] = []
    for number, row in rows:
        place = number - 1
        while waiting and waiting[-1].top <= place:
            span = waiting.pop()
            if span.top == place and span.left < len(row):
                spreading.append((span, row[span.left]))
        spreading = [(span, value) for span, value in spreading if place < span.bottom]
        own = sum(cell is not None for cell in row) if spreading else 0
        for span, value in spreading:
            # A lone merged cell is a title, which must not come to look like a row of the table.
            if own > (span.top == place):
                right = min(span.right, span.left + _MOST_EMPTY_COLUMNS)
                row += [None] * (right - len(row))
                row[span.left : right] = [value] * (right - span.left)
        yield number, row


def _shown(value: Any, number_format: str | None) -> Any:
    if number_format and number_format.startswith("00") and set(number_format) == {"0"}:
        is_code = type(value) in (int, float) and value >= 0 and value % 1 == 0
        return str(int(value)).zfill(len(number_format)) if is_code else value
    is_percent = "%" in (number_format or "") and "%" in re.sub(
        r'".*?"|\\.', "", str(number_format)
    )
    return Share(value) if is_percent and type(value) in (int, float) else value


def _xlsx_sheets(file: IO[bytes]) -> Iterator[Sheet]:
    import openpyxl
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import WorkSheetParser

    archive = zipfile.ZipFile(file)

    def rows(sheet: Any) -> Iterator[Filled]:
        # openpyxl's own rows are padded as far as the last cell that has a style.
        book = sheet.parent
        with archive.open(sheet._worksheet_path) as content:
            parser = WorkSheetParser(
                content,
                sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            for number, found in parser.parse():
                cells = [ReadOnlyCell(sheet, **cell) for cell in found if cell["value"] is not None]
                if cells:
                    yield (
                        number - 1,
                        {c.column - 1: _shown(c.value, c.number_format) for c in cells},
                    )

    def merged(sheet: Any) -> Iterator[Range]:
        # openpyxl gives these only if it holds the whole workbook in memory.
        pattern = rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)"""
        for found in re.findall(pattern, archive.read(sheet._worksheet_path)):
            left, top, right, bottom = openpyxl.utils.range_boundaries(found.decode())
            yield Range(top - 1, bottom, left - 1, right)

    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
        is_hidden = sheet.sheet_state != "visible"
        yield Sheet(sheet.title, is_hidden, partial(rows, sheet), partial(merged, sheet))


def _xls_sheets(file: IO[bytes]) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=file.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def value(cell: Any) -> Any:
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER:
                style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
                return _shown(cell.value, style and style.format_str)
            case xlrd.XL_CELL_DATE:
                return xlrd.xldate_as_datetime(cell.value, book.datemode)
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
        return cell.value or None

    def rows(sheet: Any) -> Iterator[Filled]:
        for place, row in enumerate(sheet.get_rows()):
            values = enumerate(map(value, row))
            if filled := {column: each for column, each in values if each is not None}:
                yield place, filled

    for sheet in book.sheets():
        merged = [Range(*each) for each in sheet.merged_cells]
        yield Sheet(sheet.name, bool(sheet.visibility), partial(rows, sheet), merged.copy)


_READERS = {
    "xlsx": ("openpyxl", _xlsx_sheets),
    "xls": ("xlrd", _xls_sheets),
    "ods": ("xml", ods_sheets),
}
