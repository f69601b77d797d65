"""The GPU path: with a patched probe or the meta device, and then on a card where there is one."""

import sys
import threading
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from support import QUICK, quick_fit, table

import rung
from rung._core import processes
from rung._core.threads import on_all_cores, one_ahead
from rung._settings import DataSettings, FitSettings
from rung.data.loading import read_dataset
from rung.encoders import devices, encoder
from rung.inputs.image import ImageInput
from rung.learners.neural.batches import FoldBatch, on_device
from rung.planning.resolving import Request

GPU = devices.find_accelerator("auto")
needs_gpu = pytest.mark.skipif(GPU == "cpu", reason="needs a GPU")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **keywords: True)
    monkeypatch.setattr(devices, "_cuda_fault", lambda: None)


def dataset_of(data, **settings):
    return read_dataset(data, DataSettings(**settings))


def test_a_card_that_torch_cannot_use_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image\nmore")))
    monkeypatch.setattr(devices, "_cuda_fault", devices._cuda_fault.__wrapped__)
    with pytest.warns(rung.RungWarning, match=r"\(no kernel image\).*uses the CPU"):
        assert devices.find_accelerator("auto") != "cuda"
    with pytest.raises(rung.RungError, match=r"supports the card, or use --accelerator cpu"):
        devices.find_accelerator("cuda")


def resolve(dataset, settings, begun=None):
    return Request(dataset, settings).as_begun(begun or {}).plan().settings


def test_only_a_large_table_goes_to_the_gpu_unasked(card, monkeypatch, tmp_path):
    dataset = dataset_of(table(), target="grade")

    def device(**settings):
        return resolve(dataset, FitSettings(learner="network", **settings)).accelerator

    assert device() == "cpu"
    assert device(accelerator="cuda") == device(devices=2) == device(precision="16-mixed") == "cuda"
    monkeypatch.setattr("rung.planning.recipe._FEWEST_TABLE_ROWS_FOR_A_GPU", 10)
    assert device() == "cuda"


def test_a_table_model_from_a_cpu_is_loaded_there(table_run, card):
    assert len(rung.load(table_run).predict(table(3))) == 3


@pytest.mark.parametrize("settings", [{}, {"learner": "network"}, {"tune": "full"}])
def test_the_image_recipe_is_the_same_on_a_gpu(settings, card, photos, vit, monkeypatch):
    monkeypatch.setattr("rung.encoders.image_backbone.DEFAULT_ENCODER", str(vit))
    on_cpu, found, named = (
        resolve(dataset_of(photos), FitSettings(accelerator=each, **settings))
        for each in ("cpu", "auto", "cuda")
    )
    assert found.accelerator == "cuda"
    assert found == named
    assert found.changed(accelerator="cpu", precision=on_cpu.precision) == on_cpu


def test_what_1_0_began_on_a_gpu_keeps_its_recipe(card, photos, vit):
    begun = {"accelerator": "cuda", "tune": "full", "batch_size": 32, "epochs": 30}
    dataset = dataset_of(photos)
    resumed = resolve(dataset, FitSettings(encoder=str(vit)), begun)
    assert begun.items() <= resumed.model_dump().items()
    dataset = dataset_of(table(), target="grade")
    resumed = resolve(dataset, FitSettings(), {"accelerator": "cuda"})
    assert resumed.accelerator == "cuda"


def test_a_gpu_gets_larger_batches_that_are_read_ahead(photos):
    paths = pd.DataFrame({"image": sorted(map(str, photos.rglob("*.png")))[:20]})
    feed, sizes, readers = ImageInput(size=448, fundus=False).feed(paths), [], set()
    take = feed.take
    feed.take = lambda rows: readers.add(threading.current_thread()) or take(rows)

    def brightness(pixels):
        sizes.append(len(pixels))
        return pixels.mean((1, 2, 3))

    found = feed.map(brightness, np.arange(20), on_gpu=True)
    assert sizes == [16, 4]
    assert threading.current_thread() not in readers
    np.testing.assert_array_equal(found, feed.map(brightness, np.arange(20)))


def test_the_next_item_is_made_while_this_one_is_in_use():
    is_made = threading.Event()

    def items():
        yield "first"
        is_made.set()
        raise rung.RungError("second")

    upcoming = one_ahead(items())
    assert next(upcoming) == "first"
    assert is_made.wait(10)
    with pytest.raises(rung.RungError, match="second"):
        next(upcoming)


