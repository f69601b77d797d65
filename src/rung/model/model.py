"""The trained model, as users hold it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from PIL.Image import Image

from rung._core.arrays import Array
from rung._core.errors import RungError, listing, printable
from rung._core.jsonable import jsonable
from rung._core.later import Later
from rung._core.notebook import in_notebook
from rung._core.progress import say
from rung._disk.drafts import staged, tidy
from rung._disk.files import refuse_existing, refuse_existing_file, refuse_inputs
from rung._disk.products import PREDICTIONS, files_of, finished_record
from rung._settings import (
    CalibrateSettings,
    EvaluateSettings,
    PredictSettings,
    ReadSettings,
    RuleSettings,
)
from rung._settings.config import settings_of
from rung.data.scale import Level
from rung.model import calibrating, explaining, labelled, pickling, storage, tabulating
from rung.model.grading import require_all
from rung.model.parts import Parts
from rung.model.predictions import write_csv
from rung.model.stack import image_inputs
from rung.reading.pictures import is_picture

Data: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any] | Sequence[Any] | Array | Image


class Model:
    """A trained model, from `rung.fit` or `rung.load`.

    `data` is a path, a DataFrame, a dict, or a list of dicts, texts, image paths, PIL images or
    arrays. Further keywords mirror the flags of the command of the same name.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._diagnostics: Later | None = None  # Of the fit that made it.
        self._folder: Path | None = None  # That it was loaded from.
        self._sources: list[Path] = []  # The files that it was made from. No output replaces one.
        self.results: dict[str, Any] | None = None
        """What `rung fit --json` or `rung calibrate --json` prints; None for a loaded model."""

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of(self._parts) | {
            "results": self.results,
            "diagnostics": self._diagnostics and self._diagnostics.value(),
            "folder": self._folder and str(self._folder),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "content" not in state:
            state = pickling.state_of_old_pickle(state)
        Model.__init__(self, pickling.parts_of(state))
        self.results = state["results"]
        if state["diagnostics"]:
            self._diagnostics = Later(None, state["diagnostics"])
        if state["folder"]:
            self._folder = Path(state["folder"])

    def __repr__(self) -> str:
        settings = self._parts.description.settings
        encoder = f" on {settings.encoder}" if settings.encoder else ""
        return printable(
            f"<rung.Model {settings.model_name}{encoder}, levels {listing(self.levels)}>"
        )

    def _repr_html_(self) -> str:
        from rung.report.card import card

        return card(repr(self), self.results)

    def _run(self) -> Path | tuple[dict[str, Any], dict[str, Any]]:
        """For the report: the folder of its run, or that run's record and diagnostics."""
        if self._diagnostics and self.results:
            return self.results, self._diagnostics.value()
        if self._folder and finished_record(self._folder):
            return self._folder
        raise RungError(
            "This model carries no scores of a fit: it was saved alone, or changed since. Use the "
            "model that rung.fit returned, or load the folder of its run."
        )

    def report(
        self, out: str | Path | None = None, *, examples: bool = True, overwrite: bool = False
    ) -> Path | None:
        """Write the report of its fit to `out`, and return that.

        Without `out`, a notebook shows it, and elsewhere it goes to a new temporary folder.
        """
        from rung import report
        from rung.report.card import show_page

        if out is None and in_notebook():
            show_page(self, examples)
            return None
        path = out or Path(tempfile.mkdtemp(prefix="rung-"), "report.html")
        written = report.write(self, out=path, examples=examples, overwrite=overwrite)
        say(f"Wrote {written}")
        return written

    @property
    def levels(self) -> list[Level]:
        """The labels, lowest first, in the order of `predict_proba`'s columns."""
        return list(self._parts.scale.levels)

    @property
    def settings(self) -> dict[str, Any]:
        """The training settings, with every choice that Rung made."""
        return dict(jsonable(self._parts.description.settings.model_dump()))

    def predict(self, data: Data, **settings: Any) -> Array:
        """One of the user's own labels per row. It warns if a row should get a person's review."""
        chunks = tabulating.decisions(self._parts, data, settings_of(PredictSettings, settings))
        return self._parts.scale.labels(np.concatenate([each.grades for each in chunks]))

    def predict_proba(self, data: Data, **settings: Any) -> Array:
        """Probabilities of shape (rows, levels)."""
        chunks = tabulating.decisions(self._parts, data, settings_of(PredictSettings, settings))
        return np.concatenate([each.probs for each in chunks])

    def predict_table(
        self, data: Data, *, keep_index: bool = False, **settings: Any
    ) -> pd.DataFrame:
        """The table that `rung predict` writes. A bad image gets a reason in `error`.

        With `keep_index`, it has the index of `data`, so that the two can be joined.
        """
        chosen = settings_of(PredictSettings, settings)
        if keep_index and (chosen.per or not isinstance(data, pd.DataFrame | pd.Series)):
            raise RungError("keep_index needs a DataFrame or a Series, and no `per`. Leave it out.")
        table = pd.concat(tabulating.tables(self._parts, data, chosen, None), ignore_index=True)
        return _indexed_as(data, table) if keep_index else table

    def explain(self, data: Data, **settings: Any) -> pd.DataFrame:
        """How far each input column moves each row's expected level from `attrs["base"]`."""
        explaining.require_explainable(self._parts)
        chunks = list(
            self._parts.description.columns.read(data, settings_of(ReadSettings, settings))
        )
        require_all(np.concatenate([rows.problems for rows in chunks]))
        parts = [explaining.contributions(self._parts, rows.inputs) for rows in chunks]
        table = pd.concat(parts, ignore_index=True)
        table.attrs["base"] = explaining.base_level(self._parts)
        return _indexed_as(data, table)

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
            # Grades may replace the grades of a run, which nothing reads.
            sources = [each for each in self._sources if each.name != PREDICTIONS]
            refuse_inputs([out], sources)
            refuse_inputs([out], [data], "the data to grade")
            refuse_existing_file(out, overwrite)
            if image_inputs(self._parts) and out.is_file() and is_picture(out):
                raise RungError(f"{out} is an image, and may be an input. Choose another --out.")
            with staged(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                return self.write_predictions(
                    data, file, heatmaps=heatmaps, overwrite=overwrite, **settings
                )
        folder = Path(heatmaps).expanduser() if heatmaps else None
        if folder:
            refuse_existing(folder, overwrite)
            tidy(folder)
        counts, chosen = {"rows": 0, "failed": 0}, settings_of(PredictSettings, settings)
        for table in tabulating.tables(self._parts, data, chosen, folder):
            write_csv(table, out, header=not counts["rows"])
            counts["rows"] += len(table)
            counts["failed"] += int(table["prediction"].isna().sum())
        return counts

    def evaluate(self, data: Data, **settings: Any) -> dict[str, Any]:
        """What `rung evaluate --json` prints. Of official splits, only the last counts."""
        chosen = settings_of(EvaluateSettings, settings)
        return dict(jsonable(labelled.evaluate(self._parts, data, chosen)))

    def with_rule(
        self,
        rule: str | None = None,
        costs: Any = None,
        *,
        refer: Level | None = None,
        sensitivity: float | None = None,
    ) -> Self:
        """The same model under another rule, cost matrix or operating point, with no training."""
        given = {"rule": rule, "costs": costs, "refer": refer, "sensitivity": sensitivity}
        model = type(self)(self._parts.with_rule(RuleSettings.of(given)))
        model._sources = self._sources
        if isinstance(costs, str | Path):
            model._sources = [*self._sources, Path(costs).absolute()]
        return model

    def calibrated(self, data: Data, **settings: Any) -> Self:
        """The model for a new site, from some of its labelled rows, with no training.

        Its `results` compare the two. Of official splits, only the first counts.
        """
        chosen = settings_of(CalibrateSettings, settings)
        parts, record = calibrating.calibrated(self._parts, data, chosen)
        model = type(self)(parts)
        model.results, model._sources = record.as_json(), self._sources
        return model

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a folder that holds no rows or images, and loads offline."""
        storage.write(Path(path).expanduser(), self._parts, overwrite)

    def export(self, path: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Write one ONNX file, after checking it against the model."""
        from rung.model.export import export

        file = Path(path).expanduser()
        refuse_inputs([file], self._sources)
        refuse_existing_file(file, overwrite)
        return export(self._parts, file)


def _indexed_as(data: Any, table: pd.DataFrame) -> pd.DataFrame:
    """A Series may also be a single row, whose index names the columns."""
    is_aligned = isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(table)
    return table.set_axis(data.index) if is_aligned else table


def load(path: str | Path, *, accelerator: str = "auto") -> Model:
    """Open a saved model, from its folder, that of its run or study, or an exported ONNX file."""
    folder = Path(path).expanduser()
    model = Model(storage.read(folder, accelerator))
    model._folder, model._sources = folder.absolute(), files_of(folder.absolute())
    return model
