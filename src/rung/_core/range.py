"""The range of a tuned value, which methods and learners both declare."""

from typing import NamedTuple


class Range(NamedTuple):
    """Where tuning looks for an option's value. A learner's `int` option gets whole numbers.

    Attributes:
        low: The least value.
        high: The greatest value.
        log: Whether to search evenly over the logarithm.

    Examples:
        >>> search_space = {"lam": rung.methods.Range(0.01, 10, log=True)}
    """

    low: float
    high: float
    log: bool = False
