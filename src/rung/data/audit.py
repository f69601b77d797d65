"""What was read, and what is wrong with it."""

import csv
import io
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, Unpack, cast

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import counted, listing
from rung._core.jsonable import jsonable
from rung._core.records import Metrics, Record
from rung._core.results import Inspection
from rung._settings import DataSettings
from rung._settings.config import settings_of
from rung._settings.keywords import InspectKeywords, documented
from rung.data.dataset import Dataset
from rung.data.folders import SPLITS
from rung.data.grouping import first_rows, is_shared
from rung.data.loading import read_dataset
from rung.data.schema import ENCODED
from rung.metrics import imbalance
from rung.reading.cells import as_text, key
from rung.scales.scale import UNLABELLED, Level

_MOST_LISTED = 1000
_MOST_NAMED = 12
_NO_INPUTS = ("identifier", "empty", "unreadable")
_WHY_LEFT_OUT = {
    "identifier": "they identify rows (--group keeps repeated ones together; --category uses one)",
    "text": "they are free text (--text learns from one), or lists of unequal length",
    "image": "they name images (--image-column learns from one)",
    "empty": "they are empty",
    "unreadable": "most of their cells cannot be read",
}


class Copy(Record):
    id: str
    split: str
    label: Level


class Duplicates(Record):
    sets: int
    extra_rows: int
    conflicting: int
    across_splits: int
    members: list[list[Copy]]


class Audit(Record):
    """What `rung inspect --json` prints."""

    name: str
    known_set: str | None
    kind: str
    target: str
    levels: tuple[Level, ...]
    order_from: str
    counts: list[int]
    splits: dict[str, list[int]]
    rows: int
    skipped: int
    imbalance: Metrics
    columns: dict[str, str]
    left_out: dict[str, str]
    duplicates: Duplicates
    groups_across_splits: int
    image_problems: list[str]
    notes: list[str]
    warnings: list[str]

    def rows_text(self) -> str:
        """How many rows each given set has."""
        names = {"valid": "validation", "test": "test"}
        others = [f"{sum(self.splits[s])} {names[s]} rows" for s in names if s in self.splits]
        return ", and ".join([f"{sum(self.splits['train'])} rows of {self.name}", *others])

    def without_identifiers(self) -> Self:
        """A copy that holds no row's name or value."""
        duplicates = self.duplicates.model_copy(update={"members": []})
        return self.model_copy(update={"duplicates": duplicates, "notes": [], "image_problems": []})


@documented(DataSettings)
def inspect(data: str | Path | pd.DataFrame, **settings: Unpack[InspectKeywords]) -> Inspection:
    """Read data as `fit` would, and describe it, without training.

    Args:
        data: A table file, a folder of images or a DataFrame.
        **settings: The flags of `rung inspect`.

    Returns:
        What `rung inspect --json` prints: the `levels` and their `counts`, the kinds of the
        `columns`, a note for everything that was assumed, and `warnings`.

    Examples:
        >>> rung.inspect("survey.csv", target="rating")["levels"]
        ['low', 'medium', 'high']
    """
    audit = audit_of(read_dataset(data, settings_of(DataSettings, settings)), settings)
    return cast(Inspection, audit.as_json())


