"""The part of a network before its head, and running a module on NumPy's arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from rung._core.arrays import Array, Arrays
from rung._core.errors import RungError
from rung.encoders.devices import placed, torch_threads
from rung.inputs.base import Feed

Result = TypeVar("Result")
Tensors = tuple[Tensor, ...]


class Encoder(nn.Module):
    """Tensors to features (rows, views, out_features). Probabilities are averaged over views."""

    out_features: int
    head_starts_at_zero = False  # Over many fixed features, random weights are lasting noise.
    head_lr_factor: float = 1.0  # A new head learns faster than a pretrained transformer may.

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

    return run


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
    return feed.map(on_arrays(module, call), rows, advance, is_on_gpu(module))


def on_each_core(
    module: nn.Module, work: Callable[[Array], Result], batches: list[Array]
) -> list[Result]:
    """Do the work of reading and encoding each batch of images.

    On a CPU, each core takes whole batches. So none waits while another decodes, or while a small
    operation is shared out. On a GPU, a second thread decodes while the card works.
    """
    if len(batches) < 2:
        return list(map(work, batches))
    if is_on_gpu(module):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, batches))
    cores = min(torch.get_num_threads(), len(batches))
    with torch_threads(torch.get_num_threads() // cores), ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, batches))


def level_slope(probabilities: Callable[[Tensor], Tensor], features: Tensor) -> Array:
    """The gradient of one row's expected level by its features."""
    with torch.enable_grad():
        probs = probabilities(features.requires_grad_())[0]
        expected = probs @ torch.arange(len(probs)).to(probs)
        return torch.autograd.grad(expected, features)[0].cpu().numpy()
