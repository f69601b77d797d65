"""What a model's folder and its ONNX file both hold.

A sole target's description is the top level of `model.json`, and its arrays have no prefix. Those
of several targets are listed under `targets`, and start with `target0`, `target1` and so on.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import save

from rung._core.arrays import Stored, part_of, prefixed
from rung._disk.files import damaged, unreadable
from rung._predictor import Predictor
from rung.decisions.any_referral import AnyReferral
from rung.decisions.doubt import DoubtCurves
from rung.decisions.referral import OperatingCurves
from rung.grading.description import Description
from rung.grading.parts import Parts
from rung.grading.target import Target
from rung.inputs.base import Input
from rung.inputs.registry import INPUTS
from rung.review.drift import Reference
from rung.review.reviewer import Reviewer
from rung.storage.migrations import Content

FORMAT_VERSION = 4
FIRST_FORMAT_WITH_CHECKSUM = 3
# `weights_sha256` is the hash of the weights' file, and `sha256` that of the description itself.
_BESIDE_THE_DESCRIPTION = ("format_version", "preprocessing", "weights_sha256", "sha256")


class Described(NamedTuple):
    """All that `model.json` says."""

    targets: list[Description]
    preprocessing: Input
    joint_referral: AnyReferral | None


def content_of(parts: Parts) -> Content:
    """What `model.json` holds, but for its checksums."""
    targets = [target.description.model_dump() for target in parts.targets]
    described = targets[0]
    if parts.has_several:
        referral = parts.joint_referral
        described = {"targets": targets, "any_referral": referral and referral.model_dump()}
    preprocessing = parts.preprocessing.model_dump()
    return {"format_version": FORMAT_VERSION, **described, "preprocessing": preprocessing}


def targets_in(content: Content) -> list[Content]:
    """The fields of each target's description."""
    sole = {name: value for name, value in content.items() if name not in _BESIDE_THE_DESCRIPTION}
    several = content.get("targets")
    return several if isinstance(several, list) and several else [sole]


def described_by(content: Content, file: Path) -> Described:
    """From content of today's format. Errors name `file`."""
    fields = targets_in(content)
    try:
        targets = [Description.model_validate(own) for own in fields]
        preprocessing = INPUTS[targets[0].columns.kind].model_validate(content.get("preprocessing"))
        saved = content.get("any_referral")
        referral = AnyReferral.model_validate(saved) if saved else None
    except ValidationError as error:
        versions = fields[0].get("versions") if isinstance(fields[0], dict) else None
        raise unreadable(file, error, versions) from None
    if referral and len(referral.condition.cuts) != len(targets):
        raise damaged(file, "its referral does not fit its targets")
    return Described(targets, preprocessing, referral)


def arrays_by_target(stored: Stored, count: int) -> list[Stored]:
    return [part_of(stored, f"target{place}") for place in range(count)] if count > 1 else [stored]


def packed(parts: Parts, stored: Stored) -> bytes:
    """The bytes of a weights file: `stored`, and what the model keeps of its held-out rows."""
    for place, target in enumerate(parts.targets):
        own = _stored(refer=target.curves, doubt=target.doubts, drift=target.reference)
        stored = stored | (prefixed(f"target{place}", own) if parts.has_several else own)
    stored |= _stored(review=parts.reviewer, refer=parts.joint_curves)
    if parts.joint_shares is not None:
        stored["joint_shares"] = parts.joint_shares
    return as_safetensors(stored)


def _stored(**parts: OperatingCurves | DoubtCurves | Reference | Reviewer | None) -> Stored:
    stored: Stored = {}
    for name, part in parts.items():
        stored |= prefixed(name, part.stored()) if part else {}
    return stored


def as_safetensors(stored: Stored) -> bytes:
    return save({name: np.asarray(each, order="C") for name, each in stored.items()})


def unpacked(described: Described, predictor: Predictor, stored: Stored) -> Parts:
    """The model, with what was kept of its held-out rows. Earlier formats have less of that."""
    by_target = arrays_by_target(stored, len(described.targets))
    targets = tuple(map(_target, described.targets, by_target))
    review = part_of(stored, "review")
    reviewer = Reviewer.restored(described.targets[0].columns.kind, review) if review else None
    parts = Parts(described.preprocessing, predictor, targets, reviewer, described.joint_referral)
    if not parts.has_several:
        return parts
    refer = part_of(stored, "refer")
    curves = OperatingCurves.restored(refer) if refer else None
    return replace(parts, joint_curves=curves, joint_shares=stored.get("joint_shares"))


def _target(description: Description, stored: Stored) -> Target:
    refer, doubt, drift = (part_of(stored, name) for name in ("refer", "doubt", "drift"))
    return Target(
        description,
        curves=OperatingCurves.restored(refer) if refer else None,
        doubts=DoubtCurves.restored(doubt) if doubt else None,
        reference=Reference.restored(drift) if drift else None,
    )
