"""R's .rds and .RData files. They are parsed as data, and nothing in them is run."""

import bz2
import gzip
import lzma
import warnings
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from rung._core.errors import RungError, choices
from rung._settings import FileSettings
from rung.reading.cells import key, tidy
from rung.reading.formats import check_unpacked_size, unpacked_limit
from rung.reading.labelled import words_by_code
from rung.reading.table import Table

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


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
            found = rdata.conversion.convert(
                rdata.parser.parse_data(content),
                constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **_CLASSES},
                default_encoding=settings.encoding or "utf-8",
            )
    except RungError:
        raise
    except Exception as error:  # The parser raises many types on damaged files.
        raise RungError(
            f"{blank.source} is not a readable file of R ({type(error).__name__}). Save the data "
            "frame alone, with saveRDS."
        ) from None
    frame = _chosen(found, settings.sheet, expected, blank)
    declared = {
        tidy(name): list(column.cat.categories)
        for name, column in frame.select_dtypes("category").items()
    }
    return frame, replace(blank, declared=declared, value_labels=frame.attrs["value_labels"])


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
    plain = {
        name: np.asarray(each) if tidy(name) in labels else each for name, each in columns.items()
    }
    frame = rdata.conversion.dataframe_constructor(plain, attributes)
    if not pd.api.types.is_numeric_dtype(frame.index):
        frame.index.name = "row.names"
    frame.attrs["value_labels"] = labels
    return frame


def _labelled(values: Any, attributes: Mapping[str, Any]) -> Any:
    if (labels := attributes.get("labels")) is None:
        return values
    missing = [{"lo": each, "hi": each} for each in attributes.get("na_values", ())]
    if "na_range" in attributes:
        missing.append(dict(zip(("lo", "hi"), attributes["na_range"], strict=True)))
    cells = pd.Series(values)
    for each in missing:
        cells = cells.mask(cells.between(each["lo"], each["hi"]))
    column = cells.to_numpy().view(_Labelled)
    # rdata gives a vector with names as an array of xarray, whose one axis has those names.
    names = labels[labels.dims[0]].to_numpy().tolist()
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
    "Date": _dates,
    "POSIXct": _times,
    "haven_labelled": _labelled,
}
