"""Labelled data for a trained model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import LabelSettings
from rung.data.downloads import label_versions
from rung.data.ratings import Ratings, rated_cells, rater_columns
from rung.data.schema import Rows
from rung.data.sources import Chunk
from rung.decisions.cases import Cases
from rung.grading.parts import Parts
from rung.reading.cells import as_text
from rung.reading.side_columns import cases_in, groups_in, weights_in
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.table import Table, joined
from rung.scales.scale import UNLABELLED


@dataclass
class Labelled:
    """Labelled data for a trained model. Read its `chunks` before asking for anything else."""

    parts: Parts
    settings: LabelSettings
    skipped: int = 0
    _labels: list[Array] = field(default_factory=list)  # As (rows, targets).
    _cells: list[Array] = field(default_factory=list)  # The row and the column of each label.
    _raters: tuple[str, ...] = ()
    _sides: list[Table] = field(default_factory=list)  # The cells of the columns below.
    _names: dict[str, str] = field(default_factory=dict)
    _ids: list[pd.Series] = field(default_factory=list)

    def chunks(
        self,
        data: Any,
        split: Literal["first", "last"],
        per: str | None = None,
        by: Sequence[str] = (),
    ) -> Iterator[Rows]:
        schema, settings = self.parts.description.columns, self.settings
        whole_file = partial(schema.labelled_chunks, data, settings, split)
        reader = schema.column_reader(settings, whole_file)
        start = 1
        for chunk in whole_file():
            table = chunk.table
            given = {"group": settings.group, "weights": settings.weights, "per": per}
            given |= {"item": settings.item, "rater": settings.rater}
            saved = {"group": schema.group or chunk.group, "weights": schema.weights}
            saved |= {"item": schema.item, "rater": schema.rater}
            saved["per"] = self.parts.description.settings.per
            self._names = {
                **{
                    role: found
                    for role, name in saved.items()
                    if name and (found := table.find(name))
                },
                **{role: table.column(name, f"--{role}") for role, name in given.items() if name},
            }
            self._names |= {f"by {each}": column_of(table, each)[0] for each in table.listed(by)}
            checked = label_versions(table.names, schema.target)[1:]
            if checked and not settings.target and not self.parts.targets:
                settings = settings.changed(target=checked[-1])
                table.note(f"The labels are taken from {checked[-1]!r}; --target overrides.")
            encoded = self._encoded(chunk, settings)
            kept = (encoded != UNLABELLED).any(1)
            if (weighed := self._names.get("weights")) and kept.any():
                own = table.take(kept)
                kept[kept] = weights_in(own, weighed, settings, is_whole=False) > 0
            self.skipped += int((~kept).sum())
            if self._raters:
                places, columns = rated_cells(np.where(kept[:, None], encoded, UNLABELLED))
                encoded = encoded[places, columns, None]
            else:
                places, columns = np.flatnonzero(kept), np.zeros(kept.sum(), int)
                encoded = encoded[places]
            numbers, start = pd.Series(start + places, name="row"), start + len(kept)
            if kept.any():
                table = table.take(places)
                self._labels.append(encoded)
                self._cells.append(np.c_[numbers, columns])
                self._sides.append(table.with_cells(table.cells[list({*self._names.values()})]))
                rows = schema.rows(replace(chunk, table=table), settings, reader)
                self._ids.append(numbers if rows.ids is None else rows.ids)
                yield rows
        for note in table.notes:
            say(note)
        if not self._labels:
            weight, flag = (" with a weight above 0", " and --weights") if weighed else ("", "")
            raise RungError(f"{table.source} has no labelled rows{weight}. Check --target{flag}.")
        if "weights" in self._names and not settings.weights:
            say(f"Rows are weighted by {self._names['weights']!r}, as in training.")
        if "per" in self._names and not per:
            say(f"The rows of each {self._names['per']!r} are one case, as in training.")
        elif saved["per"] and "per" not in self._names:
            warn(
                f"The model's promises are per {saved['per']!r}, which {table.source} lacks. Each "
                "row counts as a case."
            )

    def _encoded(self, chunk: Chunk, settings: LabelSettings) -> Array:
        """The chunk's levels, with a column for each rater or for each target."""
        saved = self.parts.description.columns.raters
        is_as_trained = not settings.target and all(map(chunk.table.find, saved))
        self._raters = rater_columns(
            chunk.table, settings.raters or (saved if is_as_trained else ())
        )
        sources = [(self.parts, settings.changed(target=name)) for name in self._raters]
        for target in self.parts.targets:
            checked = label_versions(chunk.table.names, target.description.columns.target)[1:]
            sources.append((target, settings.changed(target=checked[-1] if checked else None)))
        sources = sources or [(self.parts, settings)]
        return np.column_stack(
            [
                parts.scale.encode(
                    parts.description.columns.labels_in(chunk, own, parts.scale.levels)
                )
                for parts, own in sources
            ]
        )

    @cached_property
    def labels(self) -> Array:
        return self.labels_by_target[:, 0]

    @cached_property
    def labels_by_target(self) -> Array:
        """As (rows, targets). Of several targets, a row may be UNLABELLED for some."""
        return np.concatenate(self._labels)

    @cached_property
    def ratings(self) -> Ratings | None:
        item, rater = self._names.get("item"), self._names.get("rater")
        if not (item or self._raters):
            return None
        rows, columns = np.concatenate(self._cells).T
        return Ratings.of(joined(self._sides), rows, columns, item, rater, self._raters)

    @cached_property
    def groups(self) -> Array | None:
        name = self._names.get("group")
        groups = groups_in(joined(self._sides), name) if name else None
        if not self.ratings:
            return groups
        if groups is None:
            return self.ratings.items
        return np.asarray(
            groups[np.unique(self.ratings.items, return_index=True)[1]][self.ratings.items]
        )

    @cached_property
    def weights(self) -> Array | None:
        name = self._names.get("weights")
        return weights_in(joined(self._sides), name, self.settings) if name else None

    @property
    def ids(self) -> Array:
        """Each row's identifier, or else its number from 1."""
        return np.asarray(pd.concat(self._ids), object)

    def cases(self, pool: str | None) -> Cases | None:
        name = self._names.get("per")
        return Cases(cases_in(joined(self._sides), name), self.parts.pool(pool)) if name else None

    @property
    def case_column(self) -> str:
        return self._names["per"]

    def case_names(self) -> Array:
        """For each row, the name of its case."""
        return np.asarray(as_text(joined(self._sides).cells[self.case_column]).str.strip(), object)

    def subgroups(self, by: Sequence[str]) -> dict[str, pd.Categorical]:
        table = joined(self._sides)
        return {
            self._names[f"by {each}"]: subgroups_in(table, each, self.settings)
            for each in table.listed(by)
        }
