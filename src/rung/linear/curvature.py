"""The curvature H = I + S Z' W Z S of the groups' effects, and what is needed of its inverse.

Z says which groups each row is in, W has the rows' weights, and S the groups' standard deviations.
No row is in two groups of one grouping, so the largest grouping's block of H is diagonal. That is
eliminated first, which leaves a dense matrix with only the other groupings' size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rung._core.arrays import Array

_CELLS_AT_ONCE = 4_000_000


class Membership:
    """Each row's group in each grouping. The largest grouping comes first."""

    def __init__(self, codes: Sequence[Array]) -> None:
        self.sizes = [int(each.max()) + 1 for each in codes]
        self.first_size, self.other_size = self.sizes[0], sum(self.sizes[1:])
        starts = np.cumsum([0, *self.sizes[:-1]])
        self.places = np.array(codes) + starts[:, None]  # Among all groups, as (groupings, rows).
        self.others = self.places[1:] - self.first_size
        # The cells of the block between the first grouping and the others, in the order of rows.
        cells, entries = np.unique(
            self.places[0] * self.other_size + self.others, return_inverse=True
        )
        self.entries = entries.reshape(self.others.shape)
        self.cell_rows, self.cell_columns = np.divmod(cells, max(self.other_size, 1))
        self.row_starts = self.cell_rows.searchsorted(np.arange(self.first_size + 1))

    def to_rows(self, by_group: Array, sds: Array) -> Array:
        """Z S v: each row's sum of its groups' effects."""
        return np.asarray(sds @ by_group[self.places])

    def to_groups(self, by_row: Array, sds: Array) -> Array:
        """S Z' x."""
        return np.bincount(self.places.ravel(), np.outer(sds, by_row).ravel())

    def between(self, values: Array) -> Any:
        """The sparse block with these values in its cells."""
        from scipy.sparse import csr_array

        shape = self.first_size, self.other_size
        return csr_array((values, self.cell_columns, self.row_starts), shape=shape)


class Curvature:
    def __init__(self, groups: Membership, weights: Array, sds: Array) -> None:
        self.groups, self.sds = groups, sds
        self.diagonal = 1 + sds[0] ** 2 * np.bincount(groups.places[0], weights)
        self.log_determinant = float(np.log(self.diagonal).sum())
        if groups.other_size:
            self._factor_the_rest(weights)

    def _factor_the_rest(self, weights: Array) -> None:
        """With D the diagonal, B the block beside it and C the rest, factor C - B' D^-1 B."""
        from scipy.linalg import cholesky

        groups, sds, size = self.groups, self.sds, self.groups.other_size
        cells = np.bincount(groups.entries.ravel(), np.outer(sds[0] * sds[1:], weights).ravel())
        self.eliminated = groups.between(cells / self.diagonal[groups.cell_rows])  # D^-1 B
        rest = -(groups.between(cells).T @ self.eliminated).toarray()
        rest[np.diag_indices(size)] += 1
        for first, first_sd in zip(groups.others, sds[1:], strict=True):
            for second, second_sd in zip(groups.others, sds[1:], strict=True):
                np.add.at(rest, (first, second), first_sd * second_sd * weights)
        self.root = cholesky(rest, lower=True, overwrite_a=True, check_finite=False)
        self.log_determinant += 2 * float(np.log(self.root.diagonal()).sum())

    def solve(self, values: Array) -> Array:
        """H^-1 values."""
        if not self.groups.other_size:
            return np.asarray(values / self.diagonal)
        from scipy.linalg import cho_solve

        first, others = np.split(values, [self.groups.first_size])
        others = cho_solve(
            (self.root, True), others - self.eliminated.T @ first, check_finite=False
        )
        return np.asarray(np.r_[first / self.diagonal - self.eliminated @ others, others])

    def inverse_parts(self) -> tuple[Array, Array]:
        """The diagonal of H^-1, and each row's own entries of H^-1 S z, as (groupings, rows)."""
        groups, sds = self.groups, self.sds
        if not groups.other_size:
            return 1 / self.diagonal, (sds[0] / self.diagonal)[groups.places]
        from scipy.linalg.lapack import dpotri

        rest = dpotri(self.root, lower=True)[0]
        rest = np.ascontiguousarray(rest + np.tril(rest, -1).T)
        between, step = np.empty(len(groups.cell_rows)), max(_CELLS_AT_ONCE // len(rest), 1)
        for start in range(0, groups.first_size, step):
            end = min(start + step, groups.first_size)
            cells = slice(groups.row_starts[start], groups.row_starts[end])
            block = self.eliminated[start:end] @ rest
            between[cells] = -block[groups.cell_rows[cells] - start, groups.cell_columns[cells]]
        first = 1 / self.diagonal - np.bincount(groups.cell_rows, between * self.eliminated.data)

        by_row = [sds[0] * first[groups.places[0]] + sds[1:] @ between[groups.entries]]
        for own, entries in zip(groups.others, groups.entries, strict=True):
            by_row.append(sds[0] * between[entries] + sds[1:] @ rest[own, groups.others])
        return np.r_[first, rest.diagonal()], np.array(by_row)
