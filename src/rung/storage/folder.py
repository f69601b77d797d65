"""The saved model: `model.json` and `weights.safetensors`. Loading runs nothing from either."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from rung._core.arrays import Stored, part_of
from rung._core.errors import RungError
from rung._core.jsonable import jsonable
from rung._disk import replacing
from rung._disk.drafts import staged
from rung._disk.files import (
    cannot_write,
    damaged,
    read_json,
    refuse_existing,
    remove,
    to_json,
    unreadable,
)
from rung._disk.products import DESCRIPTION, STARTED, WEIGHTS, WORK, is_model
from rung._predictor import Predictor
from rung.grading.description import (
    Description,
    library_versions,
)
from rung.grading.parts import Parts
from rung.grading.stack import Stack
from rung.inputs.base import Input
from rung.inputs.mixed import MixedInput
from rung.learners import registry
from rung.learners.assembly import restored_learners, whole_predictor, worth_keeping
from rung.learners.blend import Blend
from rung.learners.sharing import CrossTargetAdjustment, joined_blends
from rung.planning.plan import Plan
from rung.storage.contents import (
    FIRST_FORMAT_WITH_CHECKSUM,
    FORMAT_VERSION,
    arrays_by_target,
    content_of,
    described_by,
    packed,
    targets_in,
    unpacked,
)
from rung.storage.graph_file import read_graph
from rung.storage.migrations import current_arrays, current_content


def require_room(folder: Path, overwrite: bool) -> None:
    replacing.settle(folder)
    refuse_existing(folder, overwrite and is_model(folder), can_overwrite=is_model(folder))


def write_model(folder: Path, parts: Parts, overwrite: bool) -> None:
    require_room(folder, overwrite)
    if not is_model(folder):
        _write_new(folder, parts)
        return
    with replacing.locked(folder):
        try:
            remove(folder / replacing.DRAFT)
            _write_new(folder / replacing.DRAFT, parts)
            replacing.replace(folder)
        finally:
            with suppress(OSError):
                (folder / WORK).rmdir()


def _write_new(folder: Path, parts: Parts) -> None:
    content, weights = serialised(parts)
    with staged(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        (draft / DESCRIPTION).write_text(to_json(content) + "\n", encoding="utf-8")


def serialised(parts: Parts) -> tuple[dict[str, Any], bytes]:
    """The content of `model.json`, and the bytes of `weights.safetensors`."""
    try:
        weights = packed(parts, parts.predictor.stored())
    except (OSError, SafetensorError) as error:  # transformers saves its part through a folder.
        raise cannot_write(tempfile.gettempdir(), OSError(error)) from error
    content = jsonable(content_of(parts)) | {"weights_sha256": sha256(weights).hexdigest()}
    return content | {"sha256": _checksum(content)}, weights


def _checksum(content: dict[str, Any]) -> str:
    """A hash of all that decides a grade, whatever the spaces and line ends of the file."""
    deciding = {name: each for name, each in content.items() if name not in ("sha256", "versions")}
    return sha256(json.dumps(deciding).encode()).hexdigest()


def read_model(path: Path, accelerator: str) -> Parts:
    if path.is_file() and path.suffix.lower() == ".onnx":
        return read_graph(path)
    replacing.settle(path)
    folder = next((each for each in (path, path / "model") if (each / DESCRIPTION).is_file()), None)
    if folder is None and (path / STARTED).is_file():
        raise RungError(f"{path} holds unfinished work. Run its command again, with --resume.")
    if folder is None and path.suffix.lower() in (".joblib", ".pkl", ".pickle"):
        raise RungError(
            f"{path} is a pickle, which could run code. If you trust it, open it in Python with "
            "joblib.load; a Model's `save` then writes a folder."
        )
    if folder is None:
        raise RungError(
            f"{path} holds no {DESCRIPTION}. Give the folder that `rung fit --out` wrote, "
            "or an exported file, renamed to end in .onnx if it does not."
        )
    content = read_json(folder / DESCRIPTION, FORMAT_VERSION)
    weights = (folder / WEIGHTS).read_bytes() if (folder / WEIGHTS).is_file() else b""
    return deserialised(content, weights, folder, accelerator)


def deserialised(content: dict[str, Any], weights: bytes, folder: Path, accelerator: str) -> Parts:
    """The inverse of `serialised`, for any format. Errors name `folder` as the model's place."""
    version = content["format_version"]
    current = current_content(content)
    for fields in targets_in(current):
        _require_known_learners(fields, folder)
    described = described_by(current, folder / DESCRIPTION)
    description = described.targets[0]
    if sha256(weights).hexdigest() != content.get("weights_sha256"):
        raise damaged(
            folder / WEIGHTS, f"it is missing, cut off or not the file that {DESCRIPTION} names"
        )
    try:
        stored = current_arrays(load(weights), version)
        predictor = _predictor(described.targets, described.preprocessing, stored, accelerator)
        parts = unpacked(described, predictor, stored)
    except RungError:
        raise
    except ValidationError as error:
        raise unreadable(folder / DESCRIPTION, error, description.versions) from None
    except Exception as error:  # Whatever a wrong description makes the libraries raise.
        raise _cannot_rebuild(folder, description, error) from None
    # Last, since every error above says more about what is wrong.
    has_checksum = version >= FIRST_FORMAT_WITH_CHECKSUM or "sha256" in content
    if has_checksum and content.get("sha256") != _checksum(content):
        raise damaged(folder / DESCRIPTION, "it was changed after it was saved")
    return parts


