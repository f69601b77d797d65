"""The exact Wasserstein projection onto the distributions that peak at y, for a whole batch.

Such a distribution is a mix of uniform blocks that end next to y, plus the mass left at y, which
must be at least as high as either neighbour. Fitting its CDF in the L1 norm is a linear program
with K + 1 constraints, and the one-hot distribution is a feasible start. The simplex method then
pivots all rows at once.

The constraints are, in order: K - 1 cuts (mass beyond the cut, seen from y) and the two bounds on
y's neighbours. The variables are K - 1 blocks, a shortfall or slack per constraint, and an excess
per cut.

For short scales the dual program has few vertices. They are listed once, and the distance is then
a product and a maximum.
"""

import math
from functools import cache
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor

from rung.methods._batch import sent_to

_TOLERANCE = 1e-9
_MOST_LISTED_LEVELS = 6  # Listing the vertices of seven levels would take seconds.
_MOST_CELLS = 2**24  # Bounds the memory of one tableau to 128 MB.


@torch.library.custom_op("rung::nearest_unimodal", mutates_args=())
def nearest_unimodal(probs: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest distribution, and the slope f with distance = <f, probs>, for each row.

    Among equally near points, the result is the first vertex that the simplex reaches.
    """
    device = probs.device
    work = torch.device("cpu") if device.type == "mps" else device  # MPS has no float64.
    rows = max(1, _MOST_CELLS // (3 * probs.shape[1] ** 2))
    parts = zip(probs.to(work).double().split(rows), peak.to(work).split(rows), strict=True)
    solved = [solve(part, peaks, stop_early=work.type == "cpu") for part, peaks in parts]
    nearest, slope = (
        torch.cat(each).to(probs.dtype).to(device) for each in zip(*solved, strict=True)
    )
    return nearest, slope


@nearest_unimodal.register_fake
def _shapes(probs: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    return probs.new_empty(probs.shape), probs.new_empty(probs.shape)


@torch.library.custom_op("rung::unimodal_slope", mutates_args=())
def unimodal_slope(probs: Tensor, peak: Tensor) -> Tensor:
    """The slope f with distance = <f, probs> for each row, which is also the gradient."""
    if probs.shape[1] > _MOST_LISTED_LEVELS:
        slope: Tensor = nearest_unimodal(probs, peak)[1]
        return slope
    slopes = _dual_vertices(probs.shape[1], probs.dtype, probs.device)
    with torch.autocast(probs.device.type, enabled=False):
        best = torch.bmm(slopes.index_select(0, peak), probs[:, :, None]).max(1).indices
    return slopes[peak, best[:, 0]]


@unimodal_slope.register_fake
def _slope_shape(probs: Tensor, peak: Tensor) -> Tensor:
    return probs.new_empty(probs.shape)


@cache
def _dual_vertices(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """For each peak, the corners of {f: |f[i+1] - f[i]| <= 1, sum of f <= 0 on any span of it}."""
    eye = torch.eye(count, dtype=torch.float64, device="cpu")
    steps = torch.cat([eye.diff(dim=0), -eye.diff(dim=0)])
    corners = []
    for peak in range(count):
        spans = [
            eye[start : end + 1].sum(0) for start in range(peak + 1) for end in range(peak, count)
        ]
        faces = torch.cat([steps, torch.stack(spans)])
        limits = (torch.arange(len(faces), device="cpu") < len(steps)).double()
        chosen = torch.tensor(list(combinations(range(len(faces)), count)), device="cpu")
        chosen = chosen[faces[chosen].det().abs() > 0.5]  # The determinants are whole numbers.
        points = torch.linalg.solve(faces[chosen], limits[chosen, None])[..., 0]
        inside = points[(points @ faces.T <= limits + _TOLERANCE).all(1)]
        corners.append(inside.round(decimals=12).unique(dim=0))
    # The padding is f = 0, which is a corner for every peak.
    padded = torch.nn.utils.rnn.pad_sequence(corners, batch_first=True)
    return sent_to(device, padded.to(dtype))


def pivot_budget(count: int) -> int:
    """About twice what the hardest rows need, which are smooth bells and slopes."""
    return math.ceil(2 * count * math.log2(count)) + 4


def solve(probs: Tensor, peak: Tensor, *, stop_early: bool) -> tuple[Tensor, Tensor]:
    """Project each row. Without `stop_early` the pivots are fixed, so the host never waits."""
    count = probs.shape[1]
    cuts = count - 1
    index = torch.arange(count, device=probs.device)
    is_left = index[:-1] < index[:, None]  # [peak, cut]
    blocks, tableaus = _starts(is_left)

    tableau = tableaus.index_select(0, peak)
    cdf = probs.cumsum(1)[:, :-1]
    left = is_left.index_select(0, peak)
    # Distinct nudges, far below the tolerance on the distance, keep ties from cycling.
    nudge = 1e-11 * (2 + torch.sin(index[:-1].double() ** 2 + 1))
    tableau[:, :cuts, -1] = torch.where(left, cdf, 1 - cdf).clamp_(min=0) + nudge
    basis = torch.arange(cuts, 2 * cuts + 2, device=probs.device).repeat(len(probs), 1)
    costs, values, basis = _simplex(tableau, basis, pivot_budget(count), stop_early)

    # A shortfall costs 1, so its reduced cost is 1 minus its constraint's dual value.
    dual = 1 - costs[:, cuts : 2 * cuts]
    rise = F.pad(torch.where(left, -dual, dual).cumsum(1), (1, 0))
    offset = rise.gather(1, peak[:, None]) + costs[:, 2 * cuts : 2 * cuts + 2].sum(1, keepdim=True)
    mass = torch.zeros_like(costs).scatter_(1, basis, values)[:, :cuts]
    nearest = (blocks.index_select(0, peak) * mass[:, :, None]).sum(1)
    nearest.scatter_(1, peak[:, None], 1 - mass.sum(1, keepdim=True))
    return nearest.clamp_(min=0), rise - offset


def _starts(is_left: Tensor) -> tuple[Tensor, Tensor]:
    """For each peak: the blocks as distributions, and the first tableau, with costs last."""
    count, cuts = is_left.shape
    index = torch.arange(count, device=is_left.device)
    cut, peak = index[:-1, None], index[:, None, None]
    blocks = (((index >= cut) & (index < peak)) | ((index <= cut + 1) & (index > peak))).double()
    height = 1 / blocks.sum(2)
    blocks *= height[:, :, None]
    cdf = blocks.cumsum(2)[:, :, :-1]
    beyond = torch.where(is_left[:, None, :], cdf, 1 - cdf)

    tableau = blocks.new_zeros(count, cuts + 3, 3 * cuts + 3)
    tableau[:, :cuts, :cuts] = beyond.mT
    tableau[:, cuts, :cuts] = 1 + height * is_left
    tableau[:, cuts + 1, :cuts] = 1 + height * ~is_left
    tableau[:, cuts : cuts + 2, -1] = 1
    tableau.diagonal(cuts, 1, 2)[:, :-1] = 1
    tableau.diagonal(2 * cuts + 2, 1, 2)[:, :cuts] = -1
    tableau[:, -1, :cuts] = -beyond.sum(2)
    tableau[:, -1, 2 * cuts + 2 : -1] = 2
    return blocks, tableau


def _simplex(
    tableau: Tensor, basis: Tensor, budget: int, stop_early: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Pivot to the optimum. Returns the reduced costs, the basic values and the basis."""
    rows = torch.arange(len(tableau), device=tableau.device)
    height, width = tableau.shape[1:]
    for _ in range(10 * budget if stop_early else budget):
        cost, entering = tableau[:, -1, :-1].min(1, keepdim=True)
        improving = cost < -_TOLERANCE
        if stop_early and not improving.any():
            break
        column = tableau.gather(2, entering[:, None].expand(-1, height, 1))
        entries = column[:, :-1, 0]
        ratios = torch.where(entries > _TOLERANCE, tableau[:, :-1, -1] / entries, torch.inf)
        leaving = ratios.argmin(1, keepdim=True)
        pivot = entries.gather(1, leaving)
        row = tableau.view(-1, width).index_select(0, rows * height + leaving[:, 0])
        row *= torch.where(improving, 1 / pivot, 0.0)  # A finished row stays as it is.
        column.scatter_(1, leaving[:, None], pivot[:, None] - 1)
        tableau.addcmul_(column, row[:, None], value=-1)
        basis.scatter_(1, leaving, torch.where(improving, entering, basis.gather(1, leaving)))
    else:
        unfinished = (tableau[:, -1, :-1] < -1e3 * _TOLERANCE).any()
        torch._assert_async(~unfinished, "The wu-wass solver did not converge.")
    return tableau[:, -1, :-1], tableau[:, :-1, -1], basis
