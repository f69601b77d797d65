"""Recognising the order of worded labels. The alphabet and frequency are never used."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from rung._core.errors import listing
from rung.reading.cells import key
from rung.scales.languages import foreign_readings, is_foreign_non_answer, words_for

Ladder = list[set[str]]
Found = tuple[str, list[str]]

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]
_COUNTED = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
# In `30-day` and `6-month`, the number is no rank.
_MEASURE = r"[-_]((sec|min|hour|hr|day|week|wk|month|mo|year|yr|inch|foot|mile)\w*|[kcm]?[gml])\b.*"
_NEITHER = r"neither[ _-]"  # A form may cut `neither_good_nor_bad` short.
_FACTORS = {"k": 1e3, "thousand": 1e3, "mn": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_TIMES = rf" ?(?:{'|'.join(_FACTORS)})\b"
_BELOW = r"<|≤|\b(?:under|below|less|fewer|younger|up to)\b"
_ABOVE = r">|≥|\+|\b(?:over|above|more|older|plus)\b"


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads((files("rung.scales") / "scales.toml").read_text(encoding="utf-8"))


def recognise(labels: list[str]) -> Found | None:
    """The scale's name and the labels in order, with its certain gaps filled. Labels are keys."""
    found = readings(labels)
    orders = {tuple(label for label in order if label in labels) for _, order in found}
    return found[0] if len(orders) == 1 else None


def readings(labels: list[str]) -> list[Found]:
    """Every known scale that the labels could be, the likeliest first."""
    if found := [*_worded(labels), *_ratings(labels)] or _ratings_of_two_agencies(labels):
        return found
    for plain in (_without_dotted_thousands(labels), list(map(_without_remark, labels))):
        originals = dict(zip(plain, labels, strict=True))
        if len(originals) == len(labels):
            found = [*_worded(plain), *_any_adjective(plain)] or _by_numbers(plain)
            if found:
                return [(name, [originals.get(x, x) for x in order]) for name, order in found]
    return list(foreign_readings(labels)) or _foreign_without_remarks(labels)


def _foreign_without_remarks(labels: list[str]) -> list[Found]:
    originals = {_without_remark(label): label for label in labels}
    if len(originals) < len(labels) or list(originals) == labels:
        return []
    found = foreign_readings(list(originals))
    return [(name, [originals[each] for each in order]) for name, order in found]


def _by_numbers(labels: list[str]) -> list[Found]:
    for read in (_numbered, _ranges, _coded, _stages):
        if found := read(labels):
            return [found]
    return []


def without_number(label: str) -> str:
    """The words of `3 - Good` or `Good (3)`."""
    return re.sub(r"^-?\d+\b\W*|\(\d+\)$", "", label).strip()


def is_non_answer(label: str) -> bool:
    """Whether a label is no answer, as `99 - Don't know` and `Don't know / Refused` are."""
    english = rf"[\W\d]*(?:{_known()['non_answers']})(?: ?[/,;(]| or |[\W\d]*$)"
    return bool(re.match(english, label)) or is_foreign_non_answer(label)


def contradiction(order: Sequence[object]) -> list[str]:
    """A warning, if a known scale puts these labels in another order, read from either end."""
    by_key = {key(label): label for label in order}
    known = recognise(list(by_key)) if 2 < len(by_key) == len(order) <= 60 else None
    usual = [by_key[label] for label in known[1] if label in by_key] if known else list(order)
    if list(order) in (usual, usual[::-1]):
        return []
    return [
        f"The order {listing(order)} contradicts the usual one: {listing(usual)}. Check that it "
        "was not sorted by the alphabet."
    ]


def _without_remark(label: str) -> str:
    return re.sub(r"(?<=\w) ?\([^()]*\)$", "", label)