def _require_known_learners(fields: object, folder: Path) -> None:
    learners = fields.get("learners") if isinstance(fields, dict) else None
    if not isinstance(learners, dict):
        return
    if unknown := sorted(learners.keys() - registry.names()):
        raise RungError(
            f"{folder} has the learner {unknown[0]!r}, which this Rung lacks. Install the package "
            "that has it. Upgrade Rung if it is one of a later release."
        )


def _plan_of(description: Description, accelerator: str) -> Plan:
    """The plan that a saved model was made by, for the device that it is to run on."""
    bases = tuple(_plan_of(each, accelerator) for each in description.base_models)
    was_on_cpu = description.settings.accelerator == "cpu"
    if accelerator == "auto" and was_on_cpu and not description.columns.sole_column:
        accelerator = "cpu"  # A table's network is too small to gain from a GPU.
    settings = description.settings.changed(accelerator=accelerator)
    return Plan.of(description.columns, settings, bases)


def _predictor(
    targets: Sequence[Description], preprocessing: Input, stored: Stored, accelerator: str
) -> Predictor:
    plans = [_plan_of(target, accelerator) for target in targets]
    shared = targets[0]
    own = preprocessing.stacked if isinstance(preprocessing, MixedInput) else preprocessing
    featuriser = plans[0].featuriser.restored(own, shared.encoder, stored)
    blends = []
    adjustments = []
    by_target = arrays_by_target(stored, len(targets))
    for target, plan, arrays in zip(targets, plans, by_target, strict=True):
        kept = worth_keeping(plan.learners, target.learners)
        learners = restored_learners(kept, featuriser, arrays, len(target.levels))
        blends.append(Blend(learners, target.learners))
        adjustment = part_of(arrays, "loan")
        adjustments.append(CrossTargetAdjustment.restored(adjustment) if adjustment else None)
    blend = joined_blends(blends, adjustments, [len(target.levels) for target in targets])
    predictor = whole_predictor(featuriser, blend)
    if not isinstance(preprocessing, MixedInput):
        return predictor
    bases = []
    saved = zip(shared.base_models, preprocessing.base_inputs, strict=True)
    for place, (base, (_, base_input)) in enumerate(saved):
        arrays = part_of(stored, f"reader{place}")
        bases.append(
            Parts.of(base, base_input, _predictor([base], base_input, arrays, accelerator))
        )
    return Stack(preprocessing, tuple(bases), predictor)


def _cannot_rebuild(folder: Path, description: Description, error: Exception) -> RungError:
    library = ((description.encoder or {}).get("architecture") or {}).get("library")
    then, now = description.versions.get(library or ""), library_versions().get(library or "")
    if then == now:
        return damaged(folder / DESCRIPTION, f"it does not fit {WEIGHTS}: {error}")
    return RungError(
        f"{folder} was saved with {library} {then}, and {now} cannot rebuild its network "
        f"({str(error)[:200]}). Open it after: pip install {library}=={then}"
    )
