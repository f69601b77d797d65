"""The files of a run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._disk.drafts import staged, write_json, write_text
from rung._disk.files import RUN, remove
from rung._disk.products import PREDICTIONS, SUSPECTS
from rung.evaluation.outcome import Outcome
from rung.grading.parts import Parts
from rung.grading.predictions import prediction_columns, prediction_table, write_csv
from rung.model.model import Model
from rung.report.tables.paper import files_for_a_paper
from rung.runs.scoring import HeldOut, ScoredSplits
from rung.runs.suspects import find_suspects


def write_run(folder: Path, model: Model, scored: ScoredSplits, explain: bool) -> None:
    results = model.results
    assert results
    assert model._diagnostics
    parts = model._parts
    if results.get("linear") and explain:
        tables = files_for_a_paper(dict(results))
        for name, text in tables.items():
            write_text(folder / name, text)
        results["tables"] = list(tables)
    remove(folder / "model")  # Of a start that was stopped here.
    model.save(folder / "model")

    ids = scored.witness.spec.datasets[0].ids
    shown = [split for split in ("test", "valid") if split in scored.by_split]
    predictions = (_predictions(parts, ids, split, scored.by_split[split].rows) for split in shown)
    _write_tables(folder / PREDICTIONS, predictions)
    suspects = [find_suspects(scored, place).table for place in range(len(parts.targets))]
    ranked = _stacked(parts, suspects).sort_values("score", ascending=False, kind="stable")
    _write_tables(folder / SUSPECTS, [ranked])
    records = results.get("targets", {"": results}).values()
    histories = [pd.DataFrame(record["history"]) for record in records]
    _write_tables(folder / "history.csv", [_stacked(parts, histories)])
    if not parts.has_several:  # For a study, which has one target.
        with staged(folder / "grades.npz") as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **_grades(scored.main))
    write_json(folder / "diagnostics.json", model._diagnostics.value())
    write_json(folder / RUN, results)  # Last, since it marks the run as finished.


def _predictions(parts: Parts, ids: pd.Series, split: str, outcome: Outcome) -> pd.DataFrame:
    columns = {"split": np.full(len(outcome.places), split)}
    for prefix, target, scored in zip(
        parts.prefixes, parts.targets, outcome.by_target, strict=True
    ):
        truth = target.scale.labels(scored.labels)
        if not (is_labelled := scored.observations.is_labelled).all():
            truth = np.where(is_labelled, truth.astype(object), "")
        columns[f"{prefix}truth"] = truth
    columns |= prediction_columns(parts, outcome.decided, outcome.all_reviews)
    return prediction_table(parts, ids.iloc[outcome.places], columns)


def _stacked(parts: Parts, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each target's table. Those of several get a column that says whose each row is."""
    if not parts.has_several:
        return tables[0]
    named = []
    for name, table in zip(parts.names, tables, strict=True):
        labels = table.columns.intersection(["truth", "prediction"])  # Their types may differ.
        named.append(table.astype(dict.fromkeys(labels, object)).assign(target=name))
    return pd.concat(named, ignore_index=True)


def _grades(held_out: HeldOut) -> dict[str, Array]:
    (scored,) = held_out.counted.by_target
    observations = scored.observations
    arrays = {"true": scored.labels, "own": scored.grades}
    arrays |= {rule: outcome.by_target[0].grades for rule, outcome in held_out.by_rule.items()}
    if observations.is_grouped:
        arrays["groups"] = observations.groups
    if observations.is_weighted:
        arrays["weights"] = observations.weights
    return arrays


def _write_tables(path: Path, tables: Iterable[pd.DataFrame]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            write_csv(table, file, header=not file.tell())
