"""Numbers and dates, each cell read alone and under both conventions."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.reading import arrow
from rung.reading.cells import MISSING, NARROW, PLAIN_NUMBER, as_text, key, tidy

# Next to numbers and dates, these can mean nothing else.
MISSING_AMONG_NUMBERS = MISSING | {"none", "-", "--", ".", "\u2013", "\u2014", "missing"}
MISSING_AMONG_NUMBERS |= {"[not completed]"}  # REDCap's time of a form that is still open.
CELLS_AT_ONCE = 250_000

_WITH_POINT = rf"{PLAIN_NUMBER}|[+-]?[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?"
_WITH_COMMA = r"[+-]?(?:(?:\d+(?:,\d*)?|,\d+)(?:e[+-]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?)"
_ORNAMENTS = "[$€£¥₹%]|^(?:usd|eur|gbp|chf) ?| ?(?:usd|eur|gbp|chf)$"
_SPACED_THOUSANDS = r"[+-]?\d{1,3}(?:[ '" "\u2019" r"]\d{3})+(?:[.,]\d*)?"
_FAILED_NUMBER = r"[+-]?(?:inf|infinity|∞|1\.#inf)|#[\w/¡]+[!?]"
_ISO_DATE = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ t].*)?"
_SHORT_DATE = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})([ ,].*)?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED_DAY = (
    rf"(?:[a-z]+day, )?(?:\d{{1,2}}[a-z]{{0,2}}[ -]{_MONTH}[ ,-]+|"
    rf"{_MONTH} \d{{1,2}}[a-z]{{0,2}},? )"
)
_WORDED_DATE = rf"{_WORDED_DAY}\d{{2,4}}(?:[ ,].*)?"
_SHORT_YEAR = rf"^((?:\d{{1,2}}[-/.]){{2}}|{_WORDED_DAY})(\d\d)((?:[ ,].*)?)$"
_ZONE = r"(:\d\d(?:\.\d{1,6})?)\d*( ?[ap]m)? ?(?:z|[a-z]{3,5})?(?:[+-]\d\d?(?::?\d\d)?)?$"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
# As Google Forms and Excel write them in other languages.
_HALVES_OF_A_DAY = {
    "am": r"a\. ?m\.|vorm\.|öö|午前|上午|오전|da manhã|π\.μ\.|ص",
    "pm": r"p\. ?m\.|nachm\.|ös|午後|下午|오후|da tarde|μ\.μ\.|م",
}


class Share(float):
    """A number that a spreadsheet shows as a percentage: 0.12 for 12%."""


class Readings(NamedTuple):
    """One column. Values are NaN where a cell is missing or cannot be read that way."""

    by_convention: dict[str, Array]
    present: Array
    in_points: Array | bool = False  # Written as 12%.
    as_share: Array | bool = False

    def take(self, rows: Array | slice) -> "Readings":
        marks = (self.in_points, self.as_share)
        in_points, as_share = (x[rows] if isinstance(x, np.ndarray) else x for x in marks)
        by_convention = {name: each[rows] for name, each in self.by_convention.items()}
        return Readings(by_convention, self.present[rows], in_points, as_share)

    @property
    def ambiguous(self) -> Array:
        first, second = self.by_convention.values()
        return np.asarray(abs(first - second) > 0)

    @property
    def proofs(self) -> Counter[str]:
        """How many cells only that convention can read."""
        first, second = map(np.isnan, self.by_convention.values())
        counts = int((second & ~first).sum()), int((first & ~second).sum())
        return +Counter(dict(zip(self.by_convention, counts, strict=True)))

    @property
    def proven(self) -> str | None:
        """The convention with the most proofs, if there are any."""
        return next((name for name, _ in self.proofs.most_common()), None)


def is_failed_number(column: pd.Series) -> Array:
    """The cells that a calculation left in place of a number."""
    return _matches(as_text(column).str.strip().str.lower(), _FAILED_NUMBER)


def is_number(text: str) -> bool:
    bare = re.sub(_ORNAMENTS, "", text.strip().lower()).strip().replace("\u2212", "-")
    return bool(re.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}", bare))


def is_date(text: str) -> bool:
    return bool(re.fullmatch(f"{_ISO_DATE}|{_SHORT_DATE}|{_WORDED_DATE}", text.strip().lower()))


def _plain(text: pd.Series, missing: Collection[str]) -> tuple[pd.Series, Array]:
    text = text.str.strip().str.lower()
    absent = MISSING_AMONG_NUMBERS | {tidy(each).lower() for each in missing}
    return text, ~text.isin(absent).to_numpy()


def _matches(text: pd.Series, pattern: str) -> Array:
    return np.asarray(text.str.fullmatch(f"(?:{pattern})"), bool)


def _floats(text: pd.Series, readable: Array) -> Array:
    values = np.full(len(text), np.nan)
    values[readable] = arrow.floats(text[readable])
    return values


def _written_numbers(text: pd.Series, present: Array) -> tuple[Array, Array, Array]:
    """The cells read with a decimal point, read with a decimal comma, and their percent signs."""
    with suppress(ValueError):  # Most columns need none of the patterns below.
        point = _floats(text, present)
        dot = text.str.find(".").to_numpy()
        grouped = (dot > 0) & (text.str.len().to_numpy() - dot == 4)
        grouped[grouped] = _matches(text[grouped], _WITH_COMMA)
        comma = np.where(dot < 0, point, np.where(grouped, np.round(1000 * point), np.nan))
        return point, comma, np.zeros(len(text), bool)
    codes, distinct = pd.factorize(text.where(present, ""))
    text = pd.Series(distinct).str.replace("[\u00a0\u202f]", " ", regex=True)
    if text.str.contains("[\uff01-\uff5e]").any():
        text = text.str.translate(NARROW)
    in_points = text.str.contains("%").to_numpy()
    text = text.str.replace(_ORNAMENTS, "", regex=True).str.strip().str.replace("\u2212", "-")
    text = text.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
    spaced = _matches(text, _SPACED_THOUSANDS)
    text = text.where(~spaced, text.str.replace("[ '\u2019]", "", regex=True))
    # Without pyarrow, \d is any script's digit.
    text = text.mask(text.str.contains(r"[^\x00-\x7f]"), "")
    point = _floats(text.str.replace(",", ""), _matches(text, _WITH_POINT))
    comma = _floats(text.str.replace(".", "").str.replace(",", "."), _matches(text, _WITH_COMMA))
    return point[codes], comma[codes], in_points[codes]


def read_numbers(columns: Sequence[pd.Series], missing: Collection[str] = ()) -> Iterator[Readings]:
    """Short columns are read together, since each pass has a fixed cost."""
    codes = [float(text) for text in map(key, missing) if re.fullmatch(PLAIN_NUMBER, text)]
    codes += [np.inf, -np.inf] if "inf" in missing else []
    step = max(1, CELLS_AT_ONCE // len(columns[0])) if columns else 1
    for batch in (columns[start : start + step] for start in range(0, len(columns), step)):
        texts = [
            each if isinstance(each.dtype, pd.StringDtype) else as_text(each)
            for each in batch
            if not pd.api.types.is_numeric_dtype(each)
        ]
        if texts:
            text, present = _plain(as_text(pd.concat(texts, ignore_index=True)), missing)
            parts = (*_written_numbers(text, present), present)
            written = zip(*(part.reshape(len(texts), -1) for part in parts), strict=True)
        for column in batch:
            as_share: Array | bool = False
            if pd.api.types.is_numeric_dtype(column):
                point = comma = column.to_numpy(dtype=float, na_value=np.nan)
                in_points, present = False, ~np.isnan(point)
            else:
                point, comma, in_points, present = next(written)
            if column.dtype == object:  # A cell that is a number already has no convention.
                comma = np.where([isinstance(cell, str) for cell in column], comma, point)
                as_share = np.array([isinstance(cell, Share) for cell in column])
            if codes:
                present = present & ~np.isin(point, codes) & ~np.isin(comma, codes)
            usable = (np.where(present & (abs(v) <= 1e30), v, np.nan) for v in (point, comma))
            yield Readings(dict(zip(".,", usable, strict=True)), present, in_points, as_share)


def short_years(column: pd.Series) -> Array:
    """The distinct years that are written with two digits, in order."""
    text = as_text(column).drop_duplicates().str.strip().str.lower()
    return np.unique(text[_matches(text, _SHORT_YEAR)].str.extract(_SHORT_YEAR)[1].astype(int))


def read_dates(column: pd.Series, first_year: int, missing: Collection[str] = ()) -> Readings:
    """Days since 1970, by each date's own wall clock. Two digits mean `first_year` or later."""
    if pd.api.types.is_datetime64_any_dtype(column) and not missing:
        since = column.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        by_order = dict.fromkeys(("day-first", "month-first"), since / np.timedelta64(1, "D"))
        return Readings(by_order, column.notna().to_numpy())
    codes, distinct = pd.factorize(as_text(column))
    text, present = _plain(pd.Series(distinct), missing)
    text = text.str.replace("[\u00a0\u202f]", " ", regex=True)
    for half, words in _HALVES_OF_A_DAY.items():
        text = text.str.replace(
            rf"(?:{words}) ?({_CLOCK})|({_CLOCK}) ?(?:{words})", rf"\1\2 {half}", regex=True
        )
    text = text.str.replace(_ZONE, r"\1\2", regex=True)

    def with_century(found: re.Match[str]) -> str:
        return f"{found[1]}{first_year + (int(found[2]) - first_year) % 100}{found[3]}"

    if (is_brief := _matches(text, _SHORT_YEAR)).any():
        text[is_brief] = text[is_brief].str.replace(_SHORT_YEAR, with_century, regex=True)

    def days(dates: pd.Series) -> Array:
        times = pd.to_datetime(dates.str.upper(), format="mixed", errors="coerce", utc=True)
        since = times.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(since / np.timedelta64(1, "D"))

    clear = days(text.where(present & _matches(text, f"{_ISO_DATE}|{_WORDED_DATE}"), ""))
    is_short, by_order = present & _matches(text, _SHORT_DATE), {}
    for order, layout in (("day-first", r"\3-\2-\1\4"), ("month-first", r"\3-\1-\2\4")):
        iso = text.where(is_short, "").str.replace(_SHORT_DATE, layout, regex=True)
        has_month = _matches(iso, r"\d+-(?:0?\d|1[0-2])-.*")  # Or else pandas would swap the two.
        by_order[order] = np.where(is_short, days(iso.where(has_month, "")), clear)[codes]
    return Readings(by_order, present[codes])


def usual_first_year() -> int:
    """The earliest year that two digits mean, unless the user says: fifty years ago."""
    return date.today().year - 50


def is_dotted(dates: pd.Series) -> Array:
    """Nobody writes the month first with dots."""
    return np.asarray(as_text(dates).str.match(r"\s*\d+\."))
