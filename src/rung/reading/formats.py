"""Text formats, each as a stream of numbered rows."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO, Any, cast

import chardet

from rung._core.errors import RungError
from rung._disk.files import is_too_deep
from rung._settings import FileSettings
from rung.reading import label_studio
from rung.reading.cells import tidy
from rung.reading.table import Upload
from rung.reading.values import is_number

Row = tuple[int, list[Any]]

MAX_LINE_CHARACTERS = 2**24
SAMPLE_ROWS = 300
ONE_COLUMN = "\x1f"  # The separator of a file that has none.
_BLOCK = 2**20
_MOST_LINES_OF_A_CELL = 10_000
_SEPARATORS = ("\t", ";", "|", ",")  # A tie goes to the earlier: "1,5;2,5" has decimal commas.
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_UNICODE = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
_ANY, _UNKNOWN_TYPE = "iso-8859-1", "application/octet-stream"


def unpacked_limit(path: Path | Upload) -> int:
    """An upload is unpacked in a server's memory, so its own size gains it nothing."""
    return 2**28 if isinstance(path, Upload) else max(2**28, 200 * path.stat().st_size)


def check_unpacked_size(path: Path | Upload, size: int) -> None:
    if isinstance(path, Upload) and size > unpacked_limit(path):
        raise RungError(f"{path} unpacks to over 256 MB. Send it in parts.")
    if size > unpacked_limit(path):
        raise RungError(
            f"{path} unpacks to over 256 MB and over 200 times its size. "
            "If it is genuine, give it as a plain CSV file."
        )


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _open_bytes(path: Path) -> IO[bytes]:
    if not is_gzipped(path):
        return path.open("rb")
    return cast(IO[bytes], gzip.open(path.open("rb") if isinstance(path, Upload) else path))


def _binary(path: Path) -> RungError:
    return RungError(
        f"{path} is a binary file, and not a table that Rung reads. Save the table as CSV, xlsx or "
        "Parquet."
    )


def encoding_of(path: Path, legacy: str) -> str:
    """Unicode, or else `legacy`, since a few accents cannot tell one code page from another."""

    def blocks(file: IO[bytes]) -> Iterator[bytes]:
        while block := file.read(_BLOCK):
            check_unpacked_size(path, file.tell())
            yield block

    with _open_bytes(path) as file:
        telling = min(blocks(file), key=bytes.isascii, default=b"")
    # Latin-1 stands for any code page, since it reads all bytes and chardet lacks some names.
    found = chardet.detect(
        telling, include_encodings=[*_UNICODE, _ANY], no_match_encoding=_ANY, max_bytes=_BLOCK
    )
    if encoding := found["encoding"]:
        return encoding if encoding.lower() in _UNICODE else legacy
    if b"\0" in telling or not (telling.isascii() or found["mime_type"] == _UNKNOWN_TYPE):
        raise _binary(path)
    return legacy if telling.isascii() else "utf-8"  # A text with control characters.


def _text_blocks(path: Path, settings: FileSettings, notes: list[str]) -> Iterator[str]:
    try:
        encoding = settings.encoding or encoding_of(path, settings.legacy_encoding)
        if not (settings.encoding or encoding.lower().startswith(_UNICODE)):
            notes.append(
                f"{path} is not UTF-8, so it is read as {settings.legacy_encoding}; --encoding "
                "overrides."
            )
        raw = _open_bytes(path)
        with io.TextIOWrapper(raw, encoding, newline="") as file:
            while block := file.read(_BLOCK) + (rest := file.readline(MAX_LINE_CHARACTERS)):
                check_unpacked_size(path, raw.tell())
                if len(rest) == MAX_LINE_CHARACTERS:
                    raise RungError(f"{path} has a line of over 16 million characters. Shorten it.")
                yield block.replace("\ufeff", "").removesuffix("\x1a")
    except LookupError:
        raise RungError(
            f"Unknown encoding {settings.encoding!r}. Try utf-8, cp1252 or utf-16."
        ) from None
    except UnicodeError as error:
        if not settings.encoding and encoding.lower().endswith(("-le", "-be")):
            raise _binary(path) from None  # Its zero bytes only looked like those of UTF-16.
        raise RungError(
            f"{path} is not a table, or not in {encoding} ({error}). Name its --encoding."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RungError(f"{path} is a damaged or cut-off gzip file. Copy it again.") from None


def _lines(path: Path, settings: FileSettings, notes: list[str]) -> Iterator[str]:
    blocks = _text_blocks(path, settings, notes)
    return chain.from_iterable(io.StringIO(block, newline="") for block in blocks)


def text_rows(
    path: Path, settings: FileSettings, notes: list[str], declared: dict[str, list[str]]
) -> tuple[Iterator[Row], str | None]:
    """The rows of a text file, and its separator; None where the format names its columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + _BLOCK))
    lines = _lines(path, settings, notes)
    sample = list(islice(lines, SAMPLE_ROWS))
    if any("\0" in line for line in sample):
        raise _binary(path)
    first = next((line.strip() for line in sample if line.strip() and line[0] != "%"), "")
    if first.lower().startswith("@relation"):
        return _arff_rows(path, chain(sample, lines), declared), None
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first):
        return _json_rows(path, settings, is_array=first.startswith("[")), None

    separator = _NAMED_SEPARATORS.get(settings.sep or "", settings.sep)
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


def _rows_of_columns(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a table that pandas has written as {column: {row number: cell}}, or else none."""
    columns = list(record.values())
    if not columns or not all(isinstance(each, dict) for each in columns):
        return []
    numbers = columns[0].keys()
    if not all(map(str.isdigit, numbers)) or any(each.keys() != numbers for each in columns):
        return []
    return [{name: cells[number] for name, cells in record.items()} for number in numbers]


def _json_rows(path: Path, settings: FileSettings, is_array: bool) -> Iterator[Row]:
    def records() -> Iterator[tuple[int, dict[str, object]]]:
        lines = _lines(path, settings, [])
        number = 0
        try:
            items = json.loads("".join(lines)) if is_array else lines
            for number, item in enumerate(items, start=1):
                if is_array or item.strip():
                    record = item if is_array else json.loads(item)
                    if not isinstance(record, dict):
                        raise json.JSONDecodeError("not an object", "", 0)
                    if is_too_deep(record):
                        raise RecursionError
                    rows = _rows_of_columns(record) or label_studio.flattened(record)
                    yield from ((number, each) for each in rows)
        except json.JSONDecodeError as error:
            raise RungError(
                f"{path}, line {number or error.lineno}: {error.msg}. Write one JSON object per "
                "line."
            ) from None
        except RecursionError:
            raise RungError(
                f"{path}, line {number or 1}: it is nested too deeply. Write one flat JSON object "
                "per line."
            ) from None

    # Two passes, since a key may first appear in the last record.
    names = list(dict.fromkeys(name for _, record in records() for name in record))
    yield 0, names
    for number, record in records():
        yield number, [record.get(name) for name in names]
