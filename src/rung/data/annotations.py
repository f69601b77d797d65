"""Labels as annotation tools keep them: in lists, beside work that does not count."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from rung._core.errors import RungError, counted, listing
from rung.data.sources import Chunk
from rung.reading.arrow import TEXT
from rung.reading.entries import SeveralFields, entries_in
from rung.reading.label_studio import ANNOTATOR
from rung.reading.options import with_question
from rung.reading.table import Table

_RATER = re.compile(r"(?i)(user|annotator|rater|worker|judge|reviewer|reader)(s|_?ids?|_name)?")
# For each tool: the names that show it, and those of the columns that it keeps for itself.
_BOOKKEEPING = {
    r"_input_hash|_task_hash": r"_\w+|answer|options|(options|config|meta)\..+",  # Prodigy.
    r".+\.responses|responses\..+\.value|.+-suggestion": (  # Argilla.
        r"status|_server_id|external_id|(responses|suggestions)\..+|.+[.-](suggestion|responses).*"
    ),
    # KoboToolbox.
    "_submission_time": r"_(?!id$|uuid$|index$).+|formhub/uuid|meta/.+|start|end|today|deviceid",
    ANNOTATOR: rf"{ANNOTATOR}|annotation_id|lead_time|(created|updated)_at",  # Label Studio.
    "AssignmentStatus": (  # Mechanical Turk.
        r"Assignment\w+|\w+(Time|InSeconds|ApprovalRate)|HITTypeId|Reward|MaxAssignments|Title"
        r"|Description|Keywords|Requester\w+|NumberOfSimilarHITs|Expiration|WorkerId"
    ),
}


def names_raters(column: str) -> bool:
    return bool(_RATER.fullmatch(column.split(".")[-1]))


def bookkeeping(table: Table) -> set[str]:
    """The columns that say how a label was made. New rows to grade will not have them."""
    names = table.names
    return set(table.beside_labels) | {
        name
        for sign, own in _BOOKKEEPING.items()
        if any(re.fullmatch(sign, name) for name in names)
        for name in names
        if re.fullmatch(own, name)
    }


def with_labels_in(chunk: Chunk, target: str, levels: Collection[object] = ()) -> Chunk:
    """The chunk with one label in each cell of this column, if it has the column in any form."""
    chunk = replace(chunk, table=with_question(chunk.table, target))
    name = chunk.table.find(target)
    if name is None:
        return chunk
    try:
        entries = entries_in(chunk.table.cells[name], levels)
    except SeveralFields as error:
        fields = listing(repr(f"{name}.{field}") for field in error.args)
        raise RungError(
            f"{chunk.table.source}: {name!r} holds records. Name their field of labels: {fields}."
        ) from None
    if entries is not None:
        chunk = _one_row_per_entry(chunk, name, entries)
    return replace(chunk, table=_without_void_work(chunk.table, name))


def _one_row_per_entry(chunk: Chunk, name: str, entries: list[list[str]]) -> Chunk:
    lists = {name: entries}
    sizes = list(map(len, entries))
    for other in _relatives(chunk.table, name):
        with suppress(SeveralFields):
            found = entries_in(chunk.table.cells[other])
            if found is not None and list(map(len, found)) == sizes:
                lists[other] = found
    chunk = chunk.take(np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1)))
    cells = {
        column: pd.array([entry for cell in own for entry in cell or [""]], TEXT)
        for column, own in lists.items()
    }
    table = chunk.table.with_cells(chunk.table.cells.assign(**cells))
    table = replace(table, beside_labels=table.beside_labels | lists.keys() - {name})
    if max(sizes) > 1:
        table.note(f"The lists in {name!r} are read as several ratings of their row.")
        raters = (each for each in lists if each != name and names_raters(each))
        table = replace(table, lists_ratings=True, listed_rater=next(raters, None))
    return replace(chunk, table=table)


def _relatives(table: Table, name: str) -> list[str]:
    """The columns whose lists may run beside these: of the same records, or of their raters."""
    parent = name.rpartition(".")[0] or name
    return [
        other
        for other in table.names
        if other != name and (other.startswith(f"{parent}.") or _RATER.fullmatch(other))
    ]


def _without_void_work(table: Table, name: str) -> Table:
    """Work that was rejected or skipped keeps its row, and loses its label."""
    statuses = (f"{name}.status", f"{name.removesuffix('.value')}.status")
    verdicts = {
        "AssignmentStatus": ["rejected"],
        **{status: ["discarded", "draft"] for status in statuses},
        **{
            status: ["not approved"]
            for status in ("_validation_status", "_validation_status.label")
        },
    }
    if table.find("_input_hash") or name == "accept":
        verdicts["answer"] = ["ignore", "reject"]
    for column, void in verdicts.items():
        if column != name and column in table.cells:
            is_void = table.keys(column).isin(void).to_numpy()
            if is_void.any():
                table.note(
                    f"{table.source}: left out {counted(int(is_void.sum()), 'label')} whose "
                    f"{column!r} is {' or '.join(void)}."
                )
                labels = table.cells[name].astype(object).mask(is_void, None)
                table = table.with_cells(table.cells.assign(**{name: labels}))
    return table
