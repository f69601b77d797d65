"""The open choices about the device, the encoder and the network's training."""

from importlib.util import find_spec
from typing import Any

from rung import methods
from rung._core.errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.encoders import kernels
from rung.encoders.backbone import Backbone, backbone_class
from rung.encoders.devices import accelerator_and_precision, seeded
from rung.inputs.encoding import RANDOM_AUGMENTATIONS, EncoderOptions
from rung.learners.registry import NETWORK, TUNED, lookup, reads_patches

_FEWEST_TABLE_ROWS_FOR_A_GPU = 100_000


def neural_choices(
    dataset: Dataset, settings: FitSettings, method_options: dict[str, Any], is_remote: bool
) -> FitSettings:
    """The settings with the choices made that need torch. Their learners are already chosen."""
    backbone, wanted = backbone_class(dataset.schema.kind), settings.accelerator
    is_open = wanted == "auto" and settings.devices == 1 and settings.precision != "16-mixed"
    if is_open and _is_quicker_on_a_cpu(dataset):
        wanted = "cpu"
    accelerator, precision = accelerator_and_precision(wanted, is_remote)
    if settings.precision == "16-mixed" and accelerator == "cpu":
        raise RungError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed or 32.")
    asked = EncoderOptions(*(getattr(settings, name) for name in EncoderOptions._fields))
    asked = asked._replace(accelerator=accelerator)
    # A learner that reads tokens can do without frozen features.
    others = [name for name in settings.learner_names if name != NETWORK]
    is_shared = not all(lookup(name).reads_tokens for name in others)
    if TUNED in settings.learner_names:
        _require_tunable(asked)
    if NETWORK not in settings.learner_names:
        is_shared = True
        augment = None if asked.augment in RANDOM_AUGMENTATIONS else asked.augment
        asked = asked._replace(tune="frozen", augment=augment)
        if reads_patches(settings.learner_names):
            _require_sound_method(str(settings.method), len(dataset.scale), method_options)
            defaults = methods.recorded_defaults(str(settings.method))
            settings = settings.changed(option=defaults | settings.option)
        options = _with_precision(backbone, backbone.chosen(dataset, asked, is_shared), is_remote)
        # Float32 is stored as None, as 1.2 has it, so that the key of its work stays the same.
        precision_kept = None if options.precision == "32" else options.precision
        return settings.changed(**options._asdict() | {"precision": precision_kept})

    if settings.logger == "tensorboard" and not find_spec("tensorboard"):
        raise RungError("--logger tensorboard needs TensorBoard: pip install tensorboard")
    if is_shared and "tune" in backbone.used_settings(asked):
        if asked.tune not in (None, "frozen"):
            raise RungError(
                f"--tune {asked.tune} is for the network alone, since other learners read "
                "frozen features. Leave out --tune or --learner."
            )
        asked = asked._replace(tune="frozen")
    if settings.method:  # Before the encoder is downloaded.
        _require_sound_method(settings.method, len(dataset.scale), method_options)
    options = _with_precision(backbone, backbone.chosen(dataset, asked, is_shared), is_remote)
    settings = settings.changed(**options._asdict()).filled(
        precision=precision, keep="best", **backbone.training_defaults(dataset, options)
    )
    return settings.changed(
        option=methods.recorded_defaults(str(settings.method)) | settings.option
    )


def _with_precision(
    backbone: type[Backbone], options: EncoderOptions, is_remote: bool
) -> EncoderOptions:
    """The processors of a cluster are not known, so they keep to float32."""
    is_own_cpu = options.accelerator == "cpu" and not is_remote
    if is_own_cpu and kernels.has_bfloat16() and backbone.gains_from_bfloat16(options):
        return options.filled(precision="bf16-mixed")
    return options


def _require_tunable(options: EncoderOptions) -> None:
    from rung.encoders.image_backbone import runs_block_by_block

    if not runs_block_by_block(options):
        raise RungError(
            f"The learner tuned is for a DINOv2 or ViT of transformers. To fine-tune "
            f"{options.encoder!r}, leave out --learner and pass --tune full."
        )


def _is_quicker_on_a_cpu(dataset: Dataset) -> bool:
    """A small table's steps are too short for a GPU, and a study can use every core instead."""
    is_small = dataset.training_rows < _FEWEST_TABLE_ROWS_FOR_A_GPU
    return is_small and not dataset.schema.encoded_columns


def _require_sound_method(name: str, level_count: int, options: dict[str, Any]) -> None:
    """Building a head checks its name and its options."""
    with seeded(0):
        methods.create(name, 1, level_count, **options)
