"""Augmentation of a whole batch of square images in [0, 1], on its own device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from rung.inputs.padding import DARKEST

_JITTER = 0.3
_SMALLEST_AREA = 0.7
_GENTLE_JITTER = 0.2
_GENTLE_SMALLEST_AREA = 0.8
_LUMA = (0.299, 0.587, 0.114)


def mirror_some(pixels: Tensor, draws: Tensor) -> Tensor:
    return torch.where(draws[:, :1, None, None] < 0.5, pixels.flip(-1), pixels)


def cropped_side(side: int) -> int:
    """The CORAL and CORN papers keep 120 of a face's 128 pixels."""
    return round(side * 120 / 128)


def central_crop(pixels: Tensor) -> Tensor:
    side = cropped_side(pixels.shape[-1])
    start = (pixels.shape[-1] - side) // 2
    return pixels[..., start : start + side, start : start + side]


def random_crop(pixels: Tensor, draws: Tensor) -> Tensor:
    side = cropped_side(pixels.shape[-1])
    starts = (draws[:, :2] * (pixels.shape[-1] - side + 1)).long()
    rows, columns = (starts[..., None] + torch.arange(side, device=pixels.device)).unbind(1)
    band = pixels.take_along_dim(rows[:, None, :, None], 2)
    return band.take_along_dim(columns[:, None, None, :], 3)


def paper_augmentation(pixels: Tensor, draws: Tensor) -> Tensor:
    """That of Stelter et al. (2026): flips, a quarter turn, colour jitter and a central zoom."""
    _, flip, turn, area, *colour = draws[:, :, None, None, None].unbind(1)
    pixels = mirror_some(pixels, draws)
    pixels = torch.where(flip < 0.5, pixels.flip(-2), pixels)
    pixels = torch.where(turn < 0.5, pixels.rot90(1, (-2, -1)), pixels)

    brightness, contrast, saturation, hue = ((2 * each - 1) * _JITTER for each in colour)
    pixels = (pixels * (1 + brightness)).clamp(0, 1)
    pixels = torch.lerp(_grey(pixels).mean((2, 3), keepdim=True), pixels, 1 + contrast).clamp(0, 1)
    pixels = torch.lerp(_grey(pixels), pixels, 1 + saturation).clamp(0, 1)
    # Hue turns about the grey axis, by Rodrigues' formula.
    angle, axis = 2 * math.pi * hue, pixels.mean(1, keepdim=True)
    across = (pixels.roll(1, 1) - pixels.roll(-1, 1)) / math.sqrt(3)
    pixels = (axis + (pixels - axis) * angle.cos() + across * angle.sin()).clamp(0, 1)

    zoom = (1 - (1 - _SMALLEST_AREA) * area[:, 0]).sqrt() * torch.eye(2, 3, device=pixels.device)
    grid = F.affine_grid(zoom, list(pixels.shape), align_corners=False)
    return F.grid_sample(pixels, grid, align_corners=False)


def gentle_augmentation(pixels: Tensor, draws: Tensor, mirrors: bool, upends: bool) -> Tensor:
    """A crop, any flips, and a change of brightness and contrast that leaves black as it is."""
    mirror, upend, area, across, down, brightness, contrast, _ = (2 * draws - 1).unbind(1)
    side = (1 - (1 - _GENTLE_SMALLEST_AREA) * area.abs()).sqrt()
    width = side.copysign(mirror) if mirrors else side
    height = side.copysign(upend) if upends else side
    zero = torch.zeros_like(side)
    crop = torch.stack([width, zero, (1 - side) * across, zero, height, (1 - side) * down], 1)
    grid = F.affine_grid(crop.unflatten(1, (2, 3)), list(pixels.shape), align_corners=False)
    pixels = F.grid_sample(pixels, grid, align_corners=False)
    mean = pixels.mean((1, 2, 3), keepdim=True)
    jittered = torch.lerp(mean, pixels, 1 + _GENTLE_JITTER * contrast[:, None, None, None])
    jittered *= 1 + _GENTLE_JITTER * brightness[:, None, None, None]
    return jittered.clamp(0, 1) * (pixels.amax(1, keepdim=True) > DARKEST / 255)


def _grey(pixels: Tensor) -> Tensor:
    red, green, blue = (weight * pixels[:, i : i + 1] for i, weight in enumerate(_LUMA))
    return red + green + blue
