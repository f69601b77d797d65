"""The recipe for images."""

from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._core.threads import on_all_cores
from rung.data.dataset import Dataset
from rung.encoders import blocks, pretrained
from rung.encoders.architecture import Architecture
from rung.encoders.backbone import Backbone
from rung.encoders.encoder import Encoder
from rung.encoders.frozen import frozen_defaults
from rung.encoders.image_encoders import ImageEncoder
from rung.inputs.encoding import RANDOM_AUGMENTATIONS, EncoderOptions
from rung.inputs.image import ImageInput, typical_side
from rung.inputs.padding import black_share

DEFAULT_ENCODER = "facebook/dinov2-small"
# Its last three layers help with faces and solar cells, but find nothing more in a retina.
_LAYERS_FOR_RETINAS = 9
_LARGEST_DEFAULT_SIZE = 448
_LARGEST_ENLARGED_SIZE = 322  # Enlarging helps an image whose patches are few, and no other.
_FEWEST_PATCHES_FOR_BFLOAT16 = 64  # It takes each image alone, which few patches do not repay.
# A factor on the side. The encoder's time grows a little faster than its square.
_ZOOM = {"quick": 0.5625, "normal": 1, "best": 1.4375}
_SMALLEST_QUICK_SIZE = 112
_SAMPLED_IMAGES, _LEAST_BLACK_SHARE = 16, 0.02
_MOST_ROWS_FOR_FLIPS = 1500  # A second view doubles the time, and matters less with more rows.


class ImageBackbone(Backbone):
    architecture: Architecture
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    leading_tokens: tuple[int, int] | None = None  # Class tokens and registers, if any.

    @classmethod
    def chosen(cls, dataset: Dataset, options: EncoderOptions, is_shared: bool) -> EncoderOptions:
        dataset.require_images()
        can_freeze = options.pretrained and options.augment not in RANDOM_AUGMENTATIONS
        options = options.filled(encoder=DEFAULT_ENCODER, tune="frozen" if can_freeze else "full")
        published = pretrained.load(str(options.encoder), "image", options.pretrained)
        options = options.filled(image_size=_image_size(dataset, options, published.facts))
        options = options._replace(layers=_layers(dataset, options, published.architecture))
        can_skip = options.tune == "frozen" and runs_block_by_block(options)
        if options.skip_padding and not can_skip:
            raise RungError(
                "--skip-padding is for a frozen DINOv2 or ViT of transformers. Leave it out."
            )
        if can_skip and options.skip_padding is None:
            options = options._replace(skip_padding=_is_padded(dataset, options, published.facts))
        if options.tune != "frozen":
            return options.filled(augment="paper" if dataset.schema.fundus else "flips")
        if options.augment in RANDOM_AUGMENTATIONS:
            raise RungError(
                f"--augment {options.augment} changes the features each epoch. Add --tune full."
            )
        is_cheap = len(dataset.labels) <= _MOST_ROWS_FOR_FLIPS
        # The mirrored view helps the network alone, but adds too little beside other learners.
        is_mirrored = is_cheap and not is_shared and options.effort != "quick"
        return options.filled(
            augment="flips" if is_mirrored or options.effort == "best" else "none"
        )

    @classmethod
    def training_defaults(cls, dataset: Dataset, options: EncoderOptions) -> dict[str, Any]:
        if options.tune == "frozen":
            return frozen_defaults(len(dataset.labels))
        facts = pretrained.load(str(options.encoder), "image", options.pretrained).facts
        return {
            "method": "corn",
            "folds": 1,
            "batch_size": 16,
            "epochs": 12,
            "patience": 10,
            "lr": 2e-5 if facts["patch"] > 1 and options.pretrained else 1e-3,
            "weight_decay": 0.01,
            "schedule": "cosine",
        }

    @classmethod
    def used_settings(cls, options: EncoderOptions) -> set[str]:
        used = {"encoder", "pretrained", "tune", "layers", "image_size", "augment", "skip_padding"}
        return used | {"effort", "precision"} if options.tune == "frozen" else used

    @classmethod
    def gains_from_bfloat16(cls, options: EncoderOptions) -> bool:
        published = pretrained.load(str(options.encoder), "image", options.pretrained)
        if options.tune != "frozen":
            return published.is_large
        patches = ((options.image_size or 0) // published.facts["patch"]) ** 2
        is_known = runs_block_by_block(options)
        return published.is_large and is_known and patches >= _FEWEST_PATCHES_FOR_BFLOAT16

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, options: EncoderOptions) -> tuple[ImageInput, Self]:
        images = _preprocessing(dataset, options)
        published = pretrained.load(str(options.encoder), "image", options.pretrained, images.size)
        facts = {name: published.facts[name] for name in ("mean", "std", "leading_tokens")}
        architecture = published.architecture
        if options.layers:
            architecture = architecture.cut_to(options.layers)
        return images, cls(architecture=architecture, revision=published.revision, **facts)

    @property
    def can_use_bfloat16(self) -> bool:
        return self.architecture.name in blocks.MODEL_TYPES

    def build(self, preprocessing: ImageInput, options: EncoderOptions, fresh: bool) -> Encoder:
        size = preprocessing.size
        has_weights = fresh and options.pretrained
        published = (
            pretrained.load(str(options.encoder), "image", True, size) if has_weights else None
        )
        network = pretrained.network_for(self.architecture, published, options.tune)
        try:
            return ImageEncoder(network, self.mean, self.std, self.leading_tokens, size, options)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise RungError(
                f"The encoder {options.encoder!r} cannot take images of {size} pixels "
                f"({str(error)[:120]}). Give its published size with --image-size."
            ) from None


