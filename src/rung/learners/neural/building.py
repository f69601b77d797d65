"""A neural encoder as a fitted featuriser."""

from rung._core.arrays import Array, Stored, part_of
from rung.data.dataset import Dataset
from rung.inputs.base import Input
from rung.inputs.image import ImageInput
from rung.learners.featurisers import EncoderOptions, Front
from rung.learners.neural.backbone import Backbone, backbone_class
from rung.learners.neural.devices import find_accelerator, seeded
from rung.learners.neural.encoder import Encoder
from rung.learners.neural.frozen import FrozenEncoder
from rung.learners.neural.limits import TooLarge
from rung.learners.neural.weight_names import rebuilt
from rung.reading.pictures import DECODING_VERSION

_MOST_LAYERS = 1000  # Libraries list a network's layers before they build any.


def fitted_front(kind: str, options: EncoderOptions, dataset: Dataset, rows: Array) -> Front:
    preprocessing, backbone = backbone_class(kind).fit(dataset, rows, options)
    if not backbone.is_frozen(options):
        return Front(preprocessing, options, backbone)
    with seeded(options.seed):
        encoder = backbone.build(preprocessing, options, fresh=True).to(options.accelerator)
    return _frozen_front(preprocessing, options, backbone, encoder)


def restored_front(
    kind: str, options: EncoderOptions, preprocessing: Input, saved: object, stored: Stored
) -> Front:
    backbone = backbone_class(kind).model_validate(saved)
    if backbone.architecture and backbone.architecture.depth() > _MOST_LAYERS:
        raise TooLarge
    if not backbone.is_frozen(options):
        return Front(preprocessing, options, backbone)
    weights = part_of(stored, "frozen")
    encoder = rebuilt(lambda: backbone.build(preprocessing, options, fresh=False), weights)
    encoder.to(find_accelerator(options.accelerator))
    return _frozen_front(preprocessing, options, backbone, encoder)


def _frozen_front(
    preprocessing: Input, options: EncoderOptions, backbone: Backbone, encoder: Encoder
) -> Front:
    # The cache knows features by all that decides them: this text, and the weights.
    recipe = f"{preprocessing.model_dump_json()} {backbone.model_dump_json()} {options.augment}"
    if isinstance(preprocessing, ImageInput):
        recipe += f" {DECODING_VERSION}"
    return Front(preprocessing, options, backbone, FrozenEncoder(encoder, recipe))
