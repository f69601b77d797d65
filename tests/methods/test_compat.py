import doctest
import inspect

import pandas as pd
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


def test_the_modules_and_single_labels_match_coral_pytorch():
    logits, labels, weights = torch.randn(3, 4), torch.tensor([0, 4, 2]), torch.rand(4)
    same = torch.testing.assert_close
    levels = coral.levels_from_labelbatch(pd.Series([0, 4, 2], index=[5, 9, 1]), 5)
    same(levels, dataset.levels_from_labelbatch(labels, 5))
    for label in (3, torch.tensor(3), torch.tensor([3])):
        same(coral.label_to_levels(label, 5, torch.int64), torch.tensor([1, 1, 1, 0]))
    for reduction in ("mean", "sum", None):
        same(*(each.CoralLoss(reduction)(logits, levels, weights) for each in (coral, losses)))
    same(*(each.CornLoss(5)(logits, labels) for each in (coral, losses)))
    with pytest.raises(ValueError, match="off the scale"):
        coral.label_to_levels(5, 5)


@pytest.mark.parametrize("name", coral.__all__)
def test_coral_pytorchs_own_examples_run_on_ours(name):
    peer = next(getattr(each, name) for each in (dataset, layers, losses) if hasattr(each, name))
    names = {"torch": torch, **{each: getattr(coral, each) for each in coral.__all__}}
    examples = doctest.DocTestParser().get_doctest(peer.__doc__, names, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed


def test_corn_loss_ignores_no_label():
    with pytest.raises(ValueError, match="-100"):
        coral.corn_loss(torch.zeros(2, 4), torch.tensor([1, -100]), 5)
