"""The hardware that torch finds, and the state that it keeps for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from rung._core.errors import RungError, warn


@cache
def _cuda_fault() -> str | None:
    """Why a card that torch lists cannot compute, as when torch was built for newer ones."""
    try:
        ones = torch.ones(1, 1, 2, 2, device="cuda")
        torch.conv2d(ones, ones).item()
    except RuntimeError as error:
        return (
            f"This build of PyTorch cannot use the GPU ({str(error).splitlines()[0]}). "
            "Install one that supports the card"
        )
    return None


def is_present(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_available() and not _cuda_fault()
    return accelerator == "cpu" or (accelerator == "mps" and torch.backends.mps.is_available())


def find_accelerator(wanted: str) -> str:
    if wanted in ("auto", "cuda") and torch.cuda.is_available() and (fault := _cuda_fault()):
        if wanted == "cuda":
            raise RungError(f"{fault}, or use --accelerator cpu.")
        warn(f"{fault}. Until then, Rung uses the CPU.")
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


def is_out_of_memory(error: RuntimeError) -> bool:
    """Apple's GPUs raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


def gpu_count() -> int:
    return torch.cuda.device_count()


def placed(values: Tensor, device: torch.device) -> Tensor:
    """CUDA copies pinned memory while it computes. Other devices must be waited for."""
    if device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def set_seed(seed: int, accelerator: str) -> None:
    """Unlike torch.manual_seed, this leaves alone the devices that are not in use."""
    torch.default_generator.manual_seed(seed)
    if accelerator != "cpu":
        getattr(torch, accelerator).manual_seed(seed)


@contextmanager
def seeded(seed: int, accelerator: str = "cpu") -> Iterator[None]:
    """The caller's random state is left as it was."""
    owners = [torch] if accelerator == "cpu" else [torch, getattr(torch, accelerator)]
    states = [owner.get_rng_state() for owner in owners]
    try:
        set_seed(seed, accelerator)
        yield
    finally:
        for owner, state in zip(owners, states, strict=True):
            owner.set_rng_state(state)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
