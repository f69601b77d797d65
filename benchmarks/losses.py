"""Forward plus backward beside the peers, at batch 256 on one thread."""

import numpy as np
import torch
from common import race, show
from coral_pytorch.dataset import levels_from_labelbatch
from coral_pytorch.losses import coral_loss, corn_loss
from dlordinal import losses as dlordinal
from dlordinal.output_layers import CLM
from scipy.optimize import linprog
from torch import nn

import rung

BATCH = 256
torch.set_num_threads(1)
torch.manual_seed(0)


def wu_wass_by_lp(count):
    """As its authors compute it: one linear program per row finds the nearest distribution."""
    cdf, eye = np.tri(count), np.eye(count)
    rises = np.diff(eye, axis=0)

    def nearest(probs, peak):
        shape = rises * np.where(np.arange(count - 1) < peak, -1, 1)[:, None]
        found = linprog(
            np.r_[np.zeros(count), np.ones(count)],
            np.block([[cdf, -eye], [-cdf, -eye], [shape, np.zeros_like(shape)]]),
            np.r_[cdf @ probs, -cdf @ probs, np.zeros(count - 1)],
            [np.r_[np.ones(count), np.zeros(count)]],
            [1],
        )
        return found.x[:count]

    def loss(outputs, target):
        probs = outputs.softmax(1)
        targets = np.array(
            [nearest(*row) for row in zip(probs.detach().numpy(), target.tolist(), strict=True)]
        )
        return (
            nn.functional.cross_entropy(outputs, target)
            + (probs - torch.from_numpy(targets)).cumsum(1).abs().sum(1).mean()
        )

    return loss


def peers(count):
    link = CLM(count, "logit")
    found = [
        ("corn", "coral-pytorch", lambda z, y: corn_loss(z, y, count)),
        ("coral", "coral-pytorch", lambda z, y: coral_loss(z, levels_from_labelbatch(y, count))),
        ("corn", "dlordinal", dlordinal.CORNLoss(count)),
        ("emd", "dlordinal", dlordinal.EMDLoss(count)),
        ("kappa", "dlordinal", dlordinal.WKLoss(count, use_logits=True)),
        ("binomial", "dlordinal", dlordinal.BinomialLoss(nn.CrossEntropyLoss(), count)),
        ("lp", "dlordinal", dlordinal.ExponentialLoss(nn.CrossEntropyLoss(), count, p=1.3)),
        (
            "clm",
            "dlordinal",
            lambda z, y: nn.functional.nll_loss(link(z).clamp(min=1e-15).log(), y),
        ),
    ]
    return found + [("wu-wass", "one LP per row", wu_wass_by_lp(count))] * (count < 100)


def speed_up(method, peer, count):
    head = rung.methods.create(method, 1, count)
    # The peer's cumulative link makes its thresholds inside the timed call, so ours does too.
    ours = (lambda z, y: head.loss(head(z), y)) if method == "clm" else head.loss
    outputs = torch.randn(
        BATCH, 1 if method == "clm" else head(torch.zeros(1)).shape[-1], requires_grad=True
    )
    target = torch.randint(count, (BATCH,))
    steps = [lambda loss=loss: loss(outputs, target).backward() for loss in (ours, peer)]
    if method == "wu-wass":
        mine, theirs = race(steps[:1], calls=20) + race(steps[1:], rounds=3)
    else:
        mine, theirs = race(steps, rounds=15, calls=20)
    return f"{theirs / mine:.2f}x"


table = {}
for count in (5, 16, 100):
    for method, source, peer in peers(count):
        table.setdefault((method, source), []).append(speed_up(method, peer, count))
show(
    ["Method", "Peer", "K = 5", "K = 16", "K = 100"],
    [[*key, *cells, ""][:5] for key, cells in table.items()],
)