def runs_block_by_block(options: EncoderOptions) -> bool:
    published = pretrained.load(options.encoder or DEFAULT_ENCODER, "image", options.pretrained)
    return published.architecture.name in blocks.MODEL_TYPES


def _layers(dataset: Dataset, options: EncoderOptions, architecture: Architecture) -> int | None:
    """How many layers are kept. None is all of them."""
    if options.layers is None:
        is_default = options.encoder == DEFAULT_ENCODER and options.tune == "frozen"
        return _LAYERS_FOR_RETINAS if is_default and dataset.schema.fundus else None
    if options.layers and architecture.name not in blocks.MODEL_TYPES:
        raise RungError("--layers is for a DINOv2 or ViT of transformers. Leave it out.")
    if options.layers > architecture.depth():
        raise RungError(
            f"--layers is {options.layers}, but {options.encoder!r} has {architecture.depth()}."
        )
    return options.layers or None


def _image_size(dataset: Dataset, options: EncoderOptions, facts: dict[str, Any]) -> int:
    # Frozen features are computed once, so they can afford more than the published size.
    keeps_size = options.tune != "frozen" or facts["patch"] in (4, 7)
    largest = facts["size"] if keeps_size else _LARGEST_DEFAULT_SIZE
    zoom = 1 if keeps_size else _ZOOM[options.effort]
    own_side = typical_side(dataset, round(_LARGEST_DEFAULT_SIZE * max(zoom, 1)))
    side = min(own_side, largest)
    side = max(round(side * zoom), min(side, _SMALLEST_QUICK_SIZE))
    side = min(side, max(own_side, _LARGEST_ENLARGED_SIZE))
    return int(max(side, 32) // facts["patch"] * facts["patch"])


def _preprocessing(dataset: Dataset, options: EncoderOptions) -> ImageInput:
    tone = dataset.images[dataset.schema.inputs[0].name].tone
    return ImageInput(size=options.image_size or 0, fundus=dataset.schema.fundus, tone=tone)


def _is_padded(dataset: Dataset, options: EncoderOptions, facts: dict[str, Any]) -> bool:
    """Whether a sample of the training images has enough black patches to be worth skipping."""
    sources = dataset.inputs.iloc[dataset.official == "train", 0]
    sample = sources.iloc[:: max(1, len(sources) // _SAMPLED_IMAGES)]
    pictures = on_all_cores(_preprocessing(dataset, options).picture, sample)
    shares = [black_share(np.asarray(each), facts["patch"]) for each in pictures]
    return bool(np.mean(shares) >= _LEAST_BLACK_SHARE)
