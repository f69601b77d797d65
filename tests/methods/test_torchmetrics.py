import json
import subprocess
import sys

import pytest
import torch
from torchmetrics import MetricCollection

import rung
from rung.compat import torchmetrics

KEYS = {
    "AMAE": "amae", "AUOC": "auoc", "GMSEC": "gmsec", "MAE": "mae", "MMAE": "mmae", "QWK": "qwk",
    "RMSE": "rmse", "RPS": "rps", "Accuracy": "accuracy", "BalancedAccuracy": "balanced_accuracy",
    "KendallTauB": "kendall_tau_b", "MinimumSensitivity": "minimum_sensitivity",
    "OffByOne": "off_by_one",
}  # fmt: skip
GENERATOR = torch.Generator().manual_seed(0)
TARGET = torch.randint(4, (90,), generator=GENERATOR)
PROBS = (2 * torch.eye(4)[TARGET] + torch.randn(90, 4, generator=GENERATOR)).softmax(1)
GRADES = (PROBS.cumsum(1) < 0.5).sum(1)
EXPECTED = {
    name: getattr(rung.metrics, key)(TARGET, PROBS if key == "rps" else GRADES, 4)
    for name, key in KEYS.items()
}
ONE_RANK = """
import json, sys, torch, torchmetrics, rung
folder, rank = sys.argv[1], int(sys.argv[2])
torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
own = rung.compat.torchmetrics
together = torchmetrics.MetricCollection([getattr(own, name)(4) for name in own.__all__])
together.update(*torch.load(f"{folder}/{rank}.pt"))
print(json.dumps({name: float(value) for name, value in together.compute().items()}))
torch.distributed.destroy_process_group()
"""


def test_a_collection_over_batches_equals_all_rows_together():
    together = MetricCollection([getattr(torchmetrics, name)(4) for name in torchmetrics.__all__])
    together.update(torch.eye(4), torch.arange(4))
    together.reset()
    for probs, target in zip(PROBS.split(25), TARGET.split(25), strict=True):
        padded = torch.cat([probs, torch.full((1, 4), torch.nan)]).requires_grad_()
        of_batch = together(padded, torch.cat([target, torch.tensor([-100])]))
    assert of_batch["MAE"] == pytest.approx(rung.metrics.mae(TARGET[75:], GRADES[75:], 4))
    assert {name: float(each) for name, each in together.compute().items()} == pytest.approx(
        EXPECTED
    )
    assert [together[name].higher_is_better for name in ("MAE", "GMSEC")] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")
@pytest.mark.slow
def test_two_processes_with_uneven_shares_get_the_value_of_all_rows(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for rank, rows in enumerate((TARGET == 0, TARGET > 0)):
        torch.save((PROBS[rows], TARGET[rows]), tmp_path / f"{rank}.pt")
    ranks = [
        subprocess.Popen([sys.executable, "-c", ONE_RANK, tmp_path, rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    for rank in ranks:
        assert json.loads(rank.communicate()[0].splitlines()[-1]) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bfloat16])
def test_grades_of_any_type_and_shape_with_ignored_rows(dtype):
    kept, metric = TARGET != 2, torchmetrics.AMAE(4, ignore_index=2)
    found = metric(GRADES.to(dtype).reshape(9, 10), TARGET.reshape(9, 10))
    assert found == pytest.approx(rung.metrics.amae(TARGET[kept], GRADES[kept], 4))


@pytest.mark.parametrize(
    ("name", "preds", "message"),
    [
        ("MAE", PROBS.log(), "head.probs"),
        ("MAE", PROBS[:, :3], "4 probabilities"),
        ("MAE", GRADES + 1, "off the scale"),
        ("MAE", GRADES + 0.5, "off the scale"),
        ("RPS", GRADES, "4 probabilities"),
    ],
)
def test_raw_outputs_and_grades_off_the_scale_are_refused(name, preds, message):
    with pytest.raises(rung.RungError, match=message):
        getattr(torchmetrics, name)(4).update(preds, TARGET)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_plain_metrics_take_any_tensor(dtype):
    probs, grades = (each.to(dtype, copy=True).requires_grad_() for each in (PROBS, GRADES))
    assert rung.metrics.rps(TARGET, probs) == pytest.approx(EXPECTED["RPS"], abs=2e-3)
    assert rung.metrics.nll(list(TARGET), list(probs)) == rung.metrics.nll(TARGET, probs)
    assert rung.metrics.amae(TARGET.to_sparse(), grades, 4) == EXPECTED["AMAE"]
    assert rung.metrics.imbalance(probs.new_ones(3, requires_grad=True))["ir"] == 1
