"""JSON and JSON Lines. The records are found by their shape, whichever tool wrote them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rung._core.errors import RungError
from rung._disk.files import is_too_deep
from rung.reading import image_tags, label_studio
from rung.reading.cells import key
from rung.reading.encodings import text_blocks, text_lines
from rung.reading.fields import Record, cells_of
from rung.reading.formats import Row
from rung.reading.table import Fault, Table

Numbered = Iterable[tuple[int, Record]]

_START = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]?\s*$')


def is_json(name: str, start: str) -> bool:
    return bool(_START.match(start)) or name.lower().endswith((".json", ".jsonl"))


def is_one_per_line(start: str) -> bool:
    """Whether a second object begins a line, right after the first has ended its own."""
    return bool(re.match(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*[^\s,}\]]", start))


def rows_of(records: Callable[[], Numbered], expected: Collection[str]) -> Iterator[Row]:
    """The names, and then each record's cells."""
    whole = set(map(key, expected))

    def rows() -> Numbered:
        return ((number, cells_of(record, whole)) for number, record in records())

    # Two passes, since a field may first appear in the last record.
    is_filled: dict[str, bool] = {}
    for _, row in rows():
        for name, cell in row.items():
            is_filled[name] = is_filled.get(name) or cell is not None
    # A field that is null in some records, and has fields in others, is no column of its own.
    parents = {name.rpartition(".")[0] for name in is_filled}
    names = [name for name in is_filled if is_filled[name] or name not in parents]
    yield 0, names
    for number, row in rows():
        yield number, [row.get(name) for name in names]


def line_records(path: Path, encoding: str, table: Table) -> Numbered:
    for number, line in enumerate(text_lines(path, encoding), start=1):
        if not line.strip():
            continue
        try:
            record = _parsed(path, line, number)
        except RungError:
            if table.faults is None:
                raise
            record = None
        if isinstance(record, dict):
            yield from ((number, row) for row in _unwrapped(record))
        else:
            table.reject(number, Fault("not an object. Write one on each line."))
            yield number, {}


def document_records(
    path: Path, encoding: str, expected: Collection[str], table: Table
) -> Numbered:
    document = _parsed(path, "".join(text_blocks(path, encoding)), 1)
    if image_tags.is_coco(document):
        return list(enumerate(image_tags.coco_records(document, table), start=1))
    if isinstance(document, dict) and not _is_itself_a_row(document, expected):
        place, records = max(_collections(document, ""), key=_size, default=("", [document]))
        if place:
            table.note(f"{table.source}: the rows are those under {place!r}.")
    else:
        records = document if isinstance(document, list) else [document]
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise RungError(f"{path}, record {number}: not an object. Remove it.")
    return [(n, row) for n, record in enumerate(records, start=1) for row in _unwrapped(record)]


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        value = json.loads(text.rstrip())
        if is_too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        raise RungError(
            f"{path}, line {first_line + error.lineno - 1}: {error.msg}. Mend the JSON there. A "
            "file holds one JSON value, or one object on each line."
        ) from None
    except RecursionError:
        raise RungError(
            f"{path}, line {first_line}: it is nested too deeply. Flatten it."
        ) from None
    except ValueError as error:  # A number of thousands of digits.
        raise RungError(f"{path}, line {first_line}: {str(error)[:70]}. Mend it.") from None
    return value


def _is_itself_a_row(document: Record, expected: Collection[str]) -> bool:
    """A file of one row may hold lists of records too, such as that row's annotations."""
    plain = {key(name) for name, value in document.items() if not isinstance(value, dict | list)}
    return bool(plain & set(map(key, expected))) or label_studio.is_task(document)


def _size(found: tuple[str, list[Record]]) -> int:
    return sum(len(record) for record in found[1] if isinstance(record, dict))


def _is_list_of_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _collections(value: Record, place: str) -> Iterator[tuple[str, list[Record]]]:
    """Each collection of records within an object, with the keys that lead to it."""
    if records := _by_columns(value) or _by_keys(value):
        yield place, records
        return
    for name, inner in value.items():
        inner_place = f"{place}.{name}" if place else name
        if _is_list_of_records(inner):
            yield inner_place, inner
        elif isinstance(inner, dict):
            yield from _collections(inner, inner_place)


def _by_columns(value: Record) -> list[Record]:
    """The rows of a table that is written by its columns, as pandas and R do."""
    match value:
        case {"columns": list(names), "data": [list(), *_] as rows}:
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    columns = list(value.values())
    if columns and all(isinstance(column, dict) for column in columns):
        numbers = columns[0].keys()
        if all(map(str.isdigit, numbers)) and all(each.keys() == numbers for each in columns):
            return [{name: cells[n] for name, cells in value.items()} for n in numbers]
    are_lists = all(isinstance(each, list) and not _is_list_of_records(each) for each in columns)
    if are_lists and len(set(map(len, columns))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return []


def _by_keys(value: Record) -> list[Record]:
    """Records that are keyed by their ids, or lists of them that are keyed as by their split."""
    if len(value) < 2:
        return []
    if all(isinstance(inner, dict) for inner in value.values()):
        groups = {name: [record] for name, record in value.items()}
        column = "id"
    else:
        groups = {name: inner for name, inner in value.items() if _is_list_of_records(inner)}
        column = "key"
    if len(groups) < 2 or not _are_alike([records[0] for records in groups.values()]):
        return []
    records = [(name, each) for name, group in groups.items() for each in group]
    if not all(isinstance(record, dict) for _, record in records):
        return []
    while any(column in record for _, record in records):
        column = f"outer_{column}"
    return [{column: name, **record} for name, record in records]


def _are_alike(records: list[Record]) -> bool:
    """Whether most of their fields are those that most of them have."""
    counts = Counter(name for record in islice(records, 1000) for name in record)
    shared = sum(count for count in counts.values() if count > min(len(records), 1000) / 2)
    return shared > counts.total() / 2


def _unwrapped(record: Record) -> list[Record]:
    match record:
        case {"type": "Feature", "properties": dict(properties)}:  # GeoJSON.
            return [{"id": record["id"]} | properties if "id" in record else properties]
    return label_studio.flattened(record)
