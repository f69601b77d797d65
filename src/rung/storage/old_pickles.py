"""Opening the pickles of releases 1.0 and 1.1, which held Rung's internal objects.

A pickle names each object's class by its module. Where that class is gone, a stand-in takes the
object's attributes. The attributes are then rewritten as the saved model of that release, and
loaded as such a folder would be. So nothing here may call a method of an old object.

`import rung` imports this module, so it needs the standard library alone.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Every module that a released pickle may name. Those that are still there must keep the classes
# that pickles have from them, which `tests/release` checks.
LIVING = """
    _settings data.dataset data.schema decisions.calibration decisions.decider decisions.referral
    estimators.calibrated estimators.classifier estimators.corn estimators.linear
    inputs.image inputs.mixed inputs.table inputs.text
    learners.base learners.blend learners.boosting learners.closed_form learners.forest
    learners.linear learners.neural.network learners.pool learners.ridge learners.trees
    learners.words methods._softmax_heads methods._threshold_heads model.model reading.columns
    review.image review.mixed review.reviewer review.table review.text
""".split()  # noqa: SIM905
# Their objects are still used as they are.
MOVED = {
    "_later": "_core.later",
    "data.scale": "scales.scale",
    "estimators.network": "estimators.classifier",
    "model.several": "model.model",
    "learners.likelihood.design": "linear.design",
    "learners.likelihood.estimate": "linear.estimate",
    "learners.likelihood.newton": "linear.newton",
    "learners.likelihood.testing": "linear.testing",
}
# Only their objects' attributes are read.
GONE = """
    data.columns inputs.features inputs.image_encoders inputs.pretrained inputs.table_encoders
    learners.likelihood learners.neural.architecture learners.neural.encoder learners.neural.frozen
    learners.neural.hub learners.neural.image_encoders learners.neural.pretrained
    learners.neural.table_encoders learners.neural.text_encoders model.description model.network
    model.parts model.stack model.storage
""".split()  # noqa: SIM905
_GONE_FROM_LIVING = {
    "inputs.text": ("_Lstm", "_Transformer"),
    "learners.base": ("mean_of_views",),
    "learners.pool": ("PooledReaders",),
    "learners.words": ("WordModel",),
}
_RENAMED_CLASSES = {"ModelOfTargets": "Model"}
_CACHED_PROPERTIES = ("slots", "tokenizers", "_category_slots")
_BOOKKEEPING = "__pydantic_fields_set__"


class _StandIn:
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["__dict__"] if _BOOKKEEPING in state else state)


def _stand_in(name: str) -> type:
    return type(name, (_StandIn,), {})


class _GoneModules:
    """Lets `import` find the modules that are gone, as pickle asks it to."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        if package != "rung" or (path not in GONE and path not in MOVED):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("rung.")

        def attribute(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            if path in MOVED:
                home = import_module(f"rung.{MOVED[path]}")
                return getattr(home, _RENAMED_CLASSES.get(name, name))
            return _stand_in(name)

        vars(module)["__getattr__"] = attribute
        if path in GONE:
            # Every pickle names a module that is gone before it names one of these classes.
            for living, names in _GONE_FROM_LIVING.items():
                home = import_module(f"rung.{living}")
                vars(home).update({name: _stand_in(name) for name in names})


def provide_gone_modules() -> None:
    """From now on, let `import` find stand-ins for the modules that old pickles name."""
    sys.meta_path.append(_GoneModules())


def saved_model_in(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """From the attributes of an old Model: the content of its `model.json`, and its arrays."""
    if "_network" in state:  # Release 1.0.
        content = _plain(state["_description"]) | {"preprocessing": _plain(state["_input"])}
        return content | {"format_version": 1}, _weights_of(state["_network"])
    parts = state["_parts"]
    content = _plain(parts.description) | {"preprocessing": _plain(parts.preprocessing)}
    arrays = _arrays_of(parts.predictor)
    if parts.reviewer is not None:
        arrays |= _prefixed("review.norm", _arrays_of(parts.reviewer.norm))
        arrays |= _prefixed("review.limit", parts.reviewer.limits)
    if parts.curves is not None:
        arrays |= _prefixed("refer", _arrays_of(parts.curves))
    return content | {"format_version": 2}, arrays


def run_in(state: dict[str, Any]) -> dict[str, Any]:
    """From the attributes of an old Model: what it knew of the fit that made it."""
    diagnostics = state.get("_diagnostics")
    return {
        "results": state["results"],
        "diagnostics": diagnostics and diagnostics.result,
        "folder": state.get("_folder"),
    }


def linear_fit_in(state: dict[str, Any]) -> tuple[Any, Any]:
    """Take the statistics and the predictor out of the attributes of 1.1's LinearClassifier."""
    from rung.data.observations import Observations
    from rung.storage.migrations import schema_of_format_3

    tester = state.pop("_tester")
    design = vars(tester.fit.design)
    dataset = vars(design["dataset"])
    # These are built again, so that they gain the fields that were added since.
    design["table"] = type(design["table"]).model_validate(_plain(design["table"]))
    columns = schema_of_format_3(_plain(dataset["schema"]), per=None)
    dataset["schema"] = type(dataset["schema"]).model_validate(columns)
    dataset["clusters_errors"] = dataset["groups"] is not None
    dataset["observations"] = Observations.of(
        dataset.pop("labels"), len(dataset["scale"]), dataset.pop("weights"), dataset.pop("groups")
    )
    return tester, state.pop("_predictor")


def _plain(value: Any) -> Any:
    """A description's objects as the dictionaries and lists of JSON."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, _StandIn) or hasattr(value, _BOOKKEEPING):
        fields = vars(value).items()
        return {name: _plain(each) for name, each in fields if name not in _CACHED_PROPERTIES}
    return value


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": each for name, each in arrays.items()}


def _weights_of(network: Any) -> dict[str, Any]:
    """What torch's `state_dict` would give, as NumPy's arrays."""
    own = vars(network)
    weights = {
        name: tensor.detach().cpu().numpy()
        for name, tensor in (own["_parameters"] | own["_buffers"]).items()
        if tensor is not None and name not in own["_non_persistent_buffers_set"]
    }
    for name, part in own["_modules"].items():
        if part is not None:
            weights |= _prefixed(name, _weights_of(part))
    return weights


def _arrays_of(part: Any) -> dict[str, Any]:
    """The arrays of one of 1.1's predictors or norms, under the names of format 2."""
    own = vars(part)
    match type(part).__name__:
        case "Blend":
            return _of_each(own["members"])
        case "MixedNorm":
            return _of_each(own["norms"]) | {"is_complete": own["is_complete"]}
        case "Network":
            return _weights_of(own["module"])
        case "OnMatrix":
            return _arrays_of(own["inner"])
        case "OnFeatures":
            frozen = _weights_of(own["encoder"].module)
            return _prefixed("frozen", frozen) | _arrays_of(own["inner"])
        case "Stack":
            bases = enumerate(own["readers"])
            named = {f"reader{place}": base.predictor for place, base in bases}
            return _of_each(named) | _arrays_of(own["top"])
        case _:
            return dict(own)


def _of_each(parts: dict[str, Any]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, part in parts.items():
        arrays |= _prefixed(name, _arrays_of(part))
    return arrays
