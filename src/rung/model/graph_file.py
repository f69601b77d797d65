"""The metadata by which an exported file is a whole model."""

import json
from base64 import b64decode, b64encode
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from rung._errors import RungError
from rung._files import (
    damaged,
    require_readable_format,
    to_json,
)
from rung.model.contents import FORMAT_VERSION, content_of, described_by, packed, with_safeguards
from rung.model.description import (
    Description,
)
from rung.model.graph import Graph, session_of
from rung.model.parts import Parts

_GRAPH_DESCRIPTION, _GRAPH_ARRAYS = "rung.model", "rung.arrays"


def graph_metadata(parts: Parts, own_outputs: bytes) -> dict[str, str]:
    """All that `read_graph` needs beside the graph."""

    # The encoder's name may be a path on this machine, and the graph has no use for it.
    def bare(each: Description) -> Description:
        settings, readers = each.settings.changed(encoder=None), tuple(map(bare, each.readers))
        return each.model_copy(update={"settings": settings, "encoder": None, "readers": readers})

    arrays = {
        "outputs": np.frombuffer(own_outputs, np.uint8),
        "one_peak": np.array(parts.predictor.has_one_peak),
    }
    return {
        _GRAPH_DESCRIPTION: to_json(
            content_of(replace(parts, description=bare(parts.description)))
        ),
        _GRAPH_ARRAYS: b64encode(packed(parts, arrays)).decode(),
    }


def read_graph(path: Path) -> Parts:
    content = path.read_bytes()
    try:
        metadata = session_of(content, is_for_reading=True).get_modelmeta().custom_metadata_map
    except RungError:
        raise
    except Exception:  # onnxruntime's errors share no base.
        raise RungError(
            f"{path} is no whole ONNX file. Give one from rung export, or a model's folder."
        ) from None
    if _GRAPH_DESCRIPTION not in metadata:
        maker = (
            "Rung 1.0, for use with onnxruntime alone" if "rung" in metadata else "another program"
        )
        raise RungError(f"{path} was written by {maker}. Run rung export on the model's folder.")
    try:
        described, stored = (
            json.loads(metadata[_GRAPH_DESCRIPTION]),
            load(b64decode(metadata[_GRAPH_ARRAYS])),
        )
        require_readable_format(path, described, FORMAT_VERSION)
        del described["format_version"]
        description, preprocessing = described_by(described, path)
        # Protobuf merges two messages that follow each other.
        session = session_of(content + stored["outputs"].tobytes())
        graph = Graph(session, tuple(preprocessing.free_axes), bool(stored["one_peak"]))
        return with_safeguards(Parts(description, preprocessing, graph), stored)
    except RungError:
        raise
    except Exception as error:  # Whatever edited metadata makes the libraries raise.
        raise damaged(path, f"its metadata does not fit its graph: {error}") from None
