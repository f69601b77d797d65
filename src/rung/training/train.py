"""From a data set and settings to a trained, calibrated model."""

from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch

from rung import methods
from rung._errors import RungError
from rung._products import CHECKPOINT
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, make_split
from rung.decisions import intervals, rules
from rung.decisions.decider import Decider
from rung.inputs.base import Feed, Input, run_over
from rung.inputs.features import cached_features
from rung.inputs.registry import input_class
from rung.methods._method import default_options
from rung.methods._softmax_heads import Softmax
from rung.metrics._confusion import Array
from rung.model.model import Model
from rung.model.network import Network, TooLarge, find_accelerator, is_present, weights_at_most
from rung.model.storage import Description, hash_of_labels, library_versions
from rung.training.folders import Workspace
from rung.training.task import Task

_MOST_WEIGHTS = 500_000_000  # Training takes 20 bytes for each.


@dataclass(frozen=True)
class Trained:
    description: Description
    source: Input
    network: Network
    feed: Feed  # Past the stem, if there is one.
    split: Split
    history: list[dict[str, float]]
    best_epoch: int
    validation_rows: Array
    validation_raw: Array
    warnings: list[str]
    diverged: bool

    def model(self) -> Model:
        return Model(self.description, self.source, self.network)

    def raw(self, rows: Array) -> Array:
        return run_over(self.network, self.feed, rows, self.network.after_stem).numpy()


def resolve(dataset: Dataset, settings: FitSettings, is_remote: bool = False) -> FitSettings:
    """Make every choice that was left open, and refuse what cannot work."""
    if is_remote and settings.accelerator == "cuda" and not is_present("cuda"):
        accelerator, precision = "cuda", "16-mixed"  # The cluster's GPUs may lack bfloat16.
    elif (accelerator := find_accelerator(settings.accelerator)) == "cuda":
        precision = (
            "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
        )
    else:
        precision = "32"
    if settings.logger == "tensorboard" and not find_spec("tensorboard"):
        raise RungError("--logger tensorboard needs TensorBoard: pip install tensorboard")
    if settings.method:
        with torch.random.fork_rng(devices=[]):
            methods.create(settings.method, 1, len(dataset.scale), **settings.option)
    if settings.costs or settings.rule == "cost":
        rules.checked_costs(settings.costs, len(dataset.scale))
    if settings.precision == "16-mixed" and accelerator == "cpu":
        raise RungError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed or 32.")
    settings = settings.changed(accelerator=accelerator).filled(
        precision=precision,
        keep="best",
        rule=settings.rule_or(rules.RULE_FOR_METRIC[settings.optimize]),
    )
    settings = input_class(dataset.schema.kind).recipe(dataset, settings)
    return settings.changed(option=default_options(str(settings.method)) | settings.option)


def prepare(dataset: Dataset, settings: FitSettings, rows: Array) -> tuple[Input, Network, Feed]:
    """The untrained network and its feed. With a frozen stem, this fills the feature cache."""
    source = input_class(dataset.schema.kind).fit(dataset, rows, settings)
    torch.manual_seed(settings.seed)
    try:
        with weights_at_most(_MOST_WEIGHTS) if settings.hidden else nullcontext():
            network = Network(source, settings, len(dataset.scale), fresh=True)
    except TooLarge:
        raise RungError(
            f"These networks would have over {_MOST_WEIGHTS:,} weights. Lower --hidden or --folds."
        ) from None
    if network.stem is None:
        return source, network, source.feed(dataset.inputs, dataset.digests)
    stem = network.stem.to(settings.accelerator)
    feed = cached_features(
        stem, source.feed(dataset.inputs), source.digests(dataset), source.model_dump_json()
    )
    return source, network, feed


def train(dataset: Dataset, settings: FitSettings, workspace: Workspace | None) -> Trained:
    """Train with resolved settings. The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        return _train(dataset, settings, workspace)


def _train(dataset: Dataset, settings: FitSettings, workspace: Workspace | None) -> Trained:
    # Imported late, since Lightning takes seconds to load and bad input should be refused first.
    from rung.training.loop import run_loop
    from rung.training.ranks import run_ranks

    split = make_split(dataset, settings)
    settings = settings.changed(folds=len(split.folds))
    source, network, feed = prepare(dataset, settings, split.fitting)
    labels, weights = dataset.labels, dataset.weights
    counts = np.bincount(
        labels[split.fitting],
        None if weights is None else weights[split.fitting],
        len(dataset.scale),
    )
    class_weights = np.ones(len(counts))
    if settings.balance != "none":
        class_weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    decider = Decider(
        rule=str(settings.rule),
        counts=tuple(counts.tolist()),
        costs=settings.costs,
        class_weights=None if settings.balance == "none" else tuple(class_weights.tolist()),
    )
    # The papers take the uncalibrated mode, and start their softmax heads as PyTorch does.
    is_papers_protocol = settings.rule == "mode" and not settings.calibrate
    for member, (rows, _) in zip(network.each_member(), split.folds, strict=True):
        member.encoder.adapt(feed, rows, labels)
        if member.encoder.head_starts_at_zero:
            torch.nn.init.zeros_(member.head.linear.weight)
        if not (is_papers_protocol and isinstance(member.head, Softmax)):
            member.head.start_from(torch.from_numpy(counts * class_weights))

    task = Task(
        settings,
        network.each_member(),
        feed,
        labels,
        weights,
        split.folds,
        decider,
        checkpoint=workspace.progress / CHECKPOINT if workspace else None,
        log_folder=workspace.folder if workspace else None,
    )
    record = run_ranks(task) if settings.devices > 1 else run_loop(task)
    network.members.load_state_dict(record.best["weights"])
    network.to(settings.accelerator).eval()

    raw, valid = record.best["raw"].numpy(), task.validation_rows
    decider = task.fitted_decider(raw)
    warnings = [*feed.warnings, *record.warnings()]
    if settings.coverage:
        rows = split.interval
        held = (
            run_over(network, feed, rows, network.after_stem)
            .numpy()
            .reshape(len(rows), len(counts))
        )
        decider = decider.with_intervals(held, labels[rows], settings.coverage)
        warnings += _interval_warnings(len(rows), settings.coverage)
    description = Description(
        levels=dataset.scale.levels,
        settings=settings,
        columns=dataset.schema,
        decisions=decider,
        versions=library_versions(),
        training_labels=hash_of_labels(labels[dataset.official == "train"]),
    )
    return Trained(
        description,
        source,
        network,
        feed,
        split,
        record.history,
        record.best["epoch"],
        valid,
        raw,
        warnings,
        record.diverged,
    )


def _interval_warnings(rows: int, coverage: float) -> list[str]:
    if rows < intervals.rows_needed(coverage):
        return [
            f"Too few rows for {coverage:.0%} intervals: {rows} were set aside and "
            f"{intervals.rows_needed(coverage)} are needed, so every interval is the whole scale."
        ]
    spread = 2 * (coverage * (1 - coverage) / rows) ** 0.5
    if spread > 0.04:
        return [
            (
                f"Intervals rest on too few rows ({rows}) to be exact: their true coverage may be "
                f"{100 * spread:.0f} points off {coverage:.0%}."
            )
        ]
    return []