def audit_of(dataset: Dataset, settings: Mapping[str, object]) -> Audit:
    """`settings` are the user's own, so that advice which they follow is left out."""
    schema, counts = dataset.schema, dataset.counts
    frame = pd.DataFrame(
        {"label": dataset.labels, "split": dataset.official, "copy": dataset.copies}
    )
    frame = frame[dataset.labels != UNLABELLED]
    # The ratings of one item are no duplicates.
    observations = dataset.observations
    items = frame
    if dataset.roles.has_ratings:
        items = frame[~pd.Series(observations.items[frame.index]).duplicated().to_numpy()]
    repeated = items[items["copy"].duplicated(keep=False)].groupby("copy")
    sets = repeated.agg(
        rows=("label", "size"), labels=("label", "nunique"), splits=("split", "nunique")
    )
    sets = sets.sort_values(["splits", "labels"], ascending=False, kind="stable")
    members = items[items["copy"].isin(sets.index[:_MOST_LISTED])].groupby("copy").head(20).index
    listed: dict[int, list[dict[str, Any]]] = {copy: [] for copy in sets.index[:_MOST_LISTED]}
    for row, name in zip(members, dataset.ids[members], strict=True):
        label = dataset.scale.levels[dataset.labels[row]]
        listed[dataset.copies[row]].append(
            {"id": name, "split": str(dataset.official[row]), "label": label}
        )

    crossing_groups = 0
    if dataset.roles.ties_rows:
        # Duplicates are counted on their own, so a group crosses only by a row that is none.
        own = (
            frame[frame.groupby("copy")["split"].transform("nunique") == 1]
            if schema.encoded_columns
            else frame
        )
        crossing_groups = int(
            (own.groupby(observations.groups[own.index])["split"].nunique() > 1).sum()
        )
    splits = {
        split: np.bincount(frame["label"][frame["split"] == split], minlength=len(counts))
        for split in SPLITS
        if split in dataset.official
    }
    fields = {
        "name": dataset.name,
        "known_set": dataset.known_set,
        "kind": schema.kind,
        "target": schema.target,
        "levels": dataset.scale.levels,
        "order_from": dataset.scale_origin,
        "counts": counts,
        "splits": splits,
        "rows": len(frame),
        "skipped": dataset.skipped,
        "imbalance": imbalance(counts)
        if counts.all()
        else {**imbalance(np.maximum(counts, 1e-300)), "ir": None, "min_max": 0.0},
        "columns": {column.name: column.kind for column in schema.inputs},
        "left_out": {column.name: column.kind for column in dataset.left_out},
        "duplicates": {
            "sets": len(sets),
            "extra_rows": int(sets["rows"].sum()) - len(sets),
            "conflicting": int((sets["labels"] > 1).sum()),
            "across_splits": int((sets["splits"] > 1).sum()),
            "members": list(listed.values()),
        },
        "groups_across_splits": crossing_groups,
        "image_problems": dataset.image_problems,
        "notes": [*dataset.notes, *_notes(dataset)],
    }
    audit = Audit(**jsonable(fields), warnings=[])
    given = {name for name, value in settings.items() if value is not None}
    return audit.model_copy(update={"warnings": _warnings(dataset, audit, given)})


def _notes(dataset: Dataset) -> list[str]:
    notes = []
    if dataset.known_set:
        notes.append(f"Recognised the data set {dataset.known_set}.")
    if dataset.schema.fundus:
        notes.append("Photographs are cropped to the retina; --no-fundus turns that off.")
    elif dataset.schema.sole_image and dataset.scale_origin == "retinopathy grades":
        notes.append("If these are raw fundus photographs, --fundus crops them to the retina.")
    if dataset.roles.has_ratings:
        ratings = dataset.observations
        raters = len(ratings.rater_names)
        by_whom = f", by {counted(raters, 'rater')}" if raters else ""
        notes.append(
            f"Each row is one of {len(ratings.items)} ratings of {ratings.items.max() + 1} "
            f"items{by_whom}. All are learnt from, and an item stays on one side of every split."
        )
    if dataset.skipped:
        notes.append(
            f"Skipped {counted(dataset.skipped, 'row')} whose label is missing or ignored."
        )
    if not dataset.schema.sole_column:
        for kind, reason in _WHY_LEFT_OUT.items():
            if names := [column.name for column in dataset.left_out if column.kind == kind]:
                notes.append(f"Left out {listing(map(repr, names))}: {reason}.")
    elif dataset.leaking:
        notes.append(
            f"Do not learn from {listing(map(repr, dataset.leaking))}: that gives the label away."
        )
    if not dataset.schema.encoded_columns and any(
        each.kind in ENCODED for each in dataset.left_out
    ):
        notes.append(f"To learn from those and the table together, pass {_use_line(dataset)}")
    return notes


def _use_line(dataset: Dataset) -> str:
    names = [
        each.name
        for each in (*dataset.schema.inputs, *dataset.left_out)
        if each.kind not in _NO_INPUTS and each.name not in dataset.leaking
    ]
    if len(names) > _MOST_NAMED:
        return " ".join(["--use all", *(f"--drop {shlex.quote(name)}" for name in dataset.leaking)])
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return f"--use {shlex.quote(line.getvalue())}"


