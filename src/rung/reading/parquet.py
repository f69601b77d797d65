"""Parquet and Arrow files, whose few bytes can stand for any number of repeated values."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from rung._core.errors import RungError
from rung.reading import class_labels
from rung.reading.cells import tidy
from rung.reading.frames import frame_chunks
from rung.reading.packing import check_unpacked_size, unpacked_limit
from rung.reading.table import Table, chunk_rows

_BUFFER = 2**20
_TYPED_FACTOR = 8  # A typed cell takes far less memory than one of a text file.
_BYTES_AT_ONCE = 2**26


def columnar_chunks(
    path: Path, kind: str, blank: Table, expected: Collection[str]
) -> Iterator[Table]:
    """`kind` is "parquet" or "arrow"."""
    try:
        with path.open("rb") as opened:
            schema, batches = (_parquet if kind == "parquet" else _arrow)(path, opened)
            names = class_labels.names_in_metadata(schema.metadata or {})
            blank = _with_categories(class_labels.with_names(blank, names), schema)
            stored = {tidy(each.name): each.type for each in schema if each.name not in names}
            blank = replace(blank, stored_types=stored)
            # Even a file of no rows has its columns.
            batches = chain([next(batches, None) or schema.empty_table()], batches)
            frames = (batch.to_pandas(integer_object_nulls=True) for batch in batches)
            decoded = (class_labels.decoded(frame, names) for frame in frames)
            yield from frame_chunks(decoded, blank, expected)
    except pa.ArrowException as error:
        raise RungError(
            f"{blank.source} is a damaged {kind.capitalize()} file ({error}). Copy it again."
        ) from None


def _parquet(path: Path, opened: IO[bytes]) -> tuple[Any, Iterator[Any]]:
    _check_size(path, opened)
    # With a buffer, a large group of rows is not held whole.
    file = ParquetFile(opened, buffer_size=_BUFFER, pre_buffer=False)
    metadata = file.metadata
    size = sum(metadata.row_group(each).total_byte_size for each in range(metadata.num_row_groups))
    fitting = _BYTES_AT_ONCE * metadata.num_rows // max(size, 1)  # A cell may hold an image.
    return file.schema_arrow, file.iter_batches(
        max(1, min(_TYPED_FACTOR * chunk_rows(metadata.num_columns), fitting))
    )


def outline(opened: IO[bytes]) -> tuple[int, dict[str, bool]] | None:
    """From a Parquet file's footer: its rows, and whether each column holds numbers or dates.

    None if only reading it can tell.
    """
    try:
        file = ParquetFile(opened)
    except pa.ArrowException:
        return None
    schema = file.schema_arrow
    if any(pa.types.is_nested(each.type) for each in schema):
        return None
    is_typed = {tidy(each.name): pa.types.is_primitive(each.type) for each in schema}
    return file.metadata.num_rows, is_typed


def _arrow(path: Path, opened: IO[bytes]) -> tuple[Any, Iterator[Any]]:
    """A Feather file, or the stream that Hugging Face's `save_to_disk` writes."""
    if opened.read(6) == b"ARROW1":
        reader = pa.ipc.open_file(opened)
        stored = map(reader.get_batch, range(reader.num_record_batches))
    else:
        opened.seek(0)
        stored = reader = pa.ipc.open_stream(opened)

    def batches() -> Iterator[Any]:
        size = 0
        for batch in stored:
            size += batch.nbytes
            check_unpacked_size(path, size)
            yield batch

    return reader.schema, batches()


def _with_categories(blank: Table, schema: Any) -> Table:
    """The table with its categorical numbers marked. Parquet does not keep their order."""
    numeric = {field.name for field in schema if pa.types.is_primitive(field.type)}
    is_ordered = {
        tidy(each["field_name"]): each["metadata"]["ordered"]
        for each in (schema.pandas_metadata or {}).get("columns", [])
        if each["pandas_type"] == "categorical" and each["field_name"] in numeric
    }
    lost = frozenset(filter(is_ordered.get, is_ordered))
    return replace(blank, nominal=frozenset(is_ordered) - lost, lost_orders=lost)


def _check_size(path: Path, opened: IO[bytes]) -> None:
    """The size that a file states is that of its encoded values, so texts are measured."""
    metadata = ParquetFile(opened).metadata
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    check_unpacked_size(path, sum(group.total_byte_size for group in groups))
    chunks = [
        (chunk, metadata.schema.column(index))
        for group in groups
        for index, chunk in enumerate(map(group.column, range(metadata.num_columns)))
    ]
    size = sum(chunk.num_values * max(8, column.length) for chunk, column in chunks)
    check_unpacked_size(path, size)

    texts = [chunk for chunk, column in chunks if column.physical_type == "BYTE_ARRAY"]
    if not texts:
        return
    names = {chunk.path_in_schema for chunk in texts}
    as_deltas = {chunk.path_in_schema for chunk in texts if "DELTA" in " ".join(chunk.encodings)}
    # No value is longer than its group, so a batch of this many rows is within the limit.
    rows = unpacked_limit(path) // max(1, *(group.total_byte_size for group in groups))
    file = ParquetFile(opened, read_dictionary=list(names - as_deltas))
    for batch in file.iter_batches(min(rows, 65_536) if as_deltas else 65_536, columns=list(names)):
        size += sum(map(_bytes_of, batch.columns))
        check_unpacked_size(path, size)


def _bytes_of(values: Any) -> int:
    if pa.types.is_dictionary(values.type):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        return int(pc.sum(lengths).as_py() or 0)
    if pa.types.is_struct(values.type):
        return sum(map(_bytes_of, values.flatten()))
    return _bytes_of(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)
