"""Workbooks of Excel and LibreOffice. Cells keep their types, and a merged cell fills its range."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from rung._core.errors import RungError, choices, require
from rung.reading.cells import key
from rung.reading.formats import Row, check_unpacked_size
from rung.reading.signatures import format_of
from rung.reading.table import Upload
from rung.reading.values import Share

_TOP = 50  # The rows in which a sheet must show its header.


class _Range(NamedTuple):
    """A block of cells, counted from 0, without the row and column at which it stops."""

    top: int
    bottom: int
    left: int
    right: int


class _Sheet(NamedTuple):
    name: str
    is_hidden: bool
    rows: Callable[[], Iterable[list[Any]]]
    merged: Callable[[], Iterable[_Range]]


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
            sheets = read(file)
            sheet = _chosen(path, list(sheets), wanted, expected, notes)
            yield from enumerate(_unmerged(sheet.rows(), sheet.merged()), start=1)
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
    sheets: list[_Sheet],
    wanted: str | None,
    expected: Collection[str],
    notes: list[str],
) -> _Sheet:
    """The first visible sheet that has any of the expected columns."""
    tops = {
        sheet.name: {key(cell) for row in islice(sheet.rows(), _TOP) for cell in row} - {""}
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


def _unmerged(rows: Iterable[list[Any]], ranges: Iterable[_Range]) -> Iterator[list[Any]]:
    waiting = sorted(ranges, reverse=True)
    spreading: list[tuple[_Range, Any]] = []
    for number, row in enumerate(rows):
        while waiting and waiting[-1].top == number:
            span = waiting.pop()
            spreading.append((span, row[span.left] if span.left < len(row) else None))
        spreading = [(span, value) for span, value in spreading if number < span.bottom]
        # A lone merged cell is a title, which must not come to look like a row of the table.
        own = sum(cell is not None for cell in row)
        for span, value in spreading:
            if own > (span.top == number):
                row += [None] * (span.right - len(row))
                row[span.left : span.right] = [value] * (span.right - span.left)
        yield row


def _shown(value: Any, number_format: str | None) -> Any:
    is_percent = "%" in (number_format or "") and "%" in re.sub(
        r'".*?"|\\.', "", str(number_format)
    )
    return Share(value) if is_percent and type(value) in (int, float) else value


def _xlsx_sheets(file: IO[bytes]) -> Iterator[_Sheet]:
    import openpyxl

    archive = zipfile.ZipFile(file)

    def rows(sheet: Any) -> Iterator[list[Any]]:
        return ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows)

    def merged(sheet: Any) -> Iterator[_Range]:
        # openpyxl gives these only if it holds the whole workbook in memory.
        pattern = rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)"""
        for found in re.findall(pattern, archive.read(sheet._worksheet_path)):
            left, top, right, bottom = openpyxl.utils.range_boundaries(found.decode())
            yield _Range(top - 1, bottom, left - 1, right)

    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows.
        is_hidden = sheet.sheet_state != "visible"
        yield _Sheet(sheet.title, is_hidden, partial(rows, sheet), partial(merged, sheet))


def _xls_sheets(file: IO[bytes]) -> Iterator[_Sheet]:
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

    def rows(sheet: Any) -> Iterator[list[Any]]:
        return (list(map(value, row)) for row in sheet.get_rows())

    for sheet in book.sheets():
        merged = [_Range(*each) for each in sheet.merged_cells]
        yield _Sheet(sheet.name, bool(sheet.visibility), partial(rows, sheet), merged.copy)


def _ods_sheets(file: IO[bytes]) -> Iterator[_Sheet]:
    """An OpenDocument file's sheets. Its library marks neither merged cells nor percentages."""
    import python_calamine

    file.seek(0)
    book = python_calamine.CalamineWorkbook.from_filelike(file)

    def rows(name: str) -> Iterator[list[Any]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        cells = sheet.to_python(skip_empty_area=False)
        return ([None if cell == "" else cell for cell in row] for row in cells)

    for sheet in book.sheets_metadata:
        is_hidden = sheet.visible != python_calamine.SheetVisibleEnum.Visible
        yield _Sheet(sheet.name, is_hidden, partial(rows, sheet.name), list)


_READERS = {
    "xlsx": ("openpyxl", _xlsx_sheets),
    "xls": ("xlrd", _xls_sheets),
    "ods": ("python_calamine", _ods_sheets),
}
