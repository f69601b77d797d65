"""Cells as text: what counts as missing, and when two spellings mean the same."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.text import printable
from rung._disk.spreadsheets import undo_spreadsheet_text
from rung.reading.arrow import TEXT, integers_as_text, text_array

# "None" is absent on purpose: it is a grade and a category.
MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat", "?", "\\n"})
NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # Full-width letters and digits.
PLAIN_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
_FEW_CELLS = 100
# Most cells, and nearly all ids. They are tidy, and their key is their lower case.
_PLAIN = re.compile(r"(?:[1-9][0-9]{0,39}|[A-Za-z][!-~]*)")
# Keys whose spelling may carry meaning: with a digit, very short, or a genotype such as AaBb.
_CODE = r"[^\s\d]*\d\S*|(?!(?:[ynmft]|no|ok|ja|si)$)\S{1,2}|(?:([a-z])[/|]?\1)+"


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
        return column.fillna("").astype(TEXT)
    if column.dtype in (np.int64, np.int32):
        return integers_as_text(column)
    if len(column) < _FEW_CELLS or not _repeats_values(column):
        return column.astype(object).map(cell_text).astype(TEXT)
    codes, distinct = pd.factorize(column)  # A missing value's code is -1, so it takes the last.
    texts = pd.array([*map(cell_text, distinct.astype(object)), ""], TEXT)
    return pd.Series(texts.take(codes), column.index, TEXT, column.name)


def _repeats_values(column: pd.Series) -> bool:
    """Whether it is of a type whose equal values are written alike."""
    return isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "biufM"


def tidy(text: object) -> str:
    """The text without the spaces and invisible marks that people do not see."""
    if isinstance(text, str) and text.isascii() and text.isalnum():
        return text
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", cell_text(text)))
    return " ".join(printable(visible).split())


def key(text: object) -> str:
    """What makes two labels or categories the same: `2`, `2.0` and ` 2`; `Mild` and `mild `."""
    if isinstance(text, str) and _PLAIN.fullmatch(text):
        return text.lower()  # The same as below, in a tenth of the time.
    plain = undo_spreadsheet_text(tidy(text)).translate(NARROW).casefold().replace("\u2019", "'")
    signed = plain.replace("\u2212", "-")
    if re.fullmatch(r"[+-]?\d{1,40}", signed):
        return str(int(signed))
    if re.fullmatch(PLAIN_NUMBER, signed) and np.isfinite(float(signed)):
        return cell_text(float(f"{float(signed):.12g}"))
    return plain


def tidied(texts: pd.Series) -> pd.Series:
    return _with_others(texts.copy(), texts, tidy)


def _keys_of(texts: pd.Series) -> pd.Series:
    return _with_others(texts.str.lower(), texts, key)


def _with_others(results: pd.Series, texts: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """`results` is right for the plain texts. Only the others need a loop."""
    is_other = ~texts.str.fullmatch(_PLAIN.pattern).to_numpy(bool)
    results[is_other] = text_array(list(map(change, texts[is_other].tolist())))
    return results


def keys(
    column: pd.Series, missing: Iterable[str] = (), distinct: Collection[str] = ()
) -> pd.Series:
    """The key of each cell, with the empty text for a missing value.

    Where the spellings in `distinct` share a key, a cell with that key keeps its own spelling.
    """
    named = set(map(key, missing))
    exact = set(map(key, distinct)) - named

    def key_of(text: str) -> str:
        found = key(text)
        if found in exact and (found not in MISSING or tidy(text) in distinct):
            return tidy(text)
        return "" if found in MISSING or found in named else found

    codes, texts = pd.factorize(as_text(column))
    if len(texts) < _FEW_CELLS:
        return pd.Series(pd.array(list(map(key_of, texts)), TEXT).take(codes), column.index)
    found = _keys_of(pd.Series(texts, dtype=TEXT))
    is_special = found.isin([*exact, *MISSING, *named]).to_numpy()
    found[is_special] = text_array(list(map(key_of, texts[is_special])))
    return pd.Series(found.array.take(codes), column.index)


def shared_keys(column: pd.Series) -> dict[str, list[str]]:
    """The spellings of each key that has several. `2` and `2.0` are one spelling."""
    distinct = as_text(column).drop_duplicates()
    if len(distinct) >= _FEW_CELLS:
        distinct = distinct[_keys_of(distinct).duplicated(keep=False).to_numpy()]
    spellings = defaultdict(list)
    for text in dict.fromkeys(map(tidy, distinct)):
        spellings[key(text)].append(text)
    return {
        found: texts
        for found, texts in spellings.items()
        if found not in MISSING and len({text.removesuffix(".0") for text in texts}) > 1
    }


def distinct_codes(column: pd.Series) -> tuple[str, ...]:
    """The spellings that `key` would wrongly merge or drop: 250.1 and 250.10, AA and Aa, NA."""
    shared = shared_keys(column)
    codes = [text for each in shared if re.fullmatch(_CODE, each) for text in shared[each]]
    stripped = as_text(column).str.strip()
    if (stripped == "NA").any():
        texts = set(stripped.unique())
        others = [text for text in texts if text.lower() not in MISSING]
        capitals = sum(bool(re.fullmatch("[A-Z]{2,5}", text)) for text in others)
        codes += ["NA"] if "" in texts or capitals > len(others) / 2 else []
    return tuple(sorted(codes))


def group_keys(column: pd.Series) -> pd.Series:
    """`P07` and `p07`, or `07` and `7`, stay one group, since parting a patient is a leak."""
    apart = [code for code in distinct_codes(column) if re.fullmatch(r"\d*\.\d+|\D+", code)]
    return keys(column, distinct=apart)


def codes_of(values: pd.Series | Array) -> Array:
    """A number per distinct value. An empty text is like no other."""
    series = pd.Series(values)
    found = pd.factorize(series.mask(series == ""))[0]
    return np.asarray(np.where(found < 0, len(found) + np.arange(len(found)), found))
