"""The report's figures, for a paper. Each takes fitted models, the results of `evaluate` or
`score`, or folders of those or of studies. A notebook shows it, and `savefig` saves it."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from matplotlib.figure import Figure

from rung._core.errors import RungError
from rung.report.figures.panels import PANELS
from rung.report.results import read_entries, sources_of

if TYPE_CHECKING:
    from rung._core.results import Evaluation
    from rung.model.model import Model

_Source: TypeAlias = "str | Path | Model | Evaluation"

__all__ = [
    "class_counts",
    "coefficients",
    "confusion",
    "distributions",
    "effects",
    "importance",
    "intervals",
    "learning_curves",
    "probabilities",
    "reliability",
    "remaining_error",
    "roc",
    "subgroups",
    "tsne",
    "tuning",
]


def _figure(name: str, folders: tuple[_Source, ...]) -> Figure:
    everything = read_entries(sources_of(folders))
    entries = [entry for entry in everything if PANELS[name].applies(entry)]
    if not entries:
        others = [key for key, panel in PANELS.items() if any(map(panel.applies, everything))]
        raise RungError(f"These results hold nothing for {name}. They have: {', '.join(others)}.")
    return PANELS[name].figure(entries, titled=len(everything) > 1)


def confusion(*folders: _Source) -> Figure:
    """Confusion matrices normalised by row, summed over seeds.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.confusion(model)
    """
    return _figure("confusion", folders)


def class_counts(*folders: _Source) -> Figure:
    """True against predicted counts, the latter split into right and wrong.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.class_counts(model)
    """
    return _figure("class_counts", folders)


def distributions(*folders: _Source) -> Figure:
    """The mean predicted distribution for each true level, up to seven evenly spread ones.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.distributions(model)
    """
    return _figure("distributions", folders)


def tsne(*folders: _Source) -> Figure:
    """A seeded t-SNE of the encoder's features, for a sample of the held-out rows.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.tsne(model)
    """
    return _figure("tsne", folders)


def learning_curves(*folders: _Source) -> Figure:
    """Loss and validation metric by epoch, for the first seed.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.learning_curves(model)
    """
    return _figure("learning_curves", folders)


def tuning(*folders: _Source) -> Figure:
    """The score of each trial of a tuned study.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.tuning("runs/tuned")  # doctest: +SKIP
    """
    return _figure("tuning", folders)


def reliability(*folders: _Source) -> Figure:
    """Predicted against observed P(level >= k), before and after calibration.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.reliability(model)
    """
    return _figure("reliability", folders)


def intervals(*folders: _Source) -> Figure:
    """Coverage and width of the intervals by true level, for a fit with `coverage`.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.intervals("runs/covered")  # doctest: +SKIP
    """
    return _figure("intervals", folders)


def importance(*folders: _Source) -> Figure:
    """Permutation importance of a table's columns.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.importance(model)
    """
    return _figure("importance", folders)


def effects(*folders: _Source) -> Figure:
    """The expected level against each of a table's most important columns.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.effects(model)
    """
    return _figure("effects", folders)


def remaining_error(*folders: _Source) -> Figure:
    """The MAE that remains as more of the least certain rows go to a person.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.remaining_error(model)
    """
    return _figure("remaining_error", folders)


def coefficients(*folders: _Source) -> Figure:
    """A forest plot of the estimates of `--learner linear`.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.coefficients(model)
    """
    return _figure("coefficients", folders)


def probabilities(*folders: _Source) -> Figure:
    """Each level's probability by the main columns of a linear fit, with 95% bands.

    Args:
        *folders: Fitted models, or folders of runs.

    Returns:
        A matplotlib figure, with a row of panels for each run.

    Examples:
        >>> figure = rung.report.figures.probabilities("runs/trial")  # doctest: +SKIP
    """
    return _figure("probabilities", folders)


def roc(*folders: _Source) -> Figure:
    """The ROC curve of a fit with `refer`, and the model's own threshold on it.

    Args:
        *folders: Fitted models, evaluations, or their folders, or those of studies.

    Returns:
        A matplotlib figure, with a panel for each run or method.

    Examples:
        >>> figure = rung.report.figures.roc("runs/screen")  # doctest: +SKIP
    """
    return _figure("roc", folders)


def subgroups(*folders: _Source) -> Figure:
    """Each subgroup's mean error and bias with their intervals, for a fit with `by`.

    Args:
        *folders: Fitted models, or folders of runs.

    Returns:
        A matplotlib figure, with a panel for each run.

    Examples:
        >>> figure = rung.report.figures.subgroups("runs/screen")  # doctest: +SKIP
    """
    return _figure("subgroups", folders)
