"""How often Rung's 95% intervals hold the truth, and how often a study sees what is not there.

    python benchmarks/coverage.py intervals [REPEATS]
    python benchmarks/coverage.py verdicts [REPEATS [METRIC ...]]

Both simulate graders whose true confusion matrix is known, so they need no data.
"""

import sys
from collections import defaultdict

import numpy as np
from common import show
from scipy.stats import norm

from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.comparison import paired_differences
from rung.evaluation.scores import evaluation
from rung.metrics.confusion import GRADE_METRICS, reduce
from rung.study.statistics import judged

REPEATS = int(sys.argv[2]) if sys.argv[2:] else 1000
IDRID = np.array([34, 5, 32, 19, 13])
# Rows per level, and the number of groups. A group shares part of its rows' error.
SHAPES = {
    "IDRiD's 103": (IDRID, None),
    "2,060 rows": (20 * IDRID, None),
    "206 rows in 40 groups": (2 * IDRID, 40),
    "206 rows in 12 groups": (2 * IDRID, 12),
    "12 levels, 69 rows": (np.array([8, 1, 2, 3, 6, 11, 14, 10, 7, 4, 2, 1]), None),
}
SHARED = 0.3


def grader(generator, count):
    """The mean score of each true level, and the noise: from nearly perfect to poor."""
    middle = (count - 1) / 2
    centres = middle + (np.arange(count) - middle) * generator.uniform(0.6, 1)
    return centres + generator.normal(0, 0.1, count), generator.uniform(0.4, 1.2) * count / 5


def noise(generator, rows, groups):
    own = generator.normal(size=rows)
    if groups is None:
        return own
    return (1 - SHARED) ** 0.5 * own + SHARED**0.5 * generator.normal(size=groups.max() + 1)[groups]


def graded(scores, count):
    return scores.round().clip(0, count - 1).astype(int)


def rows_of(generator, counts, group_count):
    true = np.repeat(np.arange(len(counts)), counts)
    return true, group_count and generator.permutation(len(true)) % group_count


def intervals(counts, group_count):
    generator, count, hits = np.random.default_rng(1), len(counts), defaultdict(list)
    edges = np.r_[-np.inf, np.arange(count - 1) + 0.5, np.inf]
    for _ in range(REPEATS):
        (centres, spread), (true, groups) = (
            grader(generator, count),
            rows_of(generator, counts, group_count),
        )
        matrix = counts[:, None] * np.diff(norm.cdf((edges - centres[:, None]) / spread))
        predicted = graded(centres[true] + spread * noise(generator, len(true), groups), count)
        scored = evaluation(
            Scored.of_grades(Observations.of(true, count, groups=groups), predicted), range(count)
        )
        checks = [(key, reduce(key, matrix), scored["intervals"][key]) for key in GRADE_METRICS]
        for k, grade in enumerate(scored["grades"]):
            checks.append(("recall", matrix[k, k] / counts[k], grade["recall_interval"]))
        for k, cut in enumerate(scored["cuts"], 1):
            for key, side in (("sensitivity", slice(k, None)), ("specificity", slice(k))):
                checks.append(
                    (key, matrix[side, side].sum() / counts[side].sum(), cut[f"{key}_interval"])
                )
        for key, truth, (low, high) in checks:
            hits[key] += [] if np.isnan(low) else [low <= truth <= high]
    return {key: f"{np.mean(each):.1%}" if each else "left out" for key, each in hits.items()}


def false_verdicts(metric, counts, group_count, seeds):
    """Six methods are equally good. Each has errors of its own, and further ones per seed."""
    generator, count, wrong = np.random.default_rng(2), len(counts), 0
    for _ in range(REPEATS):
        (centres, spread), (true, groups) = (
            grader(generator, count),
            rows_of(generator, counts, group_count),
        )
        common = centres[true] + 0.7 * spread * noise(generator, len(true), groups)
        predictions = {}
        for name in "abcdef":
            own = common + 0.65 * spread * noise(generator, len(true), groups)
            predictions[name] = {
                seed: graded(own + 0.3 * spread * generator.normal(size=len(true)), count)
                for seed in range(seeds)
            }
        observations = Observations.of(true, count, groups=groups)
        found = judged(paired_differences(metric, observations, predictions, "a"), metric)
        wrong += any(each["finding"] != "unclear" for each in found.values())
    return f"{wrong / REPEATS:.1%}"


if sys.argv[1] == "intervals":
    columns = [intervals(*shape) for shape in SHAPES.values()]
    show(["", *SHAPES], [[key, *(each[key] for each in columns)] for key in columns[0]])
else:
    STUDIES = {
        "IDRiD's 103, 1 seed": (IDRID, None, 1),
        "IDRiD's 103, 3 seeds": (IDRID, None, 3),
        "1,030 rows": (10 * IDRID, None, 1),
        "12 groups": (2 * IDRID, 12, 1),
        "5 groups": (2 * IDRID, 5, 1),
    }
    show(
        ["", *STUDIES],
        [
            [metric, *(false_verdicts(metric, *study) for study in STUDIES.values())]
            for metric in sys.argv[3:] or ("mae", "amae", "mmae", "qwk")
        ],
    )
