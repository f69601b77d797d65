"""Labelled data for a trained model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import LabelSettings
from rung.data.annotations import with_labels_in
from rung.data.copies import Likeness
from rung.data.downloads import label_versions
from rung.data.folders import SPLITS
from rung.data.items import with_items
from rung.data.observations import Observations
from rung.data.roles import Roles, Selection, is_no_group
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.data.sources import Chunk
from rung.evaluation.subgroups import Subgroups
from rung.grading.parts import Parts
from rung.grading.target import Target
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.table import Table, joined


@dataclass
class Labelled:
    """Read its `chunks` before asking for anything else."""

    parts: Parts
    settings: LabelSettings
    data: Any
    split: Literal["first", "last"]  # Which of any official splits counts.
    by: Sequence[str] = ()
    _selections: list[Selection] = field(default_factory=list)
    _likenesses: list[Likeness] = field(default_factory=list)
    _subgroup_cells: list[Table] = field(default_factory=list)
    _ids: list[pd.Series] = field(default_factory=list)

    def chunks(self, inputs: Schema | None = None) -> Iterator[Rows]:
        """The rows that count. With `inputs`, they have another model's columns."""
        settings = self.settings
        if settings.target and self.parts.has_several:
            raise RungError(
                "--target is for a model of one target, and this has several. Leave it out, or in "
                "Python give it to model.targets[NAME]."
            )
        own = self.parts.schema
        schema = (
            inputs.model_copy(update={"target": own.target, "roles": own.roles}) if inputs else own
        )
        levels = self.parts.targets[0].scale.levels
        whole_file = partial(schema.labelled_chunks, self.data, settings, self.split, levels)
        reader = schema.column_reader(settings, whole_file)
        for chunk, roles in self._counted_chunks(whole_file):
            selection = roles.select(chunk, self._labels(chunk, roles), settings)
            self._selections.append(selection)
            if len(selection.rows):
                rows = schema.rows(chunk.take(selection.rows), settings, reader)
                self._keep(schema, rows)
                yield rows
        self._tell(chunk.table)

    def _counted_chunks(
        self, whole_file: Callable[[], Iterator[Chunk]]
    ) -> Iterator[tuple[Chunk, Roles]]:
        """Those of the split that counts, with their rows numbered and written out."""
        read = 0
        written = 0
        chosen_split = None
        for chunk in whole_file():
            for target in self.parts.targets[1:]:
                chunk = with_labels_in(chunk, target.name, target.scale.levels)
            item = self.settings.item or self.parts.schema.roles.item
            chunk = with_items(chunk, item, self.settings.target or self.parts.schema.target)
            chunk = replace(chunk, numbers=read + chunk.row_numbers)
            read = int(chunk.row_numbers[-1])
            roles = self._roles_in(chunk)
            if roles.split:
                chosen_split = chosen_split or self._chosen_split(roles, whole_file())
                chunk = chunk.take(roles.splits_in(chunk.table) == chosen_split)
            chunk = roles.written_out(chunk, self.settings, written)
            written += len(chunk.table.cells) if roles.counts else 0
            yield chunk, roles

    def _roles_in(self, chunk: Chunk) -> Roles:
        saved = self.parts.schema.roles
        saved = saved.changed(group=saved.group or chunk.group, time=None)
        if self._labels_column(chunk.table, self.parts.targets[0]):
            saved = saved.changed(raters=())
        roles = saved.with_flags(chunk.table, self.settings)
        if roles.raters and self.parts.has_several:
            raise RungError(
                "--raters is for a model of one target. Give a row for each rating, with --item."
            )
        return roles

    def _chosen_split(self, roles: Roles, chunks: Iterator[Chunk]) -> str:
        named = {split for chunk in chunks for split in np.unique(roles.splits_in(chunk.table))}
        present = [split for split in SPLITS if split in named]
        chosen = present[0 if self.split == "first" else -1]
        if present[1:]:
            say(f"{roles.split!r} names several splits, so only its {chosen} rows are used.")
        return chosen

    def _labels_column(self, table: Table, target: Target) -> str | None:
        """The one that the user has named, or else the latest that was checked on the page."""
        checked = label_versions(table.names, target.name)[1:]
        if checked and not self.settings.target:
            table.note(f"The labels are taken from {checked[-1]!r}; --target overrides.")
            return checked[-1]
        return self.settings.target

    def _labels(self, chunk: Chunk, roles: Roles) -> Array:
        """With a column for each rater or for each target."""
        columns = []
        for target in self.parts.targets:
            for name in roles.raters or [self._labels_column(chunk.table, target)]:
                settings = self.settings.changed(target=name)
                labels = target.description.columns.labels_in(chunk, settings, target.scale.levels)
                columns.append(target.scale.encode(labels))
        return np.column_stack(columns)

    def _keep(self, schema: Schema, rows: Rows) -> None:
        table = rows.chunk.table
        names = {column_of(table, request)[0] for request in table.listed(self.by)}
        self._subgroup_cells.append(table.with_cells(table.cells[list(names)]))
        self._ids.append(pd.Series(rows.chunk.row_numbers) if rows.ids is None else rows.ids)
        if not is_no_group(table, self.settings.group):
            self._likenesses.append(Likeness.of(schema, rows.inputs))

    def _tell(self, table: Table) -> None:
        for note in table.notes:
            say(note)
        roles = self.roles
        selection = self._selection
        if not len(selection.rows):
            weight = " with a weight above 0" if roles.weights else ""
            flags = "--target and --weights" if roles.weights else "--target"
            raise RungError(f"{table.source} has no labelled rows{weight}. Check {flags}.")
        for target, labels in zip(self.parts.targets, selection.labels.T, strict=True):
            if (labels < 0).all():
                raise RungError(
                    f"{table.source} has no labels in {target.name!r}. Add some, or in Python use "
                    "model.targets[NAME] for each of the others."
                )
        if roles.weights and not self.settings.weights:
            say(f"Rows are weighted by {roles.weights!r}, as in training.")
        if roles.counts and not self.settings.counts:
            say(f"Each row stands for as many as {roles.counts!r} says, as in training.")
        for message in self.parts.schema.roles.lacking(roles, table.source, self.settings):
            say(message)
        saved = self.parts.schema.roles.per
        if roles.per and not getattr(self.settings, "per", None):
            say(f"The rows of each {roles.per!r} are one case, as in training.")
        elif saved and not roles.per:
            warn(
                f"The model's promises are per {saved!r}, which {table.source} lacks. Each row "
                "counts as a case."
            )

    @property
    def roles(self) -> Roles:
        return self._selections[0].roles

    @cached_property
    def _selection(self) -> Selection:
        return Selection.joined(self._selections)

    @cached_property
    def observations(self) -> list[Observations]:
        """For each target. Of several, a row may be UNLABELLED for some."""
        targets = self.parts.targets
        first = self.roles.observations([self._selection], len(targets[0].scale))
        if self._likenesses:
            first = first.tied_by(Likeness.joined(self._likenesses).copies(first))
        pairs = zip(self._selection.labels.T, targets, strict=True)
        return [first.with_labels(labels, len(target.scale)) for labels, target in pairs]

    def skipped(self, place: int) -> int:
        """How many rows lack a weight, or the label of the target at this place."""
        return self._selection.skipped + int((~self.observations[place].is_labelled).sum())

    def pools(self, given: str | None = None) -> list[str] | None:
        """For each target, which row gives a case its grade. None if rows count by themselves."""
        return self.parts.pools(given) if self.roles.per else None

    @property
    def names(self) -> Array:
        """For each row, the name of its case, or else its identifier or its number from 1."""
        if self.roles.per:
            return np.asarray(self.roles.case_names(self._selection.table), object)
        return np.asarray(pd.concat(self._ids), object)

    def subgroups(self) -> Subgroups:
        table = joined(self._subgroup_cells)
        return {
            column_of(table, request)[0]: subgroups_in(table, request, self.settings)
            for request in table.listed(self.by)
        }
