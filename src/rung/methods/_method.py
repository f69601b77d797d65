"""The contract that every method meets, and the registry of methods by name."""

import inspect
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar, Unpack

from torch import Tensor, nn

from rung._core.errors import RungError, choices
from rung._core.range import Range as Range
from rung.methods._batch import Weighting, full_precision


def median(probs: Tensor) -> Tensor:
    return (probs.cumsum(-1)[..., :-1] < 0.5).sum(-1)


class Method(nn.Module, ABC):
    """An output layer, its loss and its probabilities, kept together so that they always match.

    A subclass takes its options as keyword arguments and defines `loss`. By default the layer is
    linear, and the probabilities are its softmax.

    Args:
        in_features: The width of the features that the head takes.
        num_classes: K, the number of levels.
        num_outputs: The width of the layer. By default K.

    Examples:
        >>> head = rung.methods.create("corn", in_features=8, num_classes=5)
        >>> outputs = head(torch.randn(3, 8))
        >>> head.loss(outputs, torch.tensor([0, 4, 2])).backward()
    """

    search_space: ClassVar[Mapping[str, Range]] = {}
    has_one_peak: ClassVar[bool] = False  # If so, calibration keeps to a temperature.
    # Settings hold these only where they are given, so that older studies resume.
    _options_since_1_0: ClassVar[tuple[str, ...]] = ()

    def __init__(self, in_features: int, num_classes: int, num_outputs: int | None = None) -> None:
        super().__init__()
        self.in_features = in_features
        self.num_classes = num_classes
        self.linear = nn.Linear(in_features, num_classes if num_outputs is None else num_outputs)

    def forward(self, features: Tensor) -> Tensor:
        """Apply the layer.

        Args:
            features: Shape (..., in_features).

        Returns:
            The outputs, of shape (..., width), for `loss`, `probs` and `predict`.

        Examples:
            >>> outputs = head(torch.randn(3, 8))
        """
        outputs: Tensor = self.linear(features)
        return outputs

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        """The method's loss.

        Args:
            outputs: What the head gave, of shape (..., width).
            target: Level indices, of shape (...) or (..., 1). Or each row's distribution over the
                levels, of shape (..., K), under which the loss is then averaged.
            **weighting: `sample_weight` per row, `class_weight` per level, `ignore_index` (by
                default -100) and `reduction` ("mean", "sum" or "none").

        Returns:
            By default the weighted mean, which is 0 if no row counts.

        Examples:
            >>> loss = head.loss(outputs, target, class_weight=[1, 1, 2, 2, 5])
        """

    def probs(self, outputs: Tensor) -> Tensor:
        """Each level's probability.

        Args:
            outputs: What the head gave, of shape (..., width).

        Returns:
            Shape (..., K), in float32 or more.

        Examples:
            >>> head.probs(outputs).shape
            torch.Size([3, 5])
        """
        return full_precision(outputs).softmax(-1)

    def predict(self, outputs: Tensor) -> Tensor:
        """The median level, which is the grade of least absolute error.

        Args:
            outputs: What the head gave, of shape (..., width).

        Returns:
            Level indices, of shape (...).

        Examples:
            >>> grades = head.predict(outputs)
        """
        return median(self.probs(outputs))

    def start_from(self, counts: Tensor) -> None:
        """Optional, before training: start from the levels' frequencies.

        Args:
            counts: The number of training rows at each level.

        Examples:
            >>> head.start_from(target.bincount(minlength=5))
        """

    def finish(self, outputs: Tensor, target: Tensor) -> None:
        """Optional, after each epoch: fit what the loss leaves open, on held-out rows.

        Args:
            outputs: What the head gave, of shape (..., width).
            target: Those rows' level indices.

        Examples:
            >>> head.finish(outputs.detach(), target)
        """

    def contradicts(self, outputs: Tensor) -> Tensor | None:
        """Optional, for the report: find rows whose answers to "above j?" are rank-inconsistent.

        Args:
            outputs: What the head gave, of shape (..., width).

        Returns:
            True for each such row, or None if the method cannot have any.

        Examples:
            >>> head.contradicts(outputs) is None
            True
        """
        return None

    def _shares(self, counts: Tensor) -> Tensor:
        """Each level's share of the rows, smoothed so that an absent level has one too."""
        if not isinstance(counts, Tensor) or counts.shape != (self.num_classes,):
            raise RungError(
                "start_from takes a tensor with each level's count, lowest first: "
                f"target.bincount(minlength={self.num_classes})."
            )
        smoothed = counts.cpu().double() + 0.5
        return smoothed / smoothed.sum()

    def _sized(self, outputs: Tensor, width: int) -> Tensor:
        if outputs.dim() == 0 or outputs.shape[-1] != width:
            raise RungError(
                f"The outputs have shape {tuple(outputs.shape)}, but this head gives {width} per "
                f"row for {self.num_classes} classes. Pass the head's own outputs: head(features)."
            )
        return outputs


