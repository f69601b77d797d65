"""Files that the grading page wrote: the user's columns, a person's grades, and a model's.

People sort and comment them, and save them again, so every column is found by its name.
"""

import re
from collections.abc import Sequence

from rung._disk.spreadsheets import ESCAPED
from rung.reading.table import Table

CHECKED = "checked_"  # Before the name of the labels, where the file had labels already.
GRADED_ON = "graded_on"  # The paths and digests of a row's photographs.
_MODEL = "model_"  # Before the model's columns, where the file had one of their names.


def model_columns(names: list[str]) -> list[str]:
    """Those from `prediction` to `doubt`, of one target or of several.

    They have a prefix if the user's had such a name, or if they are one of several targets'.
    """
    starts = (name.removesuffix("prediction") for name in names if name.endswith("prediction"))
    prefixes = [each for each in starts if {f"{each}expected", f"{each}doubt"} <= set(names)]
    if not prefixes:
        return []
    own = f"(?:{'|'.join(map(re.escape, prefixes))})"
    certain = [name for name in names if re.fullmatch(f"{own}(prediction|expected|doubt)", name)]
    # Elsewhere, a `p_value` or a `review` is the user's.
    between = names[names.index(certain[0]) : names.index(certain[-1]) + 1]
    usual = f"(?s){own}(p_.+|lower|upper)|({_MODEL})*(error|review|refer|{GRADED_ON})"
    found = [name for name in between if name in certain or re.fullmatch(usual, name)]
    return [*found, "error"] if names[-1] == "error" else found


def page_columns(names: list[str], usual: Sequence[str]) -> list[str]:
    """The model's columns, if the page wrote this file. `usual` has those that it writes now."""
    for prefix in (2 * _MODEL, _MODEL, ""):
        first = prefix + usual[0]
        if {first, f"{prefix}error"} <= set(names):
            earlier = (name for name in model_columns(names) if name.startswith(prefix))
            own = {*earlier, *(prefix + name for name in usual)}
            return [name for name in names if name in own] if _is_the_pages(names, first) else []
    return []


def _is_the_pages(names: list[str], first: str) -> bool:
    """`rung predict` has only an identifier before its columns, and the page has grades too."""
    return names.index(first) != 1


def label_columns(names: list[str], target: str) -> list[str]:
    """The labels' column and each checked one, the latest last."""

    def plain(name: str) -> str:
        return re.sub(f"^({CHECKED})+", "", name.lower())

    return sorted((name for name in names if plain(name) == plain(target)), key=len)


def label_versions(names: list[str], target: str) -> list[str]:
    """The same, in a download. Any other file has none."""
    return label_columns(names, target) if model_columns(names) else []


def as_entered(table: Table) -> Table:
    """In CSV that Rung wrote, the cells without the apostrophes that kept formulas from running."""
    if table.unit != "line" or not model_columns(table.names):
        return table
    texts = table.cells.select_dtypes("string")
    plain = {name: texts[name].str.replace(ESCAPED, r"\1", regex=True) for name in texts}
    return table.with_cells(table.cells.assign(**plain))
