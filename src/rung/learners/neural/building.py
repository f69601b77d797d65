"""A neural encoder as a fitted featuriser."""

import numpy as np

from rung._core.arrays import Array, Stored, part_of
from rung._core.progress import say
from rung.data.dataset import Dataset
from rung.encoders import kernels
from rung.encoders.backbone import Backbone, backbone_class
from rung.encoders.devices import find_accelerator, seeded
from rung.encoders.encoder import Encoder, device_of, is_on_gpu
from rung.encoders.frozen import FrozenEncoder, TokenKeepingEncoder
from rung.encoders.image_encoders import ImageEncoder
from rung.encoders.limits import TooLarge
from rung.encoders.weight_names import rebuilt
from rung.inputs.base import Input
from rung.inputs.encoding import EncoderOptions
from rung.inputs.image import ImageInput
from rung.inputs.text import TextInput
from rung.learners.featurisers import FittedFeaturiser, NeuralEncoder
from rung.learners.neural.patch_encoder import SAMPLED_IMAGES, PatchEncoder, Projection
from rung.reading.pictures import DECODING_VERSION

_MOST_LAYERS = 1000  # Libraries list a network's layers before they build any.


def fitted_featuriser(planned: NeuralEncoder, dataset: Dataset, rows: Array) -> FittedFeaturiser:
    options = planned.options
    preprocessing, backbone = backbone_class(planned.kind).fit(dataset, rows, options)
    if not backbone.is_frozen(options):
        return FittedFeaturiser(preprocessing, options, backbone)
    keeps_tokens = planned.gives_parts and isinstance(preprocessing, TextInput)
    if keeps_tokens:
        backbone = backbone.model_copy(update={"reads_middle": True})
    if options.precision == "bf16-mixed" and options.accelerator == "cpu":
        backbone = backbone.model_copy(update={"prefers_bfloat16": backbone.can_use_bfloat16})
    with seeded(options.seed):
        encoder = backbone.build(preprocessing, options, fresh=True).to(options.accelerator)
    _choose_kernels(encoder, backbone)
    recipe = _recipe(preprocessing, options, backbone, encoder)
    frozen = FrozenEncoder(encoder, recipe)
    if keeps_tokens:
        frozen = TokenKeepingEncoder(encoder, recipe)
    elif planned.gives_parts:
        assert isinstance(encoder, ImageEncoder)
        sampled = np.random.default_rng(0).permutation(rows)[:SAMPLED_IMAGES]
        frozen = PatchEncoder(encoder, recipe, sampled_rows=sampled)
    return FittedFeaturiser(preprocessing, options, backbone, frozen)


def restored_featuriser(
    planned: NeuralEncoder, preprocessing: Input, saved: object, stored: Stored
) -> FittedFeaturiser:
    options, backbone = planned.options, backbone_class(planned.kind).model_validate(saved)
    if backbone.architecture and backbone.architecture.depth() > _MOST_LAYERS:
        raise TooLarge
    if not backbone.is_frozen(options):
        return FittedFeaturiser(preprocessing, options, backbone)
    weights = part_of(stored, "frozen")
    encoder = rebuilt(lambda: backbone.build(preprocessing, options, fresh=False), weights)
    encoder.to(find_accelerator(options.accelerator))
    _choose_kernels(encoder, backbone)
    recipe = _recipe(preprocessing, options, backbone, encoder)
    frozen = FrozenEncoder(encoder, recipe)
    if planned.gives_parts and isinstance(preprocessing, TextInput):
        frozen = TokenKeepingEncoder(encoder, recipe)
    elif planned.gives_parts:
        axes = part_of(stored, "projection")
        projection = rebuilt(lambda: Projection(*axes["axes"].shape), axes)
        frozen = PatchEncoder(encoder, recipe, projection.to(device_of(encoder)))
    return FittedFeaturiser(preprocessing, options, backbone, frozen)


def _choose_kernels(encoder: Encoder, backbone: Backbone) -> None:
    """A model grades in the precision of its fit if the processor has that, and else in float32."""
    if not backbone.prefers_bfloat16:
        return
    if is_on_gpu(encoder) or not kernels.has_bfloat16():
        say("The encoder runs in full precision here, not bfloat16, so a few grades may differ.")
    else:
        encoder.bfloat16_kernels = kernels.Bfloat16Kernels()


def _recipe(
    preprocessing: Input, options: EncoderOptions, backbone: Backbone, encoder: Encoder
) -> str:
    """The cache knows features by all that decides them: this text, and the weights."""
    recipe = f"{preprocessing.model_dump_json()} {backbone.model_dump_json()} {options.augment}"
    if isinstance(preprocessing, ImageInput):
        recipe += f" {DECODING_VERSION}"
    if options.skip_padding:
        recipe += " without padding"
    if encoder.bfloat16_kernels:
        recipe += " in bfloat16"
    return recipe
