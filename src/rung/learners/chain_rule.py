"""CORN's chain rule, for the learners that need no torch."""

from typing import Any

from rung._core.arrays import cumulative, namespace


def log_probabilities(passing: Any) -> Any:
    """Those of the levels, from each cut's chance of being passed by a row that has reached it."""
    xp = namespace(passing)
    passing = xp.clip(passing, 1e-9, 1 - 1e-9)
    none = xp.zeros_like(passing[:, :1])
    reached = xp.concat([none, cumulative(xp.log(passing))], axis=1)
    return reached + xp.concat([xp.log(1 - passing), none], axis=1)
