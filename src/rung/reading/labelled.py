"""SPSS and Stata files, which store codes and a label for each."""

from pathlib import Path
from typing import Any

import pandas as pd

from rung._errors import RungError
from rung.reading.cells import cell_text, key, tidy
from rung.reading.formats import check_unpacked_size


def read_labelled(
    path: Path, is_spss: bool, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
    """The rows, with declared missing codes as missing, and the labels of each column's codes."""
    import pyreadstat

    read: Any = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    try:
        _, facts = read(path, metadataonly=True, encoding=encoding)
        check_unpacked_size(path, 8 * (facts.number_rows or 0) * facts.number_columns)
        frame, facts = read(path, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise RungError(
            f"{path} is not a readable {'SPSS' if is_spss else 'Stata'} file ({error}). Save it "
            "again, or name its --encoding."
        ) from None

    value_labels = {}
    for name, labels in facts.variable_value_labels.items():
        in_order = sorted(labels, key=lambda code: (isinstance(code, str), code))
        words = {key(code): tidy(labels[code]) or cell_text(code) for code in in_order}
        if len(set(map(key, words.values()))) == len(words):
            value_labels[name] = words
    return frame, value_labels
