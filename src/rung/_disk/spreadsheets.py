"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# A number, a telephone number or a dash calls no function, and reads no other cell.
_HARMLESS = re.compile(r"\s*[+-](?:[\d ().,/%+-]*|[\d.,]+[eE][+-]?\d+)")
ESCAPED = f"^'({_FORMULA.pattern})"


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return "'" + value
    return value


def undo_spreadsheet_text(text: str) -> str:
    return re.sub(ESCAPED, r"\1", text) if text.startswith("'") else text


class _Lines(list[str]):
    def write(self, line: str) -> None:
        self.append(line.removesuffix("\r\n") + "\n")


def csv_text(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Rows whose text is safe already, each with a line feed after it."""
    lines = _Lines()
    # Before Python 3.13, a carriage return is quoted only if it is part of the line ending.
    csv.writer(lines, delimiter=separator, lineterminator="\r\n").writerows(rows)
    return "".join(lines)
