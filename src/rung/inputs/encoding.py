"""What must be known of an encoder where torch may be absent."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import namespace

may_use_bfloat16: ContextVar[bool] = ContextVar("may use bfloat16", default=True)


# The augmentations that are new in each epoch, so that no features can be computed beforehand.
RANDOM_AUGMENTATIONS = ("crop", "paper")


class EncoderOptions(NamedTuple):
    """The settings about an encoder. None is a choice that is still open, or does not apply."""

    encoder: str | None
    pretrained: bool
    tune: str | None
    layers: int | None
    hidden: tuple[int, ...] | None
    dropout: float | None
    batch_norm: bool
    standardize: bool
    image_size: int | None
    augment: str | None
    skip_padding: bool | None
    max_tokens: int | None
    effort: str
    accelerator: str
    precision: str | None
    seed: int

    def filled(self, **defaults: Any) -> "EncoderOptions":
        """A copy with these values wherever the choice is still open."""
        open_choices = {
            name: each for name, each in defaults.items() if getattr(self, name) is None
        }
        return self._replace(**open_choices)


@contextmanager
def in_float32() -> Iterator[None]:
    """Let every encoder compute in this thread as an exported graph does."""
    token = may_use_bfloat16.set(False)
    try:
        yield
    finally:
        may_use_bfloat16.reset(token)


def mean_of_views(features: Any, *parts: Any) -> Any:
    """Frozen features of shape (rows, views, width), as a matrix of shape (rows, width)."""
    if isinstance(features, np.ndarray) and features.shape[1] == 1:
        return features[:, 0]  # Without a copy, which for many images would take a gigabyte.
    return namespace(features).mean(features, axis=1)
