"""The quicker kernels, bfloat16, and an encoder that is cut short."""

import platform

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from support import assert_exports, encoder_of, expects, python, spotted_frame

import rung
from rung.encoders import image_encoders, kernels


@pytest.fixture
def processor(monkeypatch):
    """Sets whether there are instructions for bfloat16. Tiny encoders then count as large."""
    monkeypatch.setattr("rung.encoders.pretrained._MANY_WEIGHTS", 0)
    monkeypatch.setattr("rung.encoders.text_encoders._FEWEST_TOKENS_ALONE", 6)
    return lambda has: monkeypatch.setattr(kernels, "has_bfloat16", lambda: has)


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return spotted_frame(tmp_path_factory.mktemp("spots"), 45)


@pytest.fixture(scope="module")
def texts():
    grades = np.arange(60) % 3
    words = np.array(["bad", "fine", "great"])[grades]
    texts = [" ".join([word] * (1 + row % 11) + [str(row)]) for row, word in enumerate(words)]
    return pd.DataFrame({"text": texts, "grade": grades})


@pytest.fixture(params=["images", pytest.param("texts", marks=pytest.mark.slow)])
def case(request, spots, texts, vit, bert):
    if request.param == "images":
        return spots, {"learner": "ridge,patches", "encoder": vit, "option": {"passes": 10}}
    return texts, {"learner": "words,ridge", "encoder": bert, "text": "text"}


@pytest.mark.parametrize(
    ("limit", "capability", "found", "expected"),
    [
        ("ALL", "AVX512", {"avx512_bf16": True, "cpu_name": "AMD EPYC"}, (True, True)),
        ("ALL", "AVX512", {"avx512_bf16": False, "cpu_name": "Intel Xeon"}, (False, False)),
        ("AVX2", "AVX512", {"avx512_bf16": True, "cpu_name": "AMD EPYC"}, (False, False)),
        ("ALL", "AVX2", {"avx512_bf16": True, "cpu_name": "AMD EPYC"}, (False, False)),
    ],
)
def test_the_processor_decides(limit, capability, found, expected, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found, raising=False)
    monkeypatch.setattr(kernels, "_avx512_processor", kernels._avx512_processor.__wrapped__)
    assert (kernels.has_bfloat16(), kernels.prefers_onednn()) == expected


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_gives_the_usual_product(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    values, weight, bias = torch.randn(2, 100, 24), torch.randn(24, 7).T, torch.randn(7)
    with torch.no_grad(), kernels.Kernels():
        found = F.linear(values, weight, bias)
    torch.testing.assert_close(found, values @ weight.T + bias)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    "shape", [{}, {"groups": 2, "bias": False}, {"stride": 2}, {"padding": "same"}, {"padding": 1}]
)
def test_onednn_gives_the_usual_convolution(shape):
    layer, values = torch.nn.Conv2d(6, 4, 1, **shape), torch.randn(2, 6, 12, 12)
    with torch.no_grad(), kernels.Kernels():
        found = layer(values)
    torch.testing.assert_close(found, layer(values))


@pytest.mark.parametrize("mask", ["none", "boolean", "additive"])
def test_attention_as_products_is_torchs_own(mask, monkeypatch):
    monkeypatch.setattr(kernels, "_SCORES_AT_ONCE", 200)
    parts = torch.randn(3, 2, 3, 9, 8, generator=torch.Generator().manual_seed(0))
    is_read = (torch.arange(9) < torch.tensor([[9], [5]]))[:, None, None]
    masks = {"none": None, "boolean": is_read, "additive": is_read.float().log()}
    expected = F.scaled_dot_product_attention(*parts, masks[mask])
    with kernels.Kernels():
        found = F.scaled_dot_product_attention(*parts.bfloat16(), masks[mask])
    torch.testing.assert_close(found.float(), expected, atol=0.04, rtol=0)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    with kernels.Kernels():
        dropped = F.dropout(torch.ones(300, 301), 0.1)
        assert F.dropout(torch.ones(9), 0.1, training=False).eq(1).all()
    assert dropped.eq(0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.005)


