"""Finding the order of the labels. A wrong order is worse than a refusal."""

import csv
import difflib
import io
import math
import re
import shlex
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.errors import RungError, listing
from rung.reading.arrow import TEXT
from rung.reading.cells import key, shared_keys, tidy
from rung.scales.labels import Labels
from rung.scales.missing_codes import (
    may_be_codes,
    non_answers_at_ends,
    question_codes,
    refuse_codes,
)
from rung.scales.scale import MAX_LEVELS, Scale, is_numeric, scale_of
from rung.scales.seen import Seen
from rung.scales.wordings import contradiction, is_non_answer, readings, recognise, without_number

GIVEN_ORDER = "the given order"
_LOWLY = r"(no|not|none|never|nil|zero)\b|un"


class FoundScale(NamedTuple):
    scale: Scale
    origin: str
    warnings: list[str]


def find_scale(columns: Sequence[Labels], order: Sequence[object] | None) -> FoundScale:
    seen, first = Seen(columns), columns[0]
    kind = first.table.cells[first.column].dtype
    if order is not None:
        scale, origin = scale_of(order), GIVEN_ORDER
    elif isinstance(kind, pd.CategoricalDtype) and kind.ordered:
        scale, origin = _declared_scale(seen, kind.categories), "the ordered categories"
    elif _has_ordered_codes(first):
        scale, origin = _unless_alphabetical(_labelled_scale(seen), seen)
    else:
        scale, origin = _guessed_scale(seen)
    seen.warnings += contradiction(scale.levels)
    if order is None:
        seen.warnings += _misfit_warnings(seen, scale)
    if order is None and first.column in first.table.lost_orders:
        seen.warnings.append(
            f"{seen.where} was saved as ordered categories, but Parquet keeps no order for "
            f"numbers. They are taken to rise: {listing(scale.levels)}. If not, give --order."
        )
    if pd.api.types.infer_dtype(first.table.cells[first.column]) == "boolean" and (
        set(map(key, scale.levels)) == {"true", "false"}
    ):
        scale = Scale(tuple(key(level) == "true" for level in scale.levels))
    for spellings in shared_keys(pd.Series(first.distinct, dtype=TEXT)).values():
        if all(re.fullmatch(r"\d+\.[1-9]0?", each) for each in spellings):
            seen.warnings.append(f"The labels {listing(spellings)} count as one number.")
    found = {key(text) for labels in columns for text in labels.originals}
    if unused := [old for old in first.relabel if old not in found]:
        seen.warnings.append(f"No row has the label {listing(unused)}, which --relabel names.")
    return FoundScale(scale, origin, seen.warnings)


def _has_ordered_codes(labels: Labels) -> bool:
    """A statistics file's codes are in order. Hugging Face's often just follow the alphabet."""
    is_listed = labels.column in labels.table.declared
    return labels.is_worded and any(map(is_numeric, labels.value_labels)) and not is_listed


def _misfit_warnings(seen: Seen, scale: Scale) -> list[str]:
    """About an end of the scale whose words do not belong to the known scale of the others."""
    codes = {} if seen.columns[0].is_worded else seen.columns[0].value_labels
    labels = list(map(key, scale.levels))
    words = [without_number(key(codes.get(label, label))) for label in labels]
    if not 4 <= len(words) <= 20 or not all(words) or readings(words):
        return []
    if labels[-1] in seen.counts and (known := recognise(words[:-1])):
        return [
            f"{seen.column_of(labels[-1])}: the last level, {seen.spelling(labels[-1])!r}, does "
            f"not fit the others, which are {known[0]}. If it is no answer, pass "
            f"{seen.skipping(labels[-1:])}; if it is the highest, list all levels with --order."
        ]
    return []


def _in_declared_order(seen: Seen, categories: Iterable[object]) -> list[str]:
    labels = seen.columns[0]
    renamed = (labels.renamed(tidy(each)) for each in categories)
    return _merged([each for each in renamed if not labels.is_absent(each)], seen)


