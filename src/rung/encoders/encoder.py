"""The part of a network before its head, and running a module on NumPy's arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rung._core.arrays import Array, Arrays
from rung._core.errors import Interruption, RungError
from rung._core.memory import keeping_freed_memory
from rung._core.threads import in_order, one_ahead
from rung.encoders.devices import is_out_of_memory, placed, torch_threads
from rung.encoders.kernels import Bfloat16Kernels, Kernels
from rung.inputs.base import Feed, gathered
from rung.inputs.encoding import may_use_bfloat16

Batch = TypeVar("Batch")
Read = TypeVar("Read")
Result = TypeVar("Result")
Tensors = tuple[Tensor, ...]


class Encoder(nn.Module):
    """Tensors to features (rows, views, out_features). Probabilities are averaged over views."""

    out_features: int
    head_starts_at_zero = False  # Over many fixed features, random weights are lasting noise.
    head_lr_factor: float = 1.0  # A new head learns faster than a pretrained transformer may.
    kernels = Kernels()  # For a pretrained network's layers.
    bfloat16_kernels: Bfloat16Kernels | None = None  # Set once a frozen encoder has its weights.

    @property
    def kernels_for_one_row(self) -> Kernels | None:
        """Quicker kernels than the usual ones, if there are any. They must get each row alone."""
        is_allowed = may_use_bfloat16.get() and not torch.compiler.is_exporting()
        return self.bfloat16_kernels if is_allowed else None

    def adapt(self, feed: Feed, rows: Array, labels: Array) -> None:
        """Take statistics from the training rows, before training."""

    def heat(self, pixels: Array, slope_at: Callable[[Array], Array]) -> Array:
        """Each patch's push on the expected level, whose slope by the features is `slope_at`."""
        raise RungError("Heat maps are for image models. Leave out --heatmaps.")


def layers(widths: Sequence[int], dropout: float, batch_norm: bool = False) -> nn.Sequential:
    blocks: list[nn.Module] = []
    for before, after in pairwise(widths):
        blocks += [
            nn.Linear(before, after, bias=not batch_norm),
            nn.LeakyReLU() if batch_norm else nn.ReLU(),
        ]
        blocks += [nn.Dropout(dropout)] if dropout else []
        blocks += [nn.BatchNorm1d(after)] if batch_norm else []
    return nn.Sequential(*blocks)


def tensors(arrays: Arrays, device: torch.device | str = "cpu") -> Tensors:
    return tuple(placed(torch.from_numpy(array), torch.device(device)) for array in arrays)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def on_arrays(module: nn.Module, call: Callable[..., Tensor] | None = None) -> Callable[..., Array]:
    """The module, or a function that runs on its device, as a function of NumPy's arrays."""

    @torch.no_grad()
    def run(*arrays: Array) -> Array:
        return (call or module)(*tensors(arrays, device_of(module))).float().cpu().numpy()

    return lambda *arrays: _joined(in_parts_that_fit(run, arrays))


def _joined(parts: list[Array]) -> Array:
    return np.concatenate(parts) if parts[1:] else parts[0]


def in_parts_that_fit(compute: Callable[..., Result], arrays: Arrays) -> list[Result]:
    """What `compute` makes of a batch. One that the GPU has no room for is halved."""
    try:
        return [compute(*arrays)]
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    # Out here, the error no longer holds on to the tensors of the failed try.
    half = len(arrays[0]) // 2
    if not half:
        raise Interruption(
            "The GPU has no room for even one row. Close other programs that use it, or pass "
            "--accelerator cpu."
        )
    halves = (tuple(each[rows] for each in arrays) for rows in (slice(half), slice(half, None)))
    return [part for own in halves for part in in_parts_that_fit(compute, own)]


def is_on_gpu(module: nn.Module) -> bool:
    return device_of(module).type != "cpu"


def over_rows(
    module: nn.Module,
    feed: Feed,
    rows: Array,
    advance: Callable[[int], None] | None = None,
    call: Callable[..., Tensor] | None = None,
) -> Array:
    """What `on_arrays` makes of these rows, in batches that suit the module's device."""
    compute = on_arrays(module, call)
    if is_on_gpu(module) or not (feed.is_costly or feed.lengths is not None):
        return feed.map(compute, rows, advance, is_on_gpu(module))
    is_mixed = torch.is_autocast_enabled("cpu")  # Each thread has its own.

    def in_callers_precision(arrays: Arrays) -> Array:
        with torch.autocast("cpu", enabled=is_mixed):
            return compute(*arrays)

    batches = feed.batch_positions(rows)
    with on_each_core(
        module, lambda own: feed.take(rows[own]), in_callers_precision, batches
    ) as parts:
        return gathered(zip(batches, parts, strict=True), len(rows), advance)


@contextmanager
def on_each_core(
    module: nn.Module,
    read: Callable[[Batch], Read],
    compute: Callable[[Read], Result],
    batches: list[Batch],
) -> Iterator[Iterator[Result]]:
    """Give an iterator that reads and encodes each batch of rows.

    On a CPU, each core takes whole batches. So none waits while another decodes, or while a small
    operation is shared out. On a GPU, a second thread decodes ahead, and only this one computes,
    since Apple's GPUs end the process if two do.
    """

    def work(batch: Batch) -> Result:
        return compute(read(batch))

    if len(batches) < 2:
        yield map(work, batches)
    elif is_on_gpu(module):
        yield map(compute, one_ahead(map(read, batches)))
    else:
        cores = min(torch.get_num_threads(), len(batches))
        with (
            keeping_freed_memory(),
            torch_threads(torch.get_num_threads() // cores),
            closing(in_order(work, batches, cores)) as results,
        ):
            yield results


def level_slope(probabilities: Callable[[Tensor], Tensor], features: Tensor) -> Array:
    """The gradient of one row's expected level by its features."""
    with torch.enable_grad():
        probs = probabilities(features.requires_grad_())[0]
        expected = probs @ torch.arange(len(probs)).to(probs)
        return torch.autograd.grad(expected, features)[0].cpu().numpy()
