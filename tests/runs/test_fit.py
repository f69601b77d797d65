import numpy as np
import pandas as pd
import pytest
import torch
from support import WORDS, every_method, expects, quick_fit, real, table

import rung
from rung import methods

NAMES = methods.names()


@pytest.mark.parametrize("method", NAMES)
def test_every_method_learns_with_tabm(method):
    results = rung.fit(
        table(), "grade", method=method, folds=1, epochs=12, batch_size=32, hidden=[32], quiet=True
    ).results
    assert results["test"]["mae"] < 0.5 * results["baseline"]["metrics"]["mae"]


@pytest.mark.parametrize("method", every_method())
@expects("of duplicate")
def test_every_method_learns_cement(method):
    results = rung.fit(
        real("tables/cement/cement_strength.csv"),
        "response",
        method=method,
        folds=1,
        epochs=12,
        quiet=True,
    ).results
    assert results["test"]["mae"] < 0.6 * results["baseline"]["metrics"]["mae"]


@expects("is undefined")
def test_a_seed_repeats_a_run_and_leaves_the_callers_state():
    state = torch.get_rng_state()
    first, again, other = (quick_fit(seed=seed).predict_proba(table()) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


@expects("Intervals rest on too few")
def test_test_rows_never_reach_the_model():
    shifted = table(50, seed=1).assign(size=lambda frame: frame["size"] * 1000, colour="mauve")
    first, second = (
        quick_fit(test=test, coverage=0.8).predict_table(table())
        for test in (table(50, seed=2), shifted)
    )
    pd.testing.assert_frame_equal(first, second)


def test_the_best_epoch_is_kept_and_patience_stops():
    results = quick_fit(epochs=200, patience=3, calibrate=False).results
    errors = [line["valid_mae"] for line in results["history"]]
    assert len(errors) == results["best_epoch"] + 3
    assert results["valid"]["mae"] == errors[results["best_epoch"] - 1] == min(errors)


def test_a_nan_loss_stops_with_advice_and_leaves_nothing(tmp_path):
    with pytest.raises(rung.RungError, match="Lower --lr"):
        quick_fit(lr=1e30, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("metric", "rule"),
    [("accuracy", "mode"), ("rmse", "mean"), ("amae", "balanced-median"), ("qwk", "thresholds")],
)
def test_optimize_picks_the_rule_and_the_epoch(metric, rule):
    results = quick_fit(optimize=metric).results
    assert results["rule"] == rule
    assert f"valid_{metric}" in results["history"][0]


@pytest.mark.parametrize("balance", ["weights", "sampling"])
@expects("highly imbalanced", "is undefined")
def test_balancing_does_not_bend_the_probabilities(balance):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(
        {"x": rng.normal(size=1500), "grade": rng.choice(WORDS, 1500, p=[0.8, 0.15, 0.05])}
    )
    model = quick_fit(noise, balance=balance, calibrate=False, keep="last")
    np.testing.assert_allclose(model.predict_proba(noise).mean(0), [0.8, 0.15, 0.05], atol=0.05)


@expects("is undefined")
def test_intervals_hold_the_prediction_and_too_few_rows_are_announced():
    model, new = quick_fit(table(3000), coverage=0.95, epochs=1), table(3000, seed=1)
    ranks = model.predict_table(new)[["lower", "prediction", "upper"]].map(WORDS.index)
    assert (ranks.diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert model.evaluate(new)["metrics"]["coverage"] > 0.92
    with pytest.warns(rung.RungWarning, match="Too few rows"):
        quick_fit(table(40), coverage=0.9)


def test_mixed_precision_trains():
    assert quick_fit(precision="bf16-mixed", epochs=15).results["test"]["mae"] < 0.4


def test_flags_beat_the_config_which_beats_the_preset(tmp_path):
    (tmp_path / "c.toml").write_text("epochs = 3\nbatch-size = 50\n")
    settings = rung.fit(
        table(), "grade", preset="corn-paper", config=tmp_path / "c.toml", method="ce", epochs=1
    ).settings
    assert [settings[key] for key in ("epochs", "batch_size", "hidden", "rule")] == [
        1,
        50,
        [300, 200],
        "mode",
    ]


def test_a_config_refines_the_default_method_and_refuses_a_typo(tmp_path):
    (tmp_path / "c.toml").write_text("[per_method.corn]\nlr = 0.02\n")
    assert quick_fit(config=tmp_path / "c.toml").settings["lr"] == 0.02
    (tmp_path / "c.toml").write_text("[per_method.corn]\nepoch = 2\n")
    with pytest.raises(rung.RungError, match="Did you mean 'epochs'"):
        quick_fit(config=tmp_path / "c.toml")


@pytest.mark.parametrize(("logger", "file"), [("csv", "metrics.csv"), ("tensorboard", "events.*")])
def test_lightning_loggers(logger, file, tmp_path, no_report):
    quick_fit(logger=logger, out=tmp_path / "run")
    assert len(list((tmp_path / "run/logs").rglob(file))) == 1


def test_a_result_is_replaced_only_when_asked(tmp_path, no_report):
    quick_fit(out=tmp_path / "run")
    with pytest.raises(rung.RungError, match="already holds a result"):
        quick_fit(out=tmp_path / "run")
    quick_fit(out=tmp_path / "run", overwrite=True, method="ce")
    assert rung.load(tmp_path / "run").settings["method"] == "ce"
    with pytest.raises(rung.RungError, match="is not Rung's"):
        quick_fit(out=tmp_path, overwrite=True)


@pytest.mark.parametrize("part", ["rung.report.write", "rung.runs.diagnostics.diagnose"])
def test_a_failure_after_training_never_costs_the_model(part, tmp_path, monkeypatch):
    monkeypatch.setattr(part, lambda *arguments, **keywords: 1 / 0)
    monkeypatch.delenv("RUNG_DEBUG")
    with pytest.warns(rung.RungWarning, match="saved, but"):
        quick_fit(out=tmp_path / "run")
    assert rung.load(tmp_path / "run").levels == WORDS


def test_costs_beat_a_presets_rule():
    assert quick_fit(preset="corn-talk", costs="0,1,2;1,0,1;9,1,0").results["rule"] == "cost"


def test_an_option_newer_than_a_run_is_recorded_only_where_it_is_set():
    assert quick_fit(method="exp-mse").settings["option"] == {"lam": 0.05, "power": 2.0}
    assert quick_fit(method="exp-mse", option={"normalize": True}).settings["option"]["normalize"]