def _without_dotted_thousands(labels: list[str]) -> list[str]:
    """Beside `500 - 999`, `1.000 - 1.999` holds thousands."""
    numbers = re.findall(r"\d+(?:[. ]\d{3}\b)+|\d+(?:\.\d+)?", " ; ".join(labels))
    is_grouped = all(re.fullmatch(r"\d+|[1-9]\d{0,2}([. ]\d{3})+", each) for each in numbers)
    if is_grouped and any(re.fullmatch(r"\d{3}|.*( |\.000).*", each) for each in numbers):
        return [re.sub(r"(?<=\d)[. ](?=\d{3}\b)", "", label) for label in labels]
    return labels


def _words(label: str) -> str:
    words = re.sub(r"[\s_\-/,.()]+", " ", label).split()
    return " ".join([word for word in words if word not in _known()["fillers"]])


def _ranked(labels: list[str], ladder: Ladder) -> dict[int, str] | None:
    ranks = {}
    for label in labels:
        wording = "neutral" if re.match(_NEITHER, label) else _words(label).replace(" ", "")
        rank = next((rank for rank, level in enumerate(ladder) if wording in level), None)
        if rank is None or rank in ranks:
            return None
        ranks[rank] = label
    return dict(sorted(ranks.items()))


def _level(*wordings: str) -> set[str]:
    return {wording.replace(" ", "") for each in wordings for wording in each.split("|")}


def _worded(labels: list[str]) -> Iterator[Found]:
    for scale in _known()["scales"]:
        ranks = _ranked(labels, [_level(level) for level in scale["levels"]])
        if ranks and re.search(scale.get("needs", ""), " ".join(labels)):
            steps = range(min(ranks), max(ranks) + 1) if scale.get("complete") else ranks
            yield scale["name"], [ranks.get(i, scale["levels"][i].split("|")[0]) for i in steps]
    for low, high in _known()["two_sided"]["poles"]:
        yield from _likert(labels, low, high)


def _any_adjective(labels: list[str]) -> Iterator[Found]:
    """`Not very tidy`, `Very tidy`, and `Untidy` too."""
    if last_words := [word for label in labels for word in _words(label).split()[-1:]]:
        adjective = max(sorted(last_words, key=len), key=last_words.count)
        stem = re.sub("^(un|in|dis)", "", adjective)
        high = stem if stem in last_words else adjective
        if high.isalpha() and len(labels) > 2:
            yield from _likert(labels, f"un{high}|in{high}|dis{high}", high)


def _likert(labels: list[str], low: str, high: str) -> Iterator[Found]:
    for ladder in _likert_ladders(low, high):
        if ranks := _ranked(labels, ladder):
            yield "a Likert scale", list(ranks.values())


@lru_cache(256)
def _likert_ladders(low: str, high: str) -> list[Ladder]:
    two_sided = _known()["two_sided"]
    amounts = next(
        scale["levels"] for scale in _known()["scales"] if scale["name"] == "words of amount"
    )

    def graded(intensity: str, pole: str) -> set[str]:
        pairs = [(a, b) for a in intensity.split("|") for b in pole.split("|")]
        return _level(*(a + b for a, b in pairs), *(b + a for a, b in pairs))

    ladders, middle = [], _level(two_sided["middle"])
    bottom = graded(amounts[0], high) | _level(*(f"not {each} at all" for each in high.split("|")))
    denials = [bottom, graded("not", high), graded("not very|not so|not too", high)]
    strengths = two_sided["intensities"]
    # "Quite" weakens a word for some speakers, and strengthens it for others.
    weakening = [*strengths[:3], strengths[3] + "|quite", *strengths[4:]]
    for intensities in (weakening, [*strengths[:2], "quite", *strengths[2:]]):
        upper = [graded(intensity, high) for intensity in reversed(intensities)]
        ladders.append([*(graded(intensity, low) for intensity in intensities), middle, *upper])
        ladders.append([*denials, middle, *upper])  # From "not at all important" upwards.
    return ladders


