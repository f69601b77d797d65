"""The metadata by which an exported file is a whole model, and its checksum."""

import json
import re
from base64 import b64decode, b64encode
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from rung._core.arrays import Stored
from rung._core.errors import RungError
from rung._disk.files import damaged, require_readable_format, to_json
from rung.grading.description import Description
from rung.grading.graph import OWN_PREFIX, Graph, session_of
from rung.grading.parts import Parts
from rung.storage.contents import (
    FIRST_FORMAT_WITH_CHECKSUM,
    FORMAT_VERSION,
    Described,
    content_of,
    described_by,
    packed,
    unpacked,
)
from rung.storage.migrations import current_content

_GRAPH_DESCRIPTION, _GRAPH_ARRAYS, _GRAPH_CHECKSUM = "rung.model", "rung.arrays", "rung.sha256"
_BLANK_CHECKSUM = "0" * 64
# As protobuf writes the entry: its key, the tag and the length of its value, and that value.
_CHECKSUM_ENTRY = re.compile(re.escape(_GRAPH_CHECKSUM.encode()) + rb"\x12\x40([0-9a-f]{64})")
_TOLERANCE = 1e-4


def graph_metadata(parts: Parts, own_outputs: bytes) -> dict[str, str]:
    """All that `read_graph` needs beside the graph. `with_checksum` fills in the checksum."""

    # The encoder's name may be a path on this machine, and the graph has no use for it.
    def bare(each: Description) -> Description:
        settings, bases = each.settings.changed(encoder=None), tuple(map(bare, each.base_models))
        return each.model_copy(update={"settings": settings, "encoder": None, "base_models": bases})

    targets = (replace(each, description=bare(each.description)) for each in parts.targets)

    arrays = {
        "outputs": np.frombuffer(own_outputs, np.uint8),
        "one_peak": np.array(parts.predictor.has_one_peak),
    }
    return {
        _GRAPH_DESCRIPTION: to_json(content_of(parts.with_targets(targets))),
        _GRAPH_ARRAYS: b64encode(packed(parts, arrays)).decode(),
        _GRAPH_CHECKSUM: _BLANK_CHECKSUM,
    }


def with_checksum(content: bytes) -> bytes:
    """An ONNX file, with the hash of all its other bytes in its metadata."""
    entry = _CHECKSUM_ENTRY.search(content)
    assert entry
    return content[: entry.start(1)] + _checksum(content, entry) + content[entry.end(1) :]


def _checksum(content: bytes, entry: re.Match[bytes]) -> bytes:
    digest = sha256(memoryview(content)[: entry.start(1)])
    digest.update(memoryview(content)[entry.end(1) :])
    return digest.hexdigest().encode()


def read_graph(path: Path) -> Parts:
    content = path.read_bytes()
    # Before onnxruntime sees it, since a damaged graph can crash that.
    entry = _CHECKSUM_ENTRY.search(content)
    if entry and entry[1] != _checksum(content, entry):
        raise damaged(path, "it was changed after it was exported")
    metadata = _metadata_in(content, path)
    try:
        content_of_model = json.loads(metadata[_GRAPH_DESCRIPTION])
        stored = load(b64decode(metadata[_GRAPH_ARRAYS]))
        require_readable_format(path, content_of_model, FORMAT_VERSION)
        if content_of_model["format_version"] >= FIRST_FORMAT_WITH_CHECKSUM and not entry:
            raise damaged(path, "it has lost its checksum")
        described = described_by(current_content(content_of_model), path)
        # Protobuf merges two messages that follow each other.
        graph = graph_of(content + stored["outputs"].tobytes(), described, stored)
        parts = unpacked(described, graph, stored)
        if not entry:
            _require_sound(graph, parts, path)
    except RungError:
        raise
    except Exception as error:  # Whatever edited metadata makes the libraries raise.
        raise damaged(path, f"its metadata does not fit its graph: {error}") from None
    return parts


def graph_of(content: bytes, described: Described, stored: Stored) -> Graph:
    return Graph(content, tuple(described.preprocessing.free_axes), bool(stored["one_peak"]))


def _metadata_in(content: bytes, path: Path) -> dict[str, str]:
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
    return dict(metadata)


def _require_sound(graph: Graph, parts: Parts, path: Path) -> None:
    """Try a file that has no checksum on made-up rows.

    It holds its calibration twice, in the graph and in the metadata, and the two must agree.
    """
    rows = 2 if parts.schema.encoded_columns else 64
    outputs = graph.all_outputs(*parts.preprocessing.probe(rows))
    raw = outputs[f"{OWN_PREFIX}0"]
    if not ((raw >= -_TOLERANCE).all() and np.allclose(raw.sum(1), 1, atol=_TOLERANCE)):
        raise damaged(path, "its graph gives no probabilities")
    calibrated = parts.probabilities(raw)[0]
    if not np.allclose(calibrated, outputs["probabilities"], atol=_TOLERANCE):
        raise damaged(path, "its graph and its metadata give different probabilities")