def _declared_scale(seen: Seen, categories: Iterable[object]) -> Scale:
    order = _in_declared_order(seen, categories)
    ends = non_answers_at_ends(list(map(key, order)))
    if strays := [each for each in ends if each in seen.counts]:
        seen.warnings.append(f"{seen.column_of(strays[0])}: {may_be_codes(seen, strays)}")
    return scale_of([each for each in order if key(each) in seen.counts or key(each) not in ends])


def _labelled_scale(seen: Seen) -> Scale:
    labels = seen.columns[0]
    words = {
        code: text
        for code, text in labels.value_labels.items()
        if key(labels.renamed(text)) in seen.counts or not is_non_answer(key(text))
    }
    used = {
        code: key(text) for code, text in words.items() if key(labels.renamed(text)) in seen.counts
    }
    refuse_codes(seen, non_answers_at_ends(list(dict.fromkeys(used.values()))))
    question_codes(seen, {code: label for code, label in used.items() if label in seen.counts})
    span = _with_unused_ends(list(words), list(used))
    return scale_of(_in_declared_order(seen, (words[code] for code in span)))


def _unless_alphabetical(scale: Scale, seen: Seen) -> tuple[Scale, str]:
    """R numbers a plain factor's words by the alphabet, and saves those codes as value labels."""
    words = [str(level) for level in scale.levels]
    by_key = {key(word): word for word in words}
    is_sorted = words == sorted(words) or list(by_key) == sorted(by_key)
    if len(words) < 3 or not is_sorted or is_numeric(words[0]):
        return scale, "the value labels"
    known = recognise(list(by_key))
    if not known:
        seen.warnings.append(
            f"{seen.where}: its codes follow the alphabet, which may not be the scale's order: "
            f"{listing(words)}. Check that, and give --order."
        )
        return scale, "the value labels"
    order = [by_key[each] for each in known[1] if each in by_key]
    if words in (order, order[::-1]):
        return scale, "the value labels"
    seen.columns[0].table.note(f"{seen.where}: its codes follow the alphabet, and are not used.")
    return scale_of(order), known[0]


def _with_unused_ends(codes: list[str], used: list[str]) -> list[str]:
    """The codes from the first used one to the last, and those beyond that go on in step."""
    if not used:
        return codes
    start, stop = codes.index(used[0]), codes.index(used[-1]) + 1
    numbers = [float(code) if is_numeric(code) else np.nan for code in codes]
    step = np.nanmin(np.diff(numbers), initial=np.inf)
    # A negative code below a scale that has none stands for a missing answer.
    while start and numbers[start] - numbers[start - 1] == step and numbers[start] != 0:
        start -= 1
    while stop < len(codes) and numbers[stop] - numbers[stop - 1] == step:
        stop += 1
    return codes[start:stop]


def _merged(order: list[str], seen: Seen) -> list[str]:
    """An order in which `--relabel` has made some neighbours the same."""
    merged = [label for label, _ in groupby(order)]
    if len(set(merged)) < len(merged):
        raise RungError(
            f"{seen.where}: --relabel merges levels that are no neighbours. Give the new --order."
        )
    return merged


