"""`rung.raters`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing, require, warn
from rung._core.jsonable import jsonable
from rung._core.progress import say
from rung._core.results import RaterResults
from rung._disk.files import RESULTS_FORMAT
from rung._disk.guard import about_to_replace
from rung._settings import PanelSettings
from rung._settings.config import settings_of
from rung._settings.keywords import Name, PanelKeywords, documented
from rung.data.annotations import with_labels_in
from rung.data.grouping import first_rows
from rung.data.observations import UNNAMED, Observations
from rung.data.roles import Roles
from rung.data.sources import Chunk
from rung.decisions.scored import Decisions
from rung.evaluation.agreement import level_counts, ordinal_alpha, pairwise_kappas
from rung.rating import folder
from rung.rating.panel import Panel, fit_panel
from rung.reading.cells import as_text
from rung.reading.table import Table
from rung.reading.tables import read_table
from rung.scales.labels import label_columns
from rung.scales.ordering import find_scale
from rung.scales.scale import Scale

_MOST_PAIRED_RATERS, _DOUBTFUL_ITEMS = 30, 50
# A finding must be large enough to matter, as well as beyond chance.
_LEAST_SEVERITY, _ERRATIC, _FEWEST_RATINGS = 0.1, 1.5, 20
_LAYOUTS = (
    "Say how the ratings are laid out. With a row for each, give --item COL --target COL, and "
    "--rater COL if raters are named. With a column for each rater, give --raters a,b,c."
)


class _Rated(NamedTuple):
    ratings: Observations
    scale: Scale
    ids: pd.Series  # Of the items.
    skipped: int
    warnings: list[str]


@documented(PanelSettings)
def raters(
    data: str | Path | pd.DataFrame,
    target: Name | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **settings: Unpack[PanelKeywords],
) -> RaterResults:
    """Measure how raters agree, who is harsh or erratic, and what each item's level is.

    Args:
        data: A table file or a DataFrame, with a row for each rating or a column for each rater.
        target: With a row for each rating, the column of ratings.
        out: A folder for `consensus.csv`, `raters.json` and `report.html`.
        overwrite: Replace an earlier result in `out`.
        **settings: The flags of `rung raters`.

    Returns:
        What `rung raters --json` prints: Krippendorff's `alpha`, the weighted kappa of the `pairs`,
        the `raters` with their `severity` and `noise`, and the most `doubtful` items. Python also
        gets the `consensus`, as a DataFrame with a row for each item.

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
        folder.require_room(place, overwrite)
    with about_to_replace(folder.files_of(place) if place else ()):
        rated = _read(data, chosen)
    ratings = rated.ratings
    items = ratings.items
    people = ratings.raters
    names = ratings.rater_names
    levels = ratings.labels
    scale = rated.scale

    # Raters who are not named share one entry in the model, after the named ones.
    entries = np.where(people == UNNAMED, len(names), people)
    panel = fit_panel(items, entries, levels, _opinion_shares(rated.ratings), len(scale))
    counts = level_counts(items, levels, len(scale))
    alpha, interval = ordinal_alpha(ratings)
    given = np.bincount(people[people != UNNAMED], minlength=len(names))
    busiest = np.sort(np.argsort(-given, kind="stable")[:_MOST_PAIRED_RATERS])
    pairs = pairwise_kappas(ratings, busiest)
    consensus = _consensus(rated, panel.probs, counts.sum(1))

    warnings = rated.warnings + _warnings(rated)
    for message in warnings:
        warn(message)
    results = {
        "format_version": RESULTS_FORMAT,
        "name": Path(data).name if isinstance(data, str | Path) else "DataFrame",
        "levels": scale.levels,
        "ratings": len(levels),
        "items": len(counts),
        "skipped": rated.skipped,
        "alpha": alpha,
        "alpha_interval": interval,
        "pairs": [each | {"raters": [names[one] for one in each["raters"]]} for each in pairs],
        "raters": _described(names, given, panel),
        "doubtful": _doubtful(rated, consensus),
        "warnings": warnings,
    }
    found = jsonable(results)
    if place:
        folder.write(place, found, consensus)
    return cast(RaterResults, found | {"consensus": consensus})


def _read(data: Any, settings: PanelSettings) -> _Rated:
    named = (settings.target, settings.item, settings.rater, *(settings.raters or ()))
    table = read_table(data, settings, [name for name in named if name])
    roles = Roles().with_flags(table, settings)
    if not (roles.has_ratings or settings.target):
        raise RungError(_LAYOUTS)
    names = roles.raters or (_rating_column(table, settings, roles),)
    chunk = Chunk(table)
    if not roles.raters:
        chunk = with_labels_in(chunk, names[0], settings.order or ())
        roles = roles.found_in(chunk.table)
    if not roles.has_ratings:
        raise RungError(_LAYOUTS)
    chunk = roles.written_out(chunk, settings)
    table = chunk.table
    if roles.item in names or roles.rater in names or (roles.item and roles.item == roles.rater):
        raise RungError(
            "The items, the raters and the ratings need a column each. Check the flags."
        )
    ignored = (*settings.ignore_label, *settings.missing)
    columns = label_columns([(table, name) for name in names], ignored, settings)
    scale, origin, warnings = find_scale(columns, settings.order)
    for note in (*table.notes, f"Scale, from {origin}: {listing(scale.levels, 24)}"):
        say(note)

    levels = np.column_stack([scale.encode(each) for each in columns])
    selection = roles.select(chunk, levels, settings)
    if not len(selection.rows):
        raise RungError(f"{table.source} has no ratings in {listing(map(repr, names))}.")
    ratings = _without_idle_raters(roles.observations([selection], len(scale)), warnings)
    if np.bincount(ratings.items).max() < 2:
        raise RungError(
            f"{table.source}: no item has two ratings, so there is no agreement to measure. "
            "Check --item or --raters."
        )
    firsts = selection.rows[first_rows(ratings.items)]
    ids = pd.Series(chunk.row_numbers[firsts], name="row")
    if roles.item:
        ids = as_text(table.cells[roles.item].iloc[firsts]).str.strip()
    return _Rated(ratings, scale, ids, selection.skipped, warnings)


