import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from rung.methods import functional
from rung.methods._wasserstein import nearest_unimodal, solve, unimodal_slope


def by_linear_program(p, y):
    count = len(p)
    cdf, eye = np.tri(count), np.eye(count)
    shape = np.diff(eye, axis=0) * np.where(np.arange(count - 1) < y, -1, 1)[:, None]
    return linprog(
        np.r_[np.zeros(count), np.ones(count)],
        A_ub=np.block([[cdf, -eye], [-cdf, -eye], [shape, 0 * shape]]),
        b_ub=np.r_[cdf @ p, -cdf @ p, np.zeros(count - 1)],
        A_eq=[np.r_[np.ones(count), np.zeros(count)]],
        b_eq=[1],
    ).fun


def awkward_rows(count):
    rng = np.random.default_rng(count)
    ties = rng.integers(0, 3, (6, count)) + np.eye(count)[0]
    rows = [*rng.dirichlet(np.ones(count), 6), *rng.dirichlet(np.full(count, 0.1), 6), *ties]
    rows += [np.ones(count), *np.eye(count)[rng.integers(count, size=4)]]
    probs = torch.tensor(np.array([row / row.sum() for row in rows]))
    return probs, torch.tensor(rng.integers(count, size=len(rows)))


@pytest.mark.parametrize("count", [*range(2, 33), 100])
def test_equals_the_linear_program(count):
    probs, peak = awkward_rows(count)
    nearest, slope = nearest_unimodal(probs, peak)
    expected = [by_linear_program(p, y) for p, y in zip(probs.numpy(), peak.tolist(), strict=True)]
    for each in (slope, unimodal_slope(probs, peak)):
        np.testing.assert_allclose((each * probs).sum(1), expected, atol=5e-7)
    np.testing.assert_allclose((nearest - probs).cumsum(1).abs().sum(1), expected, atol=5e-7)
    rising = torch.arange(count - 1) < peak[:, None]
    assert (torch.where(rising, 1, -1) * nearest.diff(dim=1) > -1e-8).all()


@pytest.mark.parametrize("count", [2, 5, 16, 32])
def test_the_fixed_number_of_pivots_gives_the_same_answer(count):
    probs, peak = awkward_rows(count)
    torch.testing.assert_close(
        solve(probs, peak, stop_early=False), solve(probs, peak, stop_early=True)
    )


@pytest.mark.parametrize("count", [8, 32, 64, 100])
def test_the_fixed_number_of_pivots_is_enough_for_smooth_rows(count):
    generator = torch.Generator().manual_seed(0)
    centre, width = torch.rand(2, 16, 1, generator=generator, dtype=torch.float64) * count
    probs = (-(((torch.arange(count) - centre) / (width + 0.3)) ** 2)).softmax(1)
    peak = torch.randint(count, (16,), generator=generator)
    torch.testing.assert_close(
        solve(probs, peak, stop_early=False), solve(probs, peak, stop_early=True)
    )


@pytest.mark.parametrize("distance", ["wasserstein", "kl"])
def test_only_a_second_peak_is_penalised(distance):
    outputs, target = torch.tensor([[0.0, 1, 3, 1, 0], [2, 0, 3, 0, 2]]), torch.tensor([2, 2])
    total = functional.wu_wass_loss(outputs, target, distance=distance, reduction="none")
    penalty = total - functional.ce_loss(outputs, target, reduction="none")
    assert abs(penalty[0]) < 1e-6
    assert penalty[1] > 0.05
