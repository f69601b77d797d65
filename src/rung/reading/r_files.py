"""R's .rds and .RData files. They are parsed as data, and nothing in them is run."""

import bz2
import gzip
import io
import lzma
import warnings
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from rung._core.errors import RungError, choices, require
from rung._settings import FileSettings
from rung.reading.cells import key, tidy
from rung.reading.labelled import words_by_code
from rung.reading.packing import check_unpacked_size, unpacked_limit
from rung.reading.table import Table


def _open_zstd(file: Any) -> Any:
    require("pyarrow")
    import pyarrow

    return io.BufferedReader(pyarrow.input_stream(file, "zstd"))


_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
    b"\x28\xb5": _open_zstd,
}


class _Labelled(np.ndarray):
    """A column that haven imported from SPSS or Stata."""

    words: dict[str, str]


def read_r(
    path: Path, settings: FileSettings, expected: Collection[str], blank: Table
) -> tuple[pd.DataFrame, Table]:
    """A data frame, and `blank` with the order of its factors and with its value labels."""
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(2), nullcontext)
    try:
        with path.open("rb") as packed, opener(packed) as file:
            content = file.read(unpacked_limit(path) + 1)
        check_unpacked_size(path, len(content))
        # It warns of each class that it does not know, such as a tibble's, and then reads it.
        with warnings.catch_warnings(action="ignore"):
            found = _lists_in(rdata.parser.parse_data(content).object, settings.encoding)
    except RungError:
        raise
    except Exception as error:  # The parser raises many types on damaged files.
        raise RungError(
            f"{blank.source} is not a readable file of R ({str(error)[:80] or type(error).__name__}"
            "). In R, save the table with write.csv(table, 'table.csv', row.names = FALSE)."
        ) from None
    frame = _chosen(found, settings.sheet, expected, blank)
    declared = {
        tidy(name): list(column.cat.categories)
        for name, column in frame.select_dtypes("category").items()
    }
    return frame, replace(blank, declared=declared, value_labels=frame.attrs["value_labels"])


def _lists_in(saved: Any, encoding: str | None) -> Any:
    """The one object, or a workspace's lists by their names. Its functions are passed over."""
    convert = partial(
        rdata.conversion.convert,
        constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **_CLASSES},
        default_encoding=encoding or "utf-8",
    )
    kinds = rdata.parser.RObjectType
    if saved.info.type != kinds.LIST:
        return convert(saved)
    found = {}
    while saved.info.type == kinds.LIST:
        value, rest = saved.value
        if value.info.type == kinds.VEC:
            with suppress(AssertionError, NotImplementedError):  # A fitted model holds functions.
                found[convert(saved.tag)] = convert(value)
        saved = rest
    return found


def _chosen(
    found: Any, wanted: str | None, expected: Collection[str], blank: Table
) -> pd.DataFrame:
    """The data frame to read: the wanted one, or the first with any of the expected columns."""
    objects = found if isinstance(found, dict) else {"": found}
    frames = {str(name): each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise RungError(f"{blank.source} holds no data frame. Save one with saveRDS.")
    names = [name for name in frames if wanted is None or key(name) == key(wanted)]
    if not names:
        raise RungError(f"{blank.source} has no such data frame. {choices(wanted or '', frames)}")
    columns = set(map(key, expected))
    name = min(names, key=lambda each: not columns & set(map(key, frames[each].columns)))
    if len(names) > 1:
        blank.note(f"{blank.source} has {len(names)} data frames; {name!r} is read. See --sheet.")
    return frames[name]


def _frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    labels = {
        tidy(name): each.words for name, each in columns.items() if isinstance(each, _Labelled)
    }
    plain: dict[str, Any] = {}
    for name, column in columns.items():
        plain |= _columns_of(name, np.asarray(column) if tidy(name) in labels else column)
    frame = rdata.conversion.dataframe_constructor(plain, attributes)
    if not pd.api.types.is_numeric_dtype(frame.index):
        frame.index.name = "row.names"
    frame.attrs["value_labels"] = labels
    return frame


def _columns_of(name: str, column: Any) -> dict[str, Any]:
    """A column may be a matrix, as `scale` makes it, or a data frame."""
    if getattr(column, "ndim", 1) != 2:
        return {name: column}
    inner = column.to_pandas() if hasattr(column, "to_pandas") else pd.DataFrame(column)
    if inner.shape[1] == 1:
        return {name: inner.iloc[:, 0].array}
    parts = inner.columns + 1 if isinstance(inner.columns, pd.RangeIndex) else inner.columns
    return {f"{name}.{part}": inner.iloc[:, place].array for place, part in enumerate(parts)}


def _integer64(values: Any, attributes: Mapping[str, Any]) -> Any:
    """bit64 keeps whole numbers in the bits of doubles, and its lowest one means missing."""
    whole = np.ma.getdata(values).astype(np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)


def _labelled(values: Any, attributes: Mapping[str, Any]) -> Any:
    if (labels := attributes.get("labels")) is None:
        return values
    missing = [{"lo": each, "hi": each} for each in attributes.get("na_values", ())]
    if "na_range" in attributes:
        missing.append(dict(zip(("lo", "hi"), attributes["na_range"], strict=True)))
    cells = pd.Series(values, dtype=object if values.dtype.kind in "UO" else None)
    for each in missing:
        cells = cells.mask(cells.between(each["lo"], each["hi"]))
    if not hasattr(labels, "dims"):  # rdata drops the names of texts, so the codes stand alone.
        return cells.to_numpy()
    # rdata gives numbers with names as an array of xarray, whose one axis has those names.
    names = labels[labels.dims[0]].to_numpy().tolist()
    column = cells.to_numpy().view(_Labelled)
    column.words = words_by_code(dict(zip(labels.to_numpy().tolist(), names, strict=True)), missing)
    return column


def _factor(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """A factor, in which the level that `addNA` makes is missing again."""
    levels = pd.Series(attributes["levels"], dtype=object)
    values = levels.reindex(np.ma.filled(codes, 0) - 1)
    is_ordered = "ordered" in attributes["class"]
    return pd.Categorical(values, levels.dropna().tolist(), ordered=is_ordered)


def _dates(days: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_datetime(pd.Series(days, dtype=float), unit="D").array


def _times(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """R's times by the clock of their own zone, as dates in any other file are read."""
    zone = next(iter(attributes.get("tzone", ())), "") or "UTC"
    times = pd.to_datetime(pd.Series(seconds, dtype=float), unit="s", utc=True)
    return times.dt.tz_convert(str(zone)).dt.tz_localize(None).array


_CLASSES = {
    "data.frame": _frame,
    "factor": _factor,
    "ordered": _factor,
    "integer64": _integer64,
    "Date": _dates,
    "POSIXct": _times,
    "haven_labelled": _labelled,
}
