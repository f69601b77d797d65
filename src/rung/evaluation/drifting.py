"""`rung drift`: which inputs of new rows have shifted, and how their grades have moved."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, warn
from rung._core.progress import say
from rung._core.results import ColumnDrift, Drift, GradeDrift
from rung._settings import DriftSettings
from rung.data.observations import Observations
from rung.data.roles import Roles, Selection
from rung.data.sources import Chunk
from rung.decisions.doubt import place_of
from rung.grading.parts import Parts
from rung.grading.rows import problems_of, samples
from rung.grading.target import Target
from rung.review.drift import Gaps, Reference, Tally, least_sure_gap, share_of_ones
from rung.review.signals import Signal, signals_of
from rung.scales.scale import UNLABELLED

_SAMPLED_ROWS_OF_A_CHUNK = 500
_LARGEST_USEFUL_GAP = 0.2  # About that of a shift of half a standard deviation.


class _Seen(NamedTuple):
    """What is kept of the new rows."""

    signals: list[Signal]
    tally: Tally
    observations: Observations  # All their labels are 0.
    grades: Array  # (rows, targets)
    sample: Array  # The signals of some rows, for their quantiles.
    sample_weights: Array


def drift(parts: Parts, data: Any, settings: DriftSettings) -> Drift:
    if (reference := parts.targets[0].reference) is None:
        raise RungError(
            "This model was saved by Rung 1.1 or before, which kept nothing to compare new rows "
            "with. Fit it again, or run rung calibrate on labelled rows like the training rows."
        )
    seen = _read(parts, reference, data, settings)
    observations = seen.observations
    size = observations.effective_size
    gaps = reference.compared(seen.tally, size / observations.weights.sum())
    columns = _columns(parts, reference, seen, gaps)
    shifted = [name for name in columns if columns[name]["shifted"]]
    shifted.sort(key=lambda name: -columns[name]["gap"])
    by_target = {
        target.name: _grade_drift(target, observations, grades, gaps.tests)
        for target, grades in zip(parts.targets, seen.grades.T, strict=True)
    }
    most_moved = max(by_target.values(), key=lambda grades: grades["shifted"])
    least = least_sure_gap(np.array(reference.graded), np.array(size), gaps.tests)
    result = Drift(
        rows=len(observations),
        shifted=shifted,
        verdict=_verdict(shifted, most_moved["shifted"], float(least)),
        columns=columns,
        grades=most_moved,
    )
    if parts.has_several:
        result["targets"] = by_target
    return result


def _grade_drift(
    target: Target, observations: Observations, grades: Array, tests: int
) -> GradeDrift:
    assert target.reference
    before = target.reference.grade_shares[place_of(target.decider.rule)]
    now = observations.with_labels(grades, len(target.scale)).level_weights()
    now /= now.sum()
    sizes = np.array(target.reference.graded), np.array(observations.effective_size)
    return GradeDrift(
        levels=list(target.scale.levels),
        before=before.tolist(),
        now=now.tolist(),
        shifted=bool(np.abs(np.cumsum(now - before)).max() > least_sure_gap(*sizes, tests)),
    )


def _roles_in(chunk: Chunk, saved: Roles, settings: DriftSettings) -> Roles:
    """Without labels there are no cases or items, but their rows still belong together."""
    group = saved.group or saved.per or saved.item
    if not (group and chunk.table.find(group)):
        group = chunk.group
    roles = Roles(group=group, weights=saved.weights, counts=saved.counts)
    return roles.with_flags(chunk.table, settings)


def _read(parts: Parts, reference: Reference, data: Any, settings: DriftSettings) -> _Seen:
    schema = parts.schema
    tallies: list[Tally] = []
    selections: list[Selection] = []
    grades = []
    sample = []
    unread = 0
    for rows in schema.read(data, settings):
        feed = parts.preprocessing.feed(rows.inputs)
        raws = []
        found = []
        for raw, own in samples(parts, feed, len(rows.inputs)):
            raws.append(raw)
            found.append(signals_of(schema, own))
        raw = np.concatenate(raws)
        is_read = problems_of(rows, feed, raw) == ""
        unread += int((~is_read).sum())

        roles = _roles_in(rows.chunk, schema.roles, settings)
        written = sum(selection.offered for selection in selections) if roles.counts else 0
        chunk = roles.written_out(rows.chunk, settings, written)
        places = chunk.row_numbers - 1
        selection = roles.select(chunk, np.where(is_read[places], 0, UNLABELLED)[:, None], settings)
        places = places[selection.rows]
        selections.append(selection)

        values = np.concatenate([signals.values for signals in found])[places]
        tally = Tally.of(reference.edges, values, selection.weights)
        tallies = [reduce(Tally.joined, tallies, tally)]
        grades.append(np.column_stack([own.grades for own in parts.decide(raw).by_target])[places])
        step = 1 + len(values) // _SAMPLED_ROWS_OF_A_CHUNK
        sample.append(np.c_[values[::step], selection.weights[::step]])
    table = rows.chunk.table
    unweighted = schema.roles.changed(group=None).lacking(roles, table.source, settings)
    for note in (*table.notes, *unweighted):
        say(note)
    selection = Selection.joined(selections)
    if not len(selection.rows):
        raise RungError(f"No row of {table.source} could be read. rung predict says why.")
    usual_group = schema.roles.group or schema.roles.per
    if usual_group and not (roles.group or settings.group):
        warn(
            f"{table.source} lacks {usual_group!r}, so its rows count as unrelated. If several are "
            "of one, that can raise a false alarm; name their column with --group."
        )
    if unread:
        warn(f"Left out {counted(unread, 'row')} whose image could not be read.")
    sampled = np.concatenate(sample)
    return _Seen(
        signals=found[0].signals,
        tally=tallies[0],
        observations=roles.observations([selection], level_count=1),
        grades=np.concatenate(grades),
        sample=sampled[:, :-1],
        sample_weights=sampled[:, -1],
    )


def _columns(parts: Parts, reference: Reference, seen: _Seen, gaps: Gaps) -> dict[str, ColumnDrift]:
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
    # A random intercept's column has no signal, since new patients are no drift.
    for name in (each.name for each in parts.schema.inputs if each.name in places):
        place = places[name]
        change = ""
        if is_shifted[place]:
            signal = seen.signals[place]
            spelt = parts.shared.spellings.get(name, {}).get(signal.value, signal.value)
            signal = signal._replace(name=signal.name.format(repr(spelt)))
            change = _change(signal, reference, seen, place, bool(is_stuck[place]))
        columns[name] = ColumnDrift(shifted=bool(change), gap=gaps.gaps[place], change=change)
    return columns


def _change(signal: Signal, old: Reference, seen: _Seen, place: int, is_stuck: bool) -> str:
    is_present = ~np.isnan(seen.sample[:, place])
    values = seen.sample[is_present, place]
    if signal.kind == "share":
        if is_stuck:
            return f"every row has {signal.name}"
        before, now = (
            f"{share_of_ones(old.edges, each.shares)[place]:.0%}" for each in (old, seen.tally)
        )
        return f"the share of {signal.name} went from {before} to {now}"
    if signal.kind == "mixture" or not len(values):
        return f"there is a change in {signal.name}"
    if is_stuck:
        return f"it is stuck at {_shown(values[0], signal)}"
    edges = old.edges[place]
    weights = seen.sample_weights[is_present]
    ends = np.quantile(values, [0.05, 0.5, 0.95], method="inverted_cdf", weights=weights)
    old_low, old_median, old_high = (
        _shown(each, signal) for each in edges[[0, len(edges) // 2, -1]]
    )
    low, median, high = (_shown(each, signal) for each in ends)
    return (
        f"{signal.name} went from {old_median} to {median}; nine in ten were {old_low} to "
        f"{old_high}, and are {low} to {high}"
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
        return (
            "Rung cannot tell whether anything has shifted. With so few independent rows, here or "
            f"in training, chance can explain a gap of up to {min(least_gap, 1):.0%}."
        )
    return "No input has shifted by enough to matter, nor have the grades."
