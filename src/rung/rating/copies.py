"""Raters who are one rater, such as several runs of a model judge."""

import re
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.grouping import components
from rung.data.observations import UNNAMED, Observations
from rung.data.opinions import BEYOND_CHANCE, FEWEST_ITEMS, correlation_of, fisher_z
from rung.evaluation.agreement import without_repeats

_FEWEST_SHARED_ITEMS = 20  # Of two copies.
_MOST_COMPARED_RATERS, _MOST_COMPARED_RATINGS = 60, 200_000
_FEWEST_DIFFERENCES = 6  # Between copies and any other rater, or else the task may just be easy.
_NEARLY_COPIES = 0.85  # Their correlation.
_RUN = re.compile(r"(?i)(.*?)(?:^|[\W_])(?:run|seed|sample|repeat|rep|trial|try|pass)[\W_]*\d+")


def find_copies(ratings: Observations) -> list[list[int]]:
    """Sets of raters that are one rater: by their names, or since they share their mistakes."""
    runs: dict[str, list[int]] = {}
    for rater, name in enumerate(ratings.rater_names):
        if found := _RUN.fullmatch(name):
            runs.setdefault(found[1].casefold(), []).append(rater)
    sets = [*runs.values(), *_Pairs(ratings).copies()]
    links = np.array([(each[0], one) for each in sets for one in each], int).reshape(-1, 2)
    voices = components(len(ratings.rater_names), *links.T)
    repeated = np.flatnonzero(np.bincount(voices) > 1)
    return [np.flatnonzero(voices == each).tolist() for each in repeated]


class _Pairs:
    """For each two of the busiest raters: their shared items, differences and correlation."""

    def __init__(self, ratings: Observations) -> None:
        from scipy.sparse import csr_array

        every = 1 + len(ratings) // _MOST_COMPARED_RATINGS
        rows = ratings.take((ratings.items % every == 0) & (ratings.raters != UNNAMED))
        rows = without_repeats(rows)
        given = np.bincount(rows.raters, minlength=len(ratings.rater_names))
        busiest = np.argsort(-given, kind="stable")[:_MOST_COMPARED_RATERS]
        self.raters = np.sort(busiest[given[busiest] >= _FEWEST_SHARED_ITEMS])
        rows = rows.take(np.isin(rows.raters, self.raters))
        columns = self.raters.searchsorted(rows.raters)

        def matrix(values: Array, places: Array = rows.items) -> Any:
            shape = places.max(initial=0) + 1, len(self.raters)
            return csr_array((values.astype(float), (places, columns)), shape)

        ones, levels, squares = (matrix(rows.labels**power) for power in range(3))
        votes = matrix(
            np.ones(len(rows)), pd.factorize(rows.items * rows.level_count + rows.labels)[0]
        )
        self.shared = (ones.T @ ones).toarray()
        self.differences = self.shared - (votes.T @ votes).toarray()
        x, xx = ((each.T @ ones).toarray() for each in (levels, squares))
        products = (levels.T @ levels).toarray()
        self.correlation = correlation_of(self.shared, x, x.T, xx, xx.T, products)

    def copies(self) -> list[list[int]]:
        from scipy.cluster.hierarchy import linkage, to_tree

        count = len(self.raters)
        if count < 2:
            return []
        distances = np.where(self.shared >= _FEWEST_SHARED_ITEMS, 1 - self.correlation, 1).clip(0)
        tree = linkage(distances[np.triu_indices(count, 1)], "complete")
        sets = (
            node.pre_order()
            for node in to_tree(tree, rd=True)[1]
            if node.count > 1 and node.dist < 1 - _NEARLY_COPIES
        )
        return [self.raters[each].tolist() for each in sets if self._are_copies(each)]

    def _are_copies(self, members: list[int]) -> bool:
        is_related = np.abs(fisher_z(self.correlation, self.shared)) > BEYOND_CHANCE
        np.fill_diagonal(is_related, False)
        is_witness = is_related.any(1) & (self.shared[members[0]] >= FEWEST_ITEMS)
        others = np.setdiff1d(np.flatnonzero(is_witness), members)
        if self.differences[np.ix_(members, members)].any():
            return self._share_mistakes(members, others)
        if len(members) == len(self.raters):
            return True
        differences = self.differences[members[0], others]
        return bool(len(others) and np.median(differences) >= _FEWEST_DIFFERENCES)

    def _share_mistakes(self, members: list[int], others: Array) -> bool:
        """Spearman's tetrad: if a and b erred alone, r(x, y) r(a, b) would be r(x, a) r(y, b).

        Either pair may be the one that errs together. Copies are taken to be the closer one.
        """
        pairs = np.array(list(combinations(others, 2)), int).reshape(-1, 2)
        first, second = pairs[self.shared[tuple(pairs.T)] >= _FEWEST_SHARED_ITEMS].T
        if not len(first):
            return False
        within = np.mean([self.correlation[pair] for pair in combinations(members, 2)])
        toward = np.abs(self.correlation[members].mean(0))
        between = np.abs(self.correlation[first, second])
        counts = np.minimum(self.shared[first, second], self.shared[members[0], first])
        excess = fisher_z(between, counts) - fisher_z(
            toward[first] * toward[second] / within, counts
        )
        is_closer = 1 - within < 0.6 * (1 - np.median(between))
        return bool(is_closer and np.median(excess) > BEYOND_CHANCE)
