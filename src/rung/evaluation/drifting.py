"""`rung drift`: which inputs of new rows have shifted, and how their grades have moved."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, warn
from rung._core.progress import say
from rung._settings import DriftSettings
from rung.decisions.doubt import place_of
from rung.decisions.intervals import effective_count
from rung.grading.parts import Parts
from rung.grading.rows import problems_of, samples
from rung.reading.cells import codes_of
from rung.reading.side_columns import group_keys_in
from rung.review.drift import Gaps, Reference, Tally, least_sure_gap, share_of_ones
from rung.review.signals import Signal, signals_of

_SAMPLED_ROWS_OF_A_CHUNK = 500
_LARGEST_USEFUL_GAP = 0.35  # About that of a shift of one standard deviation.


class _Seen(NamedTuple):
    """What is kept of the new rows, however many they are."""

    signals: list[Signal]
    tally: Tally
    sample: Array  # Some rows' signals, for their quantiles.
    grades: Array  # The count of each.
    effective_rows: int


def drift(parts: Parts, data: Any, settings: DriftSettings) -> dict[str, Any]:
    if (reference := parts.reference) is None:
        raise RungError(
            "This model was saved by Rung 1.1 or before, which kept nothing to compare new rows "
            "with. Fit it again, or run rung calibrate on labelled rows like the training rows."
        )
    seen = _read(parts, reference, data, settings)
    count = int(seen.grades.sum())
    gaps = reference.compared(seen.tally, seen.effective_rows / count)
    columns = _columns(parts, reference, seen, gaps)
    shifted = [name for name in columns if columns[name]["shifted"]]
    shifted.sort(key=lambda name: -columns[name]["gap"])
    before = reference.grade_shares[place_of(parts.description.decisions.rule)]
    now = seen.grades / count
    least = least_sure_gap(np.array(reference.graded), np.array(seen.effective_rows), gaps.tests)
    has_moved = bool(np.abs(np.cumsum(now - before)).max() > least)
    return {
        "rows": count,
        "shifted": shifted,
        "verdict": _verdict(shifted, has_moved, float(least)),
        "columns": columns,
        "grades": {
            "levels": parts.scale.levels,
            "before": before,
            "now": now,
            "shifted": has_moved,
        },
    }


def _read(parts: Parts, reference: Reference, data: Any, settings: DriftSettings) -> _Seen:
    schema, tallies, groups, sample = parts.description.columns, list[Tally](), [], []
    grades, unread = np.zeros(len(parts.scale)), 0
    usual_group = schema.group or parts.description.settings.per
    for rows in schema.read(data, settings):
        feed, table = parts.preprocessing.feed(rows.inputs), rows.chunk.table
        found = [
            (raw, signals_of(schema, own)) for raw, own in samples(parts, feed, len(rows.inputs))
        ]
        raw, signals = np.concatenate([each for each, _ in found]), found[0][1].signals
        is_read = problems_of(rows, feed, raw) == ""
        values = np.concatenate([each.values for _, each in found])[is_read]
        tallies = [reduce(Tally.joined, tallies, Tally.of(reference.edges, values))]
        decided = parts.description.decisions.decide(raw)
        grades += np.bincount(decided.grades[is_read], minlength=len(grades))
        unread += int((~is_read).sum())
        sample.append(values[:: 1 + len(values) // _SAMPLED_ROWS_OF_A_CHUNK].copy())
        saved = (usual_group and table.find(usual_group)) or rows.chunk.group
        if group := settings.group or saved:
            groups.append(group_keys_in(table, group)[is_read])
    for note in table.notes:
        say(note)
    if not grades.any():
        raise RungError(f"No row of {table.source} could be read. rung predict says why.")
    if usual_group and not groups:
        warn(
            f"{table.source} lacks {usual_group!r}, so its rows count as unrelated. If several are "
            "of one, that can raise a false alarm; name their column with --group."
        )
    if unread:
        warn(f"Left out {counted(unread, 'row')} whose image could not be read.")
    effective = effective_count(codes_of(pd.concat(groups))) if groups else int(grades.sum())
    return _Seen(signals, tallies[0], np.concatenate(sample), grades, effective)


def _columns(parts: Parts, reference: Reference, seen: _Seen, gaps: Gaps) -> dict[str, Any]:
    """Each input by its most telling signal: one that is stuck, or else the most shifted."""
    # A category's value that is absent from every row is no stuck column.
    can_stick = [
        each.can_stick and (each.kind != "share" or least == 1)
        for each, least in zip(seen.signals, seen.tally.least, strict=True)
    ]
    is_stuck = gaps.is_stuck & np.array(can_stick, bool)
    is_fault = np.array([each.is_fault for each in seen.signals], bool)
    is_shifted = is_stuck | gaps.is_shifted | (is_fault & gaps.has_multiplied)
    order = np.lexsort((gaps.gaps, is_shifted, is_stuck))
    places = {seen.signals[place].column: place for place in order if seen.tally.counts[place]}
    columns = {}
    for name in (each.name for each in parts.description.columns.inputs):
        place, change = places[name], ""
        if is_shifted[place]:
            signal = seen.signals[place]
            spelt = parts.description.spellings.get(name, {}).get(signal.value, signal.value)
            signal = signal._replace(name=signal.name.format(repr(spelt)))
            change = _change(
                signal, reference, seen.tally, seen.sample, place, bool(is_stuck[place])
            )
        columns[name] = {"shifted": bool(change), "gap": gaps.gaps[place], "change": change}
    return columns


def _change(
    signal: Signal, old: Reference, new: Tally, sample: Array, place: int, is_stuck: bool
) -> str:
    values = sample[:, place][~np.isnan(sample[:, place])]
    if signal.kind == "share":
        if is_stuck:
            return f"every row has {signal.name}"
        before, now = (f"{share_of_ones(old.edges, each.shares)[place]:.0%}" for each in (old, new))
        return f"the share of {signal.name} went from {before} to {now}"
    if signal.kind == "mixture" or not len(values):
        return f"there is a change in {signal.name}"
    if is_stuck:
        return f"it is stuck at {_shown(values[0], signal)}"
    edges = old.edges[place]
    before, now = (_shown(each, signal) for each in (edges[len(edges) // 2], np.median(values)))
    spans = (
        " to ".join(_shown(each, signal) for each in ends)
        for ends in (edges[[0, -1]], np.quantile(values, [0.05, 0.95], method="nearest"))
    )
    return "{} went from {} to {}; nine in ten were {}, and are {}".format(
        signal.name, before, now, *spans
    )


def _shown(value: float, signal: Signal) -> str:
    return f"{float(f'{value:.4g}') + signal.origin:.12g}"


def _verdict(shifted: list[str], has_moved: bool, least_gap: float) -> str:
    remedy = (
        "Label about 100 of these rows, and run rung evaluate to see whether accuracy has suffered."
    )
    if shifted:
        moved = (
            "and so have the grades"
            if has_moved
            else "but the grades' shares have not clearly moved"
        )
        verb = "has" if len(shifted) == 1 else "have"
        return (
            f"{listing(map(repr, shifted), 5)} {verb} shifted, {moved}. Check how the data is "
            f"recorded. {remedy}"
        )
    if has_moved:
        return f"No single input has shifted, but the grades' shares have. {remedy}"
    if least_gap > _LARGEST_USEFUL_GAP:
        return "No shift is clear, but with so few rows only a very large one would be."
    return "No input has shifted by enough to matter, nor have the grades."