MethodClass = TypeVar("MethodClass", bound=type[Method])
_registry: dict[str, type[Method]] = {}


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """Make a method available by name, to `create`, `fit` and `compare`.

    Args:
        name: Lower-case letters, digits, - and _.

    Returns:
        A decorator for a subclass of `Method`, which it returns unchanged.

    Examples:
        >>> @rung.methods.register("my-emd")
        ... class MyEmd(rung.methods.Method):
        ...     def loss(self, outputs, target, **weighting):
        ...         return functional.emd_loss(outputs, target, **weighting)
    """

    def add(method: MethodClass) -> MethodClass:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise RungError(f"{name!r} cannot name a method. Use lower case, digits, - and _.")
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise RungError(f"{name!r} must be a subclass of rung.methods.Method.")
        # The same class may come again, as when a notebook cell is run twice.
        taken = _registry.get(name, method)
        is_same = (taken.__module__, taken.__qualname__) == (method.__module__, method.__qualname__)
        if not is_same:
            raise RungError(f"The method name {name!r} is taken. Choose another.")
        _registry[name] = method
        return method

    return add


def adopt(name: str, method: type[Method]) -> None:
    """Register the class that a pickle or a worker's parcel brings, whoever has its name now."""
    _registry[name] = method


def names() -> list[str]:
    """List the methods.

    Returns:
        The names that `create` accepts.

    Examples:
        >>> "exp-mse" in rung.methods.names()
        True
    """
    return list(_registry)


def unknown(name: str) -> RungError:
    return RungError(
        f"Unknown method {name!r}. {choices(name, names())} "
        "A method of your own needs rung.methods.register first."
    )


def lookup(name: str) -> type[Method]:
    if name not in _registry:
        raise unknown(name)
    return _registry[name]


def default_options(name: str) -> dict[str, Any]:
    parameters = list(inspect.signature(lookup(name).__init__).parameters.values())[3:]
    return {
        each.name: each.default
        for each in parameters
        if each.default is not each.empty and each.name != "num_outputs"
    }


def recorded_defaults(name: str) -> dict[str, Any]:
    later = lookup(name)._options_since_1_0
    return {key: value for key, value in default_options(name).items() if key not in later}


def create(name: str, in_features: int, num_classes: int, **options: Any) -> Method:
    """Build a method's head, to replace a network's last layer.

    Args:
        name: One of `names()`, such as "corn", "coral" or "exp-mse".
        in_features: The width of the features that the head takes.
        num_classes: The number of levels.
        **options: The method's own, as its loss in `functional` lists them.

    Returns:
        A module with `loss`, `probs` and `predict`.

    Examples:
        >>> head = rung.methods.create("exp-mse", in_features=512, num_classes=5, lam=0.1)
    """
    known = default_options(name)
    if strays := sorted(options.keys() - known.keys()):
        option = strays[0]
        remedy = choices(option, known) if known else "It has no options."
        raise RungError(f"The method {name!r} has no option {option!r}. {remedy}")
    sizes: dict[str, tuple[object, int]] = {
        "in_features": (in_features, 1),
        "num_classes": (num_classes, 2),
    }
    for label, (value, least) in sizes.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise RungError(f"{label} is {value!r}. Give a whole number of {least} or more.")
    return lookup(name)(int(in_features), int(num_classes), **options)


def number(name: str, value: object, low: float = 0.0, high: float = math.inf) -> float:
    """An option's value, checked against its bounds."""
    if not isinstance(value, Real) or not low <= float(value) <= high or math.isinf(value):
        bounds = f"of {low:g} or more" if math.isinf(high) else f"from {low:g} to {high:g}"
        raise RungError(f"The option {name} is {value!r}. Give a number {bounds}.")
    return float(value)


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise RungError(f"The option {name} is {value!r}. Give true or false.")
    return value


def assign(parameter: Tensor, values: Tensor) -> None:
    """Cast before the values leave the CPU, since Apple GPUs have no float64."""
    parameter.copy_(values.to(parameter.dtype))


def one_of(name: str, value: str, allowed: tuple[str, ...]) -> Any:
    if value not in allowed:
        raise RungError(f"Unknown {name} {value!r}. {choices(value, allowed)}")
    return value
