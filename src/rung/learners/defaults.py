"""Which learners suit which data."""

from typing import NamedTuple

from rung.data.dataset import Dataset
from rung.inputs.table import MOST_CATEGORIES
from rung.learners.registry import NETWORK, PATCHES

_SMALL_TABLE, _LARGE_TABLE, _WIDE_TABLE = 3000, 100_000, 200
_MOST_CATEGORY_CELLS = 10_000_000
_FEWEST_TEXTS_TO_TUNE = 1000


class Choice(NamedTuple):
    learners: tuple[str, ...]
    reason: str  # What about the data decided, to follow "For".


def default_learners(dataset: Dataset, is_monotone: bool = False) -> Choice:
    """`is_monotone` says that some column may only raise or only lower the grade."""
    if dataset.schema.has_several_inputs:
        names, reason = default_learners(dataset.table_alone(), is_monotone)
        return Choice((*names, "pool"), f"several inputs, stacked as {reason}")
    if is_monotone:
        return Choice(
            ("boosting", "linear"), "monotone columns, which no other learner can promise"
        )
    if dataset.schema.sole_image:
        return Choice(("ridge", PATCHES), "images")
    if dataset.schema.sole_text:
        is_few = dataset.training_rows < _FEWEST_TEXTS_TO_TUNE
        return Choice(
            ("ridge", NETWORK) if is_few else (NETWORK,), f"{dataset.training_rows} texts"
        )
    return _for_a_table(dataset)


def _for_a_table(dataset: Dataset) -> Choice:
    rows = dataset.training_rows
    if rows > _LARGE_TABLE:
        return Choice((NETWORK,), f"a table of over {_LARGE_TABLE:,} rows")
    # But for the network, a category takes a column for each of its values.
    categories = (column.name for column in dataset.schema.inputs if column.kind == "category")
    values = sum(min(dataset.inputs[name].nunique(), MOST_CATEGORIES) for name in categories)
    if rows * values > _MOST_CATEGORY_CELLS:
        return Choice((NETWORK,), "a table with many rows and many category values")
    columns = dataset.inputs.shape[1]
    if rows <= _SMALL_TABLE:
        columns += values
    if columns > _WIDE_TABLE:
        return Choice(("ridge", "boosting"), "a wide table")
    if rows > _SMALL_TABLE:
        return Choice((NETWORK, "boosting", "ridge"), f"a table of over {_SMALL_TABLE:,} rows")
    return Choice(
        ("boosting", "forest", "ridge", "linear"), f"a table of up to {_SMALL_TABLE:,} rows"
    )
