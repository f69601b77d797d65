import os
import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from support import encoder_of, expects, fundus, save

import rung
from rung.encoders.augmentation import paper_augmentation
from rung.encoders.image_encoders import ImageEncoder
from rung.inputs.image import augmentation_draws

SMALL = {"quiet": True, "epochs": 2}


@pytest.fixture
def computed(tmp_path, monkeypatch):
    """The sizes of the batches that an image encoder sees, with an empty cache."""
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "cache"))
    sizes, forward = [], ImageEncoder.forward
    monkeypatch.setattr(
        ImageEncoder,
        "forward",
        lambda self, *tensors: sizes.append(len(tensors[0])) or forward(self, *tensors),
    )
    return sizes


def draws_for(rows, seed):
    return torch.from_numpy(augmentation_draws(rows, seed))


@expects("looks like the data that the model was trained on")
def test_the_frozen_recipe_learns_and_never_enlarges(image_run, photos):
    model = rung.load(image_run)
    assert (model.settings["tune"], model.settings["image_size"]) == ("frozen", 48)
    assert model.evaluate(photos)["metrics"]["mae"] < 0.2


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet"])
@expects("is undefined", "should get a person's review")
def test_timm_encoders_train_and_load(name, photos, tmp_path):
    model = rung.fit(photos, encoder=name, pretrained=False, augment="paper", **SMALL)
    model.save(tmp_path / "m")
    np.testing.assert_allclose(
        rung.load(tmp_path / "m").predict_proba(photos), model.predict_proba(photos)
    )


@pytest.mark.parametrize(
    ("tune", "changed"),
    [("frozen", [False, False]), ("partial", [False, True]), ("full", [True, True])],
)
@expects("is undefined")
def test_tune_decides_which_layers_learn(tune, changed, photos, tmp_path):
    source = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(source, tmp_path, safe_serialization=True)
    model = rung.fit(photos, encoder=tmp_path, tune=tune, **SMALL)
    tuned = encoder_of(model).network.state_dict()
    keys = ("conv1.0.weight", "layer4.0.bn2.weight")
    assert [not torch.equal(tuned[key], source.state_dict()[key]) for key in keys] == changed


def test_features_are_cached_by_content_and_survive_damage(photos, vit, tmp_path, computed, cli):
    first = rung.fit(photos, encoder=vit, **SMALL).results["test"]
    assert (
        rung.fit(shutil.copytree(photos, tmp_path / "moved"), encoder=vit, **SMALL).results["test"]
        == first
    )
    assert sum(computed) == 36
    for path in (tmp_path / "cache").rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert rung.fit(photos, encoder=vit, **SMALL).results["test"] == first
    rung.fit(photos, encoder=vit, image_size=32, **SMALL)
    assert sum(computed) == 3 * 36
    assert cli("cache", "--json").json["bytes"] > 0
    assert cli("cache", "--clear", "--json").json["bytes"] == 0


@expects("looks like the data that the model was trained on")
def test_evaluating_and_then_predicting_computes_features_once(image_run, photos, computed):
    rung.load(image_run).evaluate(photos)
    cached = rung.load(image_run).predict_proba(photos)
    assert sum(computed) == 36
    shutil.rmtree(os.environ["RUNG_CACHE"])
    np.testing.assert_allclose(rung.load(image_run).predict_proba(photos), cached, atol=1e-5)


def test_a_damaged_image_and_its_copy_are_named_each_time(image_run, photos, tmp_path, computed):
    paths = [tmp_path / "a.png", tmp_path / "b.png", photos / "low/low0.png"]
    for path in paths[:2]:
        path.write_bytes(paths[2].read_bytes()[:60])
    for _ in range(2):
        errors = rung.load(image_run).predict_table(paths)["error"]
        assert ["a.png" in errors[0], "b.png" in errors[1], errors[2]] == [True, True, ""]


