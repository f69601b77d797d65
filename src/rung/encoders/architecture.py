"""Rebuilding a pretrained network offline, from its saved description."""

import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rung._core.errors import RungError

# These would let a file choose code or further files to load.
_CODE_KEYS = (
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "quantization_config",
    "custom_pipelines",
)
_LISTS_OF_LAYERS = ("stage_names", "out_features", "out_indices")
_TIMM_LOADER_KEYS = ("pretrained", "checkpoint_path", "cache_dir", "num_classes", "device")


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    library: Literal["timm", "transformers"]
    name: str
    config: dict[str, Any] = {}

    def depth(self) -> int:
        """The most layers that any entry asks for. Libraries list them before they build any."""
        entries = [v for key, v in self.config.items() if re.search("layers?$|depths?$", key)]
        counts = [n for each in entries for n in (each if isinstance(each, list) else [each])]
        return max((count for count in counts if isinstance(count, int)), default=0)

    def cut_to(self, layers: int) -> "Architecture":
        """A vision transformer of transformers, with only its first layers."""
        config = {key: value for key, value in self.config.items() if key not in _LISTS_OF_LAYERS}
        return self.model_copy(update={"config": config | {"num_hidden_layers": layers}})

    def build(self) -> Any:
        """The network, with random weights."""
        if self.library == "timm":
            import timm

            # A name that timm does not list could make it fetch from a hub.
            if not timm.is_model(self.name) or ":" in self.name or "/" in self.name:
                raise RungError(f"This timm has no model {self.name!r}. Upgrade timm.")
            arguments = {
                key: value
                for key, value in self.config.items()
                if not key.startswith(_TIMM_LOADER_KEYS)
            }
            return timm.create_model(self.name, pretrained=False, num_classes=0, **arguments)
        transformers = quiet_transformers()
        if self.name not in transformers.CONFIG_MAPPING:
            raise RungError(f"This transformers has no model {self.name!r}. Upgrade transformers.")
        config = transformers.AutoConfig.for_model(self.name, **plain_config(self.config))
        if self.name == "vit_mae":
            config.mask_ratio = 0.0  # It hides patches only in order to learn to fill them in.
        return encoder_of(transformers.AutoModel.from_config(config, trust_remote_code=False))


def plain_config(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    dropped = (*_CODE_KEYS, "model_type", "dtype", "torch_dtype", "id2label", "label2id")
    return {
        key: plain_config(value)
        for key, value in config.items()
        if key not in dropped and not key.startswith("_")
    }


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def encoder_of(network: Any) -> Any:
    return network.get_encoder() if network.config.is_encoder_decoder else network
