"""One ONNX file with the network, the calibration and the rule, checked against PyTorch."""

import copy
import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rung._errors import RungError
from rung._files import staged, to_json
from rung.decisions.decider import Decider
from rung.decisions.intervals import loosened
from rung.inputs.base import Input, Tensors
from rung.model.network import Network
from rung.model.storage import Description

_TOLERANCE = 1e-4
_METADATA_FORMAT = 1


class _Graph(nn.Module):
    """`Decider.decide` in torch. The check after the export holds the two together."""

    def __init__(self, network: Network, decider: Decider) -> None:
        super().__init__()
        self.network, self.decider = network, decider
        self.count = len(decider.counts)
        self.costs = torch.from_numpy(decider.cost_matrix()).float()
        self.class_weights = torch.tensor(decider.class_weights or [1.0] * self.count)
        self.bias = torch.tensor(decider.calibration.bias if decider.calibration else [0.0])
        self.levels = torch.arange(self.count)

    def forward(self, *tensors: Tensor) -> Tensors:
        probs = self.network(*tensors) / self.class_weights
        probs = probs / probs.sum(1, keepdim=True)
        if fitted := self.decider.calibration:
            spread = (
                self.levels - (probs * self.levels).sum(1, keepdim=True)
            ).square() / self.count
            probs = (
                fitted.sharpness * (probs + fitted.floor).log() - fitted.pull * spread + self.bias
            ).softmax(1)
        grade = (probs @ self.costs).argmin(1)
        if self.decider.interval_bar is None:
            return probs, grade
        inside = (probs >= loosened(self.decider.interval_bar)) | (self.levels == grade[:, None])
        return (
            probs,
            grade,
            torch.where(inside, self.levels, self.count).amin(1),
            torch.where(inside, self.levels, 0).amax(1),
        )


@contextmanager
def _exporter_kept_quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def export(description: Description, source: Input, network: Network, path: Path) -> dict[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401 (torch's exporter needs it)
    except ImportError:
        raise RungError("Export needs ONNX. Install Rung with its `onnx` extra.") from None
    network = copy.deepcopy(network).cpu().eval()
    decider = description.decisions
    outputs = ["probabilities", "grade", "lower", "upper"][
        : 2 if decider.interval_bar is None else 4
    ]
    try:
        with _exporter_kept_quiet(), torch.no_grad():
            graph = _traced(_Graph(network, decider).eval(), source, outputs)
    except torch.onnx.OnnxExporterError as error:
        raise RungError(
            f"Cannot export {description.settings.method} on {description.settings.encoder} "
            f"({str(error.__cause__ or error).strip().splitlines()[0][:200]}). Try another encoder."
        ) from None
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    metadata = {
        "format_version": _METADATA_FORMAT,
        "levels": description.levels,
        "kind": description.columns.kind,
        "input": source.onnx_description(),
        "method": description.settings.method,
        "rule": decider.rule,
    }
    onnx.helper.set_model_props(graph, {"rung": to_json(metadata)})
    with staged(path) as draft:
        draft.write_bytes(content := graph.SerializeToString())
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        difference = max(_checked(session, source, network, decider, rows) for rows in (1, 5))
    inputs = [each.name for each in graph.graph.input]
    return {
        "out": str(path),
        "inputs": inputs,
        "outputs": outputs,
        "largest_difference": difference,
    }


def _traced(graph: _Graph, source: Input, outputs: list[str]) -> Any:
    probe = source.probe(3)
    shapes = tuple(dict(enumerate(source.free_axes)) for _ in probe)
    program = torch.onnx.export(
        graph,
        probe,
        input_names=source.tensor_names,
        output_names=outputs,
        dynamic_shapes=(shapes,),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # A table with no categories, or no numbers, has no use for that input.
    used = {name for node in model.graph.node for name in node.input}
    for unused in [each for each in model.graph.input if each.name not in used]:
        model.graph.input.remove(unused)
    return model


def _checked(session: Any, source: Input, network: Network, decider: Decider, rows: int) -> float:
    tensors = dict(zip(source.tensor_names, source.probe(rows), strict=True))
    probs, grades, *_ = session.run(
        None, {each.name: tensors[each.name].numpy() for each in session.get_inputs()}
    )
    with torch.no_grad():
        expected = decider.decide(network(*tensors.values()).numpy())
    difference = float(np.abs(probs - expected.probs).max())
    # Where two levels cost the same to within rounding, either is right.
    costs = expected.probs @ decider.cost_matrix()
    regret = costs[np.arange(rows), grades] - costs.min(1)
    if (
        not difference <= _TOLERANCE
        or regret.max() > _TOLERANCE * np.abs(decider.cost_matrix()).max()
    ):
        raise RungError(
            f"The exported graph differs from PyTorch by {difference:.1e}, so no file was written. "
            "Upgrade torch and onnxruntime, or try another encoder."
        )
    return difference
