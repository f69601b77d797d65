"""The report of `rung evaluate` and `rung score`."""

from rung.report.results import Entry, Results
from rung.report.sections import Section, error_sentence
from rung.report.tables import judging, overview, raters, scores, screening


def evaluation_sections(scored: Results, entries: list[Entry]) -> list[Section]:
    """There is an entry for each target."""
    if "targets" not in scored:
        return [_section(entries[0], "")]
    sections = [_section(entry, entry.name) for entry in entries]
    if not scored.get("refer"):
        return sections
    referred = screening.referral_of_targets(scored)
    joint = Section(
        lead=[*judging.referral_summary(referred), *judging.joint_comparison(scored["refer"])],
        warnings=screening.missed_cases(scored["refer"]),
        answers=screening.referral_tables(referred, None),
    )
    return [joint, *sections]


def _section(entry: Entry, title: str) -> Section:
    scored = entry.runs[0]["evaluation"]
    is_compared = "against" in scored
    headline = [*scores.headline("mae"), "coverage", "width"]
    further = [key for key in scores.METRICS if key not in headline]
    return Section(
        title=title,
        lead=[
            judging.summary(scored, "labelled"),
            error_sentence(scored, scored["baseline"]),
            *([judging.comparison_verdict(scored)] if is_compared else []),
            *overview.unrounded_scores(scored),
            *raters.model_verdicts(scored),
            *judging.referral_summary(scored),
            *screening.review_share(scored),
            *judging.subgroup_verdicts(scored),
        ],
        warnings=screening.faults(scored),
        answers=[
            overview.metrics_table(scored, "Results", headline, scored["baseline"], explained=True),
            *(judging.comparison_tables(scored) if is_compared else []),
            *raters.model_tables(scored),
            *screening.referral_tables(scored, None),
            *judging.subgroup_tables(scored),
        ],
        entries=[entry],
        details=[
            overview.grades_table(scored),
            overview.cuts_table(scored),
            overview.metrics_table(scored, "Further metrics", further, explained=True),
        ],
    )
