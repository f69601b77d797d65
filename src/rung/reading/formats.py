"""CSV, its relatives and ARFF, each as a stream of numbered rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from rung._core.errors import RungError
from rung.reading.cells import tidy
from rung.reading.encodings import BLOCK, MAX_LINE_CHARACTERS, not_text, text_lines
from rung.reading.values import is_number

Row = tuple[int, list[Any]]

SAMPLE_ROWS = 300
ONE_COLUMN = "\x1f"  # The separator of a file that has none.
_MOST_LINES_OF_A_CELL = 10_000
_SEPARATORS = ("\t", ";", "|", ",")  # A tie goes to the earlier: "1,5;2,5" has decimal commas.
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def text_rows(
    path: Path, encoding: str, sep: str | None, declared: dict[str, list[str]]
) -> tuple[Iterator[Row], str | None]:
    """The rows of a text file, and its separator; None where the format names its columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + BLOCK))
    lines = text_lines(path, encoding)
    sample = list(islice(lines, SAMPLE_ROWS))
    if any("\0" in line for line in sample):
        raise not_text(path)
    first = next((line.strip() for line in sample if line.strip() and line[0] != "%"), "")
    if first.lower().startswith("@relation"):
        return _arff_rows(path, chain(sample, lines), declared), None

    separator = _NAMED_SEPARATORS.get(sep or "", sep)
    if separator is not None and len(separator) != 1:
        raise RungError(f"--sep is {separator!r}. Give one character, 'tab' or 'space'.")
    if named := re.fullmatch(r'"?sep=(.)"?[\r\n]*', sample[0] if sample else ""):
        separator, sample[0] = separator or named[1], ""
    separator = separator or _guess_separator(sample)
    lines = chain(sample, lines)
    if separator == ONE_COLUMN:
        return _single_cells(lines), separator
    return _delimited_rows(path, lines, separator, _quotes(sample, separator)), separator


def _quotes(sample: list[str], separator: str) -> bool:
    """Tab-separated text is often written with no quoting, so that a quote is just a character."""
    if separator != "\t":
        return True
    try:
        rows = list(csv.reader(sample, delimiter="\t", strict=True))
    except csv.Error as error:
        return "end of data" in str(error) and len({line.count("\t") for line in sample}) > 1
    every_line_is_whole = len({line.count("\t") for line in sample if line.strip()}) == 1
    has_quoted_cell = any(line.startswith('"') or '\t"' in line for line in sample)
    return has_quoted_cell and not (every_line_is_whole and len(rows) < len(sample))


def _guess_separator(sample: list[str]) -> str:
    """csv.Sniffer is misled by titles, decimal commas and prose, so the rows' widths vote."""
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or [""]

    def agreement(separator: str) -> float:
        quoting: Any = csv.QUOTE_MINIMAL if _quotes(lines, separator) else csv.QUOTE_NONE
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
        widths = Counter(len(row) for row in rows)
        return max((n for width, n in widths.items() if width > 1), default=0) / widths.total()

    best = max(_SEPARATORS, key=agreement)
    if agreement(" ") > max(agreement(best), 0.5) and re.fullmatch(
        r'("[^"]*" )+"[^"]*"\s*', lines[0]
    ):
        return " "  # As R's write.table has it.
    words = [line.split() for line in lines]
    aligned = len({len(row) for row in words}) == 1 and len(words[0]) > 1
    if (
        aligned
        and agreement(best) < 1
        and all(any(map(is_number, row)) for row in words[1:] or words)
    ):
        return " "
    # One column of prose holds commas too, but not the same number on most lines.
    return best if agreement(best) > 0.5 or best in lines[0] else ONE_COLUMN


def _delimited_rows(
    path: Path, lines: Iterable[str], separator: str, quotes: bool
) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells if quotes else list(map(_unwrapped, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise RungError(
            f"{path}, line {start}: a quote is stray or never closed ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from None


def _single_cells(lines: Iterable[str]) -> Iterator[Row]:
    """A line is a cell, whatever quotes it has, unless it is part of a cell that CSV quoted."""

    def rows(first: int, texts: list[str]) -> Iterator[Row]:
        for number, text in enumerate(texts, first):
            yield number, [_unwrapped(cell.lstrip(" "))] if (cell := text.rstrip("\r\n")) else []

    start, opened = 0, list[str]()
    for number, line in enumerate(lines, 1):
        if opened:
            lone = line.replace('""', "").rstrip("\r\n")
            if '"' not in lone and len(opened) < _MOST_LINES_OF_A_CELL:
                opened.append(line)
                continue
            is_closed = lone.count('"') == 1 and lone.endswith('"')
            yield from rows(start, ["".join([*opened, line])] if is_closed else opened)
            opened = []
            if is_closed:
                continue
        if line.startswith('"') and '"' not in line[1:].replace('""', ""):
            start, opened = number, [line]
        else:
            yield from rows(number, [line])
    yield from rows(start, opened)


def _unwrapped(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _arff_cells(text: str) -> list[str]:
    quote = re.search(r"""(?:^|,)\s*(['"])""", text)
    dialect: dict[str, Any] = {"quotechar": quote[1], "escapechar": "\\"} if quote else {}
    cells = next(csv.reader([text.replace(",\t", ",")], skipinitialspace=True, **dialect), [])
    return [cell.strip() for cell in cells]


def _arff_rows(path: Path, lines: Iterable[str], declared: dict[str, list[str]]) -> Iterator[Row]:
    """ARFF is CSV under a list of names. Its libraries refuse values with unquoted spaces."""
    numbered = ((n, line) for n, line in enumerate(map(str.strip, lines), 1) if line[:1] not in "%")
    names = []
    for _, line in takewhile(lambda each: each[1].lower() != "@data", numbered):
        if found := re.match(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(?:{(.*)})?""", line):
            name = tidy(_arff_cells(found[1])[0])
            names.append(name)
            declared |= {name: _arff_cells(found[2])} if found[2] else {}
    yield 0, names
    for number, line in numbered:
        if line.startswith("{"):
            raise RungError(f"{path}, line {number}: sparse ARFF is not read. Save it dense.")
        yield number, _arff_cells(line)
