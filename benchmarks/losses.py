"""Forward plus backward beside the peers, at batch 256 on one thread, and how far they agree."""

import numpy as np
import torch
from common import race, show
from coral_pytorch.dataset import levels_from_labelbatch
from coral_pytorch.losses import coral_loss, corn_loss
from dlordinal import losses as dlordinal
from dlordinal import output_layers
from scipy.optimize import linprog
from torch import nn

import rung

BATCH = 256
WHOLE_HEADS = ("clm", "binomial-head", "poisson-head", "gaussian-head")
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


def from_features(layer, loss):
    return lambda features, target: loss(layer(features), target)


def log_loss(probs, target):
    return nn.functional.nll_loss(probs.clamp(min=1e-15).log(), target)


def whole_heads(count):
    """dlordinal's layers, each with the weights of ours. Both sides start from one feature."""
    heads = {name: rung.methods.create(name, 1, count) for name in WHOLE_HEADS}
    sizes = {"in_features": 1, "num_classes": count}
    binomial, poisson = output_layers.BinomialLayer(**sizes), output_layers.PoissonLayer(**sizes)
    binomial.p_layer, poisson.lambda_layer = (heads[each].linear for each in WHOLE_HEADS[1:3])
    gaussian, own = output_layers.GaussianUncertaintyLayer(**sizes), heads["gaussian-head"]
    own.start_from(torch.ones(count))
    for place, layer in enumerate((gaussian.mu_layer, gaussian.sigma_layer)):
        layer.load_state_dict({key: each[[place]] for key, each in own.linear.state_dict().items()})
    peers = [
        from_features(output_layers.CLM(count, "logit"), log_loss),
        from_features(binomial, log_loss),
        from_features(poisson, log_loss),
        from_features(gaussian, dlordinal.GaussianUncertaintyLossWrapper(log_loss)),
    ]
    for (name, head), peer in zip(heads.items(), peers, strict=True):
        yield name, "dlordinal", from_features(head, head.loss), peer, 1


def contests(count):
    entropy, codes = nn.CrossEntropyLoss(), dlordinal.OrdinalECOCDistanceLoss(count)
    of_dlordinal = {
        "corn": dlordinal.CORNLoss(count),
        "emd": dlordinal.EMDLoss(count),
        "kappa": dlordinal.WKLoss(count, use_logits=True),
        "binomial": dlordinal.BinomialLoss(entropy, count),
        "lp": dlordinal.ExponentialLoss(entropy, count, p=1.3),
        "poisson": dlordinal.PoissonLoss(entropy, count),
        "triangular": dlordinal.TriangularLoss(entropy, count),
        "geometric": dlordinal.GeometricLoss(entropy, count),
        "sord": dlordinal.SORDLoss(1.0, count, torch.arange(count)),
        "slace": dlordinal.SLACELoss(1.0, count),
        "cdw-ce": dlordinal.CDWCELoss(count, alpha=2),
        "ecoc": lambda z, y: codes(z.sigmoid(), y) / len(y),
    }
    if count < 15:  # Its table ends there.
        of_dlordinal["beta"] = dlordinal.BetaLoss(entropy, count)
    found = [
        ("corn", "coral-pytorch", lambda z, y: corn_loss(z, y, count)),
        ("coral", "coral-pytorch", lambda z, y: coral_loss(z, levels_from_labelbatch(y, count))),
        *[("wu-wass", "one LP per row", wu_wass_by_lp(count))] * (count < 100),
        *((name, "dlordinal", peer) for name, peer in of_dlordinal.items()),
    ]
    for name, source, peer in found:
        head = rung.methods.create(name, 1, count)
        yield name, source, head.loss, peer, head(torch.zeros(1)).shape[-1]
    yield from whole_heads(count)


def compared(method, count, ours, peer, width):
    """The peer's time over ours, and the relative difference between the two losses."""
    outputs, target = torch.randn(BATCH, width, requires_grad=True), torch.randint(count, (BATCH,))
    steps = [lambda loss=loss: loss(outputs, target).backward() for loss in (ours, peer)]
    if method == "wu-wass":
        mine, theirs = race(steps[:1], calls=20) + race(steps[1:], rounds=3)
    else:
        mine, theirs = race(steps, rounds=25, calls=10)
    return theirs / mine, abs(ours(outputs, target).item() / peer(outputs, target).item() - 1)


table = {}
for count in (5, 16, 100):
    for method, source, *contest in contests(count):
        ratio, difference = compared(method, count, *contest)
        table.setdefault((method, source), [f"{difference:.0e}"]).append(f"{ratio:.2f}x")
show(
    ["Method", "Peer", "Difference at K = 5", "K = 5", "K = 16", "K = 100"],
    [[*key, *cells, "", ""][:6] for key, cells in table.items()],
)
