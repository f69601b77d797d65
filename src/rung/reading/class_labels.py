"""Hugging Face's ClassLabel: a column of codes from 0, with a name for each and -1 for none."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from rung.reading.cells import tidy
from rung.reading.table import Table
from rung.reading.values import is_number

Names = dict[str, list[str]]


def names_in_metadata(metadata: dict[bytes, bytes]) -> Names:
    """Each ClassLabel column's names, from the metadata of a Parquet or an Arrow file."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            name: list(map(str, each["names"]))
            for name, each in features.items()
            if isinstance(each, dict) and each.get("_type") == "ClassLabel"
        }
    except (KeyError, TypeError, ValueError):
        return {}


def names_in_object(source: Any) -> Names:
    """Each ClassLabel column's names, if the source is a Dataset of the `datasets` library."""
    features = getattr(source, "features", None)
    if not isinstance(features, dict):
        return {}
    return {name: list(each.names) for name, each in features.items() if hasattr(each, "int2str")}


def with_names(blank: Table, names: Names) -> Table:
    """The names count as listed categories, since their codes often just follow the alphabet."""
    worded = {tidy(name): each for name, each in names.items() if not all(map(is_number, each))}
    labels = {
        name: {str(code): tidy(text) for code, text in enumerate(each)}
        for name, each in worded.items()
    }
    return replace(blank, value_labels=labels, declared=worded) if worded else blank


def decoded(frame: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The frame with -1 as missing. Numbers sorted as texts, as 1, 10, 2, replace their codes."""
    for name, each in names.items():
        if name in frame:
            codes = frame[name].astype("Int64")
            frame[name] = codes.mask(codes < 0)
            numbers = pd.to_numeric(pd.Series(each), errors="coerce")
            if numbers.notna().all() and not numbers.is_monotonic_increasing:
                frame[name] = frame[name].map(numbers)
    return frame
