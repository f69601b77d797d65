"""The decisions that can be changed without training: the rule, the referral and the hand-over."""

from dataclasses import replace

from rung._core.cut import Cut
from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import RuleSettings
from rung.decisions.any_referral import IS_CASE, AnyReferral, Condition, condition_of
from rung.decisions.doubt import share_of_each
from rung.grading.parts import Parts
from rung.grading.target import Target

_REMEDY = "to rung calibrate, with labelled rows that it did not train on."


def with_rule(parts: Parts, chosen: RuleSettings) -> Parts:
    old = parts.targets
    parts = parts.with_targets(_ruled(target, chosen) for target in old)
    if chosen.refer is not None or chosen.sensitivity is not None:
        parts = _with_other_referral(parts, chosen)
    share = chosen.hand_over
    has_other_grades = any(
        (before.decider.rule, before.decider.costs) != (after.decider.rule, after.decider.costs)
        for before, after in zip(old, parts.targets, strict=True)
    )
    if share is None and has_other_grades:  # Other grades have other doubts.
        share = parts.shared.settings.hand_over
    if share is None:
        return parts
    parts = with_hand_over(parts, share)
    first = parts.targets[0]
    if share and first.doubts and not parts.has_several:
        say(first.doubts.outlook(first.decider.rule, share))
    return parts


def _ruled(target: Target, chosen: RuleSettings) -> Target:
    old = target.decider
    rule = {"rule": chosen.rule_or(old.rule), "costs": chosen.costs or old.costs}
    decider = old.changed(**rule)
    decider.require_workable_rule()
    target = target.with_decider(decider, **rule)
    if decider.costs == old.costs:
        return target
    return replace(
        target,
        doubts=target.doubts and target.doubts.without_costs(),
        reference=target.reference and target.reference.without_costs(),
    )


def with_hand_over(parts: Parts, share: float) -> Parts:
    """`share` is that of all targets together. 0 hands over nothing."""

    def handing_over(target: Target) -> Target:
        if not share:
            return target.with_decider(target.decider.changed(hand_over=None), hand_over=None)
        if target.doubts is None or (parts.has_several and parts.joint_shares is None):
            raise RungError(
                "This model was saved by an earlier release, which kept nothing to set "
                f"--hand-over with. Pass it {_REMEDY}"
            )
        own_share = (
            share if parts.joint_shares is None else share_of_each(parts.joint_shares, share)
        )
        hand_over = target.doubts.hand_over(target.decider.rule, share, own_share)
        return target.with_decider(target.decider.changed(hand_over=hand_over), hand_over=share)

    return parts.with_targets(map(handing_over, parts.targets))


def asked_referral(parts: Parts, chosen: RuleSettings) -> tuple[Condition | None, float | None]:
    """The condition and any given sensitivity: those of the settings, or else the model's."""
    condition = parts.condition
    if chosen.refer is not None:
        condition = condition_of(chosen.refer, {each.name: each.scale for each in parts.targets})
        _require_same_ends(parts, condition)
    if condition is None:
        chosen.with_implied()  # Refuses a sensitivity of nothing.
    kept = parts.referral.given_sensitivity if parts.referral else None
    return condition, chosen.sensitivity or kept


def _require_same_ends(parts: Parts, condition: Condition) -> None:
    """A model of cases has learnt nothing of their rows at the other end."""
    if not (per := parts.schema.roles.per):
        return
    for cut, old, pool in zip(condition.cuts, parts.referred_cuts, parts.pools(), strict=True):
        if cut is None or (old and old.is_low == cut.is_low):
            continue
        if pool == ("highest" if cut.is_low else "lowest"):
            raise RungError(
                f"This model grades each {per!r} by its {pool} row, so referring {condition.text} "
                "would miss many. Pass that --refer to rung fit."
            )


def _with_other_referral(parts: Parts, chosen: RuleSettings) -> Parts:
    condition, sensitivity = asked_referral(parts, chosen)
    assert condition
    if parts.has_several and list(condition.cuts) != list(parts.referred_cuts):
        raise RungError(
            "A model of several targets keeps only what its own --refer needs. Pass this one "
            f"to rung fit, or {_REMEDY}"
        )
    parts = with_referral(parts, condition, sensitivity)
    referral = parts.referral
    assert referral
    if referral.specificity is not None:
        say(
            f"Referring from a chance of {referral.threshold:.2g}. On held-out rows, that "
            f"cleared {referral.specificity:.0%} of those that are not {condition.text}."
        )
    for message in referral.warnings(condition.text):
        warn(message)
    curves = parts.joint_curves or parts.targets[0].curves
    if parts.schema.roles.time and curves and curves.is_from_folds:
        warn(
            "This model kept rows of all times to set --refer with, so after a drift it may "
            "miss more cases than promised. Pass --refer to rung calibrate with recent rows, "
            "or to rung fit."
        )
    return parts


def with_referral(parts: Parts, condition: Condition, sensitivity: float | None) -> Parts:
    """The threshold comes from the curves that the model has kept of its held-out rows."""
    target = parts.targets[0]
    curves = parts.joint_curves if parts.has_several else target.curves
    if curves is None:
        raise RungError(
            "This model was saved by Rung 1.0, which kept nothing to set --refer with. Pass "
            f"--refer {_REMEDY}"
        )
    cut = IS_CASE if parts.has_several else condition.cuts[0]
    assert cut
    referral = curves.referral(cut, 2 if parts.has_several else len(target.scale), sensitivity)
    if referral is None:
        raise RungError(
            f"No held-out row has the level {condition.text}, so nothing can set the threshold of "
            "--refer. Name a level nearer the middle, or add such rows."
        )
    if parts.has_several:
        return replace(parts, joint_referral=AnyReferral(condition=condition, point=referral))
    decider = target.decider.changed(referral=referral)
    settings = {"refer": _as_flag(cut, target), "sensitivity": sensitivity}
    return parts.with_targets([target.with_decider(decider, **settings)])


def _as_flag(cut: Cut, target: Target) -> str:
    """The value of `--refer`, in the user's own spelling if that still means this cut."""
    saved = target.settings.refer
    if saved is not None and target.scale.referred(saved) == cut:
        return saved
    return cut.as_flag(target.scale.levels)
