"""A torch module as part of an exported graph."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from rung._core.arrays import Arrays
from rung._core.errors import RungError
from rung.encoders.encoder import tensors

_OPSET = 21  # That of ndonnx.


@contextmanager
def _exporter_kept_quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)


class _Positional(nn.Module):
    """One signature for all modules, so that the free axes are declared in one way."""

    def __init__(self, module: nn.Module, method: str) -> None:
        super().__init__()
        self.module, self.method = module, method

    def forward(self, inputs: tuple[torch.Tensor, ...]) -> Any:
        return getattr(self.module, self.method)(*inputs)


def traced(
    module: nn.Module, symbols: Sequence[Any], examples: Arrays, method: str = "forward"
) -> Any:
    """The symbol of what the module's method gives, or a list if it gives several tensors."""
    import ndonnx
    import spox

    if not find_spec("onnxscript"):  # torch's exporter needs it.
        raise RungError("Export needs ONNX. Install Rung with its `onnx` extra.")
    names = [f"input_{place}" for place in range(len(symbols))]
    free_axes = tuple(
        {axis: f"axis_{axis}" for axis, size in enumerate(symbol.shape) if size is None}
        for symbol in symbols
    )
    try:
        with _exporter_kept_quiet(), torch.no_grad():
            program: Any = torch.onnx.export(
                _Positional(copy.deepcopy(module), method).cpu().eval(),
                (tuple(tensors(examples)),),
                input_names=names,
                dynamic_shapes=(free_axes,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise RungError(f"Cannot export this network ({reason}). Try another encoder.") from None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    arguments = {name: each.unwrap_spox() for name, each in zip(names, symbols, strict=True)}
    results = [ndonnx.asarray(each) for each in spox.inline(model)(**arguments).values()]
    return results[0] if len(results) == 1 else results
