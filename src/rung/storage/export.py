"""One ONNX file with the predictor, the calibration and the rule, checked against the model."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from rung._core.arrays import Array, Arrays
from rung._core.errors import RungError
from rung._core.progress import say
from rung._core.results import Exported
from rung._disk.drafts import staged
from rung._disk.files import to_json
from rung.decisions import intervals
from rung.decisions.decider import Decider
from rung.decisions.scored import Decisions
from rung.grading.graph import HEAT_PREFIX, OWN_PREFIX, Graph
from rung.grading.parts import Parts
from rung.inputs.encoding import in_float32
from rung.storage.folder import deserialised, serialised
from rung.storage.graph_file import graph_metadata, read_graph, with_checksum

_TOLERANCE = 1e-4
_METADATA_FORMAT = 1
_OPSET, _IR_VERSION = 21, 10
_MOST_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the graph and its description.


def export(parts: Parts, path: Path) -> Exported:
    description = parts.shared
    preprocessing = parts.preprocessing
    _require_small(sum(each.nbytes for each in parts.predictor.stored().values()))
    try:
        import ndonnx  # noqa: F401
        import onnx
    except ImportError:
        raise RungError("Export needs ONNX. Install Rung with its `onnx` extra.") from None
    if any(prefix.startswith((OWN_PREFIX, HEAT_PREFIX)) for prefix in parts.prefixes):
        raise RungError(
            f"Outputs that start with {OWN_PREFIX} or {HEAT_PREFIX} are Rung's own. Rename that "
            "target's column, and fit again."
        )
    parts = _on_the_cpu(parts)
    model = _traced(parts)
    _require_small(model.ByteSize())
    if any(each.version != _OPSET for each in model.opset_import if not each.domain):
        model = onnx.version_converter.convert_version(model, _OPSET)
    model.ir_version = _IR_VERSION
    # Programs unpack the outputs by their number, so Rung's own are declared only when it loads.
    own = onnx.ModelProto()
    for output in [
        each for each in model.graph.output if each.name.startswith((OWN_PREFIX, HEAT_PREFIX))
    ]:
        own.graph.output.append(output)
        model.graph.output.remove(output)
    metadata = {
        "format_version": _METADATA_FORMAT,
        "levels": description.levels,
        "kind": description.columns.kind,
        "input": preprocessing.onnx_description(),
        "method": description.settings.model_name,
        "rule": description.decisions.rule,
    }
    if parts.has_several:
        metadata["targets"] = {each.name: each.scale.levels for each in parts.targets}
    onnx.helper.set_model_props(
        model, {"rung": to_json(metadata), **graph_metadata(parts, own.SerializeToString())}
    )
    with staged(path) as draft:
        draft.write_bytes(with_checksum(model.SerializeToString()))
        graph = read_graph(draft).predictor
        assert isinstance(graph, Graph)
        most_rows = 5 if description.columns.encoded_columns else 64
        with in_float32():
            difference = max(
                _checked(graph, parts, preprocessing.probe(rows)) for rows in (1, most_rows)
            )
    encoders = (each.encoder or {} for each in (description, *description.base_models))
    if any(each.get("prefers_bfloat16") for each in encoders):
        say(
            "The file grades in full precision, and the model in bfloat16 where it can. So about "
            "one grade in a hundred may differ. A fit with --precision 32 avoids that."
        )
    return {
        "out": str(path),
        "inputs": [each.name for each in model.graph.input],
        "outputs": [each.name for each in model.graph.output],
        "largest_difference": difference,
    }


def _on_the_cpu(parts: Parts) -> Parts:
    """A GPU's quick products differ by more than the graph may, so it is checked on the CPU."""
    if "torch" not in sys.modules:
        return parts
    from rung.encoders.devices import is_present

    if not (is_present("cuda") or is_present("mps")):
        return parts
    return deserialised(*serialised(parts), Path("this model"), "cpu")


def _require_small(size: int) -> None:
    if size > _MOST_BYTES:
        raise RungError(
            f"This model has {size / 1e9:.1f} GB, and one ONNX file holds 2 GB at most. Train it "
            "with a smaller encoder or fewer --folds, or serve its folder."
        )


