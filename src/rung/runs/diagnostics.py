"""What the report needs from a model, computed once on a capped sample of held-out rows."""

from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import warn_of_crash
from rung._core.jsonable import jsonable
from rung._disk.files import RESULTS_FORMAT
from rung._predictor import Predictor
from rung.data.observations import Observations
from rung.decisions.scored import Scored
from rung.evaluation.as_given import as_given
from rung.evaluation.diagnostics import mean_distributions, reliability, remaining_error
from rung.evaluation.scores import probability_metrics
from rung.inputs.base import ArrayFeed
from rung.inputs.encoding import mean_of_views
from rung.runs.effects import effects
from rung.runs.examples import doubtful_examples
from rung.runs.scoring import ScoredSplits
from rung.runs.suspects import find_suspects

_SAMPLE = 500
_COMPONENTS = 24
_EFFECT_ROWS = 60
_MOST_EXPLAINED_COLUMNS = 200
_SHUFFLED_CELLS, _FEWEST_SHUFFLED_ROWS = 4000, 100


def diagnostics_of(scored: ScoredSplits, explain: bool) -> dict[str, Any]:
    """What `diagnostics.json` holds."""
    by_target = {}
    for place, name in enumerate(scored.witness.spec.names):
        try:
            found = diagnose(scored, place, explain)
        except Exception as error:  # No failure here may cost the trained model.
            warn_of_crash(f"The model is saved, but its diagnostics failed: {error!r}", error)
            found = {}
        by_target[name] = dict(jsonable({"format_version": RESULTS_FORMAT, **found}))
    if len(by_target) == 1:
        return by_target[name]
    return {"format_version": RESULTS_FORMAT, "targets": by_target}


def diagnose(scored: ScoredSplits, place: int, explain: bool) -> dict[str, Any]:
    """Of the target at this place."""
    witness = scored.witness
    dataset = witness.spec.datasets[place]
    trained = witness.targets[place]
    feed = trained.task.whole_feed
    blend = trained.blend
    main = scored.main.rows.by_target[place]
    raw = Scored.of_probs(main.observations, witness.parts.raw_by_target(scored.main.raw)[place])
    outputs = trained.description.settings.outputs
    if len(outputs) > 1 and (given := as_given(dataset, outputs, scored.main.rows.places)):
        raw = Scored(main.observations, given)
    raw = raw.labelled()
    final = main.labelled()
    rows = scored.witness_rows[dataset.observations.is_labelled[scored.witness_rows]]
    sample = np.random.default_rng(0).permutation(rows)[:_SAMPLE]
    shows_frozen = trained.featuriser.frozen and trained.description.settings.learner
    diagnostics = {
        "distributions": mean_distributions(final),
        "raw_distributions": mean_distributions(raw),
        "reliability": {"before": reliability(raw), "after": reliability(final)},
        "one_peak": {
            "before": probability_metrics(raw)["unimodal_share"],
            "after": probability_metrics(final)["unimodal_share"],
        },
        "remaining_error": remaining_error(final),
        "features": _reduced(
            feed.map(mean_of_views if shows_frozen else blend.representation, sample)
        ),
        "feature_labels": dataset.labels[sample],
    }
    if outputs:  # There are no features, and one probability cannot change without the others.
        del diagnostics["features"], diagnostics["feature_labels"]
        explain = explain and not outputs[1:]
    if blend.contradicts(*feed.take(sample[:1])) is not None:
        contradictions = feed.map(lambda *arrays: np.asarray(blend.contradicts(*arrays)), sample)
        diagnostics["rank_inconsistent"] = float(contradictions.mean())
    places = trained.featuriser.preprocessing.column_places()
    if explain and 0 < len(places) <= _MOST_EXPLAINED_COLUMNS:
        few = sample[: max(_FEWEST_SHUFFLED_ROWS, _SHUFFLED_CELLS // len(places))]
        diagnostics["importance"] = _importance(
            trained.adjusted or blend, feed.take(few), dataset.observations.take(few), places
        )
        ranked = sorted(places, key=lambda name: -diagnostics["importance"][name])
        diagnostics["effects"] = effects(trained.dataset, trained.top, few[:_EFFECT_ROWS], ranked)
    if trained.description.settings.examples:
        diagnostics["mistakes"] = doubtful_examples(
            dataset, trained, find_suspects(scored, place), explain
        )
    return diagnostics


def _importance(
    predictor: Predictor,
    arrays: tuple[Array, ...],
    observations: Observations,
    places: dict[str, tuple[int, slice]],
) -> dict[str, float]:
    """Permutation importance: how much worse predictions get when a column is shuffled."""
    rows = np.arange(len(observations))
    shuffle = np.random.default_rng(0).permutation(rows)

    def error_without(which: int, place: slice) -> float:
        shuffled = [array.copy() for array in arrays]
        shuffled[which][:, place] = arrays[which][shuffle, place]
        probs = predictor.over(ArrayFeed(*shuffled), rows)
        return Scored.of_probs(observations, probs).metric("rps")

    base = error_without(0, slice(0))
    return {name: error_without(*place) - base for name, place in places.items()}


def _reduced(features: Array) -> Array:
    """Principal components, which are all that t-SNE needs and far smaller to store."""
    centred = (features - features.mean(0)).astype(np.float64)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    scores = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :_COMPONENTS]
    return np.asarray((scores / max(scores.std(), 1e-12)).round(3))
