"""The learner over an image's patches, the padding that is left out, and the heat maps."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import assert_exports, encoder_of, expects, save, spotted, spotted_frame

import rung
from rung._core import progress
from rung._settings import DataSettings, FitSettings
from rung.data.loading import read_dataset
from rung.encoders import blocks
from rung.encoders.devices import torch_threads
from rung.grading.stack import image_inputs
from rung.inputs import patches
from rung.planning.resolving import Request

SIDE, PATCH = 64, 8


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    return spotted_frame(folder, 90), spotted_frame(folder, 30, 500)


@pytest.fixture(scope="module")
def fit(spots, vit):
    def fitted(learner="patches", **settings):
        settings = {"encoder": vit, "test_share": 0, "quiet": True, **settings}
        return rung.fit(spots[0], "grade", learner=learner, **settings)

    return fitted


@pytest.fixture(scope="module")
def blend(fit):
    return fit("ridge,patches")


def evidence(model, picture):
    _, heat = image_inputs(model._parts)["image"]
    square = Image.new("RGB", (SIDE, SIDE))
    square.paste(picture, (0, PATCH))
    return heat(np.array(square).transpose(2, 0, 1)[None]).patches


def test_it_learns_and_is_saved_whole(blend, spots, tmp_path):
    assert blend.results["learners"]["patches"]["valid"]["mae"] < 0.15
    assert blend.evaluate(spots[1])["metrics"]["mae"] < 0.15
    blend.save(tmp_path / "m")
    probs = blend.predict_proba(spots[1])
    np.testing.assert_array_equal(rung.load(tmp_path / "m").predict_proba(spots[1]), probs)


@expects("should get a person's review")
def test_a_rows_result_depends_neither_on_its_batch_nor_on_the_cache(blend, spots, monkeypatch):
    images = [*map(Image.open, spots[1]["image"][:3]), Image.new("RGB", (20, 64), "grey")]
    together, cached = (blend.predict_proba(images) for _ in range(2))
    monkeypatch.setenv("RUNG_CACHE_GB", "0")
    monkeypatch.setenv("RUNG_CACHE", "absent")
    alone = np.concatenate([blend.predict_proba([each]) for each in images])
    np.testing.assert_array_equal(cached, together)
    np.testing.assert_allclose(alone, together, atol=1e-5)


def test_the_test_rows_of_a_fit_get_what_predict_gives_them(fit, spots):
    model = fit(test=spots[1], option={"passes": 3})
    assert model.results["test"]["rps"] == pytest.approx(
        model.evaluate(spots[1])["metrics"]["rps"], abs=1e-4
    )


def test_several_cores_give_the_features_of_one(fit, spots, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.inputs.base.Feed.batch_size", lambda self, on_gpu: 4)
    results = []
    for threads in (1, 2):
        monkeypatch.setenv("RUNG_CACHE", str(tmp_path / str(threads)))
        with torch_threads(threads):
            results.append(fit("ridge").predict_proba(spots[1]))
            assert torch.get_num_threads() == threads
    np.testing.assert_allclose(*results, atol=1e-3)


def test_padding_is_left_out_only_where_there_is_some(fit, blend, photos, vit):
    assert blend.settings["skip_padding"] is True
    square = rung.fit(photos, learner="ridge", encoder=vit, quiet=True)
    assert "skip_padding" not in square.results["identity"]["settings"]

    def tokens(model):
        seen, block = [], encoder_of(model).network.layernorm
        with block.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].shape[1])):
            model.predict([spotted(1, 900)[0]])
        return set(seen)

    assert (tokens(blend), tokens(fit("ridge", skip_padding=False))) == ({1 + 48}, {1 + 64})
    with pytest.raises(rung.RungError, match="--skip-padding is for a frozen"):
        fit("network", skip_padding=True, tune="full")


def test_a_masked_batch_equals_the_images_without_their_padding(blend, monkeypatch):
    pixels = torch.randint(9, 255, (3, 3, SIDE, SIDE), dtype=torch.uint8)
    pixels[0, :, :16], pixels[1, :, :, 40:], pixels[2] = 0, 2, 0
    assert blocks.filled_patches(pixels, PATCH).sum(1).tolist() == [48, 40, 64]
    with torch.no_grad():
        skipped = encoder_of(blend)(pixels)
        monkeypatch.setattr("torch.compiler.is_exporting", lambda: True)
        torch.testing.assert_close(encoder_of(blend)(pixels), skipped, atol=1e-4, rtol=0)


def test_work_begun_with_every_patch_resumes_with_every_patch(fit, tmp_path, no_report):
    begun = fit("ridge", skip_padding=False, out=tmp_path)
    assert fit("ridge", out=tmp_path, resume=True).results["key"] == begun.results["key"]


@pytest.mark.parametrize("method", ["exp-mse", "coral", "regression", "binomial-head", "kappa"])
def test_its_head_takes_a_method(method, fit, spots, tmp_path):
    model = fit(method=method, folds=2)
    assert model.results["learners"]["patches"]["options"]["method"] == method
    assert model.evaluate(spots[1])["metrics"]["mae"] < 0.4
    model.save(tmp_path / "m")
    assert list(rung.load(tmp_path / "m").predict(spots[1])) == list(model.predict(spots[1]))


@expects("is undefined")
def test_each_option_and_the_seed_count(fit, spots):
    def probs(seed=0, **option):
        option = {"passes": 2, "method": "exp-mse", **option}
        return fit(option=option, seed=seed, folds=2).predict_proba(spots[1][:4])

    usual = probs()
    np.testing.assert_array_equal(probs(), usual)
    changes = {
        "seed": 1,
        "detectors": 3,
        "passes": 3,
        "detector_rate": 0.1,
        "lam": 1,
        "method": "ce",
    }
    for name, value in changes.items():
        assert not np.allclose(probs(**{name: value}), usual, atol=1e-4), name
    with pytest.raises(rung.RungError, match="No option 'lamb'"):
        probs(lamb=1)


def test_methods_are_compared_and_tuned_on_it(spots, vit):
    names = ["patches:method=corn:passes=2", "patches:method=exp-mse:passes=2"]
    study = rung.compare(
        spots[0], "grade", methods=names, encoder=vit, seeds=1, trials=1, workers=1, quiet=True
    )
    tuned = [set(each["best"]) for each in study["sets"]["DataFrame"]["tuning"].values()]
    assert tuned == [{"detector_rate"}, {"detector_rate", "lam"}]
    assert not study["failed"]


@expects("is undefined")
def test_it_learns_nothing_from_held_out_rows(spots, vit):
    noise = spots[0].assign(grade=np.random.default_rng(0).integers(3, size=90))
    model = rung.fit(noise, "grade", learner="patches", encoder=vit, test_share=0, quiet=True)
    assert model.results["valid"]["accuracy"] < 0.55


def test_weights_decide_which_rows_count(spots, vit, tmp_path):
    both = pd.concat(
        [
            spotted_frame(tmp_path, 150, 100).assign(w=0.001),
            spots[0].assign(grade=2 - spots[0]["grade"], w=1),
        ]
    )
    settings = {"weights": "w", "encoder": vit, "test_share": 0, "calibrate": False, "quiet": True}
    model = rung.fit(both, "grade", learner="patches", **settings)
    assert (model.predict(spots[1]) == 2 - spots[1]["grade"]).mean() > 0.7


def test_it_is_refused_for_a_table(table_csv):
    with pytest.raises(rung.RungError, match="for images alone"):
        rung.fit(table_csv, "grade", learner="patches")


@pytest.mark.parametrize("learner", ["patches,network", "patches,boosting"])
def test_it_blends_with_any_learner_and_with_mirrored_views(learner, fit, spots, tmp_path):
    model = fit(learner, augment="flips", folds=2, option={"passes": 8})
    model.save(tmp_path / "m")
    assert rung.load(tmp_path / "m").evaluate(spots[1])["metrics"]["mae"] < 0.4


def test_too_many_patches_go_to_a_scratch_file_in_fewer_bytes(fit, spots, monkeypatch, tmp_path):
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    monkeypatch.setenv("RUNG_CACHE_GB", "0.0002")
    monkeypatch.setattr(patches, "_MOST_BYTES", 90 * 48 * 24)
    monkeypatch.setattr(patches, "_MOST_BYTES_IN_MEMORY", 0)
    with pytest.warns(rung.RungWarning, match="cache is full"):
        model = fit()
    assert model._parts.predictor.stored()["projection.axes"].shape == (32, 24)
    assert sum(each.stat().st_size for each in tmp_path.rglob("*.npz")) < 2.2e5
    assert model.evaluate(spots[1])["metrics"]["mae"] < 0.2


def test_35_000_retinas_keep_within_three_gigabytes():
    layout = patches.Layout.of(35_000 * 800, patches.MOST_CHANNELS)
    assert layout.size <= 3e9
    assert layout.channels > 100


def test_a_heat_map_marks_the_spots_and_leaves_a_healthy_image_calm(blend, tmp_path):
    for seed in range(700, 705):
        picture, places = spotted(3, seed)
        assert set(evidence(blend, picture).argsort()[-3:]) == set(places)
        assert evidence(blend, picture).max() > 0.5 > 2 * evidence(blend, spotted(0, seed)[0]).max()
    blend.write_predictions([picture], tmp_path / "p.csv", heatmaps=tmp_path / "maps")
    drawn = np.asarray(Image.open(next((tmp_path / "maps").iterdir())), int)[PATCH:-PATCH]
    is_tinted = (drawn != np.asarray(picture)).any(2)
    assert 0 < is_tinted.mean() < 0.3


def test_an_exported_file_grades_alike_and_gives_the_heat_maps(blend, spots, tmp_path):
    assert_exports(blend, list(spots[1]["image"][:5]), tmp_path)
    exported, picture = rung.load(tmp_path / "m.onnx"), spotted(2, 0)[0]
    np.testing.assert_allclose(evidence(exported, picture), evidence(blend, picture), atol=1e-2)
    exported.write_predictions([picture], tmp_path / "p.csv", heatmaps=tmp_path / "maps")
    assert len(list((tmp_path / "maps").iterdir())) == 1


@expects("Fewer than", "is undefined", "test set has")
def test_effort_sets_the_size_and_the_views(spots, vit, tmp_path):
    for row, grade in enumerate(spots[0]["grade"][:12]):
        save(spotted(grade, row)[0].resize((256, 256)), tmp_path / f"{grade}/{row}.png")
    found = [
        rung.fit(tmp_path, learner="ridge", encoder=vit, effort=each, quiet=True).settings
        for each in ("quick", "normal", "best")
    ]
    assert [(each["image_size"], each["augment"]) for each in found] == [
        (144, "none"),
        (256, "none"),
        (320, "flips"),
    ]


@pytest.mark.parametrize(("own", "expected"), [(200, 288), (400, 400), (800, 640)])
def test_best_fine_tunes_and_enlarges_no_large_image(own, expected, vit, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.encoders.image_backbone.DEFAULT_ENCODER", vit)
    for row in range(6):
        save(spotted(row % 2, row)[0].resize((own, own)), tmp_path / f"{row % 2}/{row}.png")
    request = Request(read_dataset(tmp_path, DataSettings()), FitSettings(effort="best"))
    settings = request.plan().settings
    assert (settings.learner, settings.image_size) == (("ridge", "patches", "tuned"), expected)
    begun = {"effort": "best", "learner": ["ridge", "patches"], "image_size": 576}
    settings = request.as_begun(begun).plan().settings
    assert (settings.learner, settings.image_size) == (("ridge", "patches"), 576)


def test_a_long_job_says_once_how_long_it_will_take(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    forecast = progress.Forecast(1000, 1.2)
    for steps, seconds in ((0, 50), (10, 5), (10, 5)):
        now[0] += seconds
        forecast.advance(steps)
    assert capsys.readouterr().err == "This will take about 10 minutes.\n"


def test_a_model_never_gets_anothers_cached_results(fit, blend, spots):
    other = fit("ridge,patches", option={"passes": 2})
    assert not np.allclose(blend.predict_proba(spots[1]), other.predict_proba(spots[1]))


@expects("is undefined")
def test_a_studys_name_for_it_sets_its_options(fit):
    settings = fit(None, method="patches:method=corn:passes=1").settings
    assert (settings["method"], settings["option"]["passes"]) == ("corn", 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "corn", "option": {"method": "coral"}}, "contradicts --option method=coral"),
        ({"option": {"detector": 9}}, "patches or the method oe. Did you mean 'detectors'"),
        ({"method": "exp-mse", "option": {"powr": 1}}, "Did you mean 'power'"),
        ({"learner": None, "option": {"detector": 9}}, "any method. Did you mean 'detectors'"),
        ({"learner": None, "method": "patches:nonsense=1"}, "No option 'nonsense'"),
        ({"option": {"detectors": 0}}, "cannot be 0: it must be greater"),
    ],
)
def test_a_slip_in_its_options_is_named(fit, settings, message):
    with pytest.raises(rung.RungError, match=message):
        fit(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": "quick", "image_size": 32}, "--effort has no effect"),
        ({"epochs": 2}, "--epochs has no effect.*Only --learner network"),
    ],
)
@expects("is undefined")
def test_a_flag_that_it_overrules_is_reported(fit, settings, message):
    with pytest.warns(rung.RungWarning, match=message):
        fit(option={"passes": 1}, **settings)


def test_a_study_says_how_to_name_a_learner(cli, photos, tmp_path):
    done = cli("compare", photos, "--learner", "patches", "--out", tmp_path)
    assert "patches:method=corn" in done.err
