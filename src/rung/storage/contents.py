"""What a model's folder and its ONNX file both hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import save

from rung._core.arrays import Stored, part_of, prefixed
from rung._disk.files import unreadable
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves
from rung.grading.description import Description
from rung.grading.parts import Parts
from rung.grading.targets import with_targets
from rung.inputs.base import Input
from rung.inputs.registry import INPUTS
from rung.review.drift import Reference
from rung.review.reviewer import Reviewer

FORMAT_VERSION = 3
FIRST_FORMAT_WITH_CHECKSUM = 3
# `weights_sha256` is the hash of the weights' file, and `sha256` that of the description itself.
_BESIDE_THE_DESCRIPTION = ("format_version", "preprocessing", "weights_sha256", "sha256")


def content_of(parts: Parts) -> dict[str, Any]:
    """What `model.json` holds, but for its checksums."""
    described = {
        **parts.description.model_dump(),
        "preprocessing": parts.preprocessing.model_dump(),
    }
    return {"format_version": FORMAT_VERSION, **described}


def packed(parts: Parts, stored: Stored) -> bytes:
    """The bytes of a weights file: `stored`, and what the model keeps of its held-out rows."""
    for place, target in enumerate(parts.targets):
        stored = stored | prefixed(f"target{place}", _safeguards(replace(target, reviewer=None)))
    return as_safetensors(stored | _safeguards(parts))


def _safeguards(parts: Parts) -> Stored:
    stored: Stored = {}
    kept = {
        "review": parts.reviewer,
        "refer": parts.curves,
        "doubt": parts.doubts,
        "drift": parts.reference,
    }
    for name, part in kept.items():
        stored |= prefixed(name, part.stored()) if part else {}
    return stored


def as_safetensors(stored: Stored) -> bytes:
    return save({name: np.asarray(each, order="C") for name, each in stored.items()})


def described_by(content: dict[str, Any], file: Path) -> tuple[Description, Input]:
    """The description and the preprocessing in such content. Errors name `file`."""
    fields = {name: each for name, each in content.items() if name not in _BESIDE_THE_DESCRIPTION}
    try:
        description = Description(**fields)
        input_class = INPUTS[description.columns.kind]
        return description, input_class.model_validate(content.get("preprocessing"))
    except ValidationError as error:
        raise unreadable(file, error, content.get("versions")) from None


def with_safeguards(parts: Parts, stored: Stored) -> Parts:
    """The parts with what was kept of their held-out rows. Earlier formats have less of it."""
    review, refer, doubt, drift = (
        part_of(stored, each) for each in ("review", "refer", "doubt", "drift")
    )
    parts = replace(
        parts,
        reviewer=Reviewer.restored(parts.description.columns.kind, review) if review else None,
        curves=OperatingCurves.restored(refer) if refer else None,
        doubts=DoubtCurves.restored(doubt) if doubt else None,
        reference=Reference.restored(drift) if drift else None,
    )
    targets = [
        with_safeguards(
            Parts(each, parts.preprocessing, parts.predictor), part_of(stored, f"target{place}")
        )
        for place, each in enumerate(parts.description.targets)
    ]
    return with_targets(parts, targets) if targets else parts
