"""Tuning with Optuna. A trial is scored on the validation rows of every seed's split.

The Optuna studies live in memory, and only each fit's score is stored. Resuming replays the same
seeded sampler over those scores, so no trial is lost, repeated or left running.
"""

from typing import Any

import numpy as np
import optuna

from rung._core.range import Range
from rung._core.workers import Runner
from rung._settings import StudySettings
from rung.metrics.confusion import as_loss
from rung.study.contenders import Contender
from rung.study.jobs import Job, JobMaker
from rung.study.workers import run_jobs

# Trials drawn before any of them is scored. Fixed, so the draws do not depend on the workers.
_BATCH = 4


def _distribution(span: Range, is_whole: bool) -> Any:
    if is_whole:
        return optuna.distributions.IntDistribution(round(span.low), round(span.high), span.log)
    return optuna.distributions.FloatDistribution(*span)


class _Search:
    def __init__(self, maker: JobMaker, contender: Contender, study: StudySettings) -> None:
        self.maker, self.contender, self.study = maker, contender, study
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_BATCH, constant_liar=True)
        self.optuna = optuna.create_study(sampler=sampler)
        self.space = {
            name: _distribution(span, name in contender.whole_numbers)
            for name, span in contender.space.items()
        }
        # The defaults are the first trial, so tuning has to beat them.
        start = contender.start
        self.optuna.enqueue_trial(
            {
                name: type(span.low)(np.clip(start[name], span.low, span.high))
                for name, span in self.space.items()
                if start.get(name) is not None
            }
        )
        self.asked: list[tuple[optuna.Trial, list[Job]]] = []
        self.history: list[dict[str, Any]] = []

    def ask(self, count: int) -> list[Job]:
        trials = [self.optuna.ask(dict(self.space)) for _ in range(count)]
        self.asked = [
            (trial, [self._job(trial.params, seed) for seed in range(self.study.seeds)])
            for trial in trials
        ]
        return [job for _, jobs in self.asked for job in jobs]

    def _job(self, values: dict[str, float], seed: int) -> Job:
        plan = self.contender.with_values(values, seed)
        # The last epoch, since the best of many would reward a trial for being noisy.
        short = plan.changed(
            epochs=self.study.trial_epochs or plan.settings.epochs,
            keep="last",
            patience=0,
            logger=None,
        )
        return self.maker.job(self.contender.name, short, is_trial=True)

    def tell(self, failures: dict[str, str]) -> None:
        metric = self.contender.plan.deciding.optimize
        for trial, jobs in self.asked:
            scores = [(job.result() or {"valid": {}})["valid"].get(metric) for job in jobs]
            score = None if None in scores else float(np.mean(scores))
            self.optuna.tell(trial, as_loss(metric, score))
            error = next(
                (failures[job.folder.name] for job in jobs if job.folder.name in failures), None
            )
            self.history.append({"values": trial.params, "score": score, "error": error})

    def result(self) -> dict[str, Any]:
        metric = self.contender.plan.deciding.optimize
        best = min(self.history, key=lambda trial: as_loss(metric, trial["score"]))
        return {"best": best["values"], "trials": self.history}


def tune(
    makers: list[JobMaker], study: StudySettings, runner: Runner
) -> dict[tuple[str, str], dict[str, Any]]:
    """The best values and all trials, by data set and method."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        searches = {
            (maker.study_set.name, contender.name): _Search(maker, contender, study)
            for maker in makers
            for contender in maker.study_set.contenders
            if contender.space
        }
        for done in range(0, study.trials, _BATCH):
            count = min(_BATCH, study.trials - done)
            jobs = [job for search in searches.values() for job in search.ask(count)]
            failures = run_jobs(
                runner, jobs, f"Trials {done + 1} to {done + count} of {study.trials}"
            )
            for search in searches.values():
                search.tell(failures)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {key: search.result() for key, search in searches.items()}
