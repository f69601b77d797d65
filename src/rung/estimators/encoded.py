"""Undoing the label encoding that some of scikit-learn's tools apply before they call `fit`.

`cross_val_predict` and the voting, stacking and bagging ensembles number the labels by the
alphabet, and pass on those numbers alone. Nothing in them tells high < low < medium from 0 < 1 < 2.
So Rung looks up the call stack for those tools, and reads their encoding. Where one of them is at
work and its encoding cannot be read, the fit is refused.

An *encoding* is the array of labels whose positions are those numbers. With `n_jobs`, `fit` runs in
a worker that lacks the tool's stack, so the clone that goes there carries the encodings along.
"""

import inspect
import sys
from collections.abc import Iterator, Sequence
from types import FrameType

from joblib import Parallel
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import LabelEncoder

from rung._core.arrays import Array
from rung._core.errors import RungError

Encodings = Sequence[Array | None]  # The innermost tool's first. None where it cannot be read.
_ENSEMBLES = (BaggingClassifier, StackingClassifier, VotingClassifier)
_CROSS_VAL_PREDICT = inspect.unwrap(cross_val_predict).__code__


def encodings_in_force(carried: Encodings) -> Encodings:
    """The encodings of the tools on the stack, then those that the estimator has carried here."""
    found: dict[int, Array | None] = {}  # By the identity of the tool, which may have many frames.
    for frame in _callers():
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            continue
        variables = frame.f_locals
        if frame.f_code is _CROSS_VAL_PREDICT and variables.get("method") != "predict":
            encoders = (each for each in variables.values() if isinstance(each, LabelEncoder))
            found[id(frame)] = getattr(next(encoders, None), "classes_", None)
        # Bagging hands itself to its workers as `ensemble`.
        for tool in (variables.get("self"), variables.get("ensemble")):
            if isinstance(tool, _ENSEMBLES) and "y" in variables:
                found[id(tool)] = getattr(tool, "classes_", None)
    visible = list(found.values())
    return visible + [each for each in carried if not any(each is other for other in visible)]


def original_labels(y: Array, encodings: Encodings) -> Array | None:
    """The user's label for each number in `y`, or None if `y` holds the labels themselves."""
    if y.dtype.kind not in "iu" or y.min() < 0:
        return None
    labels = None
    for classes in encodings:
        if classes is None:
            raise _cannot_tell()
        codes = y if labels is None else labels
        if codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < len(classes):
            labels = classes if labels is None else classes[labels]
    if not encodings and any(map(_receives_numbers, _callers())):
        raise _cannot_tell()
    return labels


def _cannot_tell() -> RungError:
    return RungError(
        "scikit-learn has numbered the labels by the alphabet, and Rung cannot see the originals, "
        "so their order is lost. Try n_jobs=None, or upgrade Rung."
    )


def _callers() -> Iterator[FrameType]:
    """The frames of this call, from the innermost outwards.

    joblib makes its later jobs in a thread of its own. There, the stack goes on with that of the
    thread which started the same `Parallel`.
    """
    own = list(_stack_of(inspect.currentframe()))
    yield from own
    pools = [pool for pool in map(_pool_of, own) if pool is not None]
    if not pools:
        return
    for top in sys._current_frames().values():
        stack = list(_stack_of(top))
        starts = [place for place, frame in enumerate(stack) if _pool_of(frame) is pools[-1]]
        if starts and stack[-1] is not own[-1]:
            yield from stack[starts[-1] :]


def _stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _pool_of(frame: FrameType) -> object | None:
    if not frame.f_globals.get("__name__", "").startswith("joblib."):
        return None
    owner = frame.f_locals.get("self")
    return owner if isinstance(owner, Parallel) else None


def _receives_numbers(frame: FrameType) -> bool:
    """Whether this is a worker's part of one of the tools."""
    name = frame.f_code.co_name
    if not frame.f_globals.get("__name__", "").startswith("sklearn."):
        return False
    if name == "_fit_and_predict":
        return bool(frame.f_locals.get("method") != "predict")
    return name in ("_fit_single_estimator", "_parallel_build_estimators")
