"""The column of `--item`, and what it shows about the ratings."""

import re
import shlex
from dataclasses import replace
from functools import reduce

import pandas as pd

from rung._core.errors import counted
from rung.data.roles import Roles
from rung.data.sources import Chunk
from rung.reading.cells import as_text
from rung.reading.side_columns import without_point_zero
from rung.reading.table import Table

_STATUS = re.compile(r"(?i)(.*[\W_])?(status|state)")
_VOID = ("rejected", "skipped", "cancelled", "canceled")
_MANY_REPEATS = 0.3  # The share of the ratings that are a rater's further ones of an item.
_MOST_ROWS, _MOST_COLUMNS = 20_000, 50


def item_columns(table: Table, item: str) -> list[str]:
    """The column of that name, or else those that it lists as `a,b`."""
    parts = [table.find(part) for part in item.split(",")]
    is_joined = table.aliases.get(item) == item or not table.find(item)
    return list(filter(None, parts)) if is_joined and all(parts) else [table.find(item) or item]


def with_items(chunk: Chunk, item: str | None, target: str | None) -> Chunk:
    """The chunk with one column that names the items, and without work that does not count."""
    if not item:
        return chunk
    table = chunk.table
    if not table.find(item) and len(parts := item_columns(table, item)) > 1:
        texts = (without_point_zero(as_text(table.cells[name]).str.strip()) for name in parts)
        quoted = (each.mask(each.str.contains(","), '"' + each + '"') for each in texts)
        names = reduce(lambda left, right: left + ", " + right, quoted)
        cells = table.cells.assign(**{item: names.mask(names.str.strip(", ") == "", "")})
        table = replace(table, cells=cells, aliases=table.aliases | {item: item})
    if (column := table.find(item)) and (labels := table.find(target or "")):
        table = _without_void_ratings(table, column, labels)
    return replace(chunk, table=table)


def _without_void_ratings(table: Table, item: str, target: str) -> Table:
    """A status that differs within an item is that of the rating, and not of what was rated."""
    for name in filter(_STATUS.fullmatch, set(table.names) - {item, target}):
        is_void = table.keys(name).isin(_VOID).to_numpy()
        items = table.cells[item]
        if items[is_void].isin(items[~is_void]).any():
            table.note(
                f"{table.source}: left out {counted(int(is_void.sum()), 'rating')} whose {name!r} "
                "says rejected, skipped or cancelled."
            )
            labels = table.cells[target].astype(object).mask(is_void, None)
            table = replace(
                table,
                cells=table.cells.assign(**{target: labels}),
                beside_labels=table.beside_labels | {name},
            )
    return table


def repeat_warnings(table: Table, roles: Roles, target: str) -> list[str]:
    """If raters rate each item again and again, a further column may tell the items apart."""
    if not (roles.item and roles.rater):
        return []
    first = table.cells.iloc[:_MOST_ROWS]
    if first.duplicated([roles.item, roles.rater]).mean() < _MANY_REPEATS:
        return []
    for name in [each for each in table.names if each not in (*roles.columns, target)][
        :_MOST_COLUMNS
    ]:
        rows = pd.DataFrame({"item": first[roles.item], "further": as_text(first[name])})
        is_shared = rows.duplicated(keep=False).mean() > 0.5
        if is_shared and rows.assign(rater=first[roles.rater]).duplicated().mean() < 0.05:
            return [
                f"Raters rate the same {roles.item!r} several times, once for each {name!r}. If "
                f"those are different items, pass --item {shlex.quote(f'{roles.item},{name}')}."
            ]
    return []