def _ratings(labels: list[str]) -> Iterator[Found]:
    for agency in _known()["ratings"]:
        letters = agency["letters"].split()
        notched = [letter + notch for letter in letters for notch in agency["notches"]]
        if set(labels) <= set(notched) and re.search(agency["needs"], " ".join(labels)):
            ranks = sorted(map(notched.index, labels))
            span = notched[ranks[0] : ranks[-1] + 1]
            # Whole letters between others are certain, down to B. Notches may not be in use.
            is_plain = set(labels) <= set(letters)
            certain = letters[letters.index("b") :] if is_plain and "aa" in letters else []
            yield agency["name"], [each for each in span if each in labels or each in certain]


def _ratings_of_two_agencies(labels: list[str]) -> list[Found]:
    """Moody's Baa2 is the others' BBB. Two labels for one rating have no order."""
    ranks = {}
    for label in labels:
        parts = re.fullmatch(r"(a{1,3}|b{1,3}|c{1,3}|d|baa?|caa?)([-+123]?)", label)
        if not parts:
            return []
        letters = parts[1][0] * len(parts[1])
        notch = {"-": 0, "3": 0, "+": 2, "1": 2}.get(parts[2], 1)
        ranks[-ord(letters[0]), len(letters), notch] = label
    if len(ranks) < len(labels) or not any(re.match("[abc]a", label) for label in labels):
        return []
    return [("credit ratings", [ranks[rank] for rank in sorted(ranks)])]


def _numbered(labels: list[str]) -> Found | None:
    """`3 stars`, `__label__3` and `Stage III`; and `1 - poor`, where each has its own words."""
    numerals = _ROMAN if any(re.search(r"\b(ii+|iv)\b", label) for label in labels) else _COUNTED
    word = rf"\b(?:{'|'.join(numerals)})\b"
    digits = [re.sub(word, lambda match: str(numerals.index(match[0])), label) for label in labels]
    parts = [re.fullmatch(r"(\D*?)((?:^-)?\d+(?:\.\d+)?)(\D*)", label) for label in digits]
    matched = [part for part in parts if part]
    numbers = [float(part[2]) for part in matched]
    if len(set(numbers)) < len(labels) or re.search(
        f"{_BELOW}|{_ABOVE}", " ".join(p[1] for p in matched)
    ):
        return None
    before, after = {part[1] for part in matched}, {part[3].removesuffix("s") for part in matched}
    worded = [part for part in matched if part[3]]
    is_code = all(re.match(r"\s*[-_.:=)(\u2013]", part[3]) for part in worded)
    is_code = is_code and not all(re.fullmatch(_MEASURE, part[3]) for part in worded)
    is_code |= len(matched) > 2 and sorted(float(p[2]) for p in worded) == [
        min(numbers),
        max(numbers),
    ]
    is_worded = is_code or recognise([_words(part[3]) for part in worded] or ["?"]) is not None
    is_bracketed = all(part[1].endswith("(") and part[3] == ")" for part in matched)
    if not (is_bracketed or (len(before) == 1 and (len(after) == 1 or is_worded))):
        return None
    order = dict(sorted(zip(numbers, labels, strict=True)))
    whole = all(number.is_integer() for number in order) and max(order) - min(order) < 2 * len(
        order
    )
    steps = {b - a for a, b in pairwise(order)}
    if whole and 1 in steps and len(before) == len(after) == 1 and digits == labels:
        last = matched[numbers.index(max(order))]
        span = range(int(min(order)), int(max(order)) + 1)
        return "numbered labels", [order.get(n, f"{last[1]}{n}{last[3]}") for n in span]
    return "numbered labels", list(order.values())


def _amounts(label: str) -> list[float]:
    """The numbers in a label. In `10-20k` both are thousands, and in `500-1k` only the last."""
    found = re.findall(f"({_NUMBER})({_TIMES})?", label)
    numbers = [float(number.replace(",", "")) for number, _ in found]
    factors = [_FACTORS.get(word.strip(), 1) for _, word in found]
    if len(found) == 2 and factors[0] == 1 and numbers[0] <= numbers[1]:
        factors[0] = factors[1]
    return [number * factor for number, factor in zip(numbers, factors, strict=True)]


