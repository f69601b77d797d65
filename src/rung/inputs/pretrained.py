"""Pretrained networks from timm, transformers or a local folder, and their rebuilding offline."""

import copy
import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import nn

from rung._errors import RungError, choices
from rung._settings import FitSettings

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# These would let a file choose code to load.
_CODE_KEYS = (
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "quantization_config",
    "custom_pipelines",
)
_TUNED_SHARE = 1 / 3


class Architecture(BaseModel):
    """Enough to rebuild a network without the internet."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    library: Literal["timm", "transformers"]
    name: str
    config: dict[str, Any] = {}

    def build(self) -> Any:
        if self.library == "timm":
            import timm

            # A name that timm does not list could make it fetch from a hub.
            if not timm.is_model(self.name) or ":" in self.name or "/" in self.name:
                raise RungError(f"This timm has no model {self.name!r}. Upgrade timm.")
            size = {"img_size": int(self.config["img_size"])} if "img_size" in self.config else {}
            return timm.create_model(self.name, pretrained=False, num_classes=0, **size)
        transformers = _transformers()
        config = transformers.AutoConfig.for_model(self.name, **_plain(self.config))
        return _encoder_of(transformers.AutoModel.from_config(config, trust_remote_code=False))


class Pretrained(NamedTuple):
    architecture: Architecture
    network: Any
    facts: dict[str, Any]  # mean, std, size and patch for images; tokenizer and more for text.


def _plain(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    dropped = (*_CODE_KEYS, "model_type", "dtype", "torch_dtype", "id2label", "label2id")
    return {k: _plain(v) for k, v in config.items() if k not in dropped and not k.startswith("_")}


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _encoder_of(network: Any) -> Any:
    return network.get_encoder() if network.config.is_encoder_decoder else network


def network_for(
    architecture: Architecture, settings: FitSettings, fresh: bool, source: Callable[[], Pretrained]
) -> Any:
    """A network of the caller's own, with the parameters that must not learn switched off."""
    network = (
        copy.deepcopy(source().network) if fresh and settings.pretrained else architecture.build()
    )
    network.requires_grad_(settings.tune == "full")
    if settings.tune == "partial":
        # The last third of the blocks, by their order in the network.
        names = [name for name, _ in network.named_parameters()]
        start = _block_start(names, int(len(names) * (1 - _TUNED_SHARE)))
        for parameter in list(network.parameters())[start:]:
            parameter.requires_grad_(True)
    return network


def _block_start(names: list[str], index: int) -> int:
    parts = names[index].split(".")
    depth = next((i + 1 for i, part in enumerate(parts) if part.isdigit()), len(parts) - 1)
    return next(i for i, name in enumerate(names) if name.split(".")[:depth] == parts[:depth])


def keep_frozen_statistics(network: nn.Module) -> None:
    """Batch normalisation would go on changing in training even where its weights are frozen."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and not any(
            p.requires_grad for p in module.parameters()
        ):
            module.eval()


def load(
    name: str, kind: Literal["image", "text"], pretrained: bool, size: int | None = None
) -> Pretrained:
    """Load once per process. Callers copy the network before they change it."""
    folder = Path(name).expanduser()
    changed = (
        max((p.stat().st_mtime_ns for p in folder.iterdir()), default=0)
        if folder.is_dir()
        else None
    )
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # For any layer that the published weights lack.
            return _load(name if changed is None else str(folder), kind, pretrained, size, changed)
    except RungError:
        raise
    except Exception as error:  # The libraries raise network, file and key errors alike.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise RungError(
            f"Cannot load the encoder {name!r} ({reason}). Check the name and the connection to "
            "the Hugging Face Hub, or give a local folder with --encoder."
        ) from None


@lru_cache(maxsize=2)
def _load(
    name: str, kind: str, pretrained: bool, size: int | None, changed: int | None
) -> Pretrained:
    if kind == "text":
        return _from_transformers(name, kind, pretrained)
    if changed is not None:
        config = json.loads((Path(name) / "config.json").read_text(encoding="utf-8"))
        if "architecture" not in config:
            return _from_transformers(name, kind, pretrained)
        return _from_timm(f"local-dir:{name}", pretrained, size)
    if "/" in name and not name.startswith("timm/"):
        return _from_transformers(name, kind, pretrained)
    return _from_timm(name.removeprefix("timm/"), pretrained, size)


def _from_timm(name: str, pretrained: bool, size: int | None) -> Pretrained:
    import timm

    if ":" not in name and not timm.is_model(name):
        raise RungError(
            f"Unknown encoder {name!r}. {choices(name, timm.list_models())} Or give a Hugging "
            "Face name or a folder."
        )
    network = timm.create_model(name, pretrained=pretrained, num_classes=0)
    facts = network.pretrained_cfg
    config = {"img_size": size} if size and facts.get("fixed_input_size") else {}
    if config:
        network = timm.create_model(name, pretrained=pretrained, num_classes=0, **config)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", (1,))
    return Pretrained(
        Architecture(library="timm", name=facts["architecture"], config=config),
        network.eval(),
        {
            "mean": facts["mean"],
            "std": facts["std"],
            "size": facts["input_size"][-1],
            "patch": patch[0] if isinstance(patch, tuple) else patch,
        },
    )


def _from_transformers(name: str, kind: str, pretrained: bool) -> Pretrained:
    transformers = _transformers()
    if pretrained:
        network = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32
        )
    else:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        network = transformers.AutoModel.from_config(config, trust_remote_code=False).float()
    network = getattr(network, "vision_model" if kind == "image" else "text_model", network)
    config = network.config
    architecture = Architecture(
        library="transformers",
        name=config.model_type,
        config=_plain(json.loads(config.to_json_string(use_diff=False))),
    )
    network = _encoder_of(network).eval()
    if (network.main_input_name == "pixel_values") != (kind == "image"):
        raise RungError(f"The encoder {name!r} does not read {kind} input. Choose another.")

    if kind == "text":
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        positions = getattr(config, "max_position_embeddings", 512)
        facts = {
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "pad": tokenizer.pad_token_id or 0,
            "unknown": tokenizer.unk_token_id,
            "most_tokens": min(tokenizer.model_max_length, positions),
        }
        return Pretrained(architecture, network, facts)
    try:
        processor = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    except OSError:
        processor = {}
    patch = getattr(config, "patch_size", 1)
    facts = {key: tuple(processor.get(f"image_{key}", value)) for key, value in _IMAGENET.items()}
    return Pretrained(
        architecture, network, {**facts, "size": getattr(config, "image_size", 224), "patch": patch}
    )
