"""The saved model: `model.json` and `weights.safetensors`. Loading runs nothing from either."""

import hashlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors.torch import load_file, save

from rung._errors import RungError
from rung._files import damaged, read_json, staged, to_json
from rung._settings import FitSettings
from rung._version import __version__
from rung.data.duplicates import digest_of
from rung.data.scale import Level, Scale
from rung.data.schema import Schema
from rung.decisions.decider import Decider
from rung.inputs.base import Input
from rung.inputs.registry import input_class
from rung.methods._method import lookup
from rung.metrics._confusion import Array
from rung.model.network import Network

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_LIBRARIES = (
    "torch",
    "lightning",
    "timm",
    "transformers",
    "tokenizers",
    "tabm",
    "numpy",
    "pandas",
    "pillow",
    "optuna",
)


class Description(BaseModel):
    """All of a model but its weights."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    levels: tuple[Level, ...]
    settings: FitSettings
    columns: Schema
    decisions: Decider
    versions: dict[str, str]
    training_labels: str  # A hash, by which `evaluate` notices the training data.


def hash_of_labels(labels: Array) -> str:
    return hashlib.sha256(labels.astype("<i8").tobytes()).hexdigest()[:16]


def library_versions() -> dict[str, str]:
    found = {"rung": __version__}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def write(folder: Path, description: Description, source: Input, network: Network) -> None:
    # Copies, since safetensors refuses tensors that share memory, as tied embeddings do.
    weights = {
        name: each.detach().cpu().clone().contiguous()
        for name, each in network.state_dict().items()
    }
    with staged(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(save(weights))
        content = {
            "format_version": FORMAT_VERSION,
            **description.model_dump(),
            "weights_sha256": digest_of(str(draft / WEIGHTS)),
            "preprocessing": source.model_dump(),
        }
        (draft / DESCRIPTION).write_text(to_json(content) + "\n", encoding="utf-8")


def read(path: Path) -> tuple[Description, Input, Network]:
    folder = next((each for each in (path, path / "model") if (each / DESCRIPTION).is_file()), None)
    if folder is None:
        raise RungError(
            f"{path} holds no {DESCRIPTION}. Give the folder that `rung fit --out` wrote."
        )
    content: dict[str, Any] = read_json(folder / DESCRIPTION, FORMAT_VERSION)
    del content["format_version"]
    checksum, preprocessing = (
        content.pop("weights_sha256", None),
        content.pop("preprocessing", None),
    )
    try:
        description = Description(**content)
        source = input_class(description.columns.kind).model_validate(preprocessing)
    except ValidationError as error:
        problem = error.errors()[0]
        raise damaged(
            folder / DESCRIPTION, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        ) from None
    if not (folder / WEIGHTS).is_file() or digest_of(str(folder / WEIGHTS)) != checksum:
        raise damaged(
            folder / WEIGHTS, f"it is missing, cut off or not the file that {DESCRIPTION} names"
        )

    lookup(str(description.settings.method))
    try:
        if len(description.decisions.counts) != len(Scale(description.levels)):
            raise ValueError("its parts differ in their number of levels")
        with torch.random.fork_rng(devices=[]):
            network = Network(source, description.settings, len(description.levels), fresh=False)
        network.load_state_dict(load_file(folder / WEIGHTS))
    except Exception as error:  # Whatever a wrong description makes the libraries raise.
        raise damaged(folder / DESCRIPTION, error) from None
    return description, source, network
