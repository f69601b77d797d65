"""What the report needs from a model, computed once on a capped sample of held-out rows."""

from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._predictor import Predictor
from rung.data.dataset import Dataset
from rung.evaluation.diagnostics import mean_distributions, reliability, remaining_error
from rung.inputs.base import ArrayFeed
from rung.inputs.encoding import mean_of_views
from rung.metrics import rps, unimodal_share
from rung.runs.effects import effects
from rung.runs.examples import doubtful_examples
from rung.runs.scoring import Scored
from rung.runs.suspects import Suspects

_SAMPLE = 500
_COMPONENTS = 24
_EFFECT_ROWS = 60
_MOST_EXPLAINED_COLUMNS = 200
_SHUFFLED_CELLS, _FEWEST_SHUFFLED_ROWS = 4000, 100


def diagnose(dataset: Dataset, scored: Scored, suspects: Suspects, explain: bool) -> dict[str, Any]:
    (rows, raw, decided, *_), trained = scored.main, scored.witness
    true, feed, blend = dataset.labels[rows], trained.task.whole_feed, trained.blend
    sample = np.random.default_rng(0).permutation(scored.witness_rows)[:_SAMPLE]
    weights = None if dataset.weights is None else dataset.weights[rows]
    shows_frozen = trained.featuriser.frozen and trained.description.settings.learner
    diagnostics = {
        "distributions": mean_distributions(true, decided.probs),
        "raw_distributions": mean_distributions(true, raw),
        "reliability": {
            "before": reliability(true, raw),
            "after": reliability(true, decided.probs),
        },
        "one_peak": {"before": unimodal_share(raw), "after": unimodal_share(decided.probs)},
        "remaining_error": remaining_error(true, decided.grades, decided.probs, weights),
        "features": _reduced(
            feed.map(mean_of_views if shows_frozen else blend.representation, sample)
        ),
        "feature_labels": dataset.labels[sample],
    }
    if blend.contradicts(*feed.take(sample[:1])) is not None:
        contradictions = feed.map(lambda *arrays: np.asarray(blend.contradicts(*arrays)), sample)
        diagnostics["rank_inconsistent"] = float(contradictions.mean())
    places = trained.featuriser.preprocessing.column_places()
    if explain and 0 < len(places) <= _MOST_EXPLAINED_COLUMNS:
        few = sample[: max(_FEWEST_SHUFFLED_ROWS, _SHUFFLED_CELLS // len(places))]
        diagnostics["importance"] = _importance(blend, feed.take(few), dataset.labels[few], places)
        ranked = sorted(places, key=lambda name: -diagnostics["importance"][name])
        diagnostics["effects"] = effects(trained.dataset, trained.top, few[:_EFFECT_ROWS], ranked)
    if trained.description.settings.examples:
        diagnostics["mistakes"] = doubtful_examples(dataset, trained, suspects, explain)
    return diagnostics


def _importance(
    predictor: Predictor,
    arrays: tuple[Array, ...],
    labels: Array,
    places: dict[str, tuple[int, slice]],
) -> dict[str, float]:
    """Permutation importance: how much worse predictions get when a column is shuffled."""
    rows = np.arange(len(labels))
    shuffle = np.random.default_rng(0).permutation(rows)

    def error_without(which: int, place: slice) -> float:
        shuffled = [array.copy() for array in arrays]
        shuffled[which][:, place] = arrays[which][shuffle, place]
        return rps(labels, predictor.over(ArrayFeed(*shuffled), rows))

    base = error_without(0, slice(0))
    return {name: error_without(*place) - base for name, place in places.items()}


def _reduced(features: Array) -> Array:
    """Principal components, which are all that t-SNE needs and far smaller to store."""
    centred = (features - features.mean(0)).astype(np.float64)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    scores = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :_COMPONENTS]
    return np.asarray((scores / max(scores.std(), 1e-12)).round(3))
