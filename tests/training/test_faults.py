import errno
import signal
from pathlib import Path

import numpy as np
import pytest
from support import quick_fit, start_rung, table, wait_for

import rung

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


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_fit_resumes_to_the_same_weights(stop, cli, table_csv, tmp_path):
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
    assert cli(*command, "--resume").code == cli(*command[:-1], tmp_path / "whole").code == 0
    assert weights(tmp_path / "stopped") == weights(tmp_path / "whole")


def test_a_full_disk_keeps_the_training_for_resume(tmp_path, monkeypatch):
    write = Path.write_bytes

    def full(path, content):
        if path.name == "weights.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        with pytest.raises(rung.RungError, match="No space left"):
            quick_fit(out=tmp_path / "run")
    with pytest.raises(rung.RungError, match="differs from its start: the data"):
        quick_fit(table(seed=1), out=tmp_path / "run", resume=True)
    expected = quick_fit().results["test"]
    monkeypatch.setattr("lightning.pytorch.Trainer.fit", lambda *_: pytest.fail("trained again"))
    assert quick_fit(out=tmp_path / "run", resume=True).results["test"] == expected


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
