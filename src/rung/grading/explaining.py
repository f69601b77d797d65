"""Why a row got its grade: by columns for a table, and by its parts for a text."""

from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np
import pandas as pd

from rung._core.arrays import Array, Arrays
from rung._core.errors import RungError
from rung._core.threads import on_allowed_cores
from rung.data.rows import Rows
from rung.data.schema import ENCODED
from rung.grading import shapley
from rung.grading.parts import Parts
from rung.grading.predictions import expected_level
from rung.grading.stack import Stack
from rung.grading.text_reasons import MOST_WORDS_OF_A_SHORT_TEXT, SMALLEST, Reason, text_reasons
from rung.inputs.base import ArrayFeed, Feed
from rung.inputs.prose import WORD
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput
from rung.reading.arrow import TEXT
from rung.reading.cells import cell_text, key, tidy

_MOST_REASONS, _MOST_WITHIN_A_TEXT = 3, 2


def why_unexplained(parts: Parts) -> str:
    if parts.schema.sole_image:
        return "An image's grade is explained by its heat map. Pass --heatmaps DIR."
    if parts.shared.base_models and not isinstance(parts.predictor, Stack):
        return "An ONNX file of several inputs gives no reasons. Use the model's folder."
    return ""


def require_explainable(parts: Parts) -> None:
    if reason := why_unexplained(parts):
        raise RungError(reason)


def _as_table(parts: Parts) -> Parts:
    """The model that reads a table: with several inputs, the one on top of the base models."""
    stack = parts.predictor
    if isinstance(stack, Stack):
        return replace(parts, preprocessing=stack.mixed.stacked, predictor=stack.top)
    return parts


def _expected(parts: Parts, feed: Feed, count: int) -> Array:
    """As (rows, targets)."""
    probs = parts.probabilities(parts.predictor.over(feed, np.arange(count)))
    pairs = zip(parts.targets, probs, strict=True)
    return np.column_stack([expected_level(target.scale, own) for target, own in pairs])


