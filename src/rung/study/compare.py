"""`rung.compare`."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from rung._core.errors import RungError, listing, warn
from rung._core.notebook import before_importing_tqdm
from rung._core.progress import quietly, say
from rung._core.results import StudyResults
from rung._core.workers import Runner, require_one_way
from rung._disk.drafts import staged, write_json, write_text
from rung._disk.files import STUDY
from rung._disk.products import DESCRIPTION, WEIGHTS, file_name
from rung._identity import identifying
from rung._settings import DataSettings, StudySettings, TrainSettings, pick
from rung._settings.config import gather
from rung._settings.keywords import CompareKeywords, Name, documented
from rung.data.arrays import with_labels
from rung.grading.description import library_versions
from rung.planning.wording import recipe_text
from rung.report.tables.formats import FORMATS
from rung.report.tables.rankings import study_tables
from rung.runs.folders import Workspace, check_free, claim, keeping_inputs, latest_record
from rung.runs.run import draw_report
from rung.study import statistics
from rung.study.contenders import StudySet, study_sets_of
from rung.study.jobs import JobMaker
from rung.study.record import StudyRecord
from rung.study.workers import open_workers, run_jobs


@documented(StudySettings, DataSettings, TrainSettings)
def compare(
    data: str | Path | pd.DataFrame | None = None,
    target: Name | Iterable[Any] | None = None,
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Unpack[CompareKeywords],
) -> StudyResults:
    """Compare methods or learners on the same splits, over several seeds, with any tuning.

    Args:
        data: A table file, a folder of images, a DataFrame, or a TOML file of several data sets.
        target: The name of the column of labels, or one label for each row.
        out: The folder for the runs, the winner's model and the report. Without it, none is kept.
        preset: A paper's protocol: "dr-paper", "corn-paper", "corn-faces" or "corn-talk".
        config: A TOML file of settings. Keywords beat it, and it beats the preset.
        workers: The number of local processes. By default one for each core or GPU.
        scheduler: A Dask client, or its scheduler's address, to run on a cluster.
        resume: Go on with unfinished work in `out`, or add seeds or methods to its study.
        overwrite: Replace an earlier result in `out`.
        quiet: Print no progress.
        **settings: The flags of `rung compare`.

    Returns:
        What `rung compare --json` prints. `winner` is the best on validation rows, and `sets` has
        each data set's scores, and their differences with intervals.

    Examples:
        >>> study = rung.compare(
        ...     "survey.csv", "rating", methods=["linear", "ridge"], seeds=2, quiet=True
        ... )
        >>> study["methods"]
        ['linear', 'ridge']
    """
    if pd.api.types.is_list_like(target):
        data, target = with_labels(data, target)
    if isinstance(data, str | Path) and str(data).lower().endswith(".toml") and config is None:
        data, config = None, data
    layers = gather(
        {**settings, "target": target}, (DataSettings, TrainSettings, StudySettings), preset, config
    )
    study = pick(StudySettings, layers.values())
    pick(TrainSettings, layers.values())
    require_one_way(workers, scheduler)
    if out is None and scheduler is not None:
        raise RungError("A cluster needs a folder on shared storage. Give it with --out.")

    with quietly(quiet), tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch).expanduser()
        check_free(folder, resume, overwrite, [data, config, *layers.paths()])
        earlier = latest_record(folder) if resume else None
        begun = earlier["identity"].get("sets", {}) if earlier else {}
        with keeping_inputs(folder):
            study_sets = study_sets_of(
                data, layers, study, is_remote=scheduler is not None, begun=begun
            )
        identity = _identity(study_sets, study)
        plans = [each.plan for each in study_sets[0].contenders]
        heaviest = next((each for each in plans if each.settings.method), plans[0])
        with (
            open_workers(workers, scheduler, heaviest, study.threads) as runner,
            claim(folder, identity, resume, overwrite) as workspace,
        ):
            fields = _carry_out(study_sets, study, workspace.progress, runner)
            results: StudyResults = StudyRecord(**fields, identity=identity).as_json()
            _write(workspace, dict(results))
            if workspace.replaces:
                draw_report(workspace.draft, folder)
        if out is not None and not workspace.replaces:
            draw_report(folder, folder)
    return results


def _identity(study_sets: list[StudySet], study: StudySettings) -> dict[str, Any]:
    sets = {
        study_set.name: {
            "data": study_set.dataset.fingerprint,
            "settings": {
                each.name: identifying(each.plan.settings) for each in study_set.contenders
            },
        }
        for study_set in study_sets
    }
    return {**identifying(study), "sets": sets}


def _announce_and_prepare(study_set: StudySet) -> None:
    dataset, plans = study_set.dataset, [each.plan for each in study_set.contenders]
    recipes: dict[str, list[str]] = {}
    for contender in study_set.contenders:
        text = recipe_text(contender.plan, shows_method=False)
        recipes.setdefault(text, []).append(contender.name)
    for text, names in recipes.items():
        say(f"Recipe for {listing(names, 20)} on {study_set.name}: {text}")
    # Frozen features are cached once and on all cores, or each worker would compute the same.
    frozen = {
        (each.columns.inputs[0].name, each.featuriser.options): each
        for plan in plans
        for each in plan.base_models or [plan]
        if each.featuriser.uses_torch and each.featuriser.options.tune == "frozen"
    }
    for each in frozen.values():
        from rung.encoders.devices import is_present

        featuriser, (column,) = each.featuriser, each.columns.inputs
        if is_present(featuriser.options.accelerator):
            own = dataset.column_alone(column) if dataset.schema.has_several_inputs else dataset
            featuriser.fit(own, np.arange(len(own.labels))).feeds(own)


def _carry_out(
    study_sets: list[StudySet], study: StudySettings, folder: Path, runner: Runner
) -> dict[str, Any]:
    for study_set in study_sets:
        _announce_and_prepare(study_set)
    makers = [JobMaker(study_set, folder, study.threads) for study_set in study_sets]
    tuning = {}
    if study.trials:
        before_importing_tqdm()
        from rung.study.tuning import tune

        tuning = tune(makers, study, runner)

    jobs = {}
    for maker in makers:
        for seed in range(study.seeds):
            for each in maker.study_set.contenders:
                best = tuning.get((maker.study_set.name, each.name), {}).get("best", {})
                jobs[maker.study_set.name, each.name, seed] = maker.job(
                    each.name, each.with_values(best, seed), is_trial=False
                )
    failures = run_jobs(runner, list(jobs.values()), "Runs")

    runs, failed = [], []
    firsts: dict[str, dict[str, Any]] = {}
    for (name, method, seed), job in jobs.items():
        head, result = {"dataset": name, "method": method, "seed": seed}, job.result()
        if result is None:
            reason = failures.get(
                job.folder.name, "Its result is not in the study's folder. Is that shared?"
            )
            failed.append({**head, "error": reason})
            continue
        firsts.setdefault(name, result)
        kept = {key: result[key] for key in ("test", "valid", "rule", "matched_rule")}
        runs.append({**head, **kept, **result["by_rule"], "folder": f"runs/{job.folder.name}"})
    if not runs:
        raise RungError(f"Every run failed. The first, {failed[0]['method']}: {failed[0]['error']}")
    for failure in failed:
        warn("{method} with seed {seed} failed on {dataset}: {error}".format_map(failure))
    order = [each.name for each in study_sets[0].contenders]
    runs.sort(key=lambda run: (list(firsts).index(run["dataset"]), order.index(run["method"])))
    return {
        **_conclusions(study_sets, study, folder, runs, firsts, tuning),
        "runs": runs,
        "failed": failed,
    }


def _conclusions(
    study_sets: list[StudySet],
    study: StudySettings,
    folder: Path,
    runs: list[dict[str, Any]],
    first_results: dict[str, dict[str, Any]],
    tuning: dict[tuple[str, str], dict[str, Any]],
) -> dict[str, Any]:
    names = [each.name for each in study_sets[0].contenders]
    metric = study_sets[0].contenders[0].plan.deciding.optimize
    reference = "ce" if "ce" in names else names[0]

    def outcome(own: list[dict[str, Any]], differences: dict[str, Any]) -> dict[str, Any]:
        summary, judged = statistics.summarise(own), statistics.judged(differences, metric)
        return {
            "summary": summary,
            "differences": judged,
            "verdict": statistics.verdict(judged, reference, study.seeds),
            "winner": statistics.winner_of(summary, metric),
        }

    sets, differences = {}, []
    for study_set in study_sets:
        own = [run for run in runs if run["dataset"] == study_set.name]
        if own:
            differences.append(
                statistics.differences_in(
                    folder, own, metric, reference, len(study_set.dataset.scale)
                )
            )
            first = first_results[study_set.name]
            sets[study_set.name] = {
                **outcome(own, differences[-1]),
                **{key: first[key] for key in ("levels", "rows", "baseline", "warnings")},
                "model": "model" if len(study_sets) == 1 else f"models/{file_name(study_set.name)}",
                "tuning": {
                    name: tuning[study_set.name, name]
                    for name in names
                    if (study_set.name, name) in tuning
                },
                "data": study_set.audit
                if first["settings"]["examples"]
                else study_set.audit.without_identifiers(),
            }
    over_sets = statistics.averaged_runs(runs, len(sets)) if len(sets) > 1 else []
    average = (
        outcome(over_sets, statistics.averaged_differences(differences)) if over_sets else None
    )
    return {
        "optimize": metric,
        "reference": reference,
        "methods": names,
        "seeds": study.seeds,
        "trials": study.trials,
        "winner": (average or next(iter(sets.values())))["winner"],
        "sets": sets,
        "average": average,
        "versions": library_versions(),
    }


def _write(workspace: Workspace, results: dict[str, Any]) -> None:
    folder = workspace.draft
    for name, each in results["sets"].items():
        # The first seed's model. The seed that validates best would merely have the easiest split.
        run = next(
            run
            for run in results["runs"]
            if (run["dataset"], run["method"]) == (name, each["winner"])
        )
        for file in (DESCRIPTION, WEIGHTS):
            with staged(folder / each["model"] / file) as draft:
                shutil.copyfile(workspace.progress / run["folder"] / "model" / file, draft)
    for name, tables in study_tables(results).items():
        prefix = f"{file_name(name)}-" if len(results["sets"]) > 1 else ""
        for kind, table in tables.items():
            for suffix, render in FORMATS.items():
                write_text(folder / "tables" / f"{prefix}{kind}.{suffix}", render(table))
    write_json(folder / STUDY, results)  # Last, since it marks the study as finished.
