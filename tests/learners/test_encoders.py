"""Published encoders of every layout work as their authors meant, or are refused for the reason."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import encoder_of, expects, reviews

import rung

SMALL = {"quiet": True, "epochs": 2, "folds": 1}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = {**LAYERS, "intermediate_size": 32, "image_size": 32, "patch_size": 8}
TEXTS = ["so awful", "the film was really quite superb"]


def saved(folder, kind, **config):
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **config))
    network.save_pretrained(folder)
    return folder


def reloaded(model, folder):
    model.save(folder / "model")
    return rung.load(folder / "model")


def renamed(source, folder, rename):
    shutil.copytree(source, folder)
    weights = load_file(folder / "model.safetensors")
    save_file({rename(name): each for name, each in weights.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("vit", VISION),
        ("vit_mae", VISION),
        ("dinov2_with_registers", {**VISION, "patch_size": 32, "num_register_tokens": 4}),
        ("clip", {"vision_config": VISION, "text_config": {**LAYERS, "vocab_size": 9}}),
        ("swin", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}),
    ],
)
@expects("is undefined", "should get a person's review")
def test_image_encoders_repeat_themselves_and_save_published_names(kind, config, photos, tmp_path):
    source = saved(tmp_path / "source", kind, **config)
    model = rung.fit(photos, encoder=source, image_size=96, **SMALL)
    np.testing.assert_allclose(
        reloaded(model, tmp_path).predict_proba(photos), model.predict_proba(photos), atol=1e-5
    )
    stored, published = (
        {
            name.removeprefix("frozen.network.").removeprefix("vision_model.")
            for name in load_file(path)
        }
        for path in (tmp_path / "model/weights.safetensors", source / "model.safetensors")
    )
    assert {
        name
        for name in stored
        if not name.startswith(("network.", "review.", "refer.", "doubt.", "drift."))
    } <= published


@expects("is undefined")
def test_register_tokens_are_not_taken_for_patches(photos, tmp_path):
    source = saved(tmp_path, "dinov2_with_registers", **VISION, num_register_tokens=8)
    stem = encoder_of(rung.fit(photos, encoder=source, image_size=32, **SMALL))
    assert stem.patches(stem.maps(torch.rand(1, 3, 32, 32))[-1]).shape[1] == 16


@expects("is undefined")
def test_a_checkpoint_of_a_wrapped_network_loads_and_a_foreign_one_is_refused(
    photos, vit, tmp_path
):
    wrapped = renamed(vit, tmp_path / "a", lambda name: f"module.{name}")
    np.testing.assert_array_equal(
        *(rung.fit(photos, encoder=each, **SMALL).predict_proba(photos) for each in (vit, wrapped))
    )
    foreign = renamed(vit, tmp_path / "b", lambda name: f"student.{name}")
    with pytest.raises(rung.RungError, match=r"lacks \d+ of .* 'student\."):
        rung.fit(photos, encoder=foreign, **SMALL)


@pytest.mark.parametrize("name", ["folder", "hf-hub:owner/model", "owner/model"])
@expects("is undefined")
def test_a_timm_encoder_keeps_its_arguments(name, photos, tmp_path, monkeypatch):
    arguments, folder = {"depth": 1, "embed_dim": 16}, tmp_path / "source"
    network = timm.create_model("test_vit", **arguments)
    timm.models._hub.save_for_hf(network, folder, model_args=arguments, safe_serialization=True)
    if name != "folder":
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, file, **__: folder / file)
        monkeypatch.setattr(
            timm.models._hub,
            "hf_hub_download",
            lambda *a, **k: folder / (k.get("filename") or a[1]),
        )
    model = rung.fit(photos, encoder=folder if name == "folder" else name, **SMALL)
    assert len(encoder_of(reloaded(model, tmp_path)).network.blocks) == 1


def test_a_tokenizer_written_in_python_is_refused_as_such(tmp_path):
    saved(tmp_path, "t5", d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, vocab_size=384)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    with pytest.raises(rung.RungError, match="written in Python"):
        rung.fit(reviews(), "stars", encoder=tmp_path, **SMALL)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("xlnet", {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16}),
        ("roberta", {**LAYERS, "intermediate_size": 16, "max_position_embeddings": 18}),
        ("t5", {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}),
    ],
)
@expects("is undefined", "should get a person's review")
def test_text_encoders_take_long_texts_and_ignore_padding(kind, config, bert, tmp_path):
    source = saved(shutil.copytree(bert, tmp_path / "source"), kind, vocab_size=30, **config)
    model = reloaded(rung.fit(reviews(), "stars", encoder=source, **SMALL), tmp_path)
    texts = [*TEXTS, "superb " * 500]
    np.testing.assert_allclose(
        model.predict_proba(texts), [model.predict_proba([text])[0] for text in texts], atol=1e-4
    )


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode": "max"}, lambda states: states.amax(0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda states: states[3:].mean(0)),
        (
            {"pooling_mode_weightedmean_tokens": True},
            lambda states: np.average(states, 0, np.arange(len(states)) + 1),
        ),
    ],
)
@expects("is undefined")
def test_a_sentence_models_own_pooling_and_prefix_are_used(pooling, expected, bert, tmp_path):
    source = shutil.copytree(bert, tmp_path / "source")
    (source / "1_Pooling").mkdir()
    for name, content in {
        "modules.json": [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": pooling,
        "config_sentence_transformers.json": {"prompts": {"Classification": "the plot "}},
    }.items():
        (source / name).write_text(json.dumps(content))
    model = reloaded(rung.fit(reviews(), "stars", encoder=source, **SMALL), tmp_path)
    features = []
    encoder_of(model).register_forward_hook(lambda _, __, output: features.append(output))
    model.predict(TEXTS)
    tokens = transformers.AutoTokenizer.from_pretrained(bert)(
        "the plot so awful", return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(bert)(**tokens).last_hidden_state[0].detach()
    np.testing.assert_allclose(features[0][0, 0], expected(states), atol=1e-5)
