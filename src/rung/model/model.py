"""The trained model, as users hold it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from PIL.Image import Image

from rung._arrays import Array
from rung._config import settings_of
from rung._errors import RungError, listing, printable
from rung._files import jsonable, refuse_existing, refuse_existing_file, staged
from rung._settings import (
    CalibrateSettings,
    EvaluateSettings,
    PredictSettings,
    ReadSettings,
    RuleSettings,
)
from rung.data.scale import Level
from rung.learners.recipe import name_of
from rung.model import calibrating, explaining, labelled, storage, tabulating
from rung.model.parts import Parts
from rung.model.predictions import write_csv

Data: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any] | Sequence[Any] | Array | Image


class Model:
    """A trained model, from `rung.fit` or `rung.load`.

    `data` is a path, a DataFrame, a dict, or a list of dicts, texts, image paths, PIL images or
    arrays. Further keywords mirror the flags of the command of the same name.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.results: dict[str, Any] | None = None
        """What `rung fit --json` or `rung calibrate --json` prints; None for a loaded model."""

    def __repr__(self) -> str:
        settings = self._parts.description.settings
        encoder = f" on {settings.encoder}" if settings.encoder else ""
        return printable(
            f"<rung.Model {name_of(settings)}{encoder}, levels {listing(self.levels)}>"
        )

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

    def predict_table(self, data: Data, **settings: Any) -> pd.DataFrame:
        """The table that `rung predict` writes. A bad image gets a reason in `error`."""
        chosen = settings_of(PredictSettings, settings)
        return pd.concat(tabulating.tables(self._parts, data, chosen, None), ignore_index=True)

    def explain(self, data: Data, **settings: Any) -> pd.DataFrame:
        """How far each input column moves each row's expected level from `attrs["base"]`."""
        explaining.require_explainable(self._parts)
        chunks = self._parts.description.columns.read(data, settings_of(ReadSettings, settings))
        parts = [explaining.contributions(self._parts, rows.inputs) for rows in chunks]
        table = pd.concat(parts, ignore_index=True)
        table.attrs["base"] = explaining.base_level(self._parts)
        return table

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
        return type(self)(self._parts.with_rule(RuleSettings.of(given)))

    def calibrated(self, data: Data, **settings: Any) -> Self:
        """The model for a new site, from some of its labelled rows, with no training.

        Its `results` compare the two. Of official splits, only the first counts.
        """
        chosen = settings_of(CalibrateSettings, settings)
        parts, record = calibrating.calibrated(self._parts, data, chosen)
        model = type(self)(parts)
        model.results = record.as_json()
        return model

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a folder that holds no rows or images, and loads offline."""
        storage.write(Path(path).expanduser(), self._parts, overwrite)

    def export(self, path: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Write one ONNX file, after checking it against the model."""
        from rung.model.export import export

        file = Path(path).expanduser()
        refuse_existing_file(file, overwrite)
        return export(self._parts, file)


def load(path: str | Path, *, accelerator: str = "auto") -> Model:
    """Open a saved model, from its own folder or from the folder of its run or study."""
    return Model(storage.read(Path(path).expanduser(), accelerator))