@expects("unknown to this encoder")
def test_a_model_grades_alike_in_either_precision(case, processor, tmp_path, monkeypatch, capsys):
    data, settings = case
    processor(True)
    model = rung.fit(data, "grade", quiet=True, **settings)
    assert model.settings["precision"] == "bf16-mixed"
    rounded = model.predict_proba(data)
    model.save(tmp_path / "m")
    assert model.export(tmp_path / "m.onnx")["largest_difference"] < 1e-4
    assert "one grade in a hundred may differ" in capsys.readouterr().err

    processor(False)  # With the same cache, which must tell the two apart.
    exact = rung.load(tmp_path / "m").predict_proba(data)
    assert "runs in full precision here" in capsys.readouterr().err
    assert 1e-6 < np.abs(exact - rounded).max() < 0.05
    np.testing.assert_allclose(rung.load(tmp_path / "m.onnx").predict_proba(data), exact, atol=1e-4)

    processor(True)
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "empty"))
    loaded = rung.load(tmp_path / "m")
    alone = np.vstack([loaded.predict_proba(data[row : row + 1]) for row in range(12)])
    np.testing.assert_allclose(alone, rounded[:12], atol=1e-5)


@expects("unknown to this encoder")
def test_float32_stays_float32_on_any_processor(case, processor, tmp_path, no_report):
    data, settings = case
    processor(False)
    usual = rung.fit(data, "grade", out=tmp_path / "run", quiet=True, **settings)
    processor(True)
    asked = rung.fit(data, "grade", precision="32", quiet=True, **settings)
    resumed = rung.fit(data, "grade", out=tmp_path / "run", resume=True, quiet=True, **settings)
    for model in (asked, resumed, rung.load(tmp_path / "run")):
        np.testing.assert_allclose(model.predict_proba(data), usual.predict_proba(data), atol=1e-6)


@expects("undefined")
def test_fine_tuning_takes_bfloat16_where_there_is_some(spots, vit, processor, monkeypatch):
    kinds = set()
    attention = kernels._attention

    def recording(query, *others, **keywords):
        if query.requires_grad:
            kinds.add(query.dtype)
        return attention(query, *others, **keywords)

    monkeypatch.setattr(kernels, "_attention", recording)
    tuned = {"learner": "patches,tuned", "option": {"tuning_epochs": 1, "passes": 2}}
    for settings in ({"tune": "full", "epochs": 1}, tuned):
        for has, kind in ((True, torch.bfloat16), (False, torch.float32)):
            processor(has)
            kinds.clear()
            rung.fit(spots, "grade", encoder=vit, quiet=True, **settings)
            assert kinds == {kind}


def test_layers_cuts_the_encoder_short(spots, vit, tmp_path):
    settings = {"learner": "ridge", "encoder": vit, "quiet": True}
    model = rung.fit(spots, "grade", layers=1, **settings)
    whole = rung.fit(spots, "grade", **settings)
    assert 2 * encoder_of(model).out_features == encoder_of(whole).out_features
    model.save(tmp_path / "m")
    assert_exports(rung.load(tmp_path / "m"), spots["image"].tolist(), tmp_path)
    with pytest.raises(rung.RungError, match=r"--layers is 3, but .* has 2"):
        rung.fit(spots, "grade", layers=3, **settings)


def test_only_retinas_lose_layers_by_default(spots, vit, monkeypatch):
    monkeypatch.setattr("rung.encoders.image_backbone.DEFAULT_ENCODER", vit)
    monkeypatch.setattr("rung.encoders.image_backbone._LAYERS_FOR_RETINAS", 1)
    found = [
        rung.fit(spots, "grade", learner="ridge", quiet=True, **settings).settings["layers"]
        for settings in ({}, {"fundus": True}, {"fundus": True, "layers": 0})
    ]
    assert found == [None, 1, None]


@pytest.mark.parametrize("patches", [40, 256, 529, 1024])
def test_the_highest_patches_are_found_exactly(patches):
    values = torch.randn(2, patches, 5, generator=torch.Generator().manual_seed(0)).cumsum(1)
    expected = values.sort(1).values[:, -8:].mean(1)
    torch.testing.assert_close(image_encoders._mean_of_highest(values, 8), expected)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc")
def test_freed_memory_is_kept_until_it_grows():
    """In a new process, since what glibc does with a block depends on all earlier ones."""
    code = """
import mmap, time
import numpy as np
from rung._core import memory

def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE / 2**20

memory._SECONDS_BETWEEN_LOOKS = 1
with memory.keeping_freed_memory():
    block = np.ones(100 * 2**20, np.uint8)
    while_used = resident_megabytes()
    del block
    time.sleep(2.1)
    is_kept = resident_megabytes() > while_used - 25
    deadline = time.monotonic() + 20
    size = 100
    while resident_megabytes() > while_used - 75 and time.monotonic() < deadline:
        size = min(size + 100, 600)
        np.ones(size * 2**20, np.uint8)
        time.sleep(1.1)
    print(is_kept, time.monotonic() < deadline)"""
    assert python(code) == "True True"
