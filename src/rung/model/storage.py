"""The saved model: `model.json` and `weights.safetensors`. Loading runs nothing from either."""

import hashlib
import tempfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save

from rung import _replacing as replacing
from rung._errors import RungError
from rung._files import (
    cannot_write,
    damaged,
    read_json,
    refuse_existing,
    remove,
    staged,
    to_json,
    unreadable,
)
from rung._products import DESCRIPTION, WEIGHTS, WORK, is_model
from rung._settings import FitSettings
from rung._version import __version__
from rung.data.duplicates import digest_of
from rung.data.scale import Level, Scale
from rung.data.schema import Schema
from rung.decisions.decider import Decider
from rung.inputs.base import Input
from rung.inputs.registry import input_class
from rung.inputs.weight_names import Mismatch, load_weights, portable_weights
from rung.methods._method import lookup
from rung.metrics._confusion import Array
from rung.model.network import Network, TooLarge, weights_at_most

FORMAT_VERSION = 2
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


def write(
    folder: Path, description: Description, source: Input, network: Network, overwrite: bool
) -> None:
    replacing.settle(folder)
    if not is_model(folder):
        refuse_existing(folder, overwrite=False, can_overwrite=False)
        _write_new(folder, description, source, network)
        return
    refuse_existing(folder, overwrite)
    with replacing.locked(folder):
        try:
            remove(folder / replacing.DRAFT)
            _write_new(folder / replacing.DRAFT, description, source, network)
            replacing.replace(folder)
        finally:
            with suppress(OSError):
                (folder / WORK).rmdir()


def _write_new(folder: Path, description: Description, source: Input, network: Network) -> None:
    try:
        named = portable_weights(network)
    except (OSError, SafetensorError) as error:
        raise cannot_write(tempfile.gettempdir(), OSError(error)) from error
    # Copies, since safetensors refuses tensors that share memory, as tied embeddings do.
    weights = {name: each.detach().cpu().clone().contiguous() for name, each in named.items()}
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
    replacing.settle(path)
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
        raise unreadable(folder / DESCRIPTION, error, content.get("versions")) from None
    if not (folder / WEIGHTS).is_file() or digest_of(str(folder / WEIGHTS)) != checksum:
        raise damaged(
            folder / WEIGHTS, f"it is missing, cut off or not the file that {DESCRIPTION} names"
        )
    if len(description.decisions.counts) != len(Scale(description.levels)):
        raise damaged(folder / DESCRIPTION, "its parts differ in their number of levels")
    lookup(str(description.settings.method))
    return description, source, _network(folder, description, source)


def _network(folder: Path, description: Description, source: Input) -> Network:
    architecture = getattr(source, "architecture", None)
    try:
        weights = load((folder / WEIGHTS).read_bytes())
        if architecture and architecture.depth() > len(weights):
            raise TooLarge
        # Some libraries build a decoder or a classifier too, and then drop it.
        allowed = 4 * sum(each.numel() for each in weights.values()) + 10_000_000
        with torch.random.fork_rng(devices=[]), weights_at_most(allowed):
            network = Network(source, description.settings, len(description.levels), fresh=False)
        load_weights(network, weights)
    except TooLarge:
        raise damaged(
            folder / DESCRIPTION, f"its sizes are far beyond those of {WEIGHTS}"
        ) from None
    except RungError:
        raise
    except Exception as error:  # Whatever a wrong description makes the libraries raise.
        library = architecture.library if architecture else "torch"
        then, now = description.versions.get(library), library_versions().get(library)
        if then != now and (architecture or not isinstance(error, Mismatch)):
            raise RungError(
                f"{folder} was saved with {library} {then}, and {now} cannot rebuild its network "
                f"({str(error)[:200]}). Open it after: pip install {library}=={then}"
            ) from None
        raise damaged(folder / DESCRIPTION, f"it does not fit {WEIGHTS}: {error}") from None
    return network
