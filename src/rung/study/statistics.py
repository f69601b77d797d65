"""From finished runs to means, paired differences and a verdict in plain words."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from rung._core.errors import counted, listing
from rung.data.observations import Observations
from rung.evaluation.comparison import Difference, averaged, paired_differences
from rung.metrics.confusion import as_loss

Run = dict[str, Any]
_PARTS = ("test", "valid", "plain", "matched")
_ERROR_RATE = 0.05


def summarise(runs: list[Run]) -> dict[str, Any]:
    """For each method and part of its results, every metric's mean and deviation over seeds."""
    summary = {}
    for method in dict.fromkeys(run["method"] for run in runs):
        own = [run for run in runs if run["method"] == method]
        parts = {
            part: {name: _spread([run[part][name] for run in own]) for name in own[0][part]}
            for part in _PARTS
        }
        summary[method] = {"seeds": len(own), **parts}
    return summary


def _spread(values: list[float | None]) -> dict[str, float]:
    numbers = np.array(values, dtype=float)
    return {
        "mean": float(numbers.mean()),
        "sd": float(numbers.std(ddof=1)) if len(values) > 1 else np.nan,
    }


def averaged_runs(runs: list[Run], sets: int) -> list[Run]:
    """One run per method and seed, whose metrics are means over all data sets."""
    grouped: dict[tuple[str, int], list[Run]] = {}
    for run in runs:
        grouped.setdefault((run["method"], run["seed"]), []).append(run)

    def mean(own: list[Run], part: str) -> dict[str, float]:
        shared = [name for name in own[0][part] if all(name in run[part] for run in own)]
        return {name: _spread([run[part][name] for run in own])["mean"] for name in shared}

    return [
        {"method": method, "seed": seed, **{part: mean(own, part) for part in _PARTS}}
        for (method, seed), own in grouped.items()
        if len(own) == sets
    ]


def winner_of(summary: dict[str, Any], metric: str) -> str:
    """The best method on validation rows, among those that finished the most seeds."""
    return min(
        summary,
        key=lambda name: (
            -summary[name]["seeds"],
            as_loss(metric, summary[name]["valid"][metric]["mean"]),
        ),
    )


def differences_in(
    folder: Path, runs: list[Run], metric: str, reference: str, count: int
) -> dict[str, Difference]:
    predictions: dict[str, dict[int, Any]] = {reference: {}}
    for run in runs:
        with np.load(folder / run["folder"] / "grades.npz") as stored:
            predictions.setdefault(run["method"], {})[run["seed"]] = stored["own"]
            observations = Observations.of(
                stored["true"], count, stored.get("weights"), stored.get("groups")
            )
    return paired_differences(metric, observations, predictions, reference)


def averaged_differences(per_set: list[dict[str, Difference]]) -> dict[str, Difference]:
    shared = [name for name in per_set[0] if all(name in each for each in per_set)]
    return {name: averaged([each[name] for each in per_set]) for name in shared}


def judged(differences: dict[str, Difference], metric: str) -> dict[str, dict[str, Any]]:
    """Intervals that hold all together 95 times in 100, by Bonferroni's correction."""
    result = {}
    for name, (mean, row_variance, seed_variance, seeds, draws, reason) in differences.items():
        variance = row_variance + seed_variance
        # Welch and Satterthwaite's degrees of freedom.
        doubt = seed_variance**2 / max(seeds - 1, 1) + row_variance**2 / draws
        freedom = variance**2 / doubt if doubt > 1e-36 else np.inf
        margin = float(stats.t.isf(_ERROR_RATE / 2 / len(differences), freedom)) * variance**0.5
        margin = np.nan if reason else margin
        finding = "better" if as_loss(metric, mean) < 0 else "worse"
        result[name] = {
            "difference": mean,
            "interval": [mean - margin, mean + margin],
            "finding": finding if abs(mean) > margin else "unclear",
            "interval_left_out": reason or None,
        }
    return result


def verdict(differences: dict[str, dict[str, Any]], reference: str, seeds: int) -> str:
    if not differences:
        return "There is no second method to compare with."
    named = {
        finding: [name for name, each in differences.items() if each["finding"] == finding]
        for finding in ("better", "worse", "unclear")
    }
    # One seed compares two trained models, which says little about their methods.
    how = "Clearly" if seeds > 1 else "In this one run,"
    sentences = [
        f"{how} {finding} than {reference}: {listing(named[finding], 20)}."
        for finding in ("better", "worse")
        if named[finding]
    ]
    if named["unclear"]:
        are_all_of_several = not sentences and len(differences) > 1
        others = "any other method" if are_all_of_several else listing(named["unclear"], 20)
        sentences.append(f"The data cannot tell {others} apart from {reference}.")
    for reason in {each["interval_left_out"] for each in differences.values()} - {None}:
        sentences.append(f"There are no intervals, since {reason}.")
    if seeds <= 2:
        luck = "not counted" if seeds == 1 else "hardly known, which can make an interval very wide"
        sentences.append(
            f"With {counted(seeds, 'seed')}, the luck of training is {luck}. Raise --seeds."
        )
    return " ".join(sentences)
