"""The hardware that torch finds, and the state that it keeps for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rung._errors import RungError


def is_present(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_available()
    return accelerator == "cpu" or (accelerator == "mps" and torch.backends.mps.is_available())


def find_accelerator(wanted: str) -> str:
    if wanted == "auto":
        return next(filter(is_present, ("cuda", "mps", "cpu")))
    if not is_present(wanted):
        raise RungError(f"PyTorch finds no {wanted} device here. Use --accelerator cpu.")
    return wanted


def accelerator_and_precision(wanted: str, is_remote: bool) -> tuple[str, str]:
    if is_remote and wanted == "cuda" and not is_present("cuda"):
        return "cuda", "16-mixed"  # The cluster's GPUs may lack bfloat16.
    if (accelerator := find_accelerator(wanted)) != "cuda":
        return accelerator, "32"
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return accelerator, "bf16-mixed" if has_bfloat16 else "16-mixed"


def gpu_count() -> int:
    return torch.cuda.device_count()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