def _guessed_scale(seen: Seen) -> tuple[Scale, str]:
    first, labels = seen.columns[0], list(seen.counts)
    if not labels and first.table.unit == "file":
        raise RungError(
            f"{first.table.source} has images but no grades. Sort them into one subfolder per "
            "grade, or give a label file, with this folder as --images."
        )
    if len(labels) < 2:
        found = f"only the label {seen.spelling(labels[0])!r}" if labels else "no labels"
        if first.table.unit == "file":
            raise RungError(
                f"{first.table.source} has {found}, its one subfolder. Give the folder that holds "
                "one subfolder per grade, or declare the scale with --order."
            )
        raise RungError(
            f"{seen.where} has {found}. Check --target, or declare the scale with --order."
        )
    if all(map(is_numeric, labels)):
        words = {x: key(first.value_labels.get(x, x)) for x in sorted(labels, key=float)}
        strays = non_answers_at_ends(list(words.values()))
        refuse_codes(seen, [code for code, text in words.items() if text in strays])
        origin, order = "the numbers", _numeric_order(seen)
    elif len(labels) <= MAX_LEVELS and (known := recognise(labels)):
        origin, order = known
        refuse_codes(seen, non_answers_at_ends(order))
        numbers = [re.match(r"-?\d+", label) for label in labels] if "numbered" in origin else []
        question_codes(seen, {each[0]: each.string for each in numbers if each})
    else:
        origin, order = _order_by_other_means(seen)
    shout = str.upper if origin in ("credit ratings", "letter grades") else str
    return scale_of(
        [
            seen.spelling(each) if each in seen.counts else shout(each)
            for each in order
            if each in seen.counts or each not in first.relabel  # A merged level is no gap.
        ]
    ), origin


def _order_by_other_means(seen: Seen) -> tuple[str, list[str]]:
    first = seen.columns[0]
    originals = list({key(each) for each in first.originals if not first.is_absent(each)})
    if first.relabel and 1 < len(originals) <= MAX_LEVELS:
        numeric = all(map(is_numeric, originals))
        known = ("the numbers", sorted(originals, key=float)) if numeric else recognise(originals)
        renamed = [key(first.renamed(each)) for each in known[1]] if known else []
        if known and set(seen.counts) <= set(renamed):
            return known[0], _merged([each for each in renamed if each in seen.counts], seen)
    listed = first.table.declared.get(first.column, [])
    declared = list(map(key, listed))
    # Programs often just sort the values. With two, the order is still a scale.
    is_sorted = declared == sorted(declared) or listed == sorted(listed)
    if set(seen.counts) <= set(declared) and (
        not is_sorted or (first.is_worded and len(listed) == 2)
    ):
        order = [each for each in declared if not first.is_absent(each)]
        refuse_codes(seen, non_answers_at_ends(order))
        return "the file's declaration", [
            each for each in order if each in seen.counts or not is_non_answer(each)
        ]
    raise _refusal(seen)


def _refusal(seen: Seen) -> RungError:
    labels = list(seen.counts)
    words = [label for label in labels if not is_numeric(label)]
    if len(words) <= len(labels) / 3:
        return RungError(
            f"{seen.place(words[0])}: {seen.spelling(words[0])!r} stands among numbers. Correct "
            f"it, place it with --order, or skip such rows with {seen.skipping(words[:1])}."
        )
    if len(labels) > 60:
        return RungError(
            f"{seen.where} has {len(labels)} different texts. Check --target, or give --order."
        )
    for rare, _ in reversed(seen.counts.most_common() if len(labels) <= 20 else []):
        others = [label for label in labels if label != rare]
        alike = difflib.get_close_matches(rare, others, 1, 0.8)
        is_slip = alike and len(rare) > 3 and seen.counts[rare] <= seen.counts[alike[0]] / 3
        is_stray_mark = alike and rare.strip(".,;:!'\"") == alike[0]
        if is_stray_mark or (is_slip and len(others) > 1 and recognise(others)):
            slip, meant = seen.spelling(rare), seen.spelling(alike[0])
            return RungError(
                f"{seen.place(rare)}: {slip!r} looks like a slip for {meant!r}. Correct it, pass "
                f"--relabel {shlex.quote(f'{slip}={meant}')}, or give it a place with --order."
            )
    skipped = list(filter(is_non_answer, labels))
    order, doubt = _likeliest([label for label in labels if label not in skipped], seen)
    order += skipped
    # On a scale with two sides and no middle, it may be the middle.
    with_middle = recognise(["neutral" if each in skipped else each for each in labels])
    if with_middle and len(skipped) == 1 and "neutral" in with_middle[1][1:-1]:
        order = [skipped[0] if each == "neutral" else each for each in with_middle[1]]
    advice = (
        f" To skip the rows that have no answer, pass {seen.skipping(skipped)} and take that "
        "label out of the line."
        if skipped
        else ""
    )
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(seen.spelling, order))
    return RungError(
        f"{seen.where}: the order of the labels is not known{doubt}. Edit this line so that they "
        f"run from lowest to highest.{advice}\n  --order {shlex.quote(line.getvalue())}"
    )


