"""What someone who relies on a model must know: its blind spots, reviews and referrals."""

from rung._core.cut import cases_text
from rung._core.errors import counted, listing
from rung.evaluation.promises import finding_of
from rung.report.tables.formats import Cell, Table
from rung.report.tables.scores import Results, metric_name, number, unit_of, with_span

_FEWEST_ROWS = 3  # A level with fewer is often missed by luck alone.
_FAILED = (
    "The promise has failed, since the whole 95% interval lies under it. These rows may differ "
    "from those that it was set on, or those were too few; see rung calibrate."
)


def faults(scored: Results) -> list[str]:
    """Levels that the model never gives, or never gives rightly, and promises that fail."""
    never_given, never_right = [], []
    for index, (level, row) in enumerate(zip(scored["levels"], scored["confusion"], strict=True)):
        is_given = any(each[index] for each in scored["confusion"])
        if sum(row) and not is_given:
            never_given.append(f"{level} ({counted(sum(row), 'row')})")
        elif sum(row) >= _FEWEST_ROWS and not row[index]:
            never_right.append(f"{level} ({sum(row)} rows)")
    return (
        [
            f"{fault}: the level{'s' if len(levels) > 1 else ''} {listing(levels, 6)}, among the "
            "scored rows."
            for fault, levels in (
                ("Never predicted", never_given),
                ("Never graded right", never_right),
            )
            if levels
        ]
        + missed_cases(scored.get("refer"))
        + _missed_coverage(scored)
    )


def missed_cases(refer: Results | None) -> list[str]:
    if not refer or refer["sensitivity"] is None:
        return []
    # The results of earlier releases have no finding of their own.
    finding = finding_of(refer["sensitivity"], refer["sensitivity_interval"], refer["asked"])
    if finding == "held":
        return []
    text = (
        f"The referral catches {refer['sensitivity']:.1%} of these {refer['cases']} cases, under "
        f"the {refer['asked']:.0%} that was asked."
    )
    return [f"{text} {_FAILED if finding == 'failed' else 'That may be chance.'}"]


def _missed_coverage(scored: Results) -> list[str]:
    promise = scored.get("coverage")
    if not promise or promise["finding"] != "failed":
        return []
    text = f"The intervals hold the true level for {scored['metrics']['coverage']:.1%}, under"
    if levels := promise["failed_levels"]:
        text = f"At the level {listing(levels, 6)}, the intervals hold the truth for less than"
    return [f"{text} the {promise['asked']:.0%} that was asked. {_FAILED}"]


def review_share(scored: Results) -> list[str]:
    if not (review := scored.get("review")):
        return []
    unit = unit_of(scored)
    share = f"{review['share']:.1%}" + (" by weight" if scored.get("is_weighted") else "")
    texts = [f"Sent for review: {review['rows']} of {scored['rows']} {unit} ({share})."]
    if taken := scored.get("hand_over"):
        texts.append(
            f"Those include the most doubtful {taken['share']:.0%}, by a limit that took "
            f"{taken['asked']:.0%} in training. The mean error of the rest is "
            f"{number(taken['remaining_mae'], '.2f')} levels, against "
            f"{scored['metrics']['mae']:.2f} for all {unit}."
        )
    return texts


def referral_of_targets(results: Results) -> Results:
    """The referral of several targets, in the form of one target's scores."""
    refer = results.get("refer")
    return {"refer": refer, "rows": refer["rows"] if refer else 0}


def referral_tables(scored: Results, referral: Results | None = None) -> list[Table]:
    if not (found := scored.get("refer")):
        return []
    cells = [
        with_span(found, "sensitivity"),
        with_span(found, "specificity"),
        f"{found['share']:.0%}",
    ]
    note = (
        f"Of these {scored['rows']} {unit_of(scored)}, {found['cases']} should be referred. "
        "Sensitivity is the share of those that are, and specificity that of the rest that are not."
    )
    if "condition" in found:
        note += " Only rows that have a label for every target in the condition count here."
    if referral:
        note += (
            f" Referring starts at a chance of {referral['threshold']:.2g}. That was set on "
            f"held-out cases, which count as {referral['cases']} independent ones, for a "
            "sensitivity of "
            f"{referral['sensitivity']:g} or more with {referral['confidence']:.0%} confidence."
        )
        if referral.get("follows_grade"):
            note += " Whatever is graded as a case is referred too."
    header = ["Sensitivity", "Specificity", "Referred"]
    main = Table(f"Referring {cases_text(found)}", header, [list(map(Cell, cells))], note)
    return [main, _predictive_values(found, scored["rows"])] if "ppv" in found else [main]


def _predictive_values(found: Results, count: int) -> Table:
    rows = [
        [
            f"{found.get('prevalence', found['cases'] / count):.1%}, as here",
            with_span(found, "ppv"),
            with_span(found, "npv"),
            f"{found['share']:.0%}",
        ]
    ]
    if stated := found.get("at_prevalence"):
        values = (
            number(stated[key], form)
            for key, form in (("ppv", ".2f"), ("npv", ".3f"), ("share", ".0%"))
        )
        rows.append([f"{stated['prevalence']:.1%}", *values])
    note = (
        "Prevalence is the share that should be referred. The positive predictive value (PPV) is "
        "the share of referrals that are right, and the negative one (NPV) that of the all-clears."
    )
    header = ["Prevalence", "PPV", "NPV", "Referred"]
    return Table("Predictive values", header, [list(map(Cell, row)) for row in rows], note)


def calibration_table(result: Results) -> Table:
    sides = result["before"], result["after"]
    keys = [
        key
        for key in ("mae", "amae", "qwk", "nll", "rps", "coverage", "width")
        if key in sides[1]["metrics"]
    ]
    rows = [
        [metric_name(key), *(number(each["metrics"].get(key)) for each in sides)] for key in keys
    ]
    for title, part, key in (
        ("Sensitivity", "refer", "sensitivity"),
        ("Specificity", "refer", "specificity"),
        ("Sent for review", "review", "share"),
    ):
        if part in sides[1]:
            rows.append([title, *(number(each.get(part, {}).get(key)) for each in sides)])
    note = (
        "Each row's probabilities come from a calibration that did not see it. The intervals and "
        "thresholds were set on these rows, so check them on further ones with rung evaluate."
    )
    cells = [list(map(Cell, row)) for row in rows]
    return Table(f"On the new site's {result['rows']} rows", ["", "Before", "After"], cells, note)