def test_batches_share_their_threads_and_may_nest():
    threads = {
        each
        for _ in range(200)
        for each in on_all_cores(lambda _: threading.current_thread(), "ab")
    }
    assert len(threads) <= rung._core.threads.cores()
    assert (
        on_all_cores(lambda word: on_all_cores(str.upper, word), ["ab"] * 99) == [["A", "B"]] * 99
    )


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_only_pinned_memory_is_sent_without_waiting(device):
    values, device = Mock(), torch.device(device)
    on_device(FoldBatch((values,), values, None, None), device)
    if device.type == "cuda":
        values.pin_memory().to.assert_called_with(device, non_blocking=True)
    else:
        values.to.assert_called_with(device)


def test_a_fit_on_the_cpu_seeds_no_gpu(monkeypatch):
    seeding = Mock()
    for name in ("cuda.manual_seed", "cuda.manual_seed_all", "mps.manual_seed"):
        monkeypatch.setattr(f"torch.{name}", seeding)
    quick_fit(accelerator="cpu")
    seeding.assert_not_called()


def test_a_gpus_random_state_is_put_back(monkeypatch):
    states = ["the caller's"]
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda: states[-1])
    for name in ("manual_seed", "set_rng_state"):
        monkeypatch.setattr(torch.cuda, name, states.append)
    with devices.seeded(7, "cuda"):
        assert states[-1] == 7
    assert states[-1] == "the caller's"


@pytest.mark.parametrize("opening", [Mock(return_value="handle"), Mock(side_effect=OSError)])
def test_on_windows_a_worker_waits_on_its_parents_handle(opening, monkeypatch):
    windows = Mock(OpenProcess=opening)
    monkeypatch.setitem(sys.modules, "_winapi", windows)
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="win32"))
    processes._wait_for_the_end_of(123)
    opening.assert_called_with(windows.SYNCHRONIZE, False, 123)
    assert windows.WaitForSingleObject.called == (opening.side_effect is None)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("settings", [{"augment": "paper", "epochs": 2}, {"learner": "ridge"}])
def test_a_model_from_a_gpu_predicts_alike_on_a_cpu(settings, tmp_path, photos, vit):
    state = getattr(torch, GPU).get_rng_state()
    model = rung.fit(photos, encoder=vit, accelerator=GPU, **settings)
    assert torch.equal(state, getattr(torch, GPU).get_rng_state())
    model.save(tmp_path / "m")
    on_cpu = rung.load(tmp_path / "m", accelerator="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(photos), model.predict_proba(photos), atol=5e-3)


@pytest.mark.gpu
@needs_gpu
def test_a_table_is_learned_on_a_gpu():
    assert quick_fit(accelerator=GPU, epochs=15).results["test"]["mae"] < 0.4


class Small(torch.nn.Linear):
    """As on a card with room for so many rows."""

    room = 3

    def forward(self, rows):
        if len(rows) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(rows)


def test_a_batch_that_does_not_fit_is_halved():
    module = Small(2, 1)
    rows = np.arange(22, dtype=np.float32).reshape(11, 2)
    expected = rows @ module.weight.detach().numpy().T + module.bias.item()
    np.testing.assert_allclose(encoder.on_arrays(module)(rows), expected, rtol=1e-5)
    module.room = 0
    with pytest.raises(rung.RungError, match="--accelerator cpu"):
        encoder.on_arrays(module)(rows)


def test_training_that_does_not_fit_names_the_flags(monkeypatch):
    monkeypatch.setattr(
        "rung.learners.neural.loop._SummedLoss.forward", Mock(side_effect=torch.OutOfMemoryError)
    )
    with pytest.raises(rung.RungError, match=r"out of memory in training\. Lower --batch-size"):
        rung.fit(table(), "grade", **QUICK)


def test_a_gpu_computes_in_one_thread_while_another_decodes(monkeypatch):
    monkeypatch.setattr(encoder, "is_on_gpu", lambda module: True)
    own = threading.get_ident
    with encoder.on_each_core(None, lambda _: own(), lambda read: (read, own()), [0] * 4) as found:
        readers, computers = map(set, zip(*found, strict=True))
    assert computers == {threading.get_ident()} != readers


def test_an_export_is_checked_against_the_cpu(card, tmp_path):
    model = rung.fit(table(), "grade", learner="ridge", quiet=True)
    exact = model._parts.predictor.probabilities
    rounded = Mock(wraps=model._parts.predictor, probabilities=lambda *each: exact(*each) + 5e-3)
    model._parts = replace(model._parts, predictor=rounded)
    assert model.export(tmp_path / "m.onnx")["largest_difference"] < 1e-4


@pytest.mark.slow
def test_a_network_beside_patches_trains_on_two_devices(photos, vit):
    settings = {"encoder": vit, "epochs": 1, "devices": 2, "accelerator": "cpu", "quiet": True}
    model = rung.fit(photos, learner="network,patches", **settings)
    assert list(model.results["learners"]) == ["network", "patches"]
