import signal
from itertools import count

import numpy as np
import pytest
import torch
from support import disk_full, quick_fit, start_rung, table, wait_for

import rung
from rung.cli import main

pytestmark = pytest.mark.usefixtures("no_report")
LONG = [
    "--target",
    "grade",
    "--encoder",
    "mlp",
    "--hidden",
    16,
    "--dropout",
    0.2,
    "--epochs",
    100,
    "--patience",
    0,
    "--keep",
    "last",
    "--batch-size",
    16,
]


def weights(folder):
    return (folder / "model/weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unstopped_weights(table_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rung.report.write", lambda folder: None)
        assert main(list(map(str, ["fit", table_csv, *LONG, "--out", folder]))) == 0
    return weights(folder)


@pytest.mark.parametrize(
    "stop", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_stopped_fit_resumes_to_the_same_weights(
    stop, cli, table_csv, unstopped_weights, tmp_path
):
    command = ["fit", table_csv, *LONG, "--out", tmp_path / "stopped"]
    process = start_rung(*command)
    wait_for((tmp_path / "stopped/.work/checkpoint.pt").exists)
    process.send_signal(signal.SIGSTOP)
    rival = cli(*command, "--resume")
    process.send_signal(stop)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == (130 if stop == signal.SIGINT else -9)
    assert "Another command is writing" in rival.err
    assert not (tmp_path / "stopped/model").exists()

    assert "pass --resume" in cli(*command).err
    assert "lr (0.01 then, 0.5 now)" in cli(*command, "--resume", "--lr", 0.5).err
    assert cli(*command, "--resume").code == 0
    assert weights(tmp_path / "stopped") == unstopped_weights


def test_a_full_disk_keeps_the_training_for_resume(tmp_path, monkeypatch):
    with disk_full(monkeypatch), pytest.raises(rung.RungError, match="No space left"):
        quick_fit(out=tmp_path / "run")
    with pytest.raises(rung.RungError, match="differs from its start: the data"):
        quick_fit(table(seed=1), out=tmp_path / "run", resume=True)
    expected = quick_fit().results["test"]
    monkeypatch.setattr(
        "rung.learners.neural.loop._Loop._train_epoch", lambda *_: pytest.fail("trained again")
    )
    assert quick_fit(out=tmp_path / "run", resume=True).results["test"] == expected


@pytest.mark.slow
def test_two_ranks_train_as_one_and_count_each_row_once():
    # Even batches, no dropout and a loss that is a plain mean make the two runs the same sums.
    settings = {
        "valid": table(11, seed=1),
        "test": table(9, seed=2),
        "batch_size": 40,
        "dropout": 0,
        "method": "ce",
        "accelerator": "cpu",
    }
    one, two = (quick_fit(devices=devices, **settings) for devices in (1, 2))
    np.testing.assert_allclose(two.predict_proba(table()), one.predict_proba(table()), atol=1e-4)
    for mine, theirs in zip(one.results["history"], two.results["history"], strict=True):
        assert theirs == pytest.approx(mine, abs=1e-5)


@pytest.fixture
def spoilt(monkeypatch):
    """Makes the loss of `corn` do `harm` at some training steps. An epoch has three."""

    def spoil(steps, harm):
        corn, numbers = type(rung.methods.create("corn", 1, 3)), count(1)
        loss = corn.loss

        def harmful(head, outputs, target):
            value = loss(head, outputs, target)
            return harm(value) if outputs.requires_grad and next(numbers) in steps else value

        monkeypatch.setattr(corn, "loss", harmful)

    return spoil


def test_one_infinite_loss_skips_one_step(spoilt):
    spoilt([14], lambda loss: loss * np.inf)
    with pytest.warns(rung.RungWarning, match="Skipped 1 step "):
        results = quick_fit(epochs=12).results
    assert len(results["history"]) == 12
    assert results["history"][-1]["train_loss"] < results["history"][4]["train_loss"]


def test_weights_that_turn_nan_end_training_with_the_best_epoch(spoilt, tmp_path):
    expected = quick_fit(epochs=4, schedule="constant").predict_proba(table())
    # A finite loss whose gradient is not.
    spoilt([14], lambda loss: loss + (loss - loss.detach()).sqrt())
    with pytest.warns(rung.RungWarning, match="stopped in epoch 5"):
        quick_fit(epochs=12, schedule="constant", out=tmp_path)
    np.testing.assert_array_equal(rung.load(tmp_path).predict_proba(table()), expected)


def test_a_mistake_in_the_middle_of_training_keeps_the_checkpoint(spoilt, tmp_path):
    def refuse(loss):
        raise rung.RungError("An image has gone.")

    spoilt([14], refuse)
    with pytest.raises(rung.RungError, match="has gone"):
        quick_fit(epochs=12, out=tmp_path)
    assert (tmp_path / ".work/checkpoint.pt").exists()


def test_mixed_precision_learns_the_same_with_autocasts_weight_cache_on(monkeypatch):
    settings = {"precision": "bf16-mixed", "batch_size": 8, "accelerator": "cpu"}
    expected = quick_fit(**settings).results["history"]
    monkeypatch.setattr(
        "lightning.fabric.plugins.precision.MixedPrecision.forward_context",
        lambda self: torch.autocast("cpu", torch.bfloat16, cache_enabled=True),
    )
    assert quick_fit(**settings).results["history"] == expected
