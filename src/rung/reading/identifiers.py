"""Columns of whole numbers that name or count rows, and say nothing about them."""

import re

import numpy as np

from rung._core.arrays import Array
from rung.reading.table import Table

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|index|idx)$|^id[\W_]|^unnamed: ?0$)|[a-z](ID|Id)$"
)
_COUNTER_NAME = re.compile(
    r"(?i)((s|sl|sr|serial|lfd|row|line|record|case|sıra)\W{0,2})?"
    r"(#|no|nr|num|n[°º]|nro|№|lp|stt|row|obs|序号|序號|编号|編號|番号|번호)\W?(п/п)?"
)
_FEWEST_ROWS = 10
_FEWEST_IN_A_BATCH = 20  # Fewer may be the visits or the weeks of each patient.


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not re.search(r"(?i)\w[\W_]index$", name)


def numbers_the_rows(table: Table, name: str, values: Array, distinct: int) -> bool:
    """Whether these whole numbers count the rows, even if some were deleted or added later."""
    count = len(values)
    if distinct < _FEWEST_ROWS:
        return False
    is_unique = distinct == count
    counts_up = bool((np.diff(values) == 1).mean() >= 0.7)
    # pandas saves its index under no name, and the index of a sorted table leaks the label.
    is_unnamed = name == "c1" and table.has_header and "c2" not in table.cells
    if is_unnamed or _COUNTER_NAME.fullmatch(name):
        return distinct >= 0.9 * count or (counts_up and distinct >= _FEWEST_IN_A_BATCH)
    # Elsewhere than in the first column, a counter may be a real quantity.
    if name != table.names[0] or not 0 <= values.min() <= max(1, count // 20):
        return False
    if is_unique:
        gaps = np.ptp(values) + 1 - count
        return counts_up or gaps == 0 or (count >= _FEWEST_IN_A_BATCH and gaps <= count / 2)
    return counts_up and distinct >= max(_FEWEST_IN_A_BATCH, count / 3)