def _rating_column(table: Table, settings: PanelSettings, roles: Roles) -> str:
    if settings.target:
        return table.column(settings.target, "--target")
    if len(left := [name for name in table.names if name not in roles.columns]) != 1:
        raise RungError(
            f"{table.source}: name the column of ratings with --target. It has: "
            f"{listing(table.names, 30)}."
        )
    return left[0]


def _without_idle_raters(ratings: Observations, warnings: list[str]) -> Observations:
    is_active = np.isin(np.arange(len(ratings.rater_names)), ratings.raters)
    if is_active.all():
        return ratings
    names = np.array(ratings.rater_names, object)
    warnings.append(f"Left out {listing(map(repr, names[~is_active]))}, with no ratings.")
    raters = (is_active.cumsum() - 1)[ratings.raters]
    return replace(ratings, raters=raters, rater_names=tuple(names[is_active]))


def _opinion_shares(ratings: Observations) -> Array:
    """Each rating's weight. A rater who rates an item again gives no independent second opinion."""
    pairs = pd.factorize(ratings.items * (len(ratings.rater_names) + 1) + ratings.raters)[0]
    return np.where(ratings.raters == UNNAMED, 1, 1 / np.bincount(pairs)[pairs])


def _warnings(rated: _Rated) -> list[str]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    items = rated.ratings.items
    people = rated.ratings.raters
    names = rated.ratings.rater_names
    found = []
    if rated.skipped:
        found.append(f"Skipped {counted(rated.skipped, 'row')} with no rating.")
    if not names:
        return found
    is_named = people != UNNAMED
    if not is_named.all():
        found.append(f"No rater is named for {counted(int((~is_named).sum()), 'rating')}.")
    size, ends = len(names) + items.max() + 1, (people[is_named], len(names) + items[is_named])
    links = coo_array((np.ones(is_named.sum(), bool), ends), shape=(size, size))
    if (teams := len(set(connected_components(links, directed=False)[1][: len(names)]))) > 1:
        found.append(
            f"The raters fall into {teams} teams that share no item. Between teams, a harsh rater "
            "cannot be told from one who got other items."
        )
    return found


def _consensus(rated: _Rated, probs: Array, sizes: Array) -> pd.DataFrame:
    """The consensus is the median level, which has the least expected error."""
    grades = (probs.cumsum(1)[:, :-1] < 0.5).sum(1)
    columns = {
        "consensus": rated.scale.labels(grades),
        **{f"p_{level}": probs[:, place] for place, level in enumerate(rated.scale.levels)},
        "ratings": sizes,
        "doubt": Decisions(probs, grades).doubt,
    }
    name = "id" if rated.ids.name in columns else rated.ids.name
    return pd.DataFrame({name: rated.ids.to_numpy(), **columns})


def _described(names: tuple[str, ...], given: Array, panel: Panel) -> list[dict[str, Any]]:
    from scipy.special import ndtri

    found = []
    usual_noise = np.median(panel.noise)
    beyond_chance = ndtri(1 - 0.025 / max(len(names), 1))  # Allowing for the number of raters.
    for place, name in enumerate(names):
        severity, error, findings = panel.severity[place], panel.severity_error[place], []
        if abs(severity) > max(beyond_chance * error, _LEAST_SEVERITY):
            findings.append("higher" if severity > 0 else "lower")
        if panel.noise[place] > _ERRATIC * usual_noise and given[place] >= _FEWEST_RATINGS:
            findings.append("erratic")
        found.append(
            {
                "rater": name,
                "ratings": given[place],
                "severity": severity,
                "severity_interval": [severity - 1.96 * error, severity + 1.96 * error],
                "noise": panel.noise[place],
                "findings": findings,
            }
        )
    return found


def _doubtful(rated: _Rated, consensus: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "item": consensus.iat[item, 0],
            "ratings": rated.scale.labels(
                np.sort(rated.ratings.labels[rated.ratings.items == item])
            ),
            "consensus": consensus["consensus"].iat[item],
            "doubt": consensus["doubt"].iat[item],
        }
        for item in np.argsort(-consensus["doubt"].to_numpy(), kind="stable")[:_DOUBTFUL_ITEMS]
    ]
