"""Learners: the kinds of model that turn rows into probabilities, and how to add your own.

A `Learner` gets a `Task` and returns a `Fitted`, which holds a `Predictor`. An `ArrayPredictor`
is saved, loaded and exported with no further code.
"""

from rung._core.arrays import softmax
from rung._core.range import Range
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.learners.registry import names, register

__all__ = ["ArrayPredictor", "Fitted", "Learner", "Range", "Task", "names", "register", "softmax"]
