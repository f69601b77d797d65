"""Images: preparation, the recipe for the hardware at hand, and heat maps."""

import base64
import io
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from pydantic import Field

from rung._cache import CacheUser
from rung._errors import RungError
from rung._files import staged
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.fundus import find_disc, prepare_fundus
from rung.data.pictures import on_all_cores, open_picture
from rung.inputs import pretrained
from rung.inputs.architecture import Architecture
from rung.inputs.augmentation import draws_for
from rung.inputs.base import Encoder, Feed, Input, Tensors, device_of
from rung.inputs.features import frozen_recipe
from rung.inputs.image_encoders import ImageEncoder
from rung.metrics._confusion import Array

DEFAULT_ENCODER = "facebook/dinov2-small"
_LARGEST_DEFAULT_SIZE = 448
_MOST_ROWS_FOR_FLIPS = 1500  # A second view doubles the time, and matters less with more rows.
_THUMBNAIL = 224


class ImageInput(Input):
    tensor_names: ClassVar[tuple[str, ...]] = ("pixels",)
    rows_can_fail: ClassVar[bool] = True

    architecture: Architecture
    size: int = Field(ge=1, le=4096)
    fundus: bool
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    augment: str
    leading_tokens: tuple[int, int] | None = None  # Class tokens and registers, if any.

    @classmethod
    def recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        dataset.require_images()
        is_modest, rows = settings.accelerator != "cuda", len(dataset.labels)
        can_freeze = is_modest and settings.pretrained and settings.augment != "paper"
        settings = settings.filled(encoder=DEFAULT_ENCODER, tune="frozen" if can_freeze else "full")
        facts = _source(settings, None).facts
        # Frozen features are computed once, so they can afford more than the published size.
        native = (
            facts["size"]
            if settings.tune != "frozen" or facts["patch"] in (4, 7)
            else _LARGEST_DEFAULT_SIZE
        )
        side = min(_own_side(dataset), native, _LARGEST_DEFAULT_SIZE)
        settings = settings.filled(image_size=max(side, 32) // facts["patch"] * facts["patch"])

        if settings.tune == "frozen":
            if settings.augment == "paper":
                raise RungError("--augment paper changes the features each epoch. Add --tune full.")
            flips = rows <= _MOST_ROWS_FOR_FLIPS or not is_modest
            return frozen_recipe(settings.filled(augment="flips" if flips else "none"), rows)
        is_transformer = facts["patch"] > 1 and settings.pretrained
        return settings.filled(
            method="corn",
            folds=1,
            augment="paper" if dataset.schema.fundus else "flips",
            batch_size=16 if is_modest else 32,
            epochs=12 if is_modest else 30,
            patience=10,
            lr=2e-5 if is_transformer else 1e-3,
            weight_decay=0.01,
            schedule="cosine",
        )

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> Self:
        source = _source(settings, settings.image_size)
        return cls.model_validate(
            {
                "architecture": source.architecture,
                "size": settings.image_size,
                "fundus": dataset.schema.fundus,
                "mean": source.facts["mean"],
                "std": source.facts["std"],
                "augment": settings.augment,
                "leading_tokens": source.facts["leading_tokens"],
            }
        )

    def picture(self, path: str) -> Image.Image:
        if self.fundus:
            return prepare_fundus(path, self.size)
        whole = open_picture(path, at_least=self.size)
        # Padded, since stretching would change shapes. No side may shrink to nothing.
        zoom = self.size / max(whole.size)
        width, height = (max(1, round(side * zoom)) for side in whole.size)
        fitted = whole.resize((width, height), Image.Resampling.BILINEAR)
        return ImageOps.pad(fitted, (self.size, self.size))

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        return _ImageFeed(self, inputs.iloc[:, 0].to_numpy(), digests)

    def stem(self, settings: FitSettings, fresh: bool) -> Encoder | None:
        return self.encoder(settings, fresh) if settings.tune == "frozen" else None

    def encoder(self, settings: FitSettings, fresh: bool) -> Encoder:
        network = pretrained.network_for(
            self.architecture, settings, fresh, lambda: _source(settings, self.size)
        )
        try:
            return ImageEncoder(network, self.mean, self.std, settings, self.leading_tokens)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise RungError(
                f"The encoder {settings.encoder!r} cannot take images of {self.size} pixels "
                f"({str(error)[:120]}). Give its published size with --image-size."
            ) from None

    def probe(self, rows: int) -> Tensors:
        coarse = torch.rand(rows, 3, 12, 12, generator=torch.Generator().manual_seed(rows))
        smooth = torch.nn.functional.interpolate(coarse, self.size, mode="bilinear")
        return ((255 * smooth).to(torch.uint8),)

    def onnx_description(self) -> dict[str, Any]:
        return {"size": self.size, "fundus": self.fundus}

    def example(self, row: pd.Series) -> dict[str, Any]:
        return {"image": _embedded(self.picture(row.iloc[0]))}

    def explain_example(self, network: Any, row: pd.Series) -> dict[str, Any]:
        return {"heat_map": _embedded(self.heat_map(network, row.iloc[0]))}

    def write_heat_map(self, network: Any, row: pd.Series, path: Path) -> None:
        with staged(path) as draft:
            self.heat_map(network, row.iloc[0]).save(draft, "PNG")

    def heat_map(self, network: Any, path: str) -> Image.Image:
        """Where the image raises the expected grade: gradient times activation, per patch."""
        from matplotlib import colormaps

        picture = self.picture(path)
        values = (
            torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None].to(device_of(network)) / 255
        )
        heat = torch.zeros(())
        for encoder, probabilities in network.paths():
            with torch.no_grad():
                maps = [layer.clone() for layer in encoder.maps(values)]
            with torch.enable_grad():
                probs = probabilities(
                    encoder.pool([layer.requires_grad_() for layer in maps])[:, None]
                )
                slopes = torch.autograd.grad(probs[0].cumsum(0).sum(), maps)
            for layer, slope in zip(maps, slopes, strict=True):
                patches = encoder.patches(layer.detach())[0]
                # The summed CDF falls as the expected grade rises, hence the minus.
                heat = heat - ((patches - patches.mean(0)) * encoder.patches(slope)[0]).sum(1).cpu()
        grid = heat.clamp(min=0).reshape(math.isqrt(len(heat)), -1)
        # Transformers park information in empty patches, which would outshine the picture.
        filled = (values.amax(1) > 0).float().cpu()
        grid *= torch.nn.functional.adaptive_avg_pool2d(filled, (len(grid), grid.shape[1]))[0] > 0.9
        strength = Image.fromarray((grid / grid.max().clamp(min=1e-12)).numpy()).resize(
            picture.size, Image.Resampling.BICUBIC
        )
        level = np.asarray(strength).clip(0, 1) ** 0.75
        colours = Image.fromarray(colormaps["inferno"](level, bytes=True)[..., :3])
        backdrop = picture.convert("L").convert("RGB")
        return Image.composite(
            colours, backdrop, Image.fromarray((255 * (0.25 + 0.6 * level)).astype(np.uint8))
        )


