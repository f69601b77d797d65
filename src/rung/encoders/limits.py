"""A bound on the size of a network, which holds before its memory is touched."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


class TooLarge(ValueError):
    """A network with more weights than were allowed."""

    def __str__(self) -> str:
        return "its sizes are far beyond those of its weights"


@contextmanager
def weights_at_most(count: int) -> Iterator[None]:
    """Stop building a network at the layer that is too large, before its memory is touched."""
    builder, left = threading.get_ident(), count

    def take(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal left
        if threading.get_ident() == builder and (left := left - parameter.numel()) < 0:
            raise TooLarge

    hook = nn.modules.module.register_module_parameter_registration_hook(take)
    try:
        yield
    except RuntimeError as error:
        if "allocate" in str(error) or "overflow" in str(error):
            raise TooLarge from None
        raise
    finally:
        hook.remove()
