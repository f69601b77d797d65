"""From a request's rows to its answer. A row that cannot be graded fails alone."""

import re
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, collecting_warnings, warn
from rung._core.progress import quietly
from rung._disk.cache import storing_nothing
from rung._settings import ReadSettings
from rung.data.rows import Rows
from rung.grading import explaining
from rung.grading.parts import Parts
from rung.grading.predictions import identifier_name, prediction_columns, with_handed_over
from rung.grading.rows import graded
from rung.grading.stack import image_inputs
from rung.reading.conventions import ColumnReader
from rung.review.base import Sample
from rung.review.reviewer import count_strange, source_warnings
from rung.serving import limits
from rung.serving.page_results import DETAILS, Details, PageResults
from rung.serving.plain import PlainRows
from rung.serving.requests import Row, without_flags

Answer = dict[str, Any]
_MOST_HALVINGS = 200  # Each costs another reading of the rows.


def _frame(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame([row.cells for row in rows], dtype=object)


class Grader:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.schema = parts.schema
        self.plain, self.images = PlainRows(self.schema, parts.preprocessing), image_inputs(parts)
        raw = np.full((1, parts.width), 1 / parts.width)
        texts = np.array([""], object)
        (example,) = self._records(raw, texts if parts.reviewer else None, texts)
        self.blank = {name: "" if name == "review" else None for name in example} | {"error": ""}
        self.page = PageResults(parts, list(self.blank))

    def quick_answer(self, rows: list[Row]) -> Answer | None:
        """The answer without a table being built, or None unless every row is plain."""
        if (
            not rows
            or any(row.error for row in rows)
            or not (feed := self.plain.feed([row.cells for row in rows]))
        ):
            return None
        parts, places = self.parts, np.arange(len(rows))
        raw = parts.predictor.over(feed, places)
        if not np.isfinite(raw).all():
            return None
        reviews = parts.reviews(Sample(parts.preprocessing, feed, places))
        return self._answer(rows, self._records(raw, reviews, None), [])

    def answer(
        self, rows: list[Row], notes: list[str], explain: bool, side: int | None, for_page: bool
    ) -> Answer:
        """With a `side`, each image comes back as a picture of that size, with any heat map."""
        if explain:
            limits.require_few(len(rows), limits.EXPLAINED_ROWS)
            if reason := explaining.why_unexplained(self.parts):
                raise limits.Refusal(422, without_flags(RungError(reason)))
        elif not (notes or side or for_page) and (quick := self.quick_answer(rows)):
            return quick
        with quietly(), storing_nothing(), collecting_warnings() as warnings:
            reader = self._reader_of([row for row in rows if not row.error])
            by_row = self._graded([row for row in rows if not row.error], reader, explain)
            records = [by_row.get(id(row)) or self.blank | {"error": row.error} for row in rows]
            if side:
                for row, record in zip(rows, records, strict=True):
                    record["pictures"] = [] if record.get("error") else self._pictures(row, side)
        notes = [*notes, *map(without_flags, warnings)]
        if for_page:
            return {"results": list(map(self.page.result, records)), "warnings": notes}
        for record in records:
            record.pop(DETAILS, None)
        return self._answer(rows, records, notes)

    def _pictures(self, row: Row, side: int) -> list[Answer]:
        return [
            {"column": name, **images.shown(row.cells[name], heat, side)}
            for name, (images, heat) in self.images.items()
            if row.cells[name]
        ]

    def _answer(self, rows: list[Row], records: list[Answer], warnings: list[str]) -> Answer:
        strange = count_strange(each.get("review") or "" for each in records)
        warnings += source_warnings(strange, len(rows))
        names = (row.name or ("row", number) for number, row in enumerate(rows, 1))
        predictions = [
            {identifier_name(name, record): value, **record}
            for (name, value), record in zip(names, records, strict=True)
        ]
        return {"predictions": predictions} | (
            {"warnings": list(dict.fromkeys(warnings))} if warnings else {}
        )

    def _records(self, raw: Array, reviews: Array | None, problems: Array | None) -> list[Answer]:
        decided = self.parts.decide(raw)
        reviews = with_handed_over(reviews, self.parts.handed_over(decided))
        columns = prediction_columns(
            self.parts, decided, reviews, problems if self.images else None
        )
        rows = zip(*(each.tolist() for each in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _reader_of(self, rows: list[Row]) -> ColumnReader:
        """Numbers and dates are read as the whole request shows, and a row that cannot be fails."""
        schema, start = self.schema, 0
        found = schema.named_cells(_frame(rows)) if rows and schema.table_columns else ()
        tables, settings = [table for table, _ in found], ReadSettings(missing=schema.missing)
        reader = ColumnReader(schema.table_columns, settings, lambda: tables)
        for table in tables:
            for position, reason in reader.faults(table).items():
                rows[start + position].error = reason
            start += len(table.cells)
        return reader

    def _graded(self, rows: list[Row], reader: ColumnReader, explain: bool) -> dict[int, Answer]:
        """The answers, by each row's `id`. A row that fails gets its error, and no entry."""
        records: dict[int, Answer] = {}
        waiting, halvings = [rows] if rows else [], 0
        while waiting:
            part = waiting.pop()
            try:
                records |= zip(map(id, part), self._batch(part, reader, explain), strict=True)
            except RungError as error:
                if len(part) > 1 and (halvings := halvings + 1) <= _MOST_HALVINGS:
                    waiting += [part[: len(part) // 2], part[len(part) // 2 :]]
                    continue
                reason = re.sub(r"^the DataFrame(, row \d+)?[,:]? ", "", without_flags(error))
                if len(part) > 1:
                    reason = f"Too many rows have faults to tell which. One: {reason}"
                for row in part:
                    row.error = reason
        return records

    def _add_reasons(self, records: list[Answer], rows: Rows) -> None:
        by_target = explaining.listed_reasons(self.parts, rows)
        numbers = [each.name for each in self.schema.inputs if each.kind == "number"]
        for place, record in enumerate(records):
            reasons = [own[place] for own in by_target]
            texts = map(explaining.joined_reasons, reasons)
            record |= zip((f"{each}reasons" for each in self.parts.prefixes), texts, strict=True)
            record[DETAILS] = Details(reasons, rows.inputs[numbers].iloc[place].to_dict())

    def _batch(self, rows: list[Row], reader: ColumnReader, explain: bool) -> list[Answer]:
        records = []
        for chunk in self.schema.read(_frame(rows), ReadSettings(), reader):
            found = graded(self.parts, chunk)
            own = self._records(found.raw, found.reviews, found.problems)
            if explain:
                self._add_reasons(own, chunk)
            records += [
                self.blank | {"error": each["error"]} if each.get("error") else each for each in own
            ]
            for note in chunk.chunk.table.notes:
                warn(note.replace("the DataFrame", "The input"))
        return records
