"""Targets that are distributions over the levels."""

import pytest
import torch
import torch.nn.functional as F

import rung
from rung import methods

LEVELS = 4


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", methods.names())
def test_the_shares_of_some_votes_count_as_those_votes(name):
    head = methods.create(name, 6, LEVELS)
    features, votes = torch.randn(7, 6), torch.randint(LEVELS, (7, 3))
    weights = {"class_weight": [1, 2, 3, 4]}
    by_row = torch.rand(7)

    shares = F.one_hot(votes, LEVELS).float().mean(1)
    soft = head.loss(head(features), shares, sample_weight=by_row, **weights)
    repeated = head(features.repeat_interleave(3, 0))
    hard = head.loss(
        repeated, votes.flatten(), sample_weight=by_row.repeat_interleave(3), **weights
    )
    torch.testing.assert_close(soft, hard)
    gradients = (torch.autograd.grad(each, head.linear.weight) for each in (soft, hard))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy_is_torchs(reduction):
    outputs, shares = torch.randn(2, 5, LEVELS), torch.randn(2, 5, LEVELS).softmax(-1)
    torch.testing.assert_close(
        methods.functional.ce_loss(outputs, shares, reduction=reduction),
        F.cross_entropy(outputs.mT, shares.mT, reduction=reduction),
    )


def test_a_row_of_zeros_does_not_count():
    outputs, shares = torch.randn(3, LEVELS - 1), torch.eye(LEVELS)[:3]
    shares[2] = 0
    losses = methods.functional.corn_loss(outputs, shares)
    torch.testing.assert_close(losses, methods.functional.corn_loss(outputs[:2], torch.arange(2)))


@pytest.mark.parametrize("row", [[2, 1, 0, 0], [1.5, -0.5, 0, 0], [torch.nan, 0, 0, 1]])
def test_what_is_no_distribution_is_refused(row):
    target = torch.tensor([[1.0, 0, 0, 0], row])
    with pytest.raises(rung.RungError, match="Row 1 of the target is no distribution"):
        methods.functional.emd_loss(torch.randn(2, LEVELS), target)
