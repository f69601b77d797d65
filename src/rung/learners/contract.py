"""Checking what someone else's learner returns, so that a slip is named at once."""

import numpy as np

from rung._core.errors import RungError
from rung.learners.base import Fitted, Learner, Task


def require_sound(learner: Learner, fitted: Fitted, task: Task) -> None:
    """Refuse a result that could not be blended, or that could be saved but never loaded."""
    if fault := _fault_of(learner, fitted, task):
        raise RungError(f"The learner {type(learner).__name__} is at fault: {fault}")


def _fault_of(learner: Learner, fitted: Fitted, task: Task) -> str:
    if not isinstance(fitted, Fitted):
        return "its fit must return rung.learners.Fitted."
    held_out, shape = np.asarray(fitted.held_out), (len(task.validation_rows), task.level_count)
    if held_out.shape != shape:
        return (
            f"held_out has the shape {held_out.shape}, not {shape}. Give a column for each of "
            "task.level_count levels, also for one that has no rows."
        )
    if not ((held_out >= -1e-6).all() and np.allclose(held_out.sum(1), 1, atol=1e-3)):
        return "held_out must hold probabilities, which add up to 1 in each row."
    stored = fitted.predictor.stored()
    if objects := [name for name, each in stored.items() if each.dtype.kind not in "biuf"]:
        return f"its predictor's field {objects[0]!r} is no array of numbers, and cannot be saved."
    rows = task.matrix[:2]
    expected = fitted.predictor.probabilities(rows)
    try:
        if np.allclose(learner.restored(stored).probabilities(rows), expected, atol=1e-6):
            return ""
    except (AttributeError, TypeError):
        pass
    return (
        "its predictor would not load again. Make that a frozen dataclass with all it needs in "
        "its fields, and name its class as the learner's `predictor`."
    )
