"""The trained model, as users hold it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from PIL.Image import Image

from rung._arrays import Array
from rung._config import settings_of
from rung._errors import RungError, counted, listing, printable, warn
from rung._files import jsonable, refuse_existing, refuse_existing_file, staged
from rung._progress import progress, say
from rung._settings import LabelSettings, ReadSettings, RuleSettings
from rung.data import duplicates
from rung.data.scale import UNLABELLED, Level, Scale
from rung.data.schema import Rows
from rung.decisions.decider import Decisions
from rung.inputs.base import Input
from rung.learners.base import Predictor
from rung.learners.recipe import name_of
from rung.metrics.evaluation import evaluation
from rung.model import storage
from rung.model.description import Description, hash_of_labels
from rung.model.predictions import prediction_table, write_csv
from rung.reading.cells import as_text, group_keys

Data: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any] | Sequence[Any] | Array | Image


class Model:
    """A trained model, from `rung.fit` or `rung.load`.

    `data` is a path, a DataFrame, a dict, or a list of dicts, texts, image paths, PIL images or
    arrays. Further keywords mirror the flags of the command of the same name.
    """

    def __init__(
        self, description: Description, preprocessing: Input, predictor: Predictor
    ) -> None:
        self._description = description
        self._input = preprocessing
        self._predictor = predictor
        self._scale = Scale(description.levels)
        self.results: dict[str, Any] | None = None
        """What `rung fit --json` prints; None for a loaded model."""

    def __repr__(self) -> str:
        settings = self._description.settings
        encoder = f" on {settings.encoder}" if settings.encoder else ""
        return printable(
            f"<rung.Model {name_of(settings)}{encoder}, levels {listing(self.levels)}>"
        )

    @property
    def levels(self) -> list[Level]:
        """The labels, lowest first, in the order of `predict_proba`'s columns."""
        return list(self._scale.levels)

    @property
    def settings(self) -> dict[str, Any]:
        """The training settings, with every choice that Rung made."""
        return dict(jsonable(self._description.settings.model_dump()))

    def predict(self, data: Data, **settings: Any) -> Array:
        """One of the user's own labels per row."""
        return self._scale.labels(
            np.concatenate([each.grades for each in self._all(data, settings)])
        )

    def predict_proba(self, data: Data, **settings: Any) -> Array:
        """Probabilities of shape (rows, levels)."""
        return np.concatenate([each.probs for each in self._all(data, settings)])

    def predict_table(self, data: Data, **settings: Any) -> pd.DataFrame:
        """The table that `rung predict` writes. A bad image gets a reason in `error`."""
        return pd.concat(self._tables(data, settings, None), ignore_index=True)

    def write_predictions(
        self,
        data: Data,
        out: str | Path | IO[str],
        *,
        heatmaps: str | Path | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> dict[str, int]:
        """Stream predictions into a CSV file. Returns the counts of `rows` and `failed` rows."""
        if isinstance(out, str | Path):
            out = Path(out).expanduser()
            refuse_existing_file(out, overwrite)
            if isinstance(data, str | Path) and out.resolve() == Path(data).expanduser().resolve():
                raise RungError(f"{out} is the data to grade. Choose another --out.")
            with staged(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                return self.write_predictions(
                    data, file, heatmaps=heatmaps, overwrite=overwrite, **settings
                )
        folder = Path(heatmaps).expanduser() if heatmaps else None
        if folder:
            refuse_existing(folder, overwrite)
        counts = {"rows": 0, "failed": 0}
        for table in self._tables(data, settings, folder):
            write_csv(table, out, header=not counts["rows"])
            counts["rows"] += len(table)
            counts["failed"] += int(table["prediction"].isna().sum())
        return counts

    def evaluate(self, data: Data, **settings: Any) -> dict[str, Any]:
        """What `rung evaluate --json` prints. Of official splits, only the last counts."""
        chosen: LabelSettings = settings_of(LabelSettings, settings)
        schema = self._description.columns
        labels, raw, groups, skipped = [], [], [], 0
        whole_file = partial(schema.held_out_chunks, data, chosen)
        reader = schema.column_reader(chosen, whole_file)
        for chunk in whole_file():
            table = chunk.table
            encoded = self._scale.encode(schema.labels_in(chunk, chosen, self.levels))
            kept = encoded != UNLABELLED
            skipped += int((~kept).sum())
            if kept.any():
                table = table.with_cells(table.cells[kept])
                raw.append(self._whole(schema.rows(replace(chunk, table=table), chosen, reader)))
                labels.append(encoded[kept])
                group = (
                    table.column(chosen.group, "--group")
                    if chosen.group
                    else table.find(schema.group or chunk.group or "")
                )
                groups += [as_text(table.cells[group])] if group else []
        for note in table.notes:
            say(note)
        if not labels:
            raise RungError(f"{table.source} has no labelled rows. Check --target.")
        true = np.concatenate(labels)
        if hash_of_labels(true) == self._description.training_labels:
            warn(
                "This looks like the data that the model was trained on, so these results are too "
                "good. Give new data, or see the test results in the run's report."
            )
        decided = self._description.decisions.decide(np.concatenate(raw))
        units = duplicates.codes(group_keys(pd.concat(groups))) if groups else None
        result = evaluation(
            self.levels,
            true,
            decided.grades,
            decided.probs,
            units,
            decided.bounds,
        )
        return dict(
            jsonable({**result, "skipped": skipped, "rule": self._description.decisions.rule})
        )

    def with_rule(self, rule: str | None = None, costs: Any = None) -> Self:
        """The same model under another decision rule or cost matrix, with no new training."""
        chosen = RuleSettings.of({"rule": rule, "costs": costs})
        old = self._description
        parts = {
            "rule": chosen.rule_or(old.decisions.rule),
            "costs": chosen.costs or old.decisions.costs,
        }
        decisions = old.decisions.changed(**parts)
        decisions.cost_matrix()
        new = old.model_copy(
            update={"decisions": decisions, "settings": old.settings.changed(**parts)}
        )
        return type(self)(new, self._input, self._predictor)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a folder that holds no rows or images, and loads offline."""
        storage.write(
            Path(path).expanduser(), self._description, self._input, self._predictor, overwrite
        )

    def export(self, path: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Write one ONNX file, after checking it against the model."""
        from rung.model.export import export

        file = Path(path).expanduser()
        refuse_existing_file(file, overwrite)
        return export(self._description, self._input, self._predictor, file)

    def _chunks(self, data: Data, settings: dict[str, Any]) -> Iterator[Rows]:
        chosen: ReadSettings = settings_of(ReadSettings, settings)
        said = 0
        for rows in self._description.columns.read(data, chosen):
            for note in rows.chunk.table.notes[said:]:
                say(note)
            said = len(rows.chunk.table.notes)
            yield rows
        for note in rows.chunk.table.notes[said:]:
            say(note)

    def _raw(self, rows: Rows) -> tuple[Array, Array]:
        """The predictor's probabilities, and why a row has none."""
        feed = self._input.feed(rows.inputs)
        with progress("Predicting", len(rows.inputs)) as advance:
            raw = self._predictor.over(feed, np.arange(len(rows.inputs)), advance)
        for message in (*feed.warnings, *feed.surprises):
            warn(message)
        problems = rows.problems.copy()
        for row, reason in feed.problems.items():
            problems[row] = problems[row] or reason
        if not np.isfinite(raw).all():
            place = rows.chunk.table.place(int((~np.isfinite(raw)).any(1).argmax()))
            raise RungError(f"{place}: its values overflow the model. Check their units.")
        return raw, problems

    def _whole(self, rows: Rows) -> Array:
        raw, problems = self._raw(rows)
        if failed := [reason for reason in problems if reason]:
            raise RungError(
                f"Cannot find or read {counted(len(failed), 'image')}:\n  "
                + "\n  ".join(failed[:50])
            )
        return raw

    def _all(self, data: Data, settings: dict[str, Any]) -> Iterator[Decisions]:
        return (
            self._description.decisions.decide(self._whole(rows))
            for rows in self._chunks(data, settings)
        )

    def _tables(
        self, data: Data, settings: dict[str, Any], heatmaps: Path | None
    ) -> Iterator[pd.DataFrame]:
        start = 1
        for rows in self._chunks(data, settings):
            raw, problems = self._raw(rows)
            numbers = pd.Series(np.arange(start, start := start + len(raw)), name="row")
            ids = numbers if rows.ids is None else rows.ids
            if heatmaps:
                for row in np.flatnonzero(problems == ""):
                    stem = re.sub(r"[^\w-]+", "_", Path(str(ids.iloc[row])).stem)[:80]
                    self._input.write_heat_map(
                        rows.inputs.iloc[row],
                        self._predictor.heat,
                        heatmaps / f"{numbers[row]}-{stem}.png",
                    )
            decided = self._description.decisions.decide(raw)
            yield prediction_table(
                ids, self._scale, decided, problems if self._input.rows_can_fail else None
            )


def load(path: str | Path, *, accelerator: str = "auto") -> Model:
    """Open a saved model, from its own folder or from the folder of its run or study."""
    return Model(*storage.read(Path(path).expanduser(), accelerator))
