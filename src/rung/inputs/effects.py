"""A table as its learners see it: each category of many values has become a few numbers."""

from functools import cached_property
from typing import Any

import numpy as np

from rung._core.arrays import gather, namespace
from rung.inputs.table import TableInput
from rung.reading.columns import Column

_USUAL_EFFECT = 0.3  # In standard deviations of the labels.


class EffectLookup:
    """Each statistic gives one number for each such category, and one for their sum."""

    def __init__(self, table: TableInput) -> None:
        self._table = table
        is_encoded = np.isin(list(table.categories), list(table.effects))
        self._encoded = np.flatnonzero(is_encoded)
        self._plain = np.flatnonzero(~is_encoded)
        # An unknown value, whose code is -1, gets the zeros before its category's effects.
        names = [name for name in table.categories if name in table.effects]
        blocks = [np.pad(np.transpose(table.effects[name]), [(1, 0), (0, 0)]) for name in names]
        self._starts = 1 + np.cumsum([0, *map(len, blocks[:-1])])
        self._effects = np.concatenate(blocks).astype(np.float32)
        self._width = self._effects.shape[1] * (len(names) + 1 if names[1:] else 1)

    def arrays(self, numbers: Any, codes: Any) -> tuple[Any, Any]:
        """The table's arrays as those of `plain_table`."""
        xp = namespace(codes)
        places = xp.take(codes, xp.asarray(self._encoded), axis=1) + xp.asarray(self._starts)
        effects = gather(xp.asarray(self._effects), places)
        if len(self._encoded) > 1:
            effects = xp.concat([effects, xp.sum(effects, axis=1, keepdims=True)], axis=1)
        effects = xp.reshape(effects, (-1, self._width))
        numbers = xp.concat([numbers, effects], axis=1) if self._table.centre else effects
        if not len(self._plain):
            return numbers, codes[:, :0]
        return numbers, xp.take(codes, xp.asarray(self._plain), axis=1)

    @cached_property
    def plain_table(self) -> TableInput:
        table = self._table
        names = list(table.categories)
        effects = Column(name="effects of categories", kind="vector", width=self._width)
        return table.changed(
            numbers=(*table.numbers, effects),
            centre=(*table.centre, *[0] * self._width),
            spread=(*table.spread, *[_USUAL_EFFECT] * self._width),
            categories={names[place]: table.categories[names[place]] for place in self._plain},
            medians=None,
            modes=None,
            effects={},
        )