def _warnings(dataset: Dataset, audit: Audit, given: set[str]) -> list[str]:
    warnings = list(dataset.warnings)
    schema, counts, levels = dataset.schema, dataset.counts, np.array(dataset.scale.levels, object)
    unused = [
        repr(column.name)
        for column in dataset.left_out
        if column.kind not in _NO_INPUTS and column.name not in dataset.leaking
    ]
    if schema.sole_column and unused and not dataset.known_set:
        warnings.append(
            f"The model learns from the {schema.kind}s alone, so {listing(unused)} were left out. "
            f"To learn from all together, pass {_use_line(dataset)}"
        )
    if dataset.roles.has_ratings:
        warnings += _rating_warnings(dataset, dataset.observations.items) + _further_raters(dataset)
    if not counts.all():
        warnings.append(
            f"No row has the level {listing(levels[counts == 0])}. If the scale lacks it, give "
            "--order."
        )
    if len(rare := levels[(counts > 0) & (counts < 5)]):
        named, them = ("the level", "it") if len(rare) == 1 else ("each of the levels", "them")
        warnings.append(
            f"Fewer than 5 rows have {named} {listing(rare)}, so results for {them} are rough."
        )
    if len(counts) > 30 and counts.sum() < 5 * len(counts):
        warnings.append(
            f"The target has {len(counts)} levels in {counts.sum()} rows. If it is continuous, "
            "bin it."
        )
    # Neither uneven levels nor equal rows harm the estimates of a formula, or a calibration.
    is_for_prediction = not given & {"formula", "probabilities", "score"}
    if is_for_prediction and (audit.imbalance["ir"] or 0) > 1.5:
        message = f"The levels are highly imbalanced (ratio {audit.imbalance['ir']:.2f})."
        if not given & {"optimize", "rule", "costs"}:
            message += " --optimize amae gives each level the same weight."
        warnings.append(message)
    repeats, things = (
        audit.duplicates,
        {"table": "rows", "mixed": "texts or images"}.get(schema.kind, f"{schema.kind}s"),
    )
    if is_for_prediction and repeats.sets and not schema.roles.counts:
        warnings.append(
            f"Found {counted(repeats.sets, 'set')} of duplicate {things}, "
            f"{repeats.conflicting} with conflicting labels. {_fate_of_duplicates(dataset, given)}"
        )
        is_usual = repeats.extra_rows > audit.rows / 3 and repeats.conflicting > repeats.sets / 10
        if is_usual and schema.encoded_columns and not dataset.roles.has_ratings:
            warnings[-1] += " If they are several raters' ratings, name what was rated with --item."
    if repeats.across_splits:
        warnings.append(
            f"The given splits share {counted(repeats.across_splits, 'set')} of duplicates, "
            "which flatters held-out results."
        )
    if audit.groups_across_splits:
        column = schema.roles.group or schema.roles.per or schema.roles.item
        warnings.append(
            f"The given splits share {counted(audit.groups_across_splits, 'group')} of "
            f"{column!r}, which flatters held-out results."
        )
    if dataset.image_problems:
        warnings.append(
            f"Cannot find or read {counted(len(dataset.image_problems), 'image')}. The first: "
            f"{dataset.image_problems[0]}"
        )
    return warnings


def _fate_of_duplicates(dataset: Dataset, given: set[str]) -> str:
    is_parted = is_shared(dataset.copies, dataset.observations.groups)
    if not is_parted.any():
        return "Splits that Rung makes keep each set together."
    if dataset.schema.encoded_columns:
        return "Splits that Rung makes keep a set together unless its text is short."
    if "group" in given and not dataset.roles.group:
        return "Splits may part them, since --group is none."
    return f"Chance can explain {is_parted.sum()} of them, so splits may part those."


def _further_raters(dataset: Dataset) -> list[str]:
    """An input that holds only labels of the scale may be a rater whom --raters forgot."""
    if not dataset.roles.raters:
        return []
    levels, alike = {key(str(each)) for each in dataset.scale.levels}, []
    for name, values in dataset.inputs.items():
        found = set(map(key, as_text(values.dropna().drop_duplicates()))) - {""}
        if len(found) > 2 and found <= levels:
            alike.append(repr(name))
    if not alike:
        return []
    return [
        f"The model learns from {listing(alike)}, whose values are all labels of the scale. If "
        "those are ratings too, add them to --raters."
    ]


def _rating_warnings(dataset: Dataset, items: Array) -> list[str]:
    if np.bincount(items).max() < 2:
        return ["No item has more than one rating. Check --item or --raters."]
    varied = (np.bincount(items[first_rows(dataset.firsts)]) > 1).sum()
    if not varied:
        return []
    return [
        f"The inputs differ between the rows of {counted(varied, 'item')}, so each rating is "
        "learnt from its own row. If a rater supplies those inputs, the model needs a rater too."
    ]
