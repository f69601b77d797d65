"""The saved model: `model.json` and `weights.safetensors`. Loading runs nothing from either."""

import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from rung import _replacing as replacing
from rung._arrays import Stored, part_of
from rung._errors import RungError
from rung._files import (
    cannot_write,
    damaged,
    digest_of,
    read_json,
    refuse_existing,
    remove,
    staged,
    to_json,
    unreadable,
)
from rung._products import DESCRIPTION, WEIGHTS, WORK, is_model
from rung.data.scale import Scale
from rung.inputs.base import Input
from rung.inputs.mixed import MixedInput
from rung.learners import assembly
from rung.learners.readers import top_settings
from rung.learners.recipe import learners_of
from rung.learners.registry import LEARNERS, NETWORK
from rung.model.contents import FORMAT_VERSION, content_of, described_by, packed, with_safeguards
from rung.model.description import (
    Description,
    arrays_of_format_1,
    content_of_format_1,
    library_versions,
)
from rung.model.graph_file import read_graph
from rung.model.parts import Parts
from rung.model.stack import stacked_parts


def require_room(folder: Path, overwrite: bool) -> None:
    replacing.settle(folder)
    refuse_existing(folder, overwrite and is_model(folder), can_overwrite=is_model(folder))


def write(folder: Path, parts: Parts, overwrite: bool) -> None:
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
    try:
        stored = parts.predictor.stored()
    except (OSError, SafetensorError) as error:  # transformers saves its part through a folder.
        raise cannot_write(tempfile.gettempdir(), OSError(error)) from error
    with staged(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(packed(parts, stored))
        content = content_of(parts) | {"weights_sha256": digest_of(draft / WEIGHTS)}
        (draft / DESCRIPTION).write_text(to_json(content) + "\n", encoding="utf-8")


def read(path: Path, accelerator: str) -> Parts:
    if path.is_file() and path.suffix.lower() == ".onnx":
        return read_graph(path)
    replacing.settle(path)
    folder = next((each for each in (path, path / "model") if (each / DESCRIPTION).is_file()), None)
    if folder is None:
        raise RungError(
            f"{path} holds no {DESCRIPTION}. Give the folder that `rung fit --out` wrote, "
            "or an exported file, renamed to end in .onnx if it does not."
        )
    content = read_json(folder / DESCRIPTION, FORMAT_VERSION)
    if is_format_1 := content.pop("format_version") == 1:
        content = content_of_format_1(content)
    checksum = content.pop("weights_sha256", None)
    description, preprocessing = described_by(content, folder / DESCRIPTION)
    _require_consistent(folder, description, checksum)
    try:
        stored = load((folder / WEIGHTS).read_bytes())
        parts = _restored(
            description,
            preprocessing,
            arrays_of_format_1(stored) if is_format_1 else stored,
            accelerator,
        )
        return with_safeguards(parts, stored)
    except RungError:
        raise
    except ValidationError as error:
        raise unreadable(folder / DESCRIPTION, error, description.versions) from None
    except Exception as error:  # Whatever a wrong description makes the libraries raise.
        raise _cannot_rebuild(folder, description, error) from None


def _restored(
    description: Description, preprocessing: Input, stored: Stored, accelerator: str
) -> Parts:
    kind, settings = description.columns.kind, description.settings.changed(accelerator=accelerator)
    mixed = preprocessing if isinstance(preprocessing, MixedInput) else None
    if mixed:
        kind, settings, preprocessing = "table", top_settings(settings), mixed.stacked
    if kind == "table" and accelerator == "auto" and description.settings.accelerator == "cpu":
        settings = settings.changed(accelerator="cpu")
    front, blend = assembly.restored(
        kind,
        preprocessing,
        description.encoder,
        description.learners,
        settings,
        len(description.levels),
        stored,
    )
    parts = Parts(description, preprocessing, front.before(blend))
    if not mixed:
        return parts
    readers = [
        _restored(each, own, part_of(stored, f"reader{place}"), accelerator)
        for place, (each, (_, own)) in enumerate(
            zip(description.readers, mixed.readers, strict=True)
        )
    ]
    return stacked_parts(parts, readers, mixed)


def _require_consistent(folder: Path, description: Description, checksum: object) -> None:
    if not (folder / WEIGHTS).is_file() or digest_of(folder / WEIGHTS) != checksum:
        raise damaged(
            folder / WEIGHTS, f"it is missing, cut off or not the file that {DESCRIPTION} names"
        )
    count, shares = len(Scale(description.levels)), description.learners.values()
    sizes = {len(share.calibration.bias) for share in shares if share.calibration}
    if sizes | {len(description.decisions.counts)} != {count}:
        raise damaged(folder / DESCRIPTION, "its parts differ in their number of levels")
    for name in description.learners.keys() - {NETWORK, *LEARNERS}:
        raise RungError(f"{folder} has the learner {name!r}, which this Rung lacks. Upgrade Rung.")
    weight = sum(share.weight for share in shares)
    if tuple(description.learners) != learners_of(description.settings) or abs(weight - 1) > 1e-6:
        raise damaged(folder / DESCRIPTION, "its learners do not make a whole blend")


def _cannot_rebuild(folder: Path, description: Description, error: Exception) -> RungError:
    library = ((description.encoder or {}).get("architecture") or {}).get("library")
    then, now = description.versions.get(library or ""), library_versions().get(library or "")
    if then == now:
        return damaged(folder / DESCRIPTION, f"it does not fit {WEIGHTS}: {error}")
    return RungError(
        f"{folder} was saved with {library} {then}, and {now} cannot rebuild its network "
        f"({str(error)[:200]}). Open it after: pip install {library}=={then}"
    )
