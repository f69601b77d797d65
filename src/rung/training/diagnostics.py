"""What the report needs from a network, computed once on a capped sample of held-out rows."""

from typing import Any

import numpy as np

from rung.data.dataset import Dataset
from rung.decisions.decider import Decisions
from rung.decisions.rules import expected_index
from rung.inputs.base import run_over
from rung.metrics import unimodal_share
from rung.metrics._confusion import Array
from rung.metrics._diagnostics import mean_distributions, reliability
from rung.training.train import Trained

_SAMPLE = 500
_COMPONENTS = 24
_MISTAKES = 8


def diagnose(
    dataset: Dataset, trained: Trained, rows: Array, raw: Array, decided: Decisions, explain: bool
) -> dict[str, Any]:
    true = dataset.labels[rows]
    sample = np.random.default_rng(0).permutation(rows)[:_SAMPLE]
    member = trained.network.each_member()[0]
    found = {
        "distributions": mean_distributions(true, decided.probs),
        "raw_distributions": mean_distributions(true, raw),
        "reliability": {
            "before": reliability(true, raw),
            "after": reliability(true, decided.probs),
        },
        "one_peak": {"before": unimodal_share(raw), "after": unimodal_share(decided.probs)},
        "features": _reduced(
            run_over(
                member, trained.feed, sample, lambda *each: member.encoder(*each)[:, 0]
            ).numpy()
        ),
        "feature_labels": dataset.labels[sample],
    }
    contradictions = member.head.contradicts(run_over(member, trained.feed, sample))
    if contradictions is not None:
        found["rank_inconsistent"] = float(contradictions.float().mean())
    if explain:
        found |= trained.source.explain(
            trained.network, dataset.inputs.iloc[sample], dataset.labels[sample]
        )
    if trained.description.settings.examples:
        found["mistakes"] = _mistakes(dataset, trained, rows, decided, explain)
    return found


def _reduced(features: Array) -> Array:
    """Principal components, which are all that t-SNE needs and far smaller to store."""
    centred = (features - features.mean(0)).astype(np.float64)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    scores = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :_COMPONENTS]
    return np.asarray((scores / max(scores.std(), 1e-12)).round(3))


def _mistakes(
    dataset: Dataset, trained: Trained, rows: Array, decided: Decisions, explain: bool
) -> list[dict[str, Any]]:
    true = dataset.labels[rows]
    errors = np.abs(decided.grades - true)
    worst = np.lexsort((-np.abs(expected_index(decided.probs) - true), -errors))[:_MISTAKES]
    mistakes = []
    for place in worst[errors[worst] > 0]:
        inputs = dataset.inputs.iloc[rows[place]]
        mistakes.append(
            {
                "id": f"{dataset.ids.name} {dataset.ids[rows[place]]}",
                "truth": true[place],
                "prediction": decided.grades[place],
                "probability_of_truth": decided.probs[place, true[place]],
                **trained.source.example(inputs),
                **(trained.source.explain_example(trained.network, inputs) if explain else {}),
            }
        )
    return mistakes
