"""Parquet files, whose few bytes can stand for any number of repeated values."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from rung._errors import RungError
from rung.reading.formats import check_unpacked_size, unpacked_limit


def parquet_frames(path: Path, chunk_rows: Callable[[int], int]) -> Iterator[pd.DataFrame]:
    """`chunk_rows` gives the rows of one frame for a number of columns."""
    try:
        with path.open("rb") as opened:
            _check_size(path, opened)
            file = ParquetFile(opened)
            for batch in file.iter_batches(chunk_rows(file.metadata.num_columns)):
                yield batch.to_pandas(integer_object_nulls=True)
    except pa.ArrowException as error:
        raise RungError(f"{path} is a damaged Parquet file ({error}). Copy it again.") from None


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