def _word(pattern: str) -> str:
    """The pattern as a whole word. Scripts that are written without spaces may touch it."""
    letter = r"[^\W\d_\u3040-\u9fff]"
    return rf"(?<!{letter})(?:{pattern})(?!{letter})"


def _coded(labels: list[str]) -> Found | None:
    """`1_0-9`, `2_10-19` and `a) 0-9`, `b) 10-19`, whose codes run on without a gap."""
    codes = [re.match(r"(\d\d?|[a-z])(?:_|[.:] |\) ?| [-=] )(?=.*\d)", label) for label in labels]
    ranks = [int(each[1]) if each[1].isdigit() else ord(each[1]) for each in codes if each]
    if len(ranks) < max(3, len(labels)) or sorted(ranks) != list(range(min(ranks), max(ranks) + 1)):
        return None
    return "numbered labels", [label for _, label in sorted(zip(ranks, labels, strict=True))]


def _stages(labels: list[str]) -> Found | None:
    """`IA`, `IB`, `II`, and `T1a`, `T2`. Beside `IIA`, a plain `II` has no certain place."""
    pattern = rf"(|\D*?[ _-]|[cp]?[tnmg])({'|'.join(_ROMAN[::-1])}|\d) ?([a-d]\d?)?"
    # Tis, a carcinoma in situ, comes between T0 and T1.
    spelled = (re.sub(r"^([cp]?t)is$", r"\g<1>0d", label) for label in labels)
    parts = [found for label in spelled if (found := re.fullmatch(pattern, label))]
    if len(parts) < len(labels) or len({each[1] for each in parts}) > 1:
        return None
    stages = [(int(x[2]) if x[2].isdigit() else _ROMAN.index(x[2]), x[3] or "") for x in parts]
    order = sorted(zip(stages, labels, strict=True))
    is_within = any(
        a[0] == b[0] != 0 and b[1].startswith(a[1]) for (a, _), (b, _) in pairwise(order)
    )
    # `1d` and `2d` are days, and no stages.
    has_letters = (
        any(label.endswith("tis") for label in labels)
        or any(letter.startswith("a") for _, letter in stages)
        or any(x[3] and not x[2].isdigit() for x in parts)
    )
    return ("stages", [label for _, label in order]) if has_letters and not is_within else None


def _ranges(labels: list[str]) -> Found | None:
    """`18-29`, `30-44`, `> 60`, when they share one unit and do not overlap."""
    spans, units = {}, set()
    below, above = (
        f"{own}|{_word(words_for(name))}" for own, name in ((_BELOW, "below"), (_ABOVE, "above"))
    )
    between = _word(f"to|than|or|and|from|between|{words_for('between')}")
    for label in labels:
        numbers = _amounts(label)
        if len(numbers) not in (1, 2) or re.search(r"(^|[\s_(\[])-\d", label):
            return None
        rest = re.sub(rf"{below}|{above}|{between}|(?<=\d){_TIMES}", " ", label)
        units |= {unit.removesuffix("s") for unit in re.findall(r"[^\W\d_]+", rest)}
        is_open = len(numbers) == 1
        low = -float("inf") if is_open and re.search(below, label) else numbers[0]
        high = float("inf") if is_open and re.search(above, label) else numbers[-1]
        spans[low, high] = label
    order = sorted(spans)
    apart = all(a[0] <= a[1] <= b[0] <= b[1] for a, b in pairwise(order))
    # Beside bare numbers, "m" could be millions.
    is_unclear = units == {"m"} and not all(re.search(r"\d ?m\b", label) for label in labels)
    if len(spans) == len(labels) and len(units) <= 1 and apart and not is_unclear:
        return "ranges of numbers", [spans[span] for span in order]
    return None