def _decided(parts: Parts, raw: Any) -> dict[str, Any]:
    """The symbols of the outputs that the graph declares."""
    import ndonnx

    decided = parts.decide(raw)
    outputs: dict[str, Any] = {}
    for prefix, target, own in zip(parts.prefixes, parts.targets, decided.by_target, strict=True):
        probs = ndonnx.reshape(own.probs, (-1, len(target.scale)))  # So that its width is known.
        outputs[f"{prefix}probabilities"] = ndonnx.astype(probs, ndonnx.float32)
        outputs[f"{prefix}grade"] = own.grades
        if own.bounds:
            outputs[f"{prefix}lower"], outputs[f"{prefix}upper"] = own.bounds
    if decided.refer is not None:
        outputs["refer"] = decided.refer
    return outputs


def _traced(parts: Parts) -> Any:
    import ndonnx

    preprocessing, predictor = parts.preprocessing, parts.predictor
    examples, free = preprocessing.probe(3), preprocessing.free_axes
    # A table with no categories, or no numbers, has no use for that input.
    symbols = {
        name: ndonnx.argument(
            shape=(*free[name], *example.shape[len(free[name]) :]),
            dtype=ndonnx.from_numpy_dtype(example.dtype),
        )
        for name, example in zip(free, examples, strict=True)
        if example.size
    }
    any_symbol = next(iter(symbols.values()))
    arguments = [
        symbols[name]
        if name in symbols
        else ndonnx.astype(any_symbol[:, :0], ndonnx.from_numpy_dtype(example.dtype))
        for name, example in zip(free, examples, strict=True)
    ]
    raw, features, heats = predictor.traced_whole(arguments, examples)
    raw = ndonnx.reshape(raw, (-1, parts.width))  # The graph may not know its width by itself.
    outputs = _decided(parts, raw)
    probs = next(iter(outputs.values()))
    for place, each in enumerate([raw, *features]):
        outputs[f"{OWN_PREFIX}{place}"] = ndonnx.reshape(
            each, ndonnx.concat([probs.dynamic_shape[:1], ndonnx.asarray(np.array([-1]))])
        )
    outputs |= {f"{HEAT_PREFIX}{n}": each for n, each in enumerate(heats) if each is not None}
    model = ndonnx.build(symbols, outputs)
    for value in (*model.graph.input, *model.graph.output):
        axes = value.type.tensor_type.shape.dim
        for axis, name in zip(axes, free.get(value.name, ("rows",)), strict=False):
            axis.dim_param = name
    return model


def _checked(graph: Graph, parts: Parts, arrays: Arrays) -> float:
    """How far the graph's probabilities are from the model's. Too much is an error."""
    found = graph.all_outputs(*arrays)
    by_model = parts.probabilities(parts.predictor.probabilities(*arrays))
    by_graph = parts.probabilities(found[f"{OWN_PREFIX}0"])
    differences = []
    decisions = []
    per_target = zip(parts.prefixes, parts.targets, by_model, by_graph, strict=True)
    for prefix, target, probs, loaded in per_target:
        outputs = {
            name.removeprefix(prefix): found[name] for name in found if name.startswith(prefix)
        }
        differences.append(_difference(target.decider, outputs, probs, loaded))
        decisions.append(Decisions(loaded, outputs["grade"]))
    if parts.referral and (found["refer"] != parts.refers(decisions)).any():
        raise _differs("in its referrals")
    return max(differences)


def _difference(decider: Decider, found: dict[str, Array], probs: Array, loaded: Array) -> float:
    """Of one target. `loaded` has the probabilities that `rung.load` would get from the graph."""
    grades = found["grade"]
    difference = float(np.abs([found["probabilities"] - probs, loaded - probs]).max())
    if not difference <= _TOLERANCE:
        raise _differs(f"by {difference:.1e}")
    # Where a choice is a tie to within rounding, either side is right.
    costs = probs @ decider.cost_matrix()
    regret = costs[np.arange(len(grades)), grades] - costs.min(1)
    if regret.max() > _TOLERANCE * np.abs(decider.cost_matrix()).max():
        raise _differs("in its grades")
    if decider.interval_bar is not None:
        expected = intervals.bounds(loaded, decider.interval_bar, grades, len(decider.counts))
        if not np.array_equal([found["lower"], found["upper"]], expected):
            raise _differs("in its intervals")
    return difference


def _differs(how: str) -> RungError:
    return RungError(
        f"The exported graph differs from the model {how}, so no file was written. Upgrade torch "
        "and onnxruntime, or try another encoder or learner."
    )