@expects("is undefined")
def test_training_holds_one_batch_of_images_at_a_time(photos, computed):
    rung.fit(photos, encoder="test_resnet", pretrained=False, batch_size=8, **SMALL)
    # The review reads the training images once more, in batches of the size for predicting.
    assert sorted(computed)[-2] <= 8
    assert max(computed) < 36


def test_augmentation_depends_on_the_seed_and_the_row_alone():
    pixels, rows = torch.rand(4, 3, 16, 16), np.arange(4)
    whole = paper_augmentation(pixels, draws_for(rows, 7))
    torch.testing.assert_close(paper_augmentation(pixels[2:], draws_for(rows[2:], 7)), whole[2:])
    assert not torch.allclose(paper_augmentation(pixels, draws_for(rows, 8)), whole)


def test_the_fundus_crop_is_stored_with_the_model(photos, vit, tmp_path):
    rung.fit(photos, encoder=vit, fundus=True, **SMALL).save(tmp_path / "m")
    paths = [
        save(fundus(radius=60, backdrop=colour), tmp_path / f"{colour}.png")
        for colour in ("black", "white")
    ]
    on_black, on_white = rung.load(tmp_path / "m").predict_proba(paths)
    np.testing.assert_allclose(on_black, on_white, atol=0.01)


@pytest.mark.parametrize("kind", ["convolutional", "network", "ridge", "linear", "forest,network"])
def test_a_heat_map_lights_up_what_raises_the_grade(kind, vit, tmp_path):
    for row in range(40):
        pixels = np.random.default_rng(row).integers(0, 40, (128, 128, 3), np.uint8)
        pixels[:32, 96:] += np.uint8(200 * (row % 2))
        save(Image.fromarray(pixels), tmp_path / f"in/{row % 2}/{row}.png")
    encoder = (
        {"encoder": vit, "learner": kind}
        if kind != "convolutional"
        else {"encoder": "test_resnet", "pretrained": False, "batch_size": 4, "epochs": 8}
    )
    model = rung.fit(tmp_path / "in", augment="none", quiet=True, **encoder)
    model.write_predictions(tmp_path / "in/1/1.png", tmp_path / "p.csv", heatmaps=tmp_path / "maps")
    heat = np.asarray(Image.open(tmp_path / "maps/1-1.png"), float)
    colour = np.abs(heat - np.asarray(Image.open(tmp_path / "in/1/1.png"))).sum(2)
    assert colour[:64, 64:].mean() > 2 * colour[64:, :64].mean()


def test_a_crop_is_anywhere_in_training_and_central_afterwards():
    from rung.encoders.augmentation import central_crop, random_crop

    pixels = torch.arange(128.0**2).reshape(1, 1, 128, 128).expand(3, 3, -1, -1)
    crops = random_crop(pixels, torch.tensor([[0, 0.999], [0.999, 0], [0.5, 0.5]]))
    assert torch.equal(crops[0], pixels[0, :, :120, 8:])
    assert torch.equal(crops[1], pixels[0, :, 8:, :120])
    assert torch.equal(crops[2], pixels[0, :, 4:124, 4:124])
    assert torch.equal(central_crop(pixels)[0], crops[2])


@pytest.mark.filterwarnings("ignore::rung.RungWarning")
def test_the_faces_protocol_starts_at_random_and_reads_no_border(photos):
    small = {"encoder": "test_resnet", "image_size": 32, "epochs": 1, "quiet": True}
    model = rung.fit(photos, preset="corn-faces", valid_share=0.2, **small)
    assert (model.settings["pretrained"], model.settings["batch_size"]) == (False, 16)
    inner = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    framed = np.pad(inner[1:-1, 1:-1], ((1, 1), (1, 1), (0, 0)))
    probs = model.predict_proba([inner, framed, inner[::-1]])
    np.testing.assert_allclose(probs[0], probs[1], atol=1e-7)
    assert not np.allclose(probs[0], probs[2], atol=1e-7, rtol=0)
