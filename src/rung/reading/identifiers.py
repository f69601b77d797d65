"""Columns of whole numbers that name or count rows, and say nothing about them."""

import re

import numpy as np

from rung._core.arrays import Array
from rung.reading.table import Table

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|index|idx)$|^id[\W_]|^unnamed: ?0$)|[a-z](ID|Id)$"
)
# Such as a body mass index. R puts an X before a form's `_index`.
_QUANTITY = re.compile(r"(?i)(?<!^x)(?<=\w)[\W_]index$")
_COUNTER_NAME = re.compile(
    r"(?i)((s|sl|sr|serial|lfd|row|line|record|case|sıra)\W{0,2})?"
    r"(#|no|nr|num|n[°º]|nro|№|lp|stt|row|obs|序号|序號|编号|編號|番号|번호)\W?(п/п)?"
)
_POSTAL_NAME = re.compile(
    r"(?i)(?<![a-z])(zip(.?code)?|post(al)?.?code|pin.?code|plz|postleitzahl|code.postal|"
    r"c[oó]digo.postal|cep|postnummer)(?![a-z])"
)
_FEWEST_ROWS = 10
_FEWEST_IN_A_BATCH = 20  # Fewer may be the visits or the weeks of each patient.


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not _QUANTITY.search(name)


def is_named_as_postal_code(name: str) -> bool:
    """`What is your ZIP code?` is one. `income_by_zip` and `zip_population` are quantities."""
    found = _POSTAL_NAME.search(name)
    if not found or re.search(r"(?i)(?<![a-z])(by|per|in)[ _]$", name[: found.start()]):
        return False
    return not re.match(r"(?i)[ _.][a-z]{3}", name[found.end() :])


def are_codes(values: Array) -> bool:
    """Whether whole numbers have five digits or more, all as many, and are not rounded."""
    widths = np.log10(values.clip(1)).astype(int) + 1
    return bool(widths.min() == widths.max() >= 5 and (values % 100 == 0).mean() < 0.2)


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
