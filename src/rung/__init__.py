"""Rung trains, compares and ships models whose labels have an order."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rung._core.errors import MissingLibrary as _MissingLibrary
from rung._core.errors import RungError, RungWarning
from rung._version import __version__
from rung.storage.old_pickles import provide_gone_modules as _provide_gone_modules

if TYPE_CHECKING:
    from rung import compat, learners, methods, metrics, report
    from rung.data.audit import inspect
    from rung.estimators.calibrated import CalibratedClassifier
    from rung.estimators.classifier import OrdinalClassifier
    from rung.estimators.corn import CornClassifier
    from rung.estimators.linear import LinearClassifier
    from rung.estimators.scorers import scorer
    from rung.inputs.preparing import prepare
    from rung.model.model import Model, load
    from rung.model.score import score
    from rung.rating.analysis import raters
    from rung.runs.fit import fit
    from rung.serving.server import serve
    from rung.study.compare import compare

# Loaded on first use, so that `import rung.methods` and `rung --help` stay light.
_HOMES = {
    "CalibratedClassifier": "estimators.calibrated",
    "CornClassifier": "estimators.corn",
    "LinearClassifier": "estimators.linear",
    "Model": "model.model",
    "OrdinalClassifier": "estimators.classifier",
    "compare": "study.compare",
    "fit": "runs.fit",
    "inspect": "data.audit",
    "load": "model.model",
    "prepare": "inputs.preparing",
    "raters": "rating.analysis",
    "score": "model.score",
    "scorer": "estimators.scorers",
    "serve": "serving.server",
}

__all__ = [
    "CalibratedClassifier",
    "CornClassifier",
    "LinearClassifier",
    "Model",
    "OrdinalClassifier",
    "RungError",
    "RungWarning",
    "__version__",
    "compare",
    "compat",
    "fit",
    "inspect",
    "learners",
    "load",
    "methods",
    "metrics",
    "prepare",
    "raters",
    "report",
    "score",
    "scorer",
    "serve",
]

_provide_gone_modules()


def __getattr__(name: str) -> Any:
    try:
        if name in _HOMES:
            return getattr(import_module(f"rung.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"rung.{name}")
    except ModuleNotFoundError as error:
        raise _MissingLibrary.of(error.name or name) from error
    raise AttributeError(f"module 'rung' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
