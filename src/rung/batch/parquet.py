"""Predictions as Parquet. A column's type never depends on which rows a chunk happens to hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile, ParquetWriter, read_schema

from rung._core.errors import RungError
from rung._disk.places import Place
from rung.grading.predictions import Predictions
from rung.reading.cells import as_text
from rung.scales.scale import Level


def as_arrow(chunk: Predictions, levels: Mapping[str, Sequence[Level]]) -> Any:
    columns = {}
    for name, column in chunk.table.items():
        if name in chunk.carried:
            columns[name] = _carried(chunk.carried[name], chunk.stored_types[name])
        elif name in levels:
            columns[name] = _grades(column, levels[name])
        elif name == "refer":
            columns[name] = pa.array(column, pa.bool_(), from_pandas=True)
        elif name.endswith(("decided_by", "deciding_row")):
            columns[name] = _texts(column)
        else:
            columns[name] = _carried(column, None)
    return pa.table(columns)


def _carried(column: pd.Series, stored_type: Any) -> Any:
    """Cells of any kind, as those of JSON and Excel are, become texts."""
    if stored_type is not None and pa.types.is_dictionary(stored_type):
        return pa.array(column, from_pandas=True).cast(stored_type)
    if stored_type is not None:
        return pa.array(column, stored_type, from_pandas=True)
    if column.dtype == object:
        return _texts(column)
    values = pa.array(column, from_pandas=True)
    return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values


def _texts(column: pd.Series) -> Any:
    return pa.array(as_text(column).mask(column.isna()), from_pandas=True).cast(pa.string())


def _grades(column: pd.Series, levels: Sequence[Level]) -> Any:
    """Parquet has categories only of texts. Numbers stay numbers, which have their order."""
    known = pa.array(levels)
    grades = pa.array(column, from_pandas=True).cast(known.type)
    if not isinstance(levels[0], str):
        return grades
    places = pc.index_in(grades, known)
    return pa.DictionaryArray.from_arrays(places, known, ordered=True)


def write(tables: Iterable[Any], file: IO[bytes]) -> None:
    rest = iter(tables)
    first = next(rest)
    # Probabilities seldom repeat, so looking each up would only cost time.
    repeating = [each.name for each in first.schema if not pa.types.is_floating(each.type)]
    with ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def join(pieces: Sequence[Place], file: IO[bytes]) -> None:
    def opened() -> Iterator[IO[bytes]]:
        for piece in pieces:
            with piece.open("rb") as stream:
                yield stream

    try:
        schema = pa.unify_schemas(list(map(read_schema, opened())), promote_options="permissive")
    except pa.ArrowException as error:
        raise RungError(
            f"The files hold a column in different types ({error}). Store it alike in all, or end "
            "--out in .csv."
        ) from None
    groups = (
        piece.read_row_group(group).cast(schema)
        for piece in map(ParquetFile, opened())
        for group in range(piece.num_row_groups)
    )
    write(groups, file)
