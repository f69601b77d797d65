"""OpenDocument spreadsheets, as LibreOffice saves them.

The format writes a run of equal cells once, with a count. The libraries for it write every run
out, so that one cell in a far corner takes gigabytes.
"""

import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from rung.reading.sheet import Filled, Range, Sheet, StrayCells, cell_name
from rung.reading.values import Share

_TABLE, _OFFICE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{part}:1.0}}"
    for part in ("table", "office", "text", "style")
)
_MOST_REPEATED_CELLS = 5_000_000
_MOST_SPACES = 1000


def ods_sheets(file: IO[bytes]) -> Iterator[Sheet]:
    hidden_styles = set()
    cells = _Cells()
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        # Expat refuses entities that blow up, and fetches no external ones.
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                cells.add(element)
                element.clear()
            elif element.tag == f"{_STYLE}style":
                if any(part.get(f"{_TABLE}display") == "false" for part in element):
                    hidden_styles.add(element.get(f"{_STYLE}name"))
            elif element.tag == f"{_TABLE}table":
                is_hidden = element.get(f"{_TABLE}style-name") in hidden_styles
                name = element.get(f"{_TABLE}name", "")
                yield Sheet(name, is_hidden, cells.rows.copy, cells.merged.copy)
                cells = _Cells(cells.repeated)


class _Cells:
    """Those of one sheet, as its rows come."""

    def __init__(self, repeated: int = 0) -> None:
        self.rows: list[Filled] = []
        self.merged: list[Range] = []
        self.repeated = repeated  # The cells that counts have added, in all sheets so far.
        self._top = 0

    def add(self, row: Element) -> None:
        height = _count(row, "rows-repeated")
        values: dict[int, Any] = {}
        left = 0
        for cell in row:
            width = _count(cell, "columns-repeated")
            if (value := _value(cell)) is not None:
                self._allow(width * height - 1, left)
                values |= dict.fromkeys(range(left, left + width), value)
                bottom = self._top + _count(cell, "rows-spanned")
                right = left + _count(cell, "columns-spanned")
                if (bottom, right) != (self._top + 1, left + 1):
                    self.merged.append(Range(self._top, bottom, left, right))
            left += width
        if values:
            self.rows += [(self._top + step, values) for step in range(height)]
        self._top += height

    def _allow(self, count: int, left: int) -> None:
        self.repeated += count
        if self.repeated > _MOST_REPEATED_CELLS:
            raise StrayCells(
                f"cell {cell_name(self._top, left)} and others are repeated millions of times. "
                "Delete the copies, or save the table as CSV."
            )


def _count(element: Element, what: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{what}", 1)))


def _value(cell: Element) -> Any:
    match cell.get(f"{_OFFICE}value-type"):
        case "float" | "currency":
            return float(cell.attrib[f"{_OFFICE}value"])
        case "percentage":
            return Share(cell.attrib[f"{_OFFICE}value"])
        case "date":
            return datetime.fromisoformat(cell.attrib[f"{_OFFICE}date-value"])
        case "boolean":
            return cell.get(f"{_OFFICE}boolean-value") == "true"
    paragraphs = map(_text, cell.findall(f"{_TEXT}p"))
    return cell.get(f"{_OFFICE}string-value") or "\n".join(paragraphs) or None


def _text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
    own = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_text(child) + (child.tail or "") for child in element)
