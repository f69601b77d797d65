"""`rung.raters`."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import counted, listing, require, warn
from rung._core.jsonable import jsonable
from rung._core.results import RaterResults
from rung._disk.files import RESULTS_FORMAT
from rung._disk.guard import about_to_replace
from rung._disk.products import REPORT
from rung._disk.small_results import CONSENSUS, RATERS
from rung._settings import PanelSettings
from rung._settings.config import settings_of
from rung._settings.keywords import Name, PanelKeywords, documented
from rung.data.observations import UNNAMED, Observations
from rung.decisions.scored import Decisions
from rung.evaluation.agreement import level_counts, ordinal_alpha, pairwise_kappas, without_repeats
from rung.evaluation.coefficients import agreement_of
from rung.grading.predictions import write_csv
from rung.rating.model import median_level
from rung.rating.panel import Panel, fit_panel
from rung.rating.reading import Rated, read_ratings
from rung.rating.showing import contents

_MOST_PAIRED_RATERS, _DOUBTFUL_ITEMS = 30, 50
# A finding must be large enough to matter, as well as beyond chance.
_LEAST_SEVERITY, _ERRATIC, _LEAST_NOISE, _FEWEST_RATINGS = 0.1, 1.5, 0.4, 20
_MOSTLY_ALIKE = 0.8


@documented(PanelSettings)
def raters(
    data: str | Path | pd.DataFrame | Sequence[str | Path],
    target: Name | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **settings: Unpack[PanelKeywords],
) -> RaterResults:
    """Measure how raters agree, who is harsh or erratic, and what each item's level is.

    Args:
        data: A table file or a DataFrame, with a row for each rating or a column for each rater.
            Or a file for each rater, as a list or a folder.
        target: With a row for each rating, the column of ratings.
        out: A folder for `consensus.csv`, `raters.json` and `report.html`.
        overwrite: Replace an earlier result in `out`.
        **settings: The flags of `rung raters`.

    Returns:
        What `rung raters --json` prints: Krippendorff's `alpha`, other measures of `agreement`,
        the weighted kappa of the `pairs`, the `raters` with their `severity` and `noise`, and the
        most `doubtful` items. Python also gets the `consensus`, with a row for each item.

    Examples:
        >>> table = pd.DataFrame({"a": [1, 2, 3, 3], "b": [1, 2, 3, 2], "c": [1, 2, None, 3]})
        >>> rung.raters(table, raters="a,b,c")["consensus"]["consensus"].tolist()
        [1, 2, 3, 3]
    """
    require("scipy")
    chosen: PanelSettings = settings_of(PanelSettings, {**settings, "target": target})
    place = None if out is None else Path(out).expanduser()
    if place:
        require("jinja2", "matplotlib")
        RATERS.require_room(place, overwrite)
    with about_to_replace(RATERS.files_in(place)):
        rated = read_ratings(data, chosen)
    ratings = rated.ratings
    names = ratings.rater_names
    panel = fit_panel(ratings)
    measures = _measures(ratings)
    given = np.bincount(ratings.raters[ratings.raters != UNNAMED], minlength=len(names))
    busiest = np.sort(np.argsort(-given, kind="stable")[:_MOST_PAIRED_RATERS])
    pairs = pairwise_kappas(ratings, busiest)
    consensus = _consensus(rated, panel.probs)

    warnings = rated.warnings + _design_warnings(ratings) + _panel_warnings(ratings, panel)
    if not panel.has_signal and measures["agreement"]["exact"] < _MOSTLY_ALIKE:
        warnings.append(
            "The items differ no more than chance, once the raters' habits are allowed for. So the "
            "consensus does not tell them apart, and must not be used to rank them."
        )
    for message in warnings:
        warn(message)
    results = {
        "format_version": RESULTS_FORMAT,
        "name": _name_of(data),
        "levels": rated.scale.levels,
        "counts": np.bincount(ratings.labels, minlength=len(rated.scale)),
        "ratings": len(ratings),
        "items": len(consensus),
        "skipped": rated.skipped,
        **measures,
        "independent": _of_independent_raters(ratings, panel),
        "pairs": [each | {"raters": [names[one] for one in each["raters"]]} for each in pairs],
        "raters": _described(names, given, panel, has_verdict=bool(measures["alpha_interval"])),
        "copies": [[names[one] for one in each] for each in panel.copies],
        "doubtful": _doubtful(rated, consensus, chosen),
        "warnings": warnings,
    }
    found = jsonable(results)
    if place:
        from rung.report.raters_page import raters_page

        write_csv(consensus, table := io.StringIO())
        RATERS.write(place, found, {CONSENSUS: table.getvalue(), REPORT: raters_page(found)})
    return cast(RaterResults, found | {"consensus": consensus})


def _measures(ratings: Observations) -> dict[str, Any]:
    alpha, interval = ordinal_alpha(ratings)
    return {"alpha": alpha, "alpha_interval": interval, "agreement": agreement_of(ratings)}


def _of_independent_raters(ratings: Observations, panel: Panel) -> dict[str, Any] | None:
    """The measures without repeats, further copies and uninformative raters, if there are any."""
    copies = [rater for each in panel.copies for rater in each[1:]]
    left_out = sorted({*copies, *np.flatnonzero(panel.is_uninformative).tolist()})
    firsts = without_repeats(ratings)
    repeats = len(ratings) - len(firsts)
    if not (left_out or repeats):
        return None
    kept = firsts.take(~np.isin(firsts.raters, left_out))
    if np.bincount(kept.items).max() < 2:
        return None
    kept = replace(kept, items=pd.factorize(kept.items)[0])
    names = [ratings.rater_names[each] for each in left_out]
    return {"left_out": names, "repeats": repeats, **_measures(kept)}


def _name_of(data: Any) -> str:
    paths = data if isinstance(data, list | tuple) else [data]
    is_named = all(isinstance(each, str | Path) for each in paths)
    return listing([Path(each).resolve().name for each in paths], 3) if is_named else "DataFrame"


def _design_warnings(ratings: Observations) -> list[str]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(ratings.rater_names)
    if not count:
        return []
    found = []
    named = ratings.raters != UNNAMED
    if not named.all():
        found.append(f"No rater is named for {counted(int((~named).sum()), 'rating')}.")
    size = count + ratings.items.max() + 1
    ends = ratings.raters[named], count + ratings.items[named]
    links = coo_array((np.ones(named.sum(), bool), ends), shape=(size, size))
    if (teams := len(set(connected_components(links, directed=False)[1][:count]))) > 1:
        found.append(
            f"The raters fall into {teams} teams that share no item. Between teams, a harsh rater "
            "cannot be told from one who got other items."
        )
    return found


def _panel_warnings(ratings: Observations, panel: Panel) -> list[str]:
    names = ratings.rater_names

    def named(raters: Iterable[int]) -> str:
        return listing([repr(names[each]) for each in raters], 8)

    found = [
        f"{named(each)} look like copies or runs of one rater. "
        + (
            "If so, their agreement shows only that it repeats itself, and the doubt is too low."
            if len(each) == len(names)
            else "They count once in the consensus, but raise the measures of agreement."
        )
        for each in panel.copies
    ]
    if panel.is_uninformative.any():
        found.append(
            f"The ratings of {named(np.flatnonzero(panel.is_uninformative))} are nearly all alike "
            "or do not follow the others'. They count for nothing in the consensus, but still "
            "lower the measures of agreement."
        )
    is_named = ratings.raters != UNNAMED
    if is_named.any():
        counts = level_counts(
            ratings.raters[is_named], ratings.labels[is_named], ratings.level_count
        )
        is_constant = (np.count_nonzero(counts, axis=1) == 1) & (counts.sum(1) >= _FEWEST_RATINGS)
        is_constant &= len(ratings) - counts.sum(0)[counts.argmax(1)] >= _FEWEST_RATINGS / 2
        if len(constant := np.flatnonzero(is_constant & ~panel.is_uninformative)):
            found.append(f"Every rating of {named(constant)} is the same, though others' differ.")
    return found


def _consensus(rated: Rated, probs: Array) -> pd.DataFrame:
    """The consensus is the median level, which has the least expected error."""
    grades = median_level(probs)
    columns = {
        "consensus": rated.scale.labels(grades),
        **{f"p_{level}": probs[:, place] for place, level in enumerate(rated.scale.levels)},
        "ratings": np.bincount(rated.ratings.items),
        "doubt": Decisions(probs, grades).doubt,
    }
    other_name = "id" if rated.ids.shape[1] == 1 else "item_{}"
    ids = rated.ids.rename(columns=lambda x: other_name.format(x) if x in columns else x)
    return pd.concat([ids, pd.DataFrame(columns)], axis=1)


def _described(
    names: tuple[str, ...], given: Array, panel: Panel, has_verdict: bool
) -> list[dict[str, Any]]:
    from scipy.special import ndtri

    beyond_chance = ndtri(1 - 0.025 / max(len(names), 1))  # Allowing for the number of raters.
    least_severity = np.maximum(beyond_chance * panel.severity_error, _LEAST_SEVERITY)
    is_noisy = panel.noise > max(_ERRATIC * panel.usual_noise, _LEAST_NOISE)
    is_judged = ~panel.is_uninformative & has_verdict
    findings = {
        "higher": is_judged & (panel.severity > least_severity),
        "lower": is_judged & (panel.severity < -least_severity),
        "erratic": is_judged & is_noisy & panel.is_told_apart & (given >= _FEWEST_RATINGS),
        "uninformative": panel.is_uninformative,
    }
    ends = panel.severity[:, None] + np.outer(panel.severity_error, [-1.96, 1.96])
    return [
        {
            "rater": name,
            "ratings": given[place],
            "severity": panel.severity[place],
            "severity_interval": ends[place] if has_verdict else None,
            "noise": panel.noise[place],
            "is_noise_shared": not (panel.is_told_apart[place] or panel.is_uninformative[place]),
            "findings": [finding for finding, holds in findings.items() if holds[place]],
        }
        for place, name in enumerate(names)
    ]


def _doubtful(
    rated: Rated, consensus: pd.DataFrame, settings: PanelSettings
) -> list[dict[str, Any]]:
    items = consensus["doubt"].nlargest(_DOUBTFUL_ITEMS).index.to_numpy()
    ratings = rated.ratings.take(np.isin(rated.ratings.items, items))
    ratings = ratings.take(np.argsort(ratings.labels, kind="stable"))
    names = [*ratings.rater_names, None]  # The last is that of UNNAMED.
    shown = contents(rated, items, settings) if settings.examples else [{}] * len(items)
    ids = rated.ids.iloc[items].to_numpy().tolist()
    return [
        {
            "item": ", ".join(parts) if parts[1:] else parts[0],
            "ratings": rated.scale.labels(ratings.labels[ratings.items == item]),
            "raters": [names[each] for each in ratings.raters[ratings.items == item]],
            "consensus": consensus["consensus"].iat[item],
            "doubt": consensus["doubt"].iat[item],
            **content,
        }
        for item, parts, content in zip(items, ids, shown, strict=True)
    ]
