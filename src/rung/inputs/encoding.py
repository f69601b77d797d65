"""What must be known of an encoder where torch may be absent."""

from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import namespace


class EncoderOptions(NamedTuple):
    """The settings about an encoder. None is a choice that is still open, or does not apply."""

    encoder: str | None
    pretrained: bool
    tune: str | None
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
    seed: int

    def filled(self, **defaults: Any) -> "EncoderOptions":
        """A copy with these values wherever the choice is still open."""
        open_choices = {
            name: each for name, each in defaults.items() if getattr(self, name) is None
        }
        return self._replace(**open_choices)


def mean_of_views(features: Any, *parts: Any) -> Any:
    """Frozen features of shape (rows, views, width), as a matrix of shape (rows, width)."""
    if isinstance(features, np.ndarray) and features.shape[1] == 1:
        return features[:, 0]  # Without a copy, which for many images would take a gigabyte.
    return namespace(features).mean(features, axis=1)
