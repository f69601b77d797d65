"""Recognising the order of worded labels. The alphabet and frequency are never used."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

Ladder = list[set[str]]
Found = tuple[str, list[str]]

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]
_COUNTED = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
# In `30-day` and `6-month`, the number is no rank.
_MEASURE = r"[-_]((sec|min|hour|hr|day|week|wk|month|mo|year|yr|inch|foot|mile)\w*|[kcm]?[gml])\b.*"
_BELOW = r"<|≤|\b(?:under|below|less|fewer|younger|up to)\b"
_ABOVE = r">|≥|\+|\b(?:over|above|more|older|plus)\b"


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads((files("rung.data") / "scales.toml").read_text(encoding="utf-8"))


def recognise(labels: list[str]) -> Found | None:
    """The scale's name and the labels in order, with its certain gaps filled. Labels are keys."""
    found = [*_worded(labels), *_ratings(labels)]
    orders = {tuple(label for label in order if label in labels) for _, order in found}
    if len(orders) == 1:
        return found[0]
    return None if found else _numbered(labels) or _ranges(labels)


def _words(label: str) -> str:
    words = re.sub(r"[\s_\-/,.()]+", " ", label).split()
    return " ".join([word for word in words if word not in _known()["fillers"]])


def _ranked(labels: list[str], ladder: Ladder) -> dict[int, str] | None:
    ranks = {}
    for label in labels:
        wording = _words(label).replace(" ", "")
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
    for ladder in _likert_ladders():
        if ranks := _ranked(labels, ladder):
            yield "a Likert scale", list(ranks.values())


def _likert_ladders() -> Iterator[Ladder]:
    two_sided = _known()["two_sided"]
    amounts = next(
        scale["levels"] for scale in _known()["scales"] if scale["name"] == "words of amount"
    )

    def graded(intensity: str, pole: str) -> set[str]:
        pairs = [(a, b) for a in intensity.split("|") for b in pole.split("|")]
        return _level(*(a + b for a, b in pairs), *(b + a for a, b in pairs))

    for low, high in two_sided["poles"]:
        sides = [(a, b) for a in low.split("|") for b in high.split("|")]
        between = [
            f"neither {x} {word} {y}"
            for a, b in sides
            for x, y in ((a, b), (b, a))
            for word in ("nor", "or")
        ]
        middle = _level(two_sided["middle"], *between)
        upper = [graded(intensity, high) for intensity in reversed(two_sided["intensities"])]
        yield [*(graded(intensity, low) for intensity in two_sided["intensities"]), middle, *upper]
        # One-sided, from "not at all important" to "extremely important".
        bottom = graded(amounts[0], high) | _level(
            *(f"not {each} at all" for each in high.split("|"))
        )
        yield [
            bottom,
            graded("not", high),
            graded("not very|not so|not too", high),
            middle,
            *upper[:1],
            graded("somewhat", high),
            upper[2],
            *upper[3:],
        ]


def _ratings(labels: list[str]) -> Iterator[Found]:
    for agency in _known()["ratings"]:
        letters = agency["letters"].split()
        notched = [letter + notch for letter in letters for notch in agency["notches"]]
        if set(labels) <= set(notched) and re.search(agency["needs"], " ".join(labels)):
            ranks = sorted(map(notched.index, labels))
            span = notched[ranks[0] : ranks[-1] + 1]
            # Whole letters between others are certain, down to B. Notches may not be in use.
            certain = letters[letters.index("b") :] if set(labels) <= set(letters) else []
            yield "credit ratings", [each for each in span if each in labels or each in certain]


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
    is_code = all(re.match(r"\s*[-_.:=)(\u2013]", part[3]) for part in matched)
    is_code = is_code and not all(re.fullmatch(_MEASURE, part[3]) for part in matched)
    is_worded = is_code or recognise([_words(p[3]) for p in matched if p[3]] or ["?"]) is not None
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


def _ranges(labels: list[str]) -> Found | None:
    """`18-29`, `30-44`, `> 60`, when they share one unit and do not overlap."""
    spans, units = {}, set()
    for label in labels:
        numbers = [float(each.replace(",", "")) for each in re.findall(_NUMBER, label)]
        if len(numbers) not in (1, 2) or re.search(r"(^|[\s(\[])-\d", label):
            return None
        rest = re.sub(rf"{_BELOW}|{_ABOVE}|\b(?:to|than|or|and)\b", " ", label)
        units |= {unit.removesuffix("s") for unit in re.findall(r"[^\W\d_]+", rest)}
        is_open = len(numbers) == 1
        low = -float("inf") if is_open and re.search(_BELOW, label) else numbers[0]
        high = float("inf") if is_open and re.search(_ABOVE, label) else numbers[-1]
        spans[low, high] = label
    order = sorted(spans)
    apart = all(a[0] <= a[1] <= b[0] <= b[1] for a, b in pairwise(order))
    if len(spans) == len(labels) and len(units) <= 1 and apart:
        return "ranges of numbers", [spans[span] for span in order]
    return None
