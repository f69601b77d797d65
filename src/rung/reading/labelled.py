"""SPSS, Stata and SAS files, which store codes and may have a label for each."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rung._core.errors import RungError
from rung.reading.cells import cell_text, key, tidy
from rung.reading.packing import check_unpacked_size
from rung.reading.table import Table, Upload

PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}


def read_labelled(
    path: Path, kind: str, encoding: str | None, blank: Table
) -> tuple[pd.DataFrame, Table]:
    """The rows, with declared missing codes as missing, and `blank` with what the file declares."""
    import pyreadstat

    def read(**options: Any) -> Any:
        source = path.open("rb") if isinstance(path, Upload) else path
        return getattr(pyreadstat, f"read_{kind}")(source, **options)

    options = {} if kind == "por" else {"encoding": encoding}
    try:
        # Only if it is asked to keep the missing codes does it say which they are.
        keeping = {"user_missing": True} if kind == "sav" else {}
        _, facts = read(metadataonly=True, **options, **keeping)
        check_unpacked_size(path, 8 * (facts.number_rows or 0) * facts.number_columns)
        frame, whole = read(**options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise RungError(
            f"{blank.source} is not a readable {PROGRAMS[kind]} file ({error}). Save it again, or "
            "name its --encoding."
        ) from None
    value_labels = {
        name: words
        for name, labels in whole.variable_value_labels.items()
        if (words := words_by_code(labels, facts.missing_ranges.get(name, [])))
    }
    return frame, replace(blank, value_labels=value_labels, nominal=_nominal(frame, facts))


def words_by_code(labels: dict[Any, str], missing: list[dict[str, Any]]) -> dict[str, str]:
    """The value labels in the order of their codes, without those in a `missing` range."""

    def is_missing(code: Any) -> bool:
        is_tagged = pd.isna(code)  # Stata's .a to .z, which R keeps as kinds of NaN.
        return is_tagged or any(each["lo"] <= code <= each["hi"] for each in missing)

    codes = [code for code in labels if not is_missing(code)]
    codes.sort(key=lambda code: (isinstance(code, str), code))
    words = {key(code): tidy(labels[code]) or cell_text(code) for code in codes}
    # The points between a scale's worded ends are often all labelled with a dot or a dash.
    repeats = Counter(words.values())
    return {
        code: text
        for code, text in words.items()
        if repeats[text] == 1 or any(map(str.isalnum, text))
    }


def _nominal(frame: pd.DataFrame, facts: Any) -> frozenset[str]:
    names = [name for name, measure in facts.variable_measure.items() if measure == "nominal"]
    # Some programs mark every column so. A marked column of fractions gives that away.
    has_fractions = (frame[names].select_dtypes("number") % 1 > 0).any(axis=None)
    return frozenset() if has_fractions else frozenset(names)