def _source(settings: FitSettings, size: int | None) -> pretrained.Pretrained:
    return pretrained.load(str(settings.encoder), "image", settings.pretrained, size)


def _own_side(dataset: Dataset) -> int:
    """The size beyond which a typical image would be enlarged."""
    if not dataset.schema.fundus:
        return dataset.image_side or _LARGEST_DEFAULT_SIZE
    paths = dataset.inputs.iloc[:: max(1, len(dataset.inputs) // 9), 0]
    pictures = (open_picture(path, at_least=_LARGEST_DEFAULT_SIZE) for path in paths)
    return int(np.median([find_disc(each).side * each.info["reduction"] for each in pictures]))


def _embedded(picture: Image.Image) -> str:
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()


class _ImageFeed(Feed):
    """Reads each batch from disk, so memory does not grow with the number of images."""

    def __init__(self, source: ImageInput, paths: Array, digests: Array | None) -> None:
        super().__init__()
        self.source, self.paths, self.digests = source, paths, digests
        self.rows_at_once = int(np.clip(400_000 // source.size**2, 2, 64))
        self.cache = CacheUser()
        self.folder = (
            self.cache.root / "images" / f"{'fundus' if source.fundus else 'whole'}-{source.size}"
        )

    def take(self, rows: Array, seed: int | None = None) -> Tensors:
        pixels = torch.from_numpy(np.stack(on_all_cores(self._pixels, rows))).permute(0, 3, 1, 2)
        if seed is None or self.source.augment == "none":
            return (pixels,)
        return pixels, draws_for(rows, seed)

    def _pixels(self, row: int) -> Array:
        if self.digests is None:
            try:
                return np.asarray(self.source.picture(self.paths[row]))
            except RungError as error:
                self.problems[int(row)] = str(error)
                return np.zeros((self.source.size, self.source.size, 3), dtype=np.uint8)
        stored = self.folder / f"{self.digests[row]}.npy"
        with suppress(OSError, ValueError, EOFError):
            self.cache.note_use(stored)
            return np.asarray(np.load(stored))
        pixels = np.asarray(self.source.picture(self.paths[row]))
        np.save(packed := io.BytesIO(), pixels)
        with suppress(RungError):
            self.cache.store(stored, packed.getvalue())
        return pixels
