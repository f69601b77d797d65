"""What the page says of a run, of several runs, or of a study."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rung._core.errors import RungError, listing
from rung.report.evaluation_page import evaluation_sections
from rung.report.figures.panels import PANELS
from rung.report.results import (
    Entry,
    Evaluated,
    Results,
    Source,
    entries_of_set,
    read_entries,
    read_runs,
    read_study,
)
from rung.report.sections import Section, Shown, error_sentence
from rung.report.tables import (
    estimates,
    judging,
    nesting,
    overview,
    paper,
    rankings,
    raters,
    screening,
)
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import METRICS, metric_name, number


def content_of(folders: list[Source]) -> tuple[str, list[Section]]:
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
                [key for key in METRICS if key not in headline],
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
        answers=[*nesting.comparison_tables(runs), rankings.runs_table(runs, entries[0].metric)],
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
    for name, made in rankings.study_tables(study).items():
        outcome = study["sets"].get(name) or study["average"]
        section = Section(
            title=name if len(study["sets"]) > 1 else "",
            lead=[f"{outcome['verdict']} The winner on validation data is {outcome['winner']}."],
            answers=[made[kind] for kind in ("results", "differences", "rules") if kind in made],
        )
        if name in study["sets"]:
            baseline = number(outcome["baseline"]["metrics"][metric])
            section.lead.append(
                f"Always predicting the median has {metric_name(metric)} {baseline} on "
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