def _likeliest(labels: list[str], seen: Seen) -> tuple[list[str], str]:
    """The best guess at an order, and what is doubtful about it."""
    if len(labels) > 1 and (found := readings(labels)):
        orders = [[each for each in order if each in labels] for _, order in found]
        disputed = [
            repr(seen.spelling(places[0]))
            for places in zip(*orders, strict=True)
            if len(set(places)) > 1
        ]
        return orders[0], f", since {' and '.join(disputed)} are ambiguous" if disputed else ""
    is_numbered = sum(bool(re.search(r"\d", label)) for label in labels) >= len(labels) - 1
    if is_numbered:
        return sorted(labels, key=_by_its_number), ""
    letters = [re.fullmatch(r"(.* |)([a-z])[*+-]?", label) for label in labels]
    if all(letters) and len({each[1] for each in letters if each}) == 1:
        return sorted(labels), ", since letters may rise or fall"
    if not 3 < len(labels) <= 20:
        return labels, ""
    for stray in sorted(labels, key=seen.counts.__getitem__):
        if known := recognise([label for label in labels if label != stray]):
            order = [each for each in known[1] if each in labels]
            order.insert(0 if re.match(_LOWLY, stray) else len(order), stray)
            return order, f", since {seen.spelling(stray)!r} has no certain place"
    return labels, ""


def _by_its_number(label: str) -> tuple[str, list[float], str]:
    numbers = re.findall(r"(?:(?<![^\s_])-)?\d+(?:\.\d+)?", label)
    letter = re.match(r"[a-z](?=\d)", label)
    return letter[0] if letter else "", list(map(float, numbers)), label


def _numeric_order(seen: Seen) -> list[str]:
    counts = seen.counts
    continuous = RungError(
        f"{seen.where} has {len(counts)} different numbers in {counts.total()} rows, so it looks "
        f"continuous. Bin it into at most {MAX_LEVELS} levels, or list them with --order."
    )
    if len(counts) > MAX_LEVELS:
        raise continuous
    question_codes(seen, {label: label for label in counts})
    labels = sorted(counts, key=Fraction)
    values = [Fraction(label) for label in labels]
    unit = math.lcm(*(value.denominator for value in values))
    step = Fraction(math.gcd(*(int((b - a) * unit) for a, b in pairwise(values))), unit)
    steps = int((values[-1] - values[0]) / step) + 1

    cut = max(range(1, len(values)), key=lambda i: values[i] - values[i - 1])
    main, stray = (
        (values[:cut], labels[cut:]) if cut >= len(values) / 2 else (values[cut:], labels[:cut])
    )
    gap = values[cut] - values[cut - 1]
    if (
        len(main) > 1
        and len(stray) <= 3
        and gap > 1.5 * (main[-1] - main[0])
        and gap > 4 * min(b - a for a, b in pairwise(main))
    ):
        raise RungError(
            f"{seen.place(stray[0])}: the label {stray[0]} is far from the others "
            f"({float(main[0]):g} to {float(main[-1]):g}). If it is a code for a missing value, "
            f"pass --ignore-label {stray[0]}. If it is a level, list all levels with --order."
        )
    if steps <= MAX_LEVELS and (steps <= 2 * len(values) or (unit == 1 and steps <= 30)):
        if unit > 1 and len(values) > 20 and counts.total() < 5 * len(values):
            raise continuous
        grid = (values[0] + i * step for i in range(steps))
        return [key(float(value) if unit > 1 else int(value)) for value in grid]
    if len(values) > 20 or counts.total() < 2 * len(values):
        raise continuous
    return labels  # Uneven steps, such as doses: there is no grid to fill.
