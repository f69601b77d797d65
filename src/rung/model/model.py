"""The trained model, as users hold it."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, TypeAlias, Unpack, cast

import numpy as np
import pandas as pd
from PIL.Image import Image

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung._core.jsonable import jsonable
from rung._core.later import Later
from rung._core.notebook import in_notebook
from rung._core.progress import say
from rung._core.results import Drift, Evaluation, Exported, ModelResults, Written
from rung._core.text import printable
from rung._core.workers import require_one_way
from rung._disk.drafts import tidy
from rung._disk.files import refuse_existing, refuse_existing_file, require_one_course
from rung._disk.guard import about_to_replace, refuse_inputs
from rung._disk.places import place_of
from rung._disk.products import PREDICTIONS, files_of, finished_record
from rung._settings import (
    CalibrateSettings,
    DriftSettings,
    EvaluateSettings,
    PredictSettings,
    ReadSettings,
    RuleSettings,
)
from rung._settings.config import settings_of
from rung._settings.keywords import (
    CalibrateKeywords,
    Costs,
    DriftKeywords,
    EvaluateKeywords,
    PredictKeywords,
    ReadKeywords,
    documented,
)
from rung.batch import writing
from rung.batch.job import Workforce
from rung.evaluation import drifting, evaluating
from rung.grading import explaining, ruling, tabulating
from rung.grading.heat_maps import heat_maps_in
from rung.grading.new_rows import rows_to_grade
from rung.grading.parts import Parts
from rung.grading.rows import require_all
from rung.model import calibrating
from rung.model.lazy import lazy_table
from rung.reading.frames import is_lazy
from rung.report.evaluated import reported
from rung.scales.scale import Level
from rung.storage import pickling
from rung.storage.folder import read_model, write_model

Data: TypeAlias = (
    str | Path | pd.DataFrame | pd.Series | Mapping[str, Any] | Sequence[Any] | Array | Image
)


class Model:
    """A trained model, from `rung.fit` or `rung.load`.

    Its methods take as `data` a path, a pattern, a URL, a DataFrame, a dict, or a list of dicts,
    texts, paths, PIL images or arrays.

    After a fit with `targets`, `predict` has a column for each target. `levels` and `predict_proba`
    are then dictionaries by target, and results have their usual keys under `targets`.

    Examples:
        >>> model = rung.load("run")
        >>> table = model.predict_table("new.csv")
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._diagnostics: Later | None = None  # Of the fit that made it.
        self._folder: Path | None = None  # That it was loaded from.
        self._sources: list[Path] = []  # The files that it was made from. No output replaces one.
        self._accelerator = "auto"  # For its workers.
        self.results: ModelResults | None = None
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
        settings = self._parts.shared.settings
        encoder = f" on {settings.encoder}" if settings.encoder else ""
        graded = f"targets {listing(self._parts.names)}"
        if not self._parts.has_several:
            graded = f"levels {listing(self.levels)}"
        return printable(f"<rung.Model {settings.model_name}{encoder}, {graded}>")

    def _by_target(self, values: Sequence[Any]) -> Any:
        """A sole target's value, or else a dictionary of them."""
        names = self._parts.names
        return dict(zip(names, values, strict=True)) if self._parts.has_several else values[0]

    def _repr_html_(self) -> str:
        from rung.report.card import card

        return card(repr(self), dict(self.results) if self.results else None)

    def _run(self) -> Path | tuple[dict[str, Any], dict[str, Any]]:
        """For the report: the folder of its run, or that run's record and diagnostics."""
        if self._diagnostics and self.results:
            return dict(self.results), self._diagnostics.value()
        if self._folder and finished_record(self._folder):
            return self._folder
        raise RungError(
            "This model carries no scores of a fit: it is an estimator's, or was saved alone or "
            "changed since. Use the model that rung.fit returned, or load the folder of its run."
        )

    def report(
        self, out: str | Path | None = None, *, examples: bool = True, overwrite: bool = False
    ) -> Path | None:
        """Write the report of the fit that made this model.

        Args:
            out: The HTML file. Without it, a notebook shows the report, and elsewhere it goes to a
                new temporary folder.
            examples: Show examples and identifiers of rows.
            overwrite: Replace a file that is there.

        Returns:
            The file, or None if a notebook showed it.

        Examples:
            >>> model.report("fit.html").name
            'fit.html'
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
        levels = [list(target.scale.levels) for target in self._parts.targets]
        return cast(list[Level], self._by_target(levels))

    @property
    def targets(self) -> dict[str, "Model"]:
        """A model of each column of labels, by its name. Most models have one, which is itself."""
        if not self._parts.has_several:
            return {self._parts.names[0]: self}
        views = {}
        for place, name in enumerate(self._parts.names):
            views[name] = Model(self._parts.only(place))
            views[name].results = self.results and self.results["targets"][name]
        return views

    @property
    def settings(self) -> dict[str, Any]:
        """The training settings, with every choice that Rung made."""
        return dict(jsonable(self._parts.shared.settings.model_dump()))

    @documented(PredictSettings)
    def predict(self, data: Data, **settings: Unpack[PredictKeywords]) -> Array:
        """Grade rows. It warns if any should get a person's review.

        Args:
            data: The rows to grade.
            **settings: The flags of `rung predict` that say how to read them.

        Returns:
            One of your own labels for each row.

        Examples:
            >>> model.predict({"size": 2.5, "age": 60, "colour": "red"}).tolist()
            ['high']
        """
        decided = tabulating.decisions(self._parts, data, settings_of(PredictSettings, settings))
        pairs = zip(self._parts.targets, decided, strict=True)
        grades = [target.scale.labels(own.grades) for target, own in pairs]
        if not self._parts.has_several:
            return grades[0]
        is_alike = len({own.dtype for own in grades}) == 1
        return np.column_stack(grades if is_alike else [own.astype(object) for own in grades])

    @documented(PredictSettings)
    def predict_proba(self, data: Data, **settings: Unpack[PredictKeywords]) -> Array:
        """Give each level's probability.

        Args:
            data: The rows to grade.
            **settings: The flags of `rung predict` that say how to read them.

        Returns:
            An array of shape (rows, levels), with columns in the order of `levels`.

        Examples:
            >>> model.predict_proba("new.csv").shape
            (5, 3)
        """
        decided = tabulating.decisions(self._parts, data, settings_of(PredictSettings, settings))
        return cast(Array, self._by_target([own.probs for own in decided]))

    @documented(PredictSettings)
    def predict_table(
        self, data: Data, *, keep_index: bool = False, **settings: Unpack[PredictKeywords]
    ) -> pd.DataFrame:
        """Grade rows into the table that `rung predict` writes.

        Args:
            data: The rows to grade.
            keep_index: Give the table the index of `data`, so that the two can be joined.
            **settings: The flags of `rung predict`.

        Returns:
            Each row's `prediction`, `expected` level, probabilities, and any reason for `review`.
            A row that cannot be read gets no grade, and its reason in `error`. The table of a Dask
            frame is a lazy one.

        Examples:
            >>> table = model.predict_table("new.csv")
            >>> doubtful = table[table["review"] != ""]
        """
        chosen = settings_of(PredictSettings, settings)
        tabulating.announce(self._parts, chosen, None)
        if is_lazy(data):
            return lazy_table(self, data, chosen, keep_index)
        if keep_index and (chosen.per or not isinstance(data, pd.DataFrame | pd.Series)):
            raise RungError("keep_index needs a DataFrame or a Series, and no `per`. Leave it out.")
        rows = rows_to_grade(self._parts.schema, data, chosen)
        chunks = tabulating.streamed(self._parts, rows, chosen, None)
        table = pd.concat((chunk.table for chunk in chunks), ignore_index=True)
        return _indexed_as(data, table) if keep_index else table

    @documented(ReadSettings)
    def explain(self, data: Data, **settings: Unpack[ReadKeywords]) -> pd.DataFrame:
        """Say how far each input column moves each row's expected level, by Shapley values.

        Args:
            data: The rows to explain.
            **settings: The flags of `rung predict` that say how to read them.

        Returns:
            A column for each input. A row's values add up to its expected level, less that of a
            typical row, which is in `attrs["base"]`.

        Examples:
            >>> list(model.explain("new.csv"))
            ['size', 'age', 'colour']
        """
        explaining.require_explainable(self._parts)
        chunks = list(self._parts.schema.read(data, settings_of(ReadSettings, settings)))
        require_all(np.concatenate([rows.problems for rows in chunks]))
        tables = []
        for rows in chunks:
            by_target = explaining.contributions(self._parts, rows.inputs)
            pairs = zip(self._parts.prefixes, by_target, strict=True)
            tables.append(pd.concat([own.add_prefix(prefix) for prefix, own in pairs], axis=1))
        table = pd.concat(tables, ignore_index=True)
        table.attrs["base"] = self._by_target(explaining.base_levels(self._parts).tolist())
        return _indexed_as(data, table)

    @documented(PredictSettings)
    def write_predictions(
        self,
        data: Data,
        out: str | Path | IO[str],
        *,
        heatmaps: str | Path | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        resume: bool = False,
        overwrite: bool = False,
        **settings: Unpack[PredictKeywords],
    ) -> Written:
        """Write `predict_table` a part at a time, so that data of any size fits.

        Args:
            data: The rows to grade.
            out: A file that ends in .csv, .parquet, .xlsx or .jsonl, a folder for Parquet parts,
                or an open text stream for CSV.
            heatmaps: A folder for a heat map of each image.
            workers: The number of local processes, each on one core. By default this one grades.
            scheduler: The address of a Dask scheduler, or its client.
            resume: Grade only what an earlier job has left undone.
            overwrite: Replace files that are there.
            **settings: The flags of `rung predict`.

        Returns:
            The number of `rows`, and of those that `failed` to get a grade.

        Examples:
            >>> model.write_predictions("new.csv", "grades.csv")
            {'rows': 5, 'failed': 0}
        """
        chosen = settings_of(PredictSettings, settings)
        require_one_way(workers, scheduler)
        require_one_course(resume, overwrite)
        workforce = Workforce(workers, scheduler, self._accelerator)
        folder = Path(heatmaps).expanduser().absolute() if heatmaps else None
        if folder:
            refuse_existing(folder, overwrite or resume)
            tidy(folder)
        with about_to_replace(heat_maps_in(folder) if folder else ()):
            if not isinstance(out, str | Path):
                if workforce.is_given or resume:
                    raise RungError("--workers, --scheduler and --resume need a name for --out.")
                return writing.to_stream(self._parts, data, out, chosen, folder)
            place = place_of(out)
            if isinstance(place, Path):
                # Grades may replace the grades of a run, which nothing reads.
                refuse_inputs([place], [each for each in self._sources if each.name != PREDICTIONS])
            return writing.to_place(
                self._parts,
                data,
                place,
                chosen,
                folder,
                workforce,
                resume=resume,
                overwrite=overwrite,
            )

    @documented(EvaluateSettings)
    def evaluate(
        self,
        data: Data,
        *,
        against: "Model | str | Path | None" = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        **settings: Unpack[EvaluateKeywords],
    ) -> Evaluation:
        """Score the model on labelled rows. Of official splits, only the last counts.

        Args:
            data: Rows with labels, which the model did not train on.
            against: Another model, or its folder or file, to compare with on the same rows.
            out: A folder for `report.html` and `evaluation.json`.
            overwrite: Replace an earlier result in `out`.
            **settings: The flags of `rung evaluate` that say how to read them.

        Returns:
            What `rung evaluate --json` prints: the `metrics`, their 95% `intervals`, the
            `confusion` matrix, each level's recall in `grades`, and the screening `cuts`.

        Examples:
            >>> model.evaluate("next-year.csv")["metrics"]["mae"] < 0.5
            True
        """
        chosen = settings_of(EvaluateSettings, settings)
        other = load(against) if isinstance(against, str | Path) else against
        work = partial(
            evaluating.evaluate, self._parts, data, chosen, other._parts if other else None
        )
        return reported(work, data, out, overwrite)

    @documented(DriftSettings)
    def drift(self, data: Data, **settings: Unpack[DriftKeywords]) -> Drift:
        """Find the inputs that are no longer distributed as in training. It needs no labels.

        Args:
            data: New rows; a few hundred are enough.
            **settings: The flags of `rung drift`.

        Returns:
            What `rung drift --json` prints: the names of the `shifted` columns, a `verdict`, each
            of the `columns` with its `change`, and the shares of the `grades` before and now.

        Examples:
            >>> model.drift(pd.read_csv("next-year.csv").assign(age=99))["shifted"]
            ['age']
        """
        chosen = settings_of(DriftSettings, settings)
        return cast(Drift, jsonable(drifting.drift(self._parts, data, chosen)))

    def with_rule(
        self,
        rule: str | None = None,
        costs: Costs | None = None,
        *,
        refer: Level | None = None,
        sensitivity: float | None = None,
        hand_over: float | None = None,
    ) -> Self:
        """Change how probabilities become grades, with no training.

        Args:
            rule: The decision rule, such as "mode", "median" or "balanced-median".
            costs: A cost for each true level (rows) and predicted level (columns), or their file.
            refer: Add `refer` to predictions, true where a row may be at this level or higher.
                "<=LEVEL" refers the low end.
            sensitivity: The share of such rows that `refer` must catch. By default 0.9, and then
                a row that is graded at such a level is referred too.
            hand_over: The share of rows, the most doubtful, to send for review. 0 sends none.

        Returns:
            A new model. This one is unchanged.

        Examples:
            >>> screening = model.with_rule(refer="high", sensitivity=0.8)
            >>> "refer" in screening.predict_table("new.csv")
            True
        """
        given = {"rule": rule, "costs": costs, "refer": refer, "sensitivity": sensitivity}
        given["hand_over"] = hand_over
        model = type(self)(ruling.with_rule(self._parts, RuleSettings.of(given)))
        model._sources = self._sources
        model._accelerator = self._accelerator
        if isinstance(costs, str | Path):
            model._sources = [*self._sources, Path(costs).absolute()]
        return model

    @documented(CalibrateSettings)
    def calibrated(self, data: Data, **settings: Unpack[CalibrateKeywords]) -> Self:
        """Fit the probabilities, intervals and referrals to a new site, with no training.

        Args:
            data: About 100 or more labelled rows of that site. Of official splits, only the first
                counts.
            **settings: The flags of `rung calibrate`.

        Returns:
            A new model, whose `results` have the scores `before` and `after`.

        Examples:
            >>> local = model.calibrated("next-year.csv")
            >>> local.results["rows"]
            30
        """
        chosen = settings_of(CalibrateSettings, settings)
        parts, results = calibrating.calibrated(self._parts, data, chosen)
        model = type(self)(parts)
        model.results = results
        model._sources = self._sources
        model._accelerator = self._accelerator
        return model

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a folder that `rung.load` opens offline. It holds no rows or images.

        Args:
            path: The folder.
            overwrite: Replace a model that is there.

        Examples:
            >>> model.save("saved")
        """
        write_model(Path(path).expanduser(), self._parts, overwrite)

    def export(self, path: str | Path, *, overwrite: bool = False) -> Exported:
        """Write one ONNX file, after checking it against the model.

        Args:
            path: The file.
            overwrite: Replace a file that is there.

        Returns:
            The names of the graph's `inputs` and `outputs`, and the `largest_difference` between
            its probabilities and the model's.

        Examples:
            >>> model.export("model.onnx")["outputs"]
            ['probabilities', 'grade']
        """
        from rung.storage.export import export

        file = Path(path).expanduser()
        refuse_inputs([file], self._sources)
        refuse_existing_file(file, overwrite)
        return export(self._parts, file)


def _indexed_as(data: Any, table: pd.DataFrame) -> pd.DataFrame:
    """A Series may also be a single row, whose index names the columns."""
    is_aligned = isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(table)
    return table.set_axis(data.index) if is_aligned else table


def load(path: str | Path, *, accelerator: str = "auto") -> Model:
    """Open a saved model. Nothing in its files is run as code.

    Args:
        path: The folder of a model, of its run or of its study, or an exported ONNX file.
        accelerator: The kind of device for any network: "auto", "cpu", "cuda" or "mps".

    Returns:
        The model.

    Examples:
        >>> rung.load("run").levels
        ['low', 'medium', 'high']
    """
    folder = Path(path).expanduser()
    model = Model(read_model(folder, accelerator))
    model._folder = folder.absolute()
    model._accelerator = accelerator
    model._sources = files_of(folder.absolute())
    return model
