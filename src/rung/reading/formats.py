"""File formats, each as a stream of numbered rows of text cells."""

import codecs
import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

from rung._errors import RungError, choices
from rung._files import is_too_deep
from rung._settings import FileSettings
from rung.reading.cells import cell_text, is_number, tidy

Row = tuple[int, list[str]]

MAX_LINE_CHARACTERS = 2**24
SAMPLE_ROWS = 300
_SEPARATORS = ("\t", ";", "|", ",")  # A tie goes to the earlier: "1,5;2,5" has decimal commas.
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


def unpacked_limit(path: Path) -> int:
    return max(2**28, 200 * path.stat().st_size)


def check_unpacked_size(path: Path, size: int) -> None:
    if size > unpacked_limit(path):
        raise RungError(
            f"{path} unpacks to over 256 MB and over 200 times its size. "
            "If it is genuine, give it as a plain CSV file."
        )


def _open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")


def _encoding(path: Path, given: str | None, notes: list[str]) -> str:
    """Check the whole file, since one accented name near the end decides as much as the start."""
    with _open_bytes(path) as file:
        block = file.read(2**20)
        found = given or next(
            (name for mark, name in _BYTE_ORDER_MARKS if block.startswith(mark)), None
        )
        if not found and b"\0" in block:
            odd, even = block[1::2].count(0), block[::2].count(0)
            if max(odd, even) < len(block) / 4 or min(odd, even) > len(block) / 20:
                raise RungError(
                    f"{path} holds NUL bytes, so it is not a table that Rung reads. "
                    "Save it as CSV, xlsx, Parquet, JSON Lines or ARFF."
                )
            found = "utf-16-le" if odd > even else "utf-16-be"
        decoder, size = codecs.getincrementaldecoder("utf-8")(), 0
        while block:
            check_unpacked_size(path, size := size + len(block))
            try:
                found or decoder.decode(block)
            except UnicodeDecodeError:
                found = "cp1252"
                notes.append(f"{path} is not UTF-8, so it is read as cp1252; --encoding overrides.")
            block = file.read(2**20)
    return found or "utf-8"


def text_lines(path: Path, encoding: str | None, notes: list[str]) -> Iterator[str]:
    number = 0
    try:
        with io.TextIOWrapper(
            _open_bytes(path), _encoding(path, encoding, notes), newline=""
        ) as file:
            while line := file.readline(MAX_LINE_CHARACTERS):
                number += 1
                if len(line) == MAX_LINE_CHARACTERS:
                    raise RungError(
                        f"{path}, line {number}: over 16 million characters. Shorten it."
                    )
                yield line.removeprefix("\ufeff").removesuffix("\x1a")
    except LookupError:
        raise RungError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise RungError(f"{path}, after line {number}: {error}. Name its --encoding.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RungError(f"{path} is a damaged or cut-off gzip file. Copy it again.") from None


def text_rows(
    path: Path, settings: FileSettings, notes: list[str]
) -> tuple[Iterator[Row], str | None]:
    """The rows of a text file, and its separator; None where the format names its columns."""
    lines = text_lines(path, settings.encoding, notes)
    sample = list(islice(lines, SAMPLE_ROWS))
    content = [line.strip() for line in sample if line.strip() and not line.startswith("%")]
    first = content[0] if content else ""
    if first.lower().startswith("@relation"):
        return _arff_rows(path, chain(sample, lines)), None
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first):
        return _json_rows(path, settings, is_array=first.startswith("[")), None

    separator = _NAMED_SEPARATORS.get(settings.sep or "", settings.sep)
    if separator is not None and len(separator) != 1:
        raise RungError(f"--sep is {separator!r}. Give one character, 'tab' or 'space'.")
    if declared := re.fullmatch(r'"?sep=(.)"?[\r\n]*', sample[0] if sample else ""):
        separator, sample[0] = separator or declared[1], ""
    separator = separator or _guess_separator(sample)
    return _delimited_rows(
        path, chain(sample, lines), separator, _quotes(sample, separator)
    ), separator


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
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or [""]

    def agreement(separator: str) -> float:
        quoting: Any = csv.QUOTE_MINIMAL if _quotes(lines, separator) else csv.QUOTE_NONE
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
        widths = Counter(len(row) for row in rows)
        return max((n for width, n in widths.items() if width > 1), default=0) / widths.total()

    best = max(_SEPARATORS, key=agreement)
    words = [line.split() for line in lines]
    aligned = len({len(row) for row in words}) == 1 and len(words[0]) > 1
    if (
        aligned
        and agreement(best) < 1
        and all(any(map(is_number, row)) for row in words[1:] or words)
    ):
        return " "
    # One column of prose holds commas too, but not the same number on most lines.
    return best if agreement(best) > 0.5 or best in lines[0] else "\x1f"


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
        quoting=csv.QUOTE_MINIMAL if quotes and separator != "\x1f" else csv.QUOTE_NONE,
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells if quotes and separator != "\x1f" else list(map(_unwrapped, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise RungError(
            f"{path}, line {start}: a quote is stray or never closed ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from None


def _unwrapped(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _arff_rows(path: Path, lines: Iterable[str]) -> Iterator[Row]:
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

    def plain(token: str) -> str:
        return re.sub(r"\\(.)", r"\1", token[1:-1]) if re.fullmatch(quoted, token) else token

    names: list[str] = []
    in_data = False
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("%"):
            continue
        if in_data and line.startswith("{"):
            raise RungError(f"{path}, line {number}: sparse ARFF is not read. Save it dense.")
        if in_data:
            yield (
                number,
                [plain(cell) for cell in re.findall(rf"\s*({quoted}|[^,]*?)\s*,", line + ",")],
            )
        elif attribute := re.match(rf"@attribute\s+({quoted}|[^\s{{]+)", line, re.IGNORECASE):
            names.append(plain(attribute[1]))
        elif line.lower() == "@data":
            in_data = True
            yield number, names


def _json_rows(path: Path, settings: FileSettings, is_array: bool) -> Iterator[Row]:
    def records() -> Iterator[tuple[int, dict[str, object]]]:
        lines = text_lines(path, settings.encoding, [])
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
                    yield number, record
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
        yield number, [cell_text(record.get(name)) for name in names]


def sheet_rows(path: Path, sheet: str | None, notes: list[str]) -> Iterator[Row]:
    import openpyxl

    with path.open("rb") as file:
        try:
            check_unpacked_size(
                path, sum(each.file_size for each in zipfile.ZipFile(file).infolist())
            )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for each in book.worksheets:
                each.reset_dimensions()  # Some writers record a wrong size, which would cut rows.
            filled = {s.title: s for s in book.worksheets if any(map(any, islice(s.values, 50)))}
            named = [
                title
                for title in filled
                if sheet is None or tidy(title).lower() == tidy(sheet).lower()
            ]
            if not named:
                raise RungError(
                    f"{path} has no such sheet with data. {choices(sheet or '', filled)}"
                )
            if len(named) > 1:
                notes.append(f"{path} has {len(named)} sheets; {named[0]!r} is read. See --sheet.")
            for number, values in enumerate(filled[named[0]].values, start=1):
                yield number, [cell_text(value) for value in values]
        except RungError:
            raise
        except Exception as error:  # openpyxl raises whatever its zip and XML parsers raise.
            raise RungError(
                f"{path} is not a readable xlsx file ({type(error).__name__}). "
                "Save it again, or unpack it if it is a zip archive."
            ) from None
