"""Typing cells that were read as text: missing values, numbers and dates."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._files import undo_spreadsheet_text

# "None" is absent on purpose: it is a grade and a category.
MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat", "?", "\\n"})
# Next to numbers and dates, these can mean nothing else.
MISSING_AMONG_NUMBERS = MISSING | {"none", "-", "--", ".", "\u2013", "\u2014", "missing"}

_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # Full-width letters and digits.
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_WITH_POINT = rf"{_PLAIN}|[+-]?[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?"
_WITH_COMMA = r"[+-]?(?:(?:\d+,?\d*|,\d+)(?:e[+-]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?)"
_ORNAMENTS = "[$€£¥₹%]|^(?:usd|eur|gbp|chf) ?| ?(?:usd|eur|gbp|chf)$"
_SPACED_THOUSANDS = r"[+-]?\d{1,3}(?:[ '" "\u2019" r"]\d{3})+(?:[.,]\d*)?"
_ISO_DATE = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ t].*)?"
_SHORT_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})(?:[ ,].*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED_DATE = (
    rf"(?:[a-z]+day, )?(?:\d{{1,2}}[a-z]{{0,2}}[ -]{_MONTH}[ ,-]+|"
    rf"{_MONTH} \d{{1,2}}[a-z]{{0,2}},? )\d{{2,4}}(?:[ ,].*)?"
)


class Parsed(NamedTuple):
    values: np.ndarray[Any, Any]  # NaN where missing or unreadable.
    unreadable: np.ndarray[Any, Any]
    convention: str | None  # The decimal mark or the date order, where the cells prove one.
    ambiguous: np.ndarray[Any, Any]  # Cells that another convention would read differently.


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (np.isscalar(value) and value != value)
    ):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text, with the empty text for a missing value."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("").astype("str")
    return column.astype(object).map(cell_text).astype("str")


def tidy(text: object) -> str:
    """Without the spaces and invisible marks that people do not see."""
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", cell_text(text)))
    return " ".join(visible.split())


def key(text: object) -> str:
    """What makes two labels or categories the same: `2`, `2.0` and ` 2`; `Mild` and `mild `."""
    plain = undo_spreadsheet_text(tidy(text)).translate(_NARROW).casefold().replace("\u2019", "'")
    signed = plain.replace("\u2212", "-")
    if re.fullmatch(r"[+-]?\d{1,40}", signed):
        return str(int(signed))
    if re.fullmatch(_PLAIN, signed) and np.isfinite(number := float(signed)):
        return cell_text(float(f"{number:.12g}"))
    return plain


def keys(column: pd.Series, missing: Iterable[str] = ()) -> pd.Series:
    """The key of each cell, with the empty text for a missing value."""
    absent = MISSING | {key(text) for text in missing}
    codes, distinct = pd.factorize(as_text(column))
    found = np.array(["" if (each := key(text)) in absent else each for text in distinct], object)
    return pd.Series(found[codes], index=column.index, dtype="str")


def is_number(text: str) -> bool:
    bare = re.sub(_ORNAMENTS, "", text.strip().lower()).strip().replace("\u2212", "-")
    return bool(re.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}", bare))


def is_date(text: str) -> bool:
    return bool(re.fullmatch(f"{_ISO_DATE}|{_SHORT_DATE}|{_WORDED_DATE}", text.strip().lower()))


def _present(column: pd.Series, missing: Iterable[str]) -> tuple[pd.Series, Any]:
    text = as_text(column).str.replace("[\u00a0\u202f]", " ", regex=True).str.strip().str.lower()
    absent = MISSING_AMONG_NUMBERS | {tidy(each).lower() for each in missing}
    return text, ~text.isin(absent).to_numpy()


def _matches(text: pd.Series, pattern: str) -> Any:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def _floats(text: pd.Series, readable: Any) -> Any:
    values = np.full(len(text), np.nan)
    values[readable] = text[readable].astype("float64[pyarrow]").to_numpy(dtype=float)
    return values


def parse_numbers(
    column: pd.Series, decimal: str | None = None, missing: Iterable[str] = ()
) -> Parsed:
    """Read numbers. The column's own cells decide the decimal mark, or else `decimal` does."""
    nowhere = np.zeros(len(column), dtype=bool)
    codes = [float(text) for text in map(key, missing) if re.fullmatch(_PLAIN, text)]
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        values = np.where(
            np.isin(values, codes) | (np.isinf(values) & ("inf" in missing)), np.nan, values
        )
        return Parsed(values, np.abs(values) > 1e30, None, nowhere)

    text, present = _present(column, missing)
    if not (_matches(text, _PLAIN) | ~present).all():
        if text.str.contains("[\uff01-\uff5e]").any():
            text = text.str.translate(_NARROW)
        text = text.str.replace(_ORNAMENTS, "", regex=True).str.strip().str.replace("\u2212", "-")
        text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(
            r"^([\d.,]+)-$", r"-\1", regex=True
        )
        spaced = _matches(text, _SPACED_THOUSANDS)
        text = text.where(~spaced, text.str.replace("[ '\u2019]", "", regex=True))
    point, comma = (_matches(text, form) & present for form in (_WITH_POINT, _WITH_COMMA))
    votes = int((point & ~comma).sum()), int((comma & ~point).sum())
    proven = None if not any(votes) else "." if votes[0] >= votes[1] else ","
    if (proven or decimal) == ",":
        readable, digits = comma, text.str.replace(".", "").str.replace(",", ".")
    else:
        readable, digits = point, text.str.replace(",", "")
    values = _floats(digits.str.removeprefix("+"), readable)
    values[np.isin(values, codes)] = np.nan
    ambiguous = nowhere if proven or decimal else readable & text.str.contains(",").to_numpy(bool)
    return Parsed(values, (present & ~readable) | (np.abs(values) > 1e30), proven, ambiguous)


def parse_dates(column: pd.Series, order: str | None = None, missing: Iterable[str] = ()) -> Parsed:
    """Read dates as days since 1970, by their own wall clock."""
    text, present = _present(column, missing)
    short = _matches(text, _SHORT_DATE)
    parts = text[short].str.extract(r"^(\d+)(\D)(\d+)")
    first, second = parts[0].astype(int).to_numpy(), parts[2].astype(int).to_numpy()
    day_first, month_first = bool((first > 12).any()), bool((second > 12).any())
    dotted = order is None and len(parts) > 0 and bool((parts[1] == ".").all())
    proven = (
        "day-first"
        if day_first or (dotted and not month_first)
        else "month-first"
        if month_first
        else None
    )
    ambiguous = np.zeros(len(text), dtype=bool)
    ambiguous[short] = (first != second) & (proven is None and order is None)

    clock = text.str.replace(
        r"(:\d\d(?:\.\d+)?) ?(?:z|utc|[+-]\d\d:?\d\d)$", r"\1", regex=True
    ).str.upper()
    worded = _matches(text, f"{_ISO_DATE}|{_WORDED_DATE}")
    days = np.full(len(text), np.nan)
    for rows, is_day_first in ((worded, False), (short, (proven or order) == "day-first")):
        times = pd.to_datetime(
            clock[rows], format="mixed", dayfirst=is_day_first, errors="coerce", utc=True
        )
        days[rows] = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    if day_first and month_first:
        days[np.flatnonzero(short)[second > 12]] = np.nan
    return Parsed(days, present & np.isnan(days), proven, ambiguous)
