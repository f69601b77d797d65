"""The learners by name: Rung's own, those that a program registers, and those of other packages."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, TypeVar

from pydantic import ValidationError

from rung._core.errors import RungError, choices, listing
from rung.learners.base import Learner
from rung.learners.boosting import Boosting
from rung.learners.corn_trees import CornTrees
from rung.learners.forest import Forest
from rung.learners.linear import Linear
from rung.learners.network import NetworkLearner
from rung.learners.outputs import Outputs
from rung.learners.patches import Patches
from rung.learners.perceptron import Perceptron
from rung.learners.pool import Pool
from rung.learners.ridge import Ridge
from rung.learners.tuned import Tuned
from rung.learners.words import Words

LearnerClass = TypeVar("LearnerClass", bound=type[Learner])
NETWORK, PATCHES, TUNED, WORDS = "network", "patches", "tuned", "words"
CORN_TREES, OUTPUTS = "corn-trees", "outputs"
ENTRY_POINTS = "rung.learners"
LEARNERS: dict[str, type[Learner]] = {
    NETWORK: NetworkLearner,
    "boosting": Boosting,
    CORN_TREES: CornTrees,
    "forest": Forest,
    "ridge": Ridge,
    "linear": Linear,
    "pool": Pool,
    "perceptron": Perceptron,
    PATCHES: Patches,
    TUNED: Tuned,
    WORDS: Words,
    OUTPUTS: Outputs,
}


def register(name: str) -> Callable[[LearnerClass], LearnerClass]:
    """Make a learner available by name, to `fit`, `compare` and `load` in this process.

    For every process, name the class in a package's entry points of the group `rung.learners`.

    Args:
        name: Lower-case letters, digits, - and _.

    Returns:
        A decorator for a subclass of `Learner`, which it returns unchanged.

    Examples:
        >>> @rung.learners.register("nearest-mean")
        ... class NearestMean(rung.learners.Learner): ...
    """

    def add(learner: LearnerClass) -> LearnerClass:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise RungError(f"{name!r} cannot name a learner. Use lower case, digits, - and _.")
        if not (isinstance(learner, type) and issubclass(learner, Learner)):
            raise RungError(f"{name!r} must be a subclass of rung.learners.Learner.")
        taken = LEARNERS.get(name, learner)
        # The same class may come again, as when a notebook's cell is run twice.
        is_same = (taken.__module__, taken.__qualname__) == (
            learner.__module__,
            learner.__qualname__,
        )
        if not is_same:
            raise RungError(f"The learner name {name!r} is taken. Choose another.")
        LEARNERS[name] = learner
        return learner

    return add


def names() -> list[str]:
    """List the learners that `--learner` accepts.

    Returns:
        The names of Rung's own, then of the registered ones, then of installed packages' ones.

    Examples:
        >>> "boosting" in rung.learners.names()
        True
    """
    installed = sorted(entry_points(group=ENTRY_POINTS).names)
    return list(dict.fromkeys([*LEARNERS, *installed]))


def lookup(name: str) -> type[Learner]:
    """Another package is imported only when its learner is asked for."""
    if name in LEARNERS:
        return LEARNERS[name]
    point = next(iter(entry_points(group=ENTRY_POINTS, name=name)), None)
    if point is None:
        raise RungError(f"Unknown learner {name!r}. {choices(name, names())}")
    try:
        found = point.load()
    except Exception as error:  # Another package's code may raise anything.
        raise RungError(
            f"The learner {name!r} cannot be imported from {point.value} ({error!r}). Install its "
            "package again."
        ) from error
    if name not in LEARNERS:  # Or else its module has just registered it.
        register(name)(found)
    return LEARNERS[name]


def create(name: str, options: Mapping[str, Any]) -> Learner:
    """The learner, with those of the options that are its own."""
    return configured(lookup(name), options)


def configured(kind: type[Learner], options: Mapping[str, Any], **fixed: Any) -> Learner:
    own = {key: value for key, value in options.items() if key in kind.option_names()}
    try:
        return kind(**own, **fixed)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].replace("Input should", "it must")
        raise RungError(
            f"The option {problem['loc'][0]} cannot be {problem['input']!r}: {reason}."
        ) from None


def reads_patches(learners: Iterable[str]) -> bool:
    return any(lookup(name).reads_patches for name in learners)


def reads_tokens(learners: Iterable[str]) -> bool:
    return any(lookup(name).reads_tokens for name in learners)


def reads_parts(learners: Sequence[str]) -> bool:
    return reads_patches(learners) or reads_tokens(learners)


def option_names(learners: Iterable[str]) -> list[str]:
    options = (option for name in learners for option in lookup(name).option_names())
    return list(dict.fromkeys(options))


def options_left_by(learners: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that none of these learners has. They are for the network's method."""
    taken = option_names(learners)
    return {name: value for name, value in options.items() if name not in taken}


def require_known_options(
    options: Iterable[str], learners: Sequence[str], method: str | None
) -> None:
    """Refuse an option that neither the learners nor the method has. None stands for any method."""
    from rung import methods

    owners = [method] if method else methods.names()
    known = option_names(learners) + [
        option for each in owners for option in methods.default_options(each)
    ]
    if unknown := [each for each in options if each not in known]:
        owner = f"the method {method}" if method else "any method"
        remedy = choices(unknown[0], known)
        raise RungError(f"No option {unknown[0]!r} for {listing(learners)} or {owner}. {remedy}")
