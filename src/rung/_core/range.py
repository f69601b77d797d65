"""The range of a tuned value, which methods and learners both declare."""

from typing import NamedTuple


class Range(NamedTuple):
    """Where tuning looks for an option's value."""

    low: float
    high: float
    log: bool = False
