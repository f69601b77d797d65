"""The networks for tables: TabM (Gorishniy et al. 2025) and a plain MLP."""

import warnings
from collections.abc import Sequence

import tabm
import torch
from rtdl_num_embeddings import PiecewiseLinearEmbeddings
from torch import Tensor, nn

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.encoders.encoder import Encoder, layers, tensors
from rung.inputs.base import Feed

_MEMBERS = 8
_BINS = 16
_EMBEDDING = 8
_MOST_EMBEDDED = 300  # With more columns than this, embeddings cost more than they give.


def soften(scaled: Tensor) -> Tensor:
    """Near the identity for usual values, and within 4 for any outlier."""
    return scaled * torch.rsqrt(1 + (scaled / 4).square())


def bin_edges(scaled: Tensor) -> tuple[float, ...]:
    ordered = soften(scaled).sort().values
    edges = (
        ordered[torch.linspace(0, len(ordered) - 1, _BINS + 1).long()].round(decimals=3).unique()
    )
    return tuple(edges.tolist()) if len(edges) > 1 else (-1.0, 1.0)


class Scaling(nn.Module):
    """Scales numbers, marks missing ones, and spreads categories into zeros and ones."""

    centre: Tensor
    spread: Tensor
    flagged: Tensor
    slot_column: Tensor
    slot_code: Tensor

    def __init__(
        self,
        centre: Sequence[float],
        spread: Sequence[float],
        flagged: Sequence[int],
        sizes: Sequence[int],
    ) -> None:
        super().__init__()
        slots = [(column, code) for column, size in enumerate(sizes) for code in range(size)]
        for name, values in {
            "centre": torch.tensor(centre, dtype=torch.float32),
            "spread": torch.tensor(spread, dtype=torch.float32),
            "flagged": torch.tensor(flagged, dtype=torch.int64),
            "slot_column": torch.tensor([column for column, _ in slots], dtype=torch.int64),
            "slot_code": torch.tensor([code for _, code in slots], dtype=torch.int64),
        }.items():
            self.register_buffer(name, values, persistent=False)
        self.number_count = len(centre)
        self.mark_count = len(flagged) + len(slots)
        self.group_sizes = [*([1] * len(flagged)), *sizes]

    def forward(self, numbers: Tensor, categories: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The scaled numbers and the marks, as lists that leave out what this table lacks."""
        scaled, marks = [], []
        if self.number_count:
            missing = numbers.isnan()
            values = torch.where(missing, 0.0, (numbers - self.centre) / self.spread)
            scaled.append(values.clamp(-1e9, 1e9))
            if len(self.flagged):
                marks.append(missing.index_select(1, self.flagged).float())
        if len(self.slot_code):
            marks.append((categories.index_select(1, self.slot_column) == self.slot_code).float())
        return scaled, marks


class Mlp(Encoder):
    def __init__(
        self, scaling: Scaling, hidden: Sequence[int], dropout: float, batch_norm: bool
    ) -> None:
        super().__init__()
        widths = [scaling.number_count + scaling.mark_count, *hidden]
        self.scaling = scaling
        self.layers = layers(widths, dropout, batch_norm)
        self.out_features = widths[-1]

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        scaled, marks = self.scaling(numbers, categories)
        features: Tensor = self.layers(torch.cat(scaled + marks, 1))
        return features[:, None]


class TabM(Encoder):
    """Several MLPs that share most weights. Each is one view for the head."""

    gate: Tensor

    def __init__(
        self,
        scaling: Scaling,
        bins: Sequence[Sequence[float]],
        hidden: Sequence[int],
        dropout: float,
    ) -> None:
        super().__init__()
        if len(set(hidden)) != 1:
            raise RungError(
                "tabm needs layers of one width, as in --hidden 128,128. Or use --encoder mlp."
            )
        self.scaling = scaling
        self.embedding: nn.Module = nn.Identity()
        width = 1
        if 0 < scaling.number_count <= _MOST_EMBEDDED:
            width = _EMBEDDING
            with warnings.catch_warnings(action="ignore"):  # It warns of two-valued columns.
                edges = [torch.tensor(each) for each in bins]
                self.embedding = PiecewiseLinearEmbeddings(
                    edges, width, activation=False, version="B"
                )
        groups = [width] * scaling.number_count + scaling.group_sizes
        self.groups = groups
        self.register_buffer("gate", torch.ones(sum(groups)))
        self.backbone = tabm.make_tabm_backbone(
            d_in=sum(groups),
            n_blocks=len(hidden),
            d_block=hidden[0],
            dropout=dropout,
            k=_MEMBERS,
            arch_type="tabm-mini",
            start_scaling_init="normal",
            start_scaling_init_chunks=groups,
        )
        # A method owns one output layer. This scaling lets each member use it in its own way.
        self.outlet = tabm.ElementwiseAffine(
            (_MEMBERS, hidden[0]), bias=False, scaling_init="random-signs"
        )
        self.out_features = hidden[0]

    def adapt(self, feed: Feed, rows: Array, labels: Array) -> None:
        """Scale down the columns that a small forest finds useless, so they add less noise."""
        from sklearn.ensemble import ExtraTreesRegressor

        rows = rows[:: max(1, len(rows) // 4000)]
        scaled, marks = self.scaling(*tensors(feed.take(rows)))
        values = torch.cat(scaled + marks, 1).numpy()
        forest = ExtraTreesRegressor(
            40, min_samples_leaf=5, max_features=min(values.shape[1], 200), random_state=0
        )
        importance = torch.from_numpy(forest.fit(values, labels[rows]).feature_importances_)
        parts = importance.split([1] * self.scaling.number_count + self.scaling.group_sizes)
        gate = (torch.stack([part.sum() for part in parts]) + 1e-4) ** 0.25
        self.gate.copy_(
            (gate / gate.square().mean().sqrt()).repeat_interleave(torch.tensor(self.groups))
        )

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        scaled, marks = self.scaling(numbers, categories)
        joined = (
            torch.cat([self.embedding(soften(each)).flatten(1) for each in scaled] + marks, 1)
            * self.gate
        )
        features: Tensor = self.outlet(self.backbone(joined[:, None].expand(-1, _MEMBERS, -1)))
        return features
