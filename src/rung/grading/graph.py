"""An exported file as a predictor, which needs onnxruntime and no torch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rung._core.arrays import Array, Arrays, Stored
from rung._core.errors import RungError, require
from rung._core.threads import allowed_threads
from rung._predictor import Predictor
from rung.inputs.base import Evidence, Feed, Heat, Input

OWN_PREFIX = "rung_"  # Of the outputs that only Rung asks the graph for.
HEAT_PREFIX = "heat_"  # The same, for the heat maps of each column of images.


def session_of(content: bytes, is_for_reading: bool = False) -> Any:
    require("onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    # Unasked, it starts a thread for each core of the host, even in a container.
    options.intra_op_num_threads = allowed_threads()
    # Idle threads would spin, and take a small server's cores from its requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if is_for_reading:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class Graph(Predictor):
    content: bytes = field(repr=False)
    array_names: tuple[str, ...]
    has_one_peak: bool
    session: Any = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "session", session_of(self.content))

    def outputs(self, *arrays: Array) -> list[Array]:
        """The uncalibrated probabilities, and then the features of each column of images."""
        names = [
            each.name for each in self.session.get_outputs() if each.name.startswith(OWN_PREFIX)
        ]
        return self._run(names, arrays)

    def heat_of(self, column: int, array_name: str, preprocessing: Input) -> Heat | None:
        """The heat maps of a column of images, counted from 0, if the graph gives them."""
        output = f"{HEAT_PREFIX}{column}"
        if output not in [each.name for each in self.session.get_outputs()]:
            return None

        def heat(pixels: Array) -> Evidence:
            # The graph needs every input, although the others have no part in this output.
            arrays = dict(zip(self.array_names, preprocessing.probe(1), strict=True))
            (patches,) = self._run([output], tuple((arrays | {array_name: pixels}).values()))
            return Evidence(patches[0], is_absolute=True)

        return heat

    def all_outputs(self, *arrays: Array) -> dict[str, Array]:
        """Every output of the graph, by name."""
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self._run(names, arrays), strict=True))

    def _run(self, names: list[str], arrays: Arrays) -> list[Array]:
        given = dict(zip(self.array_names, arrays, strict=True))
        inputs = {
            each.name: np.ascontiguousarray(given[each.name]) for each in self.session.get_inputs()
        }
        try:
            return list(self.session.run(names, inputs))
        except Exception as error:  # onnxruntime's errors share no base.
            reason = str(error).strip().splitlines()[0][:200]
            raise RungError(
                f"The ONNX file cannot be run ({reason}). It may be damaged: export it again."
            ) from None

    def probabilities(self, *arrays: Any) -> Any:
        return self.outputs(*arrays)[0]

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        widths: list[int] = []

        def side_by_side(*arrays: Array) -> Array:
            outputs = self.outputs(*arrays)
            widths[:] = [each.shape[1] for each in outputs]
            return np.hstack(outputs)

        whole = feed.map(side_by_side, rows, advance)
        raw, *features = np.split(whole, np.cumsum(widths)[:-1], axis=1)
        return raw, tuple(each.astype(np.float32) for each in features)

    def stored(self) -> Stored:
        raise RungError(
            "This model came from an ONNX file, and cannot be written again. Use the "
            "folder that the file was exported from."
        )

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.stored()
