"""A ResNet's convolutions as matrix products, which train faster on a CPU.

python benchmarks/quick_convolution.py   # how far they are from torch's own
"""

from functools import cache

import torch
from common import show

CONVOLVE = torch.nn.Conv2d.forward
TILE, WINDOW = 4, 6
# Winograd's F(4, 3) gets a tile of outputs from a window of inputs with six products, not twelve.
POINTS = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)


def powers(count):
    """Evaluates a polynomial of `count` coefficients at the points, and at infinity."""
    return torch.cat([torch.vander(POINTS, count, increasing=True), torch.eye(count)[-1:]])


@cache
def transforms(side):
    """The matrices that take one axis of the maps to windows, and the products back to maps."""
    tiles = -(-side // TILE)
    window = powers(WINDOW).inverse().T
    spread = torch.zeros(WINDOW, tiles, TILE * tiles + 2)
    gather = torch.zeros(TILE * tiles, WINDOW, tiles)
    for tile in range(tiles):
        spread[:, tile, TILE * tile : TILE * tile + WINDOW] = window
        gather[TILE * tile : TILE * tile + TILE, :, tile] = powers(TILE).T
    return spread.flatten(0, 1)[:, 1 : side + 1].contiguous(), gather.flatten(1)[:side]


def along_both_sides(matrix, pixels):
    rows, side, _, channels = pixels.shape
    down = matrix.expand(rows, -1, -1) @ pixels.reshape(rows, side, -1)
    across = matrix.expand(rows * len(matrix), -1, -1) @ down.view(-1, side, channels)
    return across.view(rows, len(matrix), len(matrix), channels)


def winograd(pixels, weight):
    (rows, side, _, _), (outputs, inputs) = pixels.shape, weight.shape[:2]
    spread, gather = transforms(side)
    tiles = len(spread) // WINDOW
    kernels = torch.kron(powers(3), powers(3)).float() @ weight.view(-1, 9).T
    windows = along_both_sides(spread, pixels).view(rows, WINDOW, tiles, WINDOW, tiles, inputs)
    windows = windows.permute(1, 3, 0, 2, 4, 5).reshape(WINDOW**2, -1, inputs)
    products = windows @ kernels.view(-1, outputs, inputs).mT
    products = products.view(WINDOW, WINDOW, rows, tiles, tiles, outputs).permute(2, 0, 3, 1, 4, 5)
    return along_both_sides(gather, products.reshape(rows, len(spread), len(spread), outputs))


def forward(layer, maps):
    """Stands in for `Conv2d.forward`, for square maps and layers with no bias or groups."""
    maps = maps.contiguous(memory_format=torch.channels_last)
    pixels, step = maps.permute(0, 2, 3, 1), layer.stride[0]
    is_narrow = min(layer.in_channels, layer.out_channels) <= 64  # No gain there.
    if layer.kernel_size == (1, 1) and not is_narrow:
        return (pixels[:, ::step, ::step] @ layer.weight.flatten(1).T).permute(0, 3, 1, 2)
    if layer.kernel_size == (3, 3) and step == 1 and not is_narrow:
        return winograd(pixels, layer.weight).permute(0, 3, 1, 2)
    return CONVOLVE(layer, maps)


def errors(channels, side, kernel, step):
    """The relative errors of a layer's outputs and of its two gradients."""
    layer = torch.nn.Conv2d(channels, channels, kernel, step, kernel // 2, bias=False)
    maps = torch.randn(2, channels, side, side, requires_grad=True)

    def results(convolve):
        outputs = convolve(layer, maps)
        return outputs.detach(), *torch.autograd.grad(outputs.square().sum(), [maps, layer.weight])

    pairs = zip(results(forward), results(CONVOLVE), strict=True)
    return [f"{(ours - theirs).norm() / theirs.norm():.0e}" for ours, theirs in pairs]


if __name__ == "__main__":
    torch.manual_seed(0)
    shapes = [(128, 28, 3, 1), (256, 14, 3, 1), (512, 7, 3, 1), (256, 14, 1, 1), (256, 14, 1, 2)]
    show(
        ["Channels, side, kernel, stride", "Outputs", "Gradient of maps", "Gradient of weights"],
        [[shape, *errors(*shape)] for shape in shapes],
    )
