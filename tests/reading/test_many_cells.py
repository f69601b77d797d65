"""A column of many distinct cells takes a quicker way, which must give the same keys."""

import numpy as np
import pandas as pd
import pytest

from rung.data.grouping import merged
from rung.reading import cells

_PIECES = [*"017.-+eAaNn/'_Éß \u200b\uff11\n\t", "NA", "null"]


@pytest.fixture
def column():
    rng = np.random.default_rng(0)
    return pd.Series(["".join(rng.choice(_PIECES, rng.integers(4))) for _ in range(4000)])


def readings(column):
    return [
        cells.keys(column, ["a1"], ["Aa", "AA", "NA"]).tolist(),
        cells.group_keys(column).tolist(),
        cells.shared_keys(column),
        cells.distinct_codes(column),
        cells.tidied(column).tolist(),
    ]


def test_plain_cells_are_read_like_any_other(column, monkeypatch):
    quickly = readings(column)
    monkeypatch.setattr(cells, "_FEW_CELLS", 10**9)
    monkeypatch.setattr(cells, "_PLAIN", cells.re.compile("nothing is plain"))
    assert quickly == readings(column)


@pytest.mark.parametrize(
    ("groupings", "expected"),
    [
        ([[3, 1, 2, 0], [0, 1, 2, 3]], [0, 1, 2, 3]),
        ([[0, 1, 2, 3], [9, 4, 9, 4]], [0, 1, 0, 1]),
        ([[5, 5, 2, 3], [0, 1, 2, 3], [0, 7, 2, 7]], [0, 0, 1, 0]),
    ],
)
def test_merged_groups_are_numbered_as_they_appear(groupings, expected):
    assert merged(*map(np.array, groupings)).tolist() == expected
