"""The open choices about the device, the encoder and the network's training."""

from importlib.util import find_spec
from typing import Any

from rung import methods
from rung._core.errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.learners.neural.backbone import Shape, backbone_class
from rung.learners.neural.devices import accelerator_and_precision, seeded
from rung.learners.neural.task import Schedule

_FEWEST_TABLE_ROWS_FOR_A_GPU = 100_000


def _is_quicker_on_a_cpu(dataset: Dataset, settings: FitSettings) -> bool:
    """A small table's steps are too short for a GPU, and a study can use every core instead."""
    is_open = (
        settings.accelerator == "auto"
        and settings.devices == 1
        and settings.precision != "16-mixed"
    )
    is_small = dataset.training_rows < _FEWEST_TABLE_ROWS_FOR_A_GPU
    return is_open and dataset.schema.kind == "table" and is_small


def resolve_neural(
    dataset: Dataset,
    settings: FitSettings,
    has_network: bool,
    options: dict[str, Any],
    is_remote: bool,
) -> FitSettings:
    backbone = backbone_class(dataset.schema.kind)
    wanted = "cpu" if _is_quicker_on_a_cpu(dataset, settings) else settings.accelerator
    accelerator, precision = accelerator_and_precision(wanted, is_remote)
    settings = settings.changed(accelerator=accelerator)
    if not has_network:
        augment = None if settings.augment == "paper" else settings.augment
        return backbone.encoder_recipe(dataset, settings.changed(tune="frozen", augment=augment))

    if settings.logger == "tensorboard" and not find_spec("tensorboard"):
        raise RungError("--logger tensorboard needs TensorBoard: pip install tensorboard")
    if settings.precision == "16-mixed" and accelerator == "cpu":
        raise RungError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed or 32.")
    if settings.method:
        with seeded(0):
            methods.create(settings.method, 1, len(dataset.scale), **options)
    if settings.learner and "tune" in backbone.used_settings(Shape.of(settings)):
        if settings.tune not in (None, "frozen"):
            raise RungError(
                f"--tune {settings.tune} is for the network alone, since other learners read "
                "frozen features. Leave out --tune or --learner."
            )
        settings = settings.changed(tune="frozen")
    settings = backbone.encoder_recipe(dataset, settings.filled(precision=precision, keep="best"))
    settings = backbone.training_recipe(dataset, settings)
    return settings.changed(
        option=methods.recorded_defaults(str(settings.method)) | settings.option
    )


def used_by_neural(dataset: Dataset, settings: FitSettings, has_network: bool) -> set[str]:
    used = {"accelerator"} | backbone_class(dataset.schema.kind).used_settings(Shape.of(settings))
    if not has_network:
        return used
    has_layers_on_features = "tune" in used and settings.tune == "frozen"
    return (
        used
        | {"method", *Schedule._fields}
        | ({"hidden", "dropout"} if has_layers_on_features else set())
    )
