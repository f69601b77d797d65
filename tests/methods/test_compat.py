import inspect

import pytest
import torch
from coral_pytorch import dataset, layers, losses

from rung import RungError
from rung.compat import coral


@pytest.mark.parametrize("name", coral.__all__)
def test_signatures_match_coral_pytorch(name):
    peer = next(
        getattr(module, name) for module in (dataset, layers, losses) if hasattr(module, name)
    )
    ours, theirs = (
        inspect.signature(each).parameters.values() for each in (getattr(coral, name), peer)
    )
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


def test_values_match_coral_pytorch():
    torch.manual_seed(0)
    logits, labels, weights = torch.randn(30, 4), torch.randint(5, (30,)), torch.rand(4)
    levels = coral.levels_from_labelbatch(labels.tolist(), 5)
    same = torch.testing.assert_close
    same(levels, dataset.levels_from_labelbatch(labels, 5))
    for reduction in ("mean", "sum", None):
        arguments = (logits, levels, weights, reduction)
        same(coral.coral_loss(*arguments), losses.coral_loss(*arguments))
    same(coral.corn_loss(logits, labels, 5), losses.corn_loss(logits, labels, 5))
    same(coral.corn_label_from_logits(logits), dataset.corn_label_from_logits(logits))
    same(coral.proba_to_label(logits.sigmoid()), dataset.proba_to_label(logits.sigmoid()))


def test_a_coral_pytorch_checkpoint_loads_and_its_biases_cannot_cross():
    peer, ours, features = layers.CoralLayer(3, 5), coral.CoralLayer(3, 5), torch.randn(4, 3)
    torch.testing.assert_close(ours.coral_bias, peer.coral_bias)
    ours.load_state_dict(peer.state_dict())
    torch.testing.assert_close(ours(features), peer(features))
    ours.coral_bias.data = torch.tensor([0.0, 2, -1, 1])
    assert (ours(features).diff(dim=1) < 0).all()


@pytest.mark.parametrize("label", [5, -1])
def test_labels_off_the_scale_are_refused(label):
    with pytest.raises(RungError, match="off the scale"):
        coral.corn_loss(torch.zeros(1, 4), torch.tensor([label]), 5)
    with pytest.raises(RungError, match="off the scale"):
        coral.levels_from_labelbatch([label], 5)
