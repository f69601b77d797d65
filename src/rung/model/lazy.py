"""Predictions of a Dask frame, which are computed only when they are asked for."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import pandas as pd

from rung._core.errors import RungError
from rung._core.progress import quietly
from rung._settings import PredictSettings
from rung.batch.tasks import one_at_a_time
from rung.grading import tabulating
from rung.grading.new_rows import rows_to_grade
from rung.grading.rows import Reviewed
from rung.reading.cells import key
from rung.reading.conventions import Evidence, summed

if TYPE_CHECKING:
    from rung.model.model import Model


def lazy_table(model: "Model", frame: Any, settings: PredictSettings, keep_index: bool) -> Any:
    """Each partition gives one of the result. Rows are numbered on, as in one table."""
    import dask.dataframe as dd
    from dask.delayed import delayed

    if settings.per:
        raise RungError(
            "A case's rows may lie in any partition. Call .compute() on the frame first."
        )
    frame = frame.to_frame() if isinstance(frame, dd.Series) else frame
    meta = _graded(model, dd.utils.make_meta(frame), settings, {}, 0, keep_index)
    # As a task of its own, the model goes once to each worker.
    sent = delayed(model, traverse=False)
    chosen = delayed(settings, traverse=False)
    evidence: Any = {}
    if _has_written_numbers(model, frame):
        # With keys of their own, the partitions are read twice, and not all held in between.
        again = _copies_of(frame.to_delayed())
        evidence = delayed(summed)([delayed(_evidence_in)(sent, each, chosen) for each in again])
    results = []
    start: Any = 0
    for partition in frame.to_delayed():
        results.append(delayed(_graded)(sent, partition, chosen, evidence, start, keep_index))
        start = delayed(_past)(start, partition)
    divisions = frame.divisions if keep_index and frame.known_divisions else None
    return dd.from_delayed(results, meta, divisions, verify_meta=False)


def _copies_of(partitions: list[Any]) -> list[Any]:
    from dask.graph_manipulation import clone

    return list(clone(partitions))


def _has_written_numbers(model: "Model", frame: Any) -> bool:
    """Whether any number or date is a text, which all partitions must then read alike."""
    parsed = model._parts.schema.parsed_keys
    return any(
        key(name) in parsed and kind.kind not in "biufM" for name, kind in frame.dtypes.items()
    )


def _past(start: int, partition: pd.DataFrame) -> int:
    return start + len(partition)


def _evidence_in(model: "Model", partition: pd.DataFrame, settings: PredictSettings) -> Evidence:
    schema = model._parts.schema
    reader = schema.column_reader(settings, list)
    return summed(
        map(reader.evidence_in, schema.tables(partition, settings) if len(partition) else ())
    )


def _graded(
    model: "Model",
    partition: pd.DataFrame,
    settings: PredictSettings,
    evidence: Evidence,
    start: int,
    keep_index: bool,
) -> pd.DataFrame:
    parts = model._parts
    with one_at_a_time if parts.schema.encoded_columns else nullcontext(), quietly():
        rows = rows_to_grade(parts.schema, partition, settings, evidence)
        reviewed = Reviewed()
        (chunk,) = tabulating.tables(parts, rows, settings, None, reviewed, start + 1)
    reviewed.warn(shows_reviews=True)
    index = partition.index if keep_index else pd.RangeIndex(start, start + len(partition))
    return chunk.table.set_axis(index)
