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

    declared = {}
    for name, labels in facts.variable_value_labels.items():
        used = set(frame[name].dropna()) - {""}
        if not used or not used <= labels.keys():
            continue  # A quantity with a few labelled codes stays a quantity.
        is_text = isinstance(min(used), str)
        kept = {
            code: tidy(labels[code]) or cell_text(code)
            for code in sorted(code for code in labels if isinstance(code, str) == is_text)
            if min(used) <= code <= max(used)
        }
        if len(set(map(key, kept.values()))) == len(kept):
            frame[name] = pd.Categorical(
                frame[name].map(kept), list(kept.values()), ordered=not is_text
            )
            declared[name] = {key(code): label for code, label in kept.items()}
    return frame, declared
