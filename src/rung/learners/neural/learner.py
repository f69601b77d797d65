"""Building, training and loading the network of a `NetworkLearner`."""

from contextlib import nullcontext

import numpy as np
import torch

from rung import methods
from rung._core.arrays import Stored
from rung._core.errors import RungError
from rung.encoders.devices import find_accelerator, seeded
from rung.encoders.encoder import Encoder
from rung.encoders.frozen import FeatureEncoder
from rung.encoders.limits import TooLarge, weights_at_most
from rung.encoders.weight_names import rebuilt
from rung.learners.base import Fitted, Task
from rung.learners.featurisers import FittedFeaturiser
from rung.learners.network import NetworkLearner
from rung.learners.neural.network import FoldNetwork, Network
from rung.learners.neural.task import Training

_MOST_WEIGHTS = 500_000_000  # Training takes 20 bytes for each.


def fit_network(learner: NetworkLearner, task: Task) -> Fitted:
    # Late, since Lightning takes seconds to load and bad input should be refused first.
    from rung.learners.neural.loop import train_on_this_rank
    from rung.learners.neural.ranks import train_on_ranks

    schedule = learner.schedule._replace(accelerator=find_accelerator(learner.schedule.accelerator))
    if task.featuriser.frozen and schedule.accelerator == "cpu":
        schedule = schedule._replace(precision="32")  # Only the encoder gains from bfloat16.
    with seeded(task.seed, schedule.accelerator), torch.enable_grad():
        network = _started(learner, task)
        training = Training(task, schedule, network.folds)
        history = train_on_ranks(training) if schedule.devices > 1 else train_on_this_rank(training)
    network.module.load_state_dict(history.best["weights"])
    network.module.to(schedule.accelerator).eval()
    lines = history.lines
    return Fitted(
        network,
        history.best["raw"].numpy(),
        lambda: lines,
        history.best["epoch"],
        tuple(history.warnings()),
        history.diverged,
    )


def restored_network(
    learner: NetworkLearner, featuriser: FittedFeaturiser, stored: Stored, level_count: int
) -> Network:
    accelerator = find_accelerator(learner.schedule.accelerator)
    if learner.method not in methods.names():  # Or else the saved model would be called damaged.
        raise methods.unknown(learner.method)
    module = rebuilt(
        lambda: _network(learner, featuriser, level_count, learner.folds, fresh=False).module,
        stored,
    )
    return Network(list(module.to(accelerator)))


def _network(
    learner: NetworkLearner, featuriser: FittedFeaturiser, level_count: int, folds: int, fresh: bool
) -> Network:
    """`fresh` fetches an encoder's published weights; a network that is being loaded needs none."""
    options = featuriser.options

    def fold() -> FoldNetwork:
        encoder: Encoder
        if featuriser.frozen:
            encoder = FeatureEncoder(
                featuriser.frozen.width, options.hidden or (), options.dropout or 0.0
            )
        else:
            assert featuriser.backbone
            encoder = featuriser.backbone.build(featuriser.preprocessing, options, fresh)
        head = methods.create(learner.method, encoder.out_features, level_count, **learner.options)
        return FoldNetwork(encoder, head)

    return Network([fold() for _ in range(folds)])


def _started(learner: NetworkLearner, task: Task) -> Network:
    """The untrained network, adapted to the task's rows and to its levels' frequencies."""
    try:
        with weights_at_most(_MOST_WEIGHTS) if task.featuriser.options.hidden else nullcontext():
            network = _network(
                learner, task.featuriser, task.level_count, len(task.folds), fresh=True
            )
    except TooLarge:
        raise RungError(
            f"These networks would have over {_MOST_WEIGHTS:,} weights. Lower --hidden or --folds."
        ) from None
    counts = np.array(task.decider.counts) * (task.decider.class_weights or 1)
    # The papers take the uncalibrated mode, and start their softmax heads as PyTorch does.
    is_papers_protocol = task.decider.rule == "mode" and not task.calibrate
    for fold, (rows, _) in zip(network.folds, task.folds, strict=True):
        fold.encoder.adapt(task.feed, rows, task.labels)
        if fold.encoder.head_starts_at_zero:
            torch.nn.init.zeros_(fold.head.linear.weight)
        if not (is_papers_protocol and isinstance(fold.head, methods.Softmax)):
            fold.head.start_from(torch.from_numpy(counts))
    return network