def expected_of_arrays(parts: Parts, *arrays: Array) -> Array:
    """The expected levels of a table's arrays, as (rows, targets).

    Trees are run on several threads. Torch is not, since it has threads of its own.
    """
    count = len(arrays[0])
    pieces = np.array_split(np.arange(count), 1 if parts.shared.encoder else -(-count // 2048))
    feeds = [(ArrayFeed(*(each[rows] for each in arrays)), len(rows)) for rows in pieces]
    return np.concatenate(on_allowed_cores(lambda each: _expected(parts, *each), feeds))


def _expected_of_texts(parts: Parts, texts: list[str]) -> Array:
    return _expected(parts, parts.preprocessing.feed(pd.DataFrame(texts, dtype=TEXT)), len(texts))


def base_levels(parts: Parts) -> Array:
    """Each target's expected level for the typical row, or for the empty text."""
    parts = _as_table(parts)
    if isinstance(parts.preprocessing, TableInput):
        return np.asarray(expected_of_arrays(parts, *parts.preprocessing.typical())[0])
    return np.asarray(_expected_of_texts(parts, [""])[0])


def contributions(parts: Parts, inputs: pd.DataFrame) -> list[pd.DataFrame]:
    """For each target, a column for each input. With the base, a row adds up to its level."""
    names = [column.name for column in parts.schema.inputs]
    table = _as_table(parts).preprocessing
    if not isinstance(table, TableInput):
        effects = _expected_of_texts(parts, inputs.iloc[:, 0].tolist()) - base_levels(parts)
        return [pd.DataFrame({names[0]: own}) for own in effects.T]
    places = table.column_places()
    outcome = partial(expected_of_arrays, _as_table(parts))
    values = shapley.contributions(outcome, _table_arrays(parts, inputs), table.typical(), places)
    return [pd.DataFrame(own, columns=list(places))[names] for own in np.moveaxis(values, 2, 0)]


def _table_arrays(parts: Parts, inputs: pd.DataFrame) -> Arrays:
    feed, rows = parts.preprocessing.feed(inputs), np.arange(len(inputs))
    stack = parts.predictor
    return stack.stacked(feed, rows)[0] if isinstance(stack, Stack) else feed.take(rows)


def reasons(parts: Parts, rows: Rows) -> list[Array]:
    """For each target, each row's main reasons as one text."""
    by_target = listed_reasons(parts, rows)
    return [np.array(list(map(joined_reasons, own)), object) for own in by_target]


def joined_reasons(found: list[Reason]) -> str:
    return "; ".join(map(str, found))


def listed_reasons(parts: Parts, rows: Rows) -> list[list[list[Reason]]]:
    """For each target and each row."""
    if isinstance(parts.preprocessing, TextInput):
        by_row = [_reasons_of_text(parts, text) for text in rows.inputs.iloc[:, 0]]
        return [list(own) for own in zip(*by_row, strict=True)]
    by_target = contributions(parts, rows.inputs)
    return [_reasons_of_columns(parts, rows, own) for own in by_target]


def _reasons_of_columns(parts: Parts, rows: Rows, shares: pd.DataFrame) -> list[list[Reason]]:
    """With the cells as the user wrote them."""
    table = rows.chunk.table
    columns = parts.schema.inputs
    names = [table.column(each.name, "an input") for each in columns]
    cells = [table.cells[name].array for name in names]

    def named(row: int, place: int) -> str:
        if columns[place].kind == "vector":
            return names[place]
        value, cell = rows.inputs[columns[place].name].iat[row], cells[place][row]
        if value != value or value == "":
            return f"{names[place]} missing"
        if columns[place].kind in ENCODED:
            return str(names[place])
        text = (
            cell_text(float(f"{cell:.7g}")) if isinstance(cell, float | np.floating) else tidy(cell)
        )
        return f"{names[place]} = {table.value_labels.get(names[place], {}).get(key(cell), text)}"

    def of_row(row: int, own: Array) -> list[Reason]:
        found = []
        for place in _largest(own, _MOST_REASONS):
            column = columns[place]
            found.append(Reason(named(row, place), float(own[place])))
            if column.kind == "text" and rows.inputs[column.name].iat[row]:
                within = _reasons_within(parts, rows.inputs, row, column.name)
                agreeing = [each for each in within if each.effect * own[place] > 0]
                found += [
                    Reason(f"{column.name}: {name}", effect)
                    for name, effect in agreeing[:_MOST_WITHIN_A_TEXT]
                ]
        return found

    return [of_row(row, own) for row, own in enumerate(shares.to_numpy())]


def _largest(values: Array, most: int) -> list[int]:
    order = np.argsort(-np.abs(values), kind="stable")[:most]
    return [place for place in order if abs(values[place]) >= SMALLEST]


def _reasons_of_text(parts: Parts, text: str) -> list[list[Reason]]:
    """For each target."""
    assert isinstance(parts.preprocessing, TextInput)
    read = _read_part(parts.preprocessing, text)

    @cache  # Every target asks about the same shortened texts.
    def of_all(texts: tuple[str, ...]) -> Array:
        return _expected_of_texts(parts, list(texts))

    def of_one(place: int, texts: list[str]) -> Array:
        return of_all(tuple(texts))[:, place]

    return [
        text_reasons(read, partial(of_one, place), target.description.length_curve)
        for place, target in enumerate(parts.targets)
    ]


def _read_part(preprocessing: TextInput, text: str) -> str:
    """Words past the model's limit cannot matter."""
    unread = next(islice(WORD.finditer(text), preprocessing.max_tokens, None), None)
    return text[: unread.start()] if unread else text


def _reasons_within(parts: Parts, inputs: pd.DataFrame, row: int, column: str) -> list[Reason]:
    """The main reasons inside one text of a row with several inputs, and so one target."""

    def levels(texts: list[str]) -> Array:
        varied = inputs.iloc[[row] * len(texts)].reset_index(drop=True)
        varied[column] = pd.Series(texts, dtype=TEXT)
        return _expected(parts, parts.preprocessing.feed(varied), len(texts))[:, 0]

    bases = parts.shared.base_models
    curve = next(each.length_curve for each in bases if each.columns.inputs[0].name == column)
    text = inputs[column].iat[row]
    # The other inputs mostly say what the length of a short text would.
    is_long = len(WORD.findall(text)) > MOST_WORDS_OF_A_SHORT_TEXT
    return text_reasons(text, levels, curve if is_long else ())
