"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Group, Parameter

import rung
from rung._disk.guard import about_to_replace
from rung._disk.places import place_of
from rung._settings import (
    DataSettings,
    DecisionSettings,
    DriftSettings,
    EvaluateSettings,
    FitSettings,
    LabelSettings,
    PanelSettings,
    PredictSettings,
    RuleSettings,
    ScoreSettings,
    StudySettings,
    TargetSettings,
    TrainSettings,
)
from rung.cli import terminal
from rung.cli.flags import MAIN, with_flags

app = App(
    name="rung",
    help="Train, compare and ship models whose labels have an order. Start with: rung demo",
    version=rung.__version__,
    help_format="plaintext",
    group_arguments=Group("Arguments", sort_key=0),
    group_parameters=Group("Further flags", sort_key=2),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
app.register_install_completion_command()


def _switch(text: str) -> Parameter:
    return Parameter(help=text, negative=(), show_default=False)


def _paths(text: str) -> Parameter:
    return Parameter(help=text, negative_iterable=(), json_list=False)


def _source(data: list[str]) -> Any:
    """DATA as Python takes it. A Path would spoil a URL, and a list of texts names no files."""
    return data[0] if len(data) == 1 else list(map(place_of, data))


_MANY = "Tables may be many: several paths, a pattern, a folder of parts or a URL."
Data = Annotated[
    list[str], _paths(f"A table, a folder of class folders, or a known data set. {_MANY}")
]
Scheduler = Annotated[str | None, Parameter(help="The address of a Dask scheduler.")]
Saved = Annotated[Path, Parameter(help="The folder of a run, a study or a model, or an ONNX file.")]
Out = Annotated[Path, Parameter(help="The folder to write.", group=MAIN)]
Json = Annotated[bool, _switch("Print one JSON object and nothing else.")]
Resume = Annotated[bool, _switch("Go on with unfinished work in --out.")]
ReportFolder = Annotated[Path | None, Parameter(help="A folder for a report.", group=MAIN)]
Overwrite = Annotated[bool, _switch("Replace an earlier result.")]
Preset = Annotated[
    str | None, Parameter(help="A paper's protocol: dr-paper, corn-paper, corn-faces or corn-talk.")
]
Config = Annotated[
    Path | None, Parameter(help="A TOML file of settings. Flags beat it, and it beats the preset.")
]
Accelerator = Annotated[
    Literal["auto", "cpu", "cuda", "mps"], Parameter(help="The kind of device.")
]


@app.command(sort_key=0)
def demo(
    *,
    out: Annotated[
        Path | None, Parameter(help="The folder to write; by default a new rung-demo.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train on a bundled election survey, with no download."""
    names = (Path("rung-demo" if number == 1 else f"rung-demo-{number}") for number in count(1))
    folder = out or next(name for name in names if not name.exists())
    data = Path(rung.__file__).with_name("demo") / "anes96.csv"
    terminal.note(
        "Predicting party identification, from strong Democrat (0) to strong Republican (6), in "
        "the 1996 American National Election Studies (public domain)."
    )
    fit(
        [str(data)],
        out=folder,
        overwrite=overwrite,
        json=json,
        target="PID",
        coverage=0.8,
        coverage_per_level=True,
    )
    terminal.note(f"Next: rung predict {folder} {data}")


@app.command(sort_key=1)
@with_flags(data=DataSettings)
def inspect(data: Data, /, *, json: Json = False, **settings: Any) -> None:
    """Show how data is read: columns, levels, imbalance and duplicates."""
    terminal.show(lambda: rung.inspect(_source(data), **settings), json, terminal.inspection)


@app.command(sort_key=2)
@with_flags(data=DataSettings, training=FitSettings, targets=TargetSettings)
def fit(
    data: Data,
    /,
    *,
    out: Out,
    preset: Preset = None,
    config: Config = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Train a model, score it and write its report.

    rung fit survey.csv --target rating --out run
    rung fit survey.csv --target rating --order low,medium,high --out run
    rung fit reviews.csv --target stars --text review --out run
    rung fit labels.csv --target grade --images photos --group patient --out run
    """
    given = {
        "preset": preset,
        "config": config,
        "resume": resume,
        "overwrite": overwrite,
        **settings,
    }
    terminal.show(
        lambda: rung.fit(_source(data), out=out, **given).results,
        json,
        lambda results: terminal.run(results, out),
    )


def _ruled(model: Path, accelerator: str, settings: dict[str, Any]) -> "rung.Model":
    rule = {name: settings.pop(name, None) for name in RuleSettings.model_fields}
    return rung.load(model, accelerator=accelerator).with_rule(**rule)


@app.command(sort_key=3)
@with_flags(data=PredictSettings, decisions=RuleSettings)
def predict(
    model: Saved,
    data: Annotated[list[str], _paths(f"A table, an image or a folder of images. {_MANY}")],
    /,
    *,
    out: Annotated[
        str | None,
        Parameter(
            help="A .csv, .parquet, .xlsx or .jsonl file, or a folder for Parquet parts. By "
            "default, CSV goes to standard output."
        ),
    ] = None,
    heatmaps: Annotated[
        Path | None, Parameter(help="A folder for a heat map of each image.")
    ] = None,
    workers: Annotated[
        int | None, Parameter(help="Local processes, each on one core; by default this one grades.")
    ] = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
    accelerator: Accelerator = "auto",
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> int:
    """Grade new rows, and write them in their order.

    rung predict run new.csv --out grades.xlsx
    rung predict run orders --out graded --workers 8 --resume
    """
    with about_to_replace([Path(out).expanduser() if out else None]):  # Costs may be in a file.
        ruled = _ruled(model, accelerator, settings)
    source = _source(data)
    if json and not out:
        if heatmaps or workers or scheduler or resume:
            raise rung.RungError(
                "With --json, --heatmaps, --workers, --scheduler and --resume need --out too."
            )
        counts = terminal.show(
            lambda: terminal.records(ruled.predict_table(source, **settings)), True, print
        )
    else:
        written = ruled.write_predictions(
            source,
            out or terminal.csv_output(),
            heatmaps=heatmaps,
            workers=workers,
            scheduler=scheduler,
            resume=resume,
            overwrite=overwrite,
            **settings,
        )
        counts = dict(written)
    if out:
        terminal.show(
            lambda: {**counts, "out": out},
            json,
            lambda _: terminal.line(f"Wrote {counts['rows']} rows to {out}"),
        )
    if counts["failed"]:
        things = "cases" if settings.get("per") else "rows"
        terminal.note(
            f"{counts['failed']} of {counts['rows']} {things} have no grade. The column `error` "
            "says why."
        )
    return int(counts["failed"] > 0)


@app.command(sort_key=4)
@with_flags(data=EvaluateSettings, decisions=RuleSettings)
def evaluate(
    model: Saved,
    data: Data,
    /,
    *,
    against: Annotated[
        Path | None, Parameter(help="Another model, to compare with on the same rows.")
    ] = None,
    out: ReportFolder = None,
    overwrite: Overwrite = False,
    accelerator: Accelerator = "auto",
    json: Json = False,
    **settings: Any,
) -> None:
    """Score a model on labelled data, with intervals and screening cuts."""
    ruled = _ruled(model, accelerator, settings)
    other = rung.load(against, accelerator=accelerator) if against else None
    terminal.show(
        lambda: ruled.evaluate(
            _source(data), against=other, out=out, overwrite=overwrite, **settings
        ),
        json,
        lambda result: terminal.evaluation(result, out),
    )


@app.command(sort_key=4.2)
@with_flags(data=DriftSettings)
def drift(
    model: Saved,
    data: Annotated[list[str], _paths("New rows or images. They need no labels.")],
    /,
    *,
    accelerator: Accelerator = "auto",
    json: Json = False,
    **settings: Any,
) -> None:
    """Say which inputs have shifted since training, and how the grades have moved."""
    loaded = rung.load(model, accelerator=accelerator)
    terminal.show(lambda: loaded.drift(_source(data), **settings), json, terminal.drift)


@app.command(sort_key=4.5)
@with_flags(data=LabelSettings, decisions=DecisionSettings)
def calibrate(
    model: Saved,
    data: Annotated[list[str], _paths("Labelled rows of the new site; about 100 or more.")],
    /,
    *,
    out: Out,
    accelerator: Accelerator = "auto",
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Fit a model's probabilities and thresholds to a new site, with no training."""
    from rung.storage.folder import require_room

    def calibrated() -> dict[str, Any]:
        require_room(out.expanduser(), overwrite)
        new = rung.load(model, accelerator=accelerator).calibrated(_source(data), **settings)
        new.save(out, overwrite=overwrite)
        return {**(new.results or {}), "out": out}

    terminal.show(calibrated, json, terminal.calibration)


@app.command(sort_key=5)
@with_flags(data=ScoreSettings)
def score(
    file: Annotated[list[str], _paths("A table with true and predicted labels.")],
    /,
    *,
    truth: Annotated[str, Parameter(help="The column of true labels.")],
    predicted: Annotated[
        str | None, Parameter(help="The column of predicted labels, which may be fractions.")
    ] = None,
    out: ReportFolder = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Score predictions from any source."""
    terminal.show(
        lambda: rung.score(
            _source(file), truth, predicted, out=out, overwrite=overwrite, **settings
        ),
        json,
        lambda result: terminal.evaluation(result, out),
    )


@app.command(sort_key=5.5)
@with_flags(data=PanelSettings)
def raters(
    data: Annotated[
        list[Path], Parameter(help="A table of ratings, or a file for each rater or their folder.")
    ],
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="A folder for the consensus and the report.", group=MAIN)
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Measure how raters agree, who is harsh or erratic, and each item's consensus.

    rung raters ratings.csv --item photo --rater reader --target grade --out panel

    rung raters essays.csv --raters first,second,third --out panel
    """

    def found() -> dict[str, Any]:
        results = dict(rung.raters(data, out=out, overwrite=overwrite, **settings))
        del results["consensus"]
        return results

    terminal.show(found, json, lambda results: terminal.panel(results, out))


@app.command(sort_key=6)
@with_flags(study=StudySettings, data=DataSettings, training=TrainSettings)
def compare(
    data: Annotated[
        list[str] | None, _paths("As for fit, or a TOML file of several data sets.")
    ] = None,
    /,
    *,
    out: Out,
    workers: Annotated[
        int | None, Parameter(help="Local processes; by default one per core or GPU.")
    ] = None,
    scheduler: Scheduler = None,
    preset: Preset = None,
    config: Config = None,
    resume: Annotated[
        bool, _switch("Go on with the study in --out, or add seeds or methods to it.")
    ] = False,
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Compare and tune methods on the same splits, and keep the winner."""
    given = {
        "preset": preset,
        "config": config,
        "resume": resume,
        "overwrite": overwrite,
        **settings,
    }
    terminal.show(
        lambda: rung.compare(
            _source(data) if data else None, out=out, workers=workers, scheduler=scheduler, **given
        ),
        json,
        lambda results: terminal.study(results, out),
    )


@app.command(sort_key=7)
def report(
    folders: Annotated[
        list[Path], Parameter(help="Runs or studies. Several are compared.", negative_iterable=())
    ],
    /,
    *,
    out: Annotated[
        Path | None, Parameter(help="The HTML file; by default DIR/report.html or comparison.html.")
    ] = None,
    examples: Annotated[bool, Parameter(help="Show examples and identifiers.")] = True,
    figures: Annotated[
        Literal["pdf", "svg", "png"] | None, Parameter(help="Also save each figure.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Draw a report again from stored results."""
    runs: dict[str, Any] = {}

    def write() -> dict[str, Any]:
        from rung.report.results import read_entries, sources_of
        from rung.report.tables import nesting

        path = rung.report.write(
            *folders, out=out, examples=examples, figures=figures, overwrite=overwrite
        )
        if folders[1:]:
            entries = read_entries(sources_of(folders))
            runs.update({entry.name: entry.runs[0] for entry in entries})
        return {"out": path, "linear": nesting.compared(runs)}

    terminal.show(write, json, lambda result: terminal.report(runs, result["out"], bool(figures)))


@app.command(sort_key=8)
def prepare(
    images: Annotated[Path, Parameter(help="A folder of fundus photographs.")],
    /,
    *,
    out: Out,
    size: Annotated[int, Parameter(help="The side of each square, in pixels.")] = 512,
    json: Json = False,
) -> int:
    """Crop fundus photographs to the retina, as GDRBench does."""
    result = terminal.show(
        lambda: rung.prepare(images, out, size),
        json,
        lambda result: terminal.line(f"Wrote {result['prepared']} images to {out}"),
    )
    for problem in result["failed"]:
        terminal.note(f"Not prepared: {problem}")
    return int(bool(result["failed"]))


@app.command(sort_key=9)
@with_flags(decisions=RuleSettings)
def export(
    model: Saved,
    /,
    *,
    out: Annotated[Path, Parameter(help="The ONNX file to write.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **settings: Any,
) -> None:
    """Write one ONNX file, checked against the model."""
    with about_to_replace([out]):
        ruled = _ruled(model, "cpu", settings)
    terminal.show(
        lambda: ruled.export(out, overwrite=overwrite),
        json,
        lambda result: terminal.line(
            f"Wrote {out}. Its probabilities are within {result['largest_difference']:.1e} of "
            "the model's in full precision."
        ),
    )


@app.command(sort_key=9.5)
@with_flags(decisions=RuleSettings)
def serve(
    model: Saved,
    /,
    *,
    port: Annotated[int, Parameter(help="The port; 0 takes any free one.")] = 8000,
    host: Annotated[str, Parameter(help="The address. Any other needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Parameter(help="A secret that clients must send; by default RUNG_TOKEN.")
    ] = None,
    accelerator: Accelerator = "auto",
    **settings: Any,
) -> None:
    """Grade over HTTP, with a page for people who do not program."""
    with suppress(KeyboardInterrupt):
        rung.serve(_ruled(model, accelerator, settings), host=host, port=port, token=token)


@app.command(sort_key=10)
def cache(
    *, clear: Annotated[bool, _switch("Empty the cache.")] = False, json: Json = False
) -> None:
    """Show or clear the cache of features and prepared images."""
    from rung._disk.cache import cache_bytes, cache_folder, cache_limit, clear_cache

    if clear:
        clear_cache()
    terminal.show(
        lambda: {"folder": cache_folder(), "bytes": cache_bytes(), "limit": cache_limit()},
        json,
        lambda result: terminal.line(
            f"{result['folder']} holds {result['bytes'] / 1e6:.1f} MB of at most "
            f"{result['limit'] / 1e9:g} GB. RUNG_CACHE moves it, and RUNG_CACHE_GB sets the limit."
        ),
    )
