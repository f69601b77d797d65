"""The learner that fine-tunes the encoder under its detectors."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import assert_exports, expects, spotted_frame

import rung
from rung.encoders.augmentation import gentle_augmentation
from rung.encoders.devices import torch_threads
from rung.learners.neural import tuned_training

SHORT = {"tuning_epochs": 2, "tuning_rate": 0.003, "passes": 25}


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    return spotted_frame(folder, 60), spotted_frame(folder, 12, 500)


@pytest.fixture(scope="module")
def fit(spots, vit):
    def fitted(data=spots[0], option=(), **settings):
        settings = {"learner": "patches,tuned", "encoder": vit, "test_share": 0, **settings}
        return rung.fit(data, "grade", option=SHORT | dict(option), quiet=True, **settings)

    return fitted


@pytest.fixture(scope="module")
def model(fit):
    return fit(augment="flips")


def folds_of(model):
    return list(model._parts.predictor.inner.members["tuned"].module)


def tuned_weights(model):
    return torch.cat([each.flatten() for each in folds_of(model)[0].encoder.parameters()])


def test_the_encoder_learns_and_the_frozen_one_stays(model, vit):
    from transformers import AutoModel

    published = AutoModel.from_pretrained(vit).state_dict()
    frozen = model._parts.predictor.encoder.module.network.state_dict()
    assert all(torch.equal(published[name], frozen[name]) for name in published)
    first, second = (fold.encoder.network.state_dict() for fold in folds_of(model))
    for name in published:
        assert torch.equal(first[name], published[name]) == name.startswith("embeddings")
    assert not torch.equal(first["layernorm.weight"], second["layernorm.weight"])
    assert model.results["learners"]["tuned"]["valid"]["mae"] < 0.35
    assert model.results["learners"]["tuned"]["weight"] > 0


def test_it_is_saved_whole(model, spots, tmp_path, monkeypatch):
    probs = model.predict_proba(spots[1])
    model.save(tmp_path / "m")
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "empty"))
    np.testing.assert_allclose(rung.load(tmp_path / "m").predict_proba(spots[1]), probs, atol=1e-6)


@pytest.mark.slow
def test_it_is_exported_whole(model, spots, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "empty"))
    assert_exports(model, spots[1]["image"].tolist(), tmp_path)


def test_an_encoder_that_gets_no_weight_is_not_kept(fit, model, spots, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.learners.blend.best_weights", lambda *_: np.array([1.0, 0.0]))
    idle = fit(out=tmp_path / "run")
    assert "Fine-tuning did not help" in (tmp_path / "run/report.html").read_text()
    model.save(tmp_path / "whole")
    sizes = [
        sum(x.stat().st_size for x in (tmp_path / m).iterdir()) for m in ("run/model", "whole")
    ]
    assert sizes[0] < 0.6 * sizes[1]
    probs = idle.predict_proba(spots[1])
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "empty"))
    np.testing.assert_allclose(
        rung.load(tmp_path / "run").predict_proba(spots[1]), probs, atol=1e-6
    )
    assert_exports(idle, spots[1]["image"].tolist(), tmp_path)


def test_each_option_counts_and_the_cores_do_not(model, fit):
    usual = tuned_weights(model)
    with torch_threads(2):
        np.testing.assert_allclose(tuned_weights(fit(augment="flips")), usual, atol=2e-4)
    for other in (
        fit(augment="flips", option={"tuning_epochs": 1}),
        fit(augment="flips", option={"tuning_rate": 0.001}),
        fit(augment="flips", method="corn"),
        fit(augment="none"),
    ):
        assert (tuned_weights(other) - usual).abs().max() > 1e-3


def test_each_row_is_validated_by_a_fold_that_never_saw_its_group(fit, spots, monkeypatch):
    seen = {}
    step = tuned_training._Trainer.step

    def recording(trainer, rows, *others):
        seen.setdefault(trainer, set()).update(rows // 4)
        step(trainer, rows, *others)

    monkeypatch.setattr(tuned_training._Trainer, "step", recording)
    fit(spots[0].assign(patient=np.arange(60) // 4), group="patient")
    assert sorted(row for trainer in seen for row in trainer.held) == list(range(60))
    for trainer, groups in seen.items():
        assert groups == set(range(15)) - set(trainer.held // 4)


def test_a_validation_set_gets_one_fold(fit, spots):
    assert len(folds_of(fit(valid=spots[1]))) == 1


def test_it_resumes_from_its_last_epoch(model, fit, tmp_path, monkeypatch, no_report):
    epochs = []
    batches = tuned_training._Trainer.batches

    def stopping_once(trainer, epoch, steps):
        epochs.append(epoch)
        if epochs == [0, 0, 1]:
            raise KeyboardInterrupt
        return batches(trainer, epoch, steps)

    monkeypatch.setattr(tuned_training._Trainer, "batches", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        fit(augment="flips", out=tmp_path / "run")
    resumed = fit(augment="flips", out=tmp_path / "run", resume=True)
    assert epochs == [0, 0, 1, 1, 1]
    np.testing.assert_array_equal(tuned_weights(resumed), tuned_weights(model))
    assert not (tmp_path / "run/.work").exists()


def test_what_it_cannot_do_is_refused(fit, table_csv):
    with pytest.raises(rung.RungError, match="needs patches beside it"):
        fit(learner="ridge,tuned")
    with pytest.raises(rung.RungError, match="Pass --learner patches,tuned,"):
        fit(learner=None, option={"tuning_epochs": 1})
    with pytest.raises(rung.RungError, match="for images alone"):
        rung.fit(table_csv, "grade", learner="tuned")
    with pytest.raises(rung.RungError, match=r"DINOv2 or ViT.*--tune full"):
        fit(encoder="test_resnet", pretrained=False)


@pytest.mark.parametrize(("mirrors", "upends"), [(False, False), (True, False), (True, True)])
def test_augmentation_flips_only_as_allowed_and_keeps_black(mirrors, upends):
    pixels = torch.zeros(40, 3, 32, 32)
    pixels[..., 4:12, 4:12] = 0.8
    draws = torch.rand(40, 8, generator=torch.Generator().manual_seed(0))
    changed = gentle_augmentation(pixels, draws, mirrors, upends)
    assert bool(changed[..., 16:].any()) == mirrors
    assert bool(changed[..., 16:, :].any()) == upends
    assert changed.amax((1, 2, 3)).std() > 0.03


def test_the_test_rows_of_a_fit_get_what_predict_gives_them(fit, spots):
    model = fit(test=spots[1])
    assert model.evaluate(spots[1])["metrics"]["nll"] == pytest.approx(
        model.results["test"]["nll"], abs=1e-3
    )


def test_it_serves_several_targets_with_weights_and_intervals(spots, vit, tmp_path):
    frame = spots[0].assign(ill=np.sign(spots[0]["grade"]), w=1 + np.arange(60) % 2)
    frame.loc[::9, "ill"] = np.nan
    settings = {"targets": "grade,ill", "weights": "w", "coverage": 0.6, "option": SHORT}
    with expects("Intervals rest on too few", "highly imbalanced", "is undefined"):
        model = rung.fit(frame, learner="patches,tuned", encoder=vit, quiet=True, **settings)
    model.save(tmp_path / "m")
    table = rung.load(tmp_path / "m").predict_table(spots[1])
    pd.testing.assert_frame_equal(table, model.predict_table(spots[1]))
    assert (table["grade_prediction"] == spots[1]["grade"]).mean() > 0.6


def test_few_rows_get_a_lower_rate(fit):
    by_default = fit(option={"tuning_rate": None})
    stated = fit(option={"tuning_rate": 8e-5 * 30 / 880})
    np.testing.assert_allclose(tuned_weights(by_default), tuned_weights(stated), atol=4e-6)
    assert (tuned_weights(fit(option={"tuning_rate": 8e-5})) - tuned_weights(stated)).max() > 4e-5


@expects("undefined")
def test_best_says_so_if_a_flag_drops_the_fine_tuning(spots, vit, capsys):
    rung.fit(spots[0], "grade", encoder=vit, effort="best", epochs=1)
    assert "--option tuning_epochs" in capsys.readouterr().err
