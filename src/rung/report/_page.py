"""The HTML page: one file that needs no network and runs no script."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from rung._core.errors import RungError, listing
from rung._core.text import printable
from rung._disk.drafts import staged, write_text
from rung._disk.files import damaged, refuse_existing_file
from rung._disk.guard import refuse_inputs
from rung._disk.products import files_of
from rung._version import __version__
from rung.metrics.confusion import GRADE_METRICS, RATER_METRICS
from rung.report.evaluation_page import evaluation_sections
from rung.report.figures.panels import PANELS
from rung.report.figures.style import rendered
from rung.report.results import (
    Entry,
    Evaluated,
    Lacking,
    Results,
    Source,
    entries_of_set,
    read_entries,
    read_runs,
    read_study,
)
from rung.report.sections import Section, Shown, error_sentence
from rung.report.tables import estimates, judging, nesting, overview, paper, raters, screening
from rung.report.tables.formats import Cell, Table

_FOLDED_ROWS = 20


def write_page(
    folders: list[Source],
    out: str | Path | None,
    examples: bool,
    figures: str | None,
    overwrite: bool,
) -> Path:
    if figures not in (None, "pdf", "svg", "png"):
        raise RungError(f"Figures cannot be saved as {figures!r}. Use pdf, svg or png.")
    first = folders[0].folder if isinstance(folders[0], Evaluated) else folders[0]
    own = first if out is None and len(folders) == 1 and isinstance(first, Path) else None
    name = "comparison.html" if len(folders) > 1 else "report.html"
    path = own / name if own else Path(out or name).expanduser()
    refuse_existing_file(path, overwrite or bool(own))
    refuse_inputs(
        [path], (file for each in folders if isinstance(each, Path) for file in files_of(each))
    )
    figure_folder = path.with_name(f"{path.stem}-figures")
    if figures:
        for name in PANELS:
            refuse_existing_file(figure_folder / f"{name}.{figures}", overwrite)
    page, sections = page_of(folders, examples)
    write_text(path, page)
    if not figures:
        return path
    entries = [entry for section in sections for entry in section.entries]
    for name, panel in PANELS.items():
        if shown := [entry for entry in entries if panel.applies(entry)]:
            with staged(figure_folder / f"{name}.{figures}") as draft:
                draft.write_bytes(rendered(panel.figure(shown, titled=len(entries) > 1), figures))
    return path


def _without_controls(value: object) -> object:
    # Markup is a kind of str, and must stay markup.
    return type(value)(printable(value)) if isinstance(value, str) else value


def rendered_page(
    title: str, sections: list[Section], examples: bool = True, explains_metrics: bool = True
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rung.report", "."),
        autoescape=True,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    metrics = [
        text
        for key, text in overview.METRICS.items()
        if key in GRADE_METRICS or key not in RATER_METRICS
    ]
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        examples=examples,
        pictures=_pictures,
        encoded=_encoded,
        metrics=metrics if explains_metrics else [],
        folded_rows=_FOLDED_ROWS,
        version=__version__,
    )


def page_of(folders: list[Source], examples: bool) -> tuple[str, list[Section]]:
    try:
        title, sections = _content(folders)
        page = rendered_page(title, sections, examples)
    except Lacking as error:
        raise damaged(error.args[0], f"it lacks {error.args[1]!r}") from None
    except (LookupError, TypeError) as error:
        raise RungError(
            f"The results were read, but drawing them failed ({error!r}). Unless "
            "they were edited, that is a fault in Rung, and the model is not affected."
        ) from error
    return page, sections


def _pictures(section: Section) -> list[dict[str, Any]]:
    """One image per entry, so that a narrow page can stack them."""
    groups = []
    for name, panel in PANELS.items():
        images = {
            entry.name: [_encoded(panel.on_page(entry, each)) for each in (False, True)]
            if panel.on_page
            else [_encoded(panel.figure([entry], titled=False)), None]
            for entry in section.entries
            if name not in section.left_out
            and panel.applies(entry)
            and panel.is_worth_showing(entry)
        }
        if images:
            groups.append({"name": name, "panel": panel, "images": images})
    return groups


def _encoded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()


def _content(folders: list[Source]) -> tuple[str, list[Section]]:
    if len(folders) == 1 and isinstance(folders[0], Path) and (study := read_study(folders[0])):
        return f"{len(study['methods'])} methods on {listing(study['sets'], 5)}", _study(
            folders[0], study
        )
    entries = read_entries(folders)
    if evaluated := [each for each in folders if isinstance(each, Evaluated)]:
        if folders[1:]:
            raise RungError("An evaluation's report stands alone. To compare, use --against.")
        first, *others = evaluation_sections(evaluated[0].result, entries)
        first.warnings += evaluated[0].warnings
        return f"Scores on {evaluated[0].name}", [first, *others]
    if len(folders) > 1:
        return f"{len(entries)} runs compared", [_several(entries)]
    data = entries[0].runs[0]["data"]
    if len(entries) == 1:
        return f"{data['name']}: {data['target']}", _sections(entries[0])
    sections = []
    for entry in entries:
        first, *others = _sections(entry)
        sections += [replace(first, title=entry.name), *others]
    title = f"{data['name']}: {listing((entry.name for entry in entries), 5)}"
    return title, [_all_targets(read_runs(folders)[0].runs[0]), *sections]


def _all_targets(run: Results) -> Section:
    referred = screening.referral_of_targets(run)
    return Section(
        lead=[
            f"One model grades {len(run['targets'])} things. Each has its own section below.",
            *(
                f"{name}: {judging.summary(own['evaluation'], own['scored_on'])}"
                for name, own in run["targets"].items()
            ),
            *judging.referral_summary(referred),
        ],
        warnings=screening.missed_cases(run["refer"]) + run["warnings"],
        answers=[
            overview.targets_table(run),
            *screening.referral_tables(referred, run["referral"]),
        ],
    )


def _sections(entry: Entry) -> list[Section]:
    """A linear fit leads with its estimates."""
    run, scores = entry.runs[0], _run(entry)
    if not (fit := run.get("linear")):
        return [scores]
    curves, forest, shown = PANELS["probabilities"], PANELS["coefficients"], []
    if curves.applies(entry) and curves.on_page:
        sizes = (curves.on_page(entry, is_narrow) for is_narrow in (False, True))
        shown.append(Shown(curves.title, curves.reading, *sizes))
    if forest.applies(entry):
        shown.append(Shown(forest.title, forest.reading, forest.figure([entry], titled=False)))
    first, *others = estimates.main_tables(run)
    return [
        Section(
            lead=[paper.model_sentence(run)],
            warnings=fit["warnings"],
            answers=[first, *others[:-2]],
        ),
        Section(opening=shown, answers=[*others[-2:], *estimates.margins_tables(fit)]),
        replace(
            scores,
            title="How well it predicts",
            warnings=[each for each in scores.warnings if each not in fit["warnings"]],
            left_out=("probabilities", "coefficients", "tsne", *(["effects"] if shown[1:] else [])),
        ),
    ]


def _run(entry: Entry) -> Section:
    run = entry.runs[0]
    scored, data = run["evaluation"], run["data"]
    encoder = run["settings"]["encoder"]
    model_name = overview.model_name(run) + (f" on {encoder}" if encoder else "")
    lead = [
        judging.summary(scored, run["scored_on"]),
        error_sentence(scored, run["baseline"]),
        *estimates.scored_groups(run),
        *raters.model_verdicts(scored),
        *judging.referral_summary(scored),
        *screening.review_share(scored),
        *judging.subgroup_verdicts(scored),
    ]
    if per := scored.get("per"):
        lead.append(f"A case is all the rows of one {per}. Examples and probabilities go by rows.")
    if folds := run["settings"].get("test_folds"):
        fits = (
            f"one of {folds} fits" if isinstance(folds, int) else f"a fit, by the folds of {folds},"
        )
        lead.append(
            f"Each row was scored by {fits} that did not see it. The saved model was then fitted "
            "on all."
        )
    flattered = [
        (
            "There is no test set. These rows also tuned the model and its calibration, so the "
            "results are too good."
        )
    ]
    headline = overview.headline_keys(run)
    settings = [
        [Cell(name), Cell(str(value))]
        for name, value in run["settings"].items()
        if value not in (None, {}, [])
    ]
    return Section(
        lead=lead,
        warnings=screening.faults(scored)
        + ([] if run["scored_on"] == "test" else flattered)
        + run["warnings"],
        answers=[
            overview.metrics_table(
                scored,
                "Results",
                headline,
                run["baseline"],
                explained=True,
                as_given=run.get("as_given"),
            ),
            *raters.model_tables(scored),
            *screening.referral_tables(scored, run.get("referral")),
            *judging.subgroup_tables(scored),
            *overview.inputs_tables(run),
        ],
        entries=[entry],
        details=[
            *([overview.learners_table(run)] if overview.is_blend(run) else []),
            overview.grades_table(scored),
            overview.cuts_table(scored),
            overview.metrics_table(
                scored,
                "Further metrics",
                [key for key in overview.METRICS if key not in headline],
                explained=True,
            ),
            _shapes([entry]),
            overview.counts_table(data),
            overview.imbalance_table({data["name"]: data}),
            Table(
                "Settings",
                ["Setting", "Value"],
                settings,
                f"{model_name}, with the {run['rule']} rule.",
            ),
        ],
        named=overview.duplicates_tables(data),
        notes=data["notes"],
    )


def _several(entries: list[Entry]) -> Section:
    runs = {entry.name: entry.runs[0] for entry in entries}
    return Section(
        lead=[
            (
                "Each run's first seed, side by side. To learn whether a difference is real, use "
                "rung compare."
            )
        ],
        warnings=_comparison_warnings(list(runs.values()))
        + list(dict.fromkeys(text for run in runs.values() for text in run["warnings"])),
        answers=[*nesting.comparison_tables(runs), overview.runs_table(runs, entries[0].metric)],
        entries=entries,
        details=[
            _shapes(entries),
            overview.imbalance_table({run["data"]["name"]: run["data"] for run in runs.values()}),
        ],
    )


def _comparison_warnings(runs: list[Results]) -> list[str]:
    unlike = "scored on the same rows, so their figures are not directly comparable."
    hashes = {run.get("scored_rows") for run in runs}
    if None not in hashes:
        return [f"These runs were not {unlike}"] if len(hashes) > 1 else []
    # Runs of releases 1.0 and 1.1 have no such hash.
    if len({(run["identity"]["data"], _test_split(run)) for run in runs}) == 1:
        return []
    if len({(run["rows"]["test"], _test_split(run)) for run in runs}) > 1:
        return [f"These runs were not {unlike}"]
    return ["These runs read different data or inputs. Check that their test rows are the same."]


def _test_split(run: Results) -> tuple[float, int] | None:
    settings = run["settings"]
    seed = settings["seed"] if settings["split_seed"] is None else settings["split_seed"]
    if settings.get("test_folds"):
        return 1.0, 0
    return None if "test" in run["data"]["splits"] else (settings["test_share"], seed)


def _study(folder: Path, study: Results) -> list[Section]:
    sections, metric = [], study["optimize"]
    for name, made in overview.study_tables(study).items():
        outcome = study["sets"].get(name) or study["average"]
        section = Section(
            title=name if len(study["sets"]) > 1 else "",
            lead=[f"{outcome['verdict']} The winner on validation data is {outcome['winner']}."],
            answers=[made[kind] for kind in ("results", "differences", "rules") if kind in made],
        )
        if name in study["sets"]:
            baseline = overview.number(outcome["baseline"]["metrics"][metric])
            section.lead.append(
                f"Always predicting the median has {overview.metric_name(metric)} {baseline} on "
                f"the {outcome['rows']['test']} test rows. "
                f"Figures pool the {study['seeds']} seeds; t-SNE and the curves show the first."
            )
            failed = [
                f"{each['method']} failed with seed {each['seed']}: {each['error']}"
                for each in study["failed"]
                if each["dataset"] == name
            ]
            section.warnings = failed + outcome["warnings"]
            section.entries = entries_of_set(folder, study, name)
            section.details = [
                *_tuned(outcome),
                _shapes(section.entries),
                overview.counts_table(outcome["data"]),
                overview.imbalance_table({name: outcome["data"]}),
            ]
            section.notes = outcome["data"]["notes"]
        sections.append(section)
    return sections


def _tuned(outcome: Results) -> list[Table]:
    rows = [
        [Cell(method), Cell(", ".join(f"{key} {value:.3g}" for key, value in each["best"].items()))]
        for method, each in outcome["tuning"].items()
    ]
    return [Table("Tuned values", ["Method", "Values"], rows)] if rows else []


def _shapes(entries: list[Entry]) -> Table:
    def share(values: list[float]) -> Cell:
        return Cell(f"{np.mean(values):.1%}" if values else "")

    rows = [
        [
            Cell(entry.name),
            *(
                share([each[stage] for each in entry.each("one_peak")])
                for stage in ("before", "after")
            ),
            share(entry.each("rank_inconsistent")),
        ]
        for entry in entries
    ]
    note = (
        "An ordinal prediction should have one peak. Only oe and ecoc can be rank-inconsistent, "
        "by finding a higher level more likely to be reached than a lower one."
    )
    return Table(
        "Shape of the predictions",
        ["Model", "One peak, raw", "One peak, final", "Rank-inconsistent"],
        rows,
        note,
    )
