"""Which learners suit which data."""

import statistics
from typing import NamedTuple

from rung._core.errors import counted
from rung.data.dataset import Dataset
from rung.inputs.prose import WORD
from rung.learners.effects import categories_to_encode
from rung.learners.registry import CORN_TREES, NETWORK, PATCHES, TUNED, WORDS

SMALL_TABLE = 10_000  # Under so many rows, each is validated once in five folds.
ON_FROZEN_IMAGES = ("ridge", PATCHES)
_TINY_TABLE, _LARGE_TABLE, _WIDE_TABLE = 2000, 100_000, 200
_WHERE_TUNING_PAYS = ((1000, 80), (5000, 200))  # The fewest texts, and their most words on average.
_SAMPLED_TEXTS = 2000


class Choice(NamedTuple):
    learners: tuple[str, ...]
    reason: str  # What about the data decided, to follow "For".
    folds: int | None = None  # None is the number for any learner.


def default_learners(dataset: Dataset, effort: str = "normal", is_monotone: bool = False) -> Choice:
    """`is_monotone` says that some column may only raise or only lower the grade."""
    if dataset.schema.has_several_inputs:
        names, reason, folds = default_learners(dataset.table_alone(), effort, is_monotone)
        return Choice((*names, "pool"), f"several inputs, stacked as {reason}", folds)
    if is_monotone:
        return Choice(
            ("boosting", "linear"), "monotone columns, which no other learner can promise"
        )
    if dataset.schema.sole_image:
        return Choice(
            (*ON_FROZEN_IMAGES, TUNED) if effort == "best" else ON_FROZEN_IMAGES, "images"
        )
    if dataset.schema.sole_text:
        return _for_texts(dataset, effort)
    return _for_a_table(dataset, effort)


def _for_texts(dataset: Dataset, effort: str) -> Choice:
    rows, texts = dataset.training_rows, dataset.inputs.iloc[:, 0]
    sample = texts.iloc[:: 1 + len(texts) // _SAMPLED_TEXTS]
    words = round(statistics.mean(len(WORD.findall(each)) for each in sample))
    reason = f"{rows:,} texts of about {counted(words, 'word')}"
    if effort == "quick":
        return Choice((WORDS,), reason)
    if any(rows >= fewest and words <= most for fewest, most in _WHERE_TUNING_PAYS):
        return Choice((WORDS, NETWORK), reason)
    return Choice((WORDS, "ridge"), reason)


def _for_a_table(dataset: Dataset, effort: str) -> Choice:
    rows, columns = dataset.training_rows, dataset.inputs.shape[1]
    is_small = rows < SMALL_TABLE
    is_wide = columns > _WIDE_TABLE
    if effort == "quick":
        names = ("boosting", "ridge") if is_wide else (CORN_TREES, "perceptron")
        return Choice(names, "a table in little time", 3 if is_small else 1)
    is_narrow = is_small and columns + _plain_values(dataset) <= _WIDE_TABLE
    if effort == "best":
        if rows > _LARGE_TABLE:
            return Choice((NETWORK, CORN_TREES, "perceptron"), "the best model of a large table")
        most = (NETWORK, CORN_TREES, "boosting", "forest", "ridge", "perceptron")
        return Choice((*most, "linear") if is_narrow else most, "the best model of a table", 5)
    if rows > _LARGE_TABLE:
        return Choice((CORN_TREES, "perceptron"), f"a table of over {_LARGE_TABLE:,} rows")
    if is_wide:
        # With a single fold, a table just over the limit would be five times as quick.
        folds = 5 if is_small else 4 if rows < 2 * SMALL_TABLE else 3
        return Choice(("ridge", "boosting"), "a wide table", folds)
    if not is_small:
        folds = 5 if rows < 2 * SMALL_TABLE else 3
        return Choice((CORN_TREES, "perceptron"), f"a table of {SMALL_TABLE:,} rows or more", folds)
    if not is_narrow:
        return Choice((CORN_TREES, "ridge", "perceptron"), "a table with many category values")
    smooth = ("ridge", "linear", "perceptron")
    if rows < _TINY_TABLE:
        return Choice((CORN_TREES, "forest", *smooth), f"a table of under {_TINY_TABLE:,} rows")
    return Choice((CORN_TREES, *smooth), f"a table of under {SMALL_TABLE:,} rows")


def _plain_values(dataset: Dataset) -> int:
    """How many values of categories take a column each."""
    names = (column.name for column in dataset.schema.inputs if column.kind == "category")
    sizes = {name: dataset.inputs[name].nunique() for name in names}
    encoded = categories_to_encode(sizes)
    return sum(size for name, size in sizes.items() if name not in encoded)
