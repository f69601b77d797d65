"""The network of a model: an optional frozen stem, then one encoder and head per fold."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

from rung import methods
from rung._errors import RungError
from rung._settings import FitSettings
from rung.inputs.base import Encoder, Input, Probabilities
from rung.inputs.features import FeatureEncoder


class Member(nn.Module):
    def __init__(self, encoder: Encoder, head: methods.Method) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, *tensors: Tensor) -> Tensor:
        """The head's outputs, as (rows, views, width)."""
        outputs: Tensor = self.head(self.encoder(*tensors))
        return outputs

    def probs(self, outputs: Tensor) -> Tensor:
        return self.head.probs(outputs).mean(1)


class Network(nn.Module):
    def __init__(self, source: Input, settings: FitSettings, num_classes: int, fresh: bool) -> None:
        """`fresh` fetches pretrained weights; a network that is being loaded needs none."""
        super().__init__()
        self.stem = source.stem(settings, fresh)
        self.members = nn.ModuleList()
        for _ in range(settings.folds or 1):
            encoder = (
                FeatureEncoder(self.stem.out_features, settings)
                if self.stem
                else source.encoder(settings, fresh)
            )
            head = methods.create(
                str(settings.method), encoder.out_features, num_classes, **settings.option
            )
            self.members.append(Member(encoder, head))
        self.eval()

    def each_member(self) -> list[Member]:
        return cast(list[Member], list(self.members))

    def forward(self, *tensors: Tensor) -> Tensor:
        """Uncalibrated probabilities, averaged over folds."""
        return self.after_stem(self.stem(*tensors)) if self.stem else self.after_stem(*tensors)

    def after_stem(self, *tensors: Tensor) -> Tensor:
        return torch.stack([each.probs(each(*tensors)) for each in self.each_member()]).mean(0)

    def paths(self) -> Iterator[tuple[Encoder, Probabilities]]:
        """Each encoder that sees the raw input, with what turns its features into probabilities."""
        if self.stem:
            yield self.stem, self.after_stem
        else:
            for each in self.each_member():
                yield each.encoder, lambda features, each=each: each.probs(each.head(features))


class TooLarge(Exception):
    """A network with more weights than were allowed."""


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


def is_present(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_available()
    return accelerator == "cpu" or (accelerator == "mps" and torch.backends.mps.is_available())


def find_accelerator(wanted: str) -> str:
    if wanted == "auto":
        return next(filter(is_present, ("cuda", "mps", "cpu")))
    if not is_present(wanted):
        raise RungError(f"PyTorch finds no {wanted} device here. Use --accelerator cpu.")
    return wanted
