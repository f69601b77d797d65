"""Dealing the settings out to the encoder and to the network."""

from typing import TYPE_CHECKING, Any

from rung._core.arrays import Array, Stored
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs.base import Input
from rung.inputs.image import ImageInput
from rung.learners.neural.backbone import Backbone, Shape, backbone_class
from rung.learners.neural.devices import find_accelerator, seeded
from rung.learners.neural.encoder import Encoder
from rung.learners.neural.frozen import FeatureEncoder, FrozenEncoder
from rung.learners.neural.learner import NetworkLearner
from rung.learners.neural.limits import TooLarge
from rung.learners.neural.task import Schedule
from rung.learners.neural.weight_names import rebuilt
from rung.reading.pictures import DECODING_VERSION

if TYPE_CHECKING:
    from rung.learners.assembly import Front

_MOST_LAYERS = 1000  # Libraries list a network's layers before they build any.


def fit_encoder(
    dataset: Dataset, rows: Array, settings: FitSettings
) -> tuple[Input, Backbone, FrozenEncoder | None]:
    preprocessing, backbone = backbone_class(dataset.schema.kind).fit(dataset, rows, settings)
    if not backbone.is_frozen(shape := Shape.of(settings)):
        return preprocessing, backbone, None
    with seeded(settings.seed):
        encoder = backbone.build(preprocessing, shape, fresh=True).to(settings.accelerator)
    return preprocessing, backbone, FrozenEncoder(encoder, _recipe(preprocessing, backbone, shape))


def restored_encoder(
    kind: str, preprocessing: Input, saved: object, settings: FitSettings, stored: Stored
) -> tuple[Backbone, FrozenEncoder | None]:
    backbone, shape = backbone_class(kind).model_validate(saved), Shape.of(settings)
    if backbone.architecture and backbone.architecture.depth() > _MOST_LAYERS:
        raise TooLarge
    if not backbone.is_frozen(shape):
        return backbone, None
    encoder = rebuilt(lambda: backbone.build(preprocessing, shape, fresh=False), stored)
    encoder.to(find_accelerator(settings.accelerator))
    return backbone, FrozenEncoder(encoder, _recipe(preprocessing, backbone, shape))


def _recipe(preprocessing: Input, backbone: Backbone, shape: Shape) -> str:
    """All that decides frozen features, but for the weights."""
    recipe = f"{preprocessing.model_dump_json()} {backbone.model_dump_json()} {shape.augment}"
    return f"{recipe} {DECODING_VERSION}" if isinstance(preprocessing, ImageInput) else recipe


def network_learner(
    front: "Front", settings: FitSettings, options: dict[str, Any]
) -> NetworkLearner:
    shape = Shape.of(settings)

    def build_encoder(fresh: bool) -> Encoder:
        if front.frozen:
            return FeatureEncoder(front.frozen.width, shape.hidden, shape.dropout)
        assert front.backbone
        return front.backbone.build(front.preprocessing, shape, fresh)

    settings = settings.changed(accelerator=find_accelerator(settings.accelerator))
    schedule = Schedule(*(getattr(settings, name) for name in Schedule._fields))
    return NetworkLearner(
        build_encoder, bool(shape.hidden), str(settings.method), options, schedule
    )
