"""Levels as uneven as those of a screening population."""

from typing import get_args

import numpy as np
import pytest
import torch
from support import every_method, expects, picture, quick_fit, reviews, save, uneven

import rung
from rung._settings import Metric
from rung.learners.registry import LEARNERS
from rung.metrics.confusion import as_loss

TRAIN, TEST = uneven(4000, 0), uneven(30_000, 1)
SHORT = {"test": TEST, "epochs": 10, "batch_size": 128}
BEST_AMAE = 0.58  # That of the true probabilities, to two places.


@pytest.mark.parametrize("method", ["corn", pytest.param("lp", marks=pytest.mark.slow)])
@expects("highly imbalanced", "too flat for it")
def test_each_metric_is_about_best_when_it_is_optimised(method):
    scores = {
        metric: quick_fit(TRAIN, method=method, optimize=metric, **SHORT).results["test"]
        for metric in get_args(Metric)
    }
    for metric, own in scores.items():
        best = min(as_loss(metric, each[metric]) for each in scores.values())
        slack = {"mmae": 0.15, "accuracy": 0.01, "off_by_one": 0.01}.get(metric, 0.03)
        assert as_loss(metric, own[metric]) <= best + slack, metric


@pytest.mark.parametrize("method", every_method())
@expects("highly imbalanced")
def test_no_method_collapses_under_a_balanced_rule(method):
    results = quick_fit(TRAIN, method=method, optimize="amae", **SHORT).results
    assert results["test"]["amae"] < BEST_AMAE + 0.13
    assert results["evaluation"]["grades"][0]["recall"] > 0.5


@expects("Most rows have the level", "highly imbalanced")
def test_a_balanced_rule_without_calibration_holds_or_warns():
    plain, flat = (
        quick_fit(TRAIN, method=method, optimize="amae", calibrate=False, **SHORT).results
        for method in ("corn", "lp")
    )
    assert plain["evaluation"]["grades"][0]["recall"] > 0.5
    assert ["--no-calibrate" in " ".join(each["warnings"]) for each in (plain, flat)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "learner",
    [
        None,
        *(
            name
            for name, kind in LEARNERS.items()
            if kind.reads_matrix and not kind.needs_base_models
        ),
    ],
)
@expects("highly imbalanced")
def test_no_learner_collapses_under_a_balanced_rule(learner):
    results = rung.fit(
        TRAIN[:2900], "grade", learner=learner, test=TEST[:10_000], optimize="amae", quiet=True
    ).results
    assert results["test"]["amae"] < BEST_AMAE + 0.13
    assert results["evaluation"]["grades"][0]["recall"] > 0.4


@pytest.mark.parametrize("kind", ["image", "text"])
@expects("highly imbalanced", "of duplicate")
def test_frozen_features_keep_the_frequent_level(kind, vit, bert, tmp_path):
    if kind == "image":
        for level, count in enumerate([150, 12, 6]):
            for row in range(count):
                save(picture(level, 1000 * level + row, 32), tmp_path / f"{level}/{row}.png")
        data = tmp_path
    else:
        frame = reviews(900)
        data = frame[frame.groupby("stars").cumcount() < frame["stars"].map({1: 250, 2: 20, 3: 8})]
    encoder = vit if kind == "image" else bert
    results = rung.fit(data, encoder=encoder, method="lp", optimize="amae").results
    assert results["evaluation"]["grades"][0]["recall"] > 0.5


@pytest.mark.parametrize("method", rung.methods.names())
def test_every_head_starts_near_the_frequencies(method):
    head = rung.methods.create(method, 3, 5)
    head.start_from(torch.tensor([700, 100, 50, 20, 10]))
    probs = head.probs(head(torch.zeros(3))).detach().numpy()
    assert probs[0] > 0.45
    assert np.argmin(probs) == 4


@expects("highly imbalanced", "is undefined")
def test_the_papers_protocol_starts_a_softmax_head_as_pytorch_does():
    idle = {"method": "ce", "lr": 1e-9, "epochs": 1, "calibrate": False}
    usual, papers = (quick_fit(TRAIN, rule=rule, **idle) for rule in ("median", "mode"))
    assert usual.predict_proba(TRAIN)[:, 0].mean() > 0.6 > papers.predict_proba(TRAIN)[:, 0].mean()
