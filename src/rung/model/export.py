"""One ONNX file with the predictor, the calibration and the rule, checked against the model."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from rung._errors import RungError
from rung._files import staged, to_json
from rung.decisions.decider import Decider
from rung.inputs.base import Input
from rung.learners.base import Predictor
from rung.learners.recipe import name_of
from rung.model.parts import Parts

_TOLERANCE = 1e-4
_METADATA_FORMAT = 1


def export(parts: Parts, path: Path) -> dict[str, Any]:
    description, preprocessing, predictor = parts.description, parts.preprocessing, parts.predictor
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import ndonnx  # noqa: F401
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401 (torch's exporter needs it)
    except ImportError:
        raise RungError("Export needs ONNX. Install Rung with its `onnx` extra.") from None
    decider = description.decisions
    model = _traced(preprocessing, predictor, decider)
    metadata = {
        "format_version": _METADATA_FORMAT,
        "levels": description.levels,
        "kind": description.columns.kind,
        "input": preprocessing.onnx_description(),
        "method": name_of(description.settings),
        "rule": decider.rule,
    }
    onnx.helper.set_model_props(model, {"rung": to_json(metadata)})
    with staged(path) as draft:
        draft.write_bytes(content := model.SerializeToString())
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        difference = max(
            _checked(session, preprocessing, predictor, decider, rows) for rows in (1, 5)
        )
    return {
        "out": str(path),
        "inputs": [each.name for each in model.graph.input],
        "outputs": [each.name for each in model.graph.output],
        "largest_difference": difference,
    }


def _traced(preprocessing: Input, predictor: Predictor, decider: Decider) -> Any:
    import ndonnx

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
    decided: Any = decider.decide(predictor.traced(arguments, examples))
    probs = ndonnx.reshape(decided.probs, (-1, len(decider.counts)))  # So that its width is known.
    outputs = {
        "probabilities": ndonnx.astype(probs, ndonnx.float32),
        "grade": decided.grades,
    }
    outputs |= dict(zip(("lower", "upper"), decided.bounds or (), strict=False))
    outputs |= {} if decided.refer is None else {"refer": decided.refer}
    model = ndonnx.build(symbols, outputs)
    for value in (*model.graph.input, *model.graph.output):
        axes = value.type.tensor_type.shape.dim
        for axis, name in zip(axes, free.get(value.name, ("rows",)), strict=False):
            axis.dim_param = name
    return model


def _checked(
    session: Any, preprocessing: Input, predictor: Predictor, decider: Decider, rows: int
) -> float:
    arrays = dict(zip(preprocessing.free_axes, preprocessing.probe(rows), strict=True))
    probs, grades, *_ = session.run(
        None, {each.name: arrays[each.name] for each in session.get_inputs()}
    )
    expected = decider.decide(predictor.probabilities(*arrays.values()))
    difference = float(np.abs(probs - expected.probs).max())
    # Where two levels cost the same to within rounding, either is right.
    costs = expected.probs @ decider.cost_matrix()
    regret = costs[np.arange(rows), grades] - costs.min(1)
    if (
        not difference <= _TOLERANCE
        or regret.max() > _TOLERANCE * np.abs(decider.cost_matrix()).max()
    ):
        raise RungError(
            f"The exported graph differs from the model by {difference:.1e}, so no file was "
            "written. Upgrade torch and onnxruntime, or try another encoder or learner."
        )
    return difference
