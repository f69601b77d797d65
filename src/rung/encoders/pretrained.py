"""Pretrained networks from timm, transformers or a local folder."""

import copy
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import nn

from rung._core.errors import RungError, choices
from rung.encoders import hub
from rung.encoders.architecture import (
    Architecture,
    encoder_of,
    plain_config,
    quiet_transformers,
)
from rung.encoders.blocks import keep_first_blocks
from rung.encoders.devices import seeded
from rung.encoders.weight_names import matched

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_TUNED_SHARE = 1 / 3
_MANY_WEIGHTS = 5_000_000
# What DataParallel and torch.compile put before every name of a checkpoint.
_WRAPPERS = {r"^(?:module\.|_orig_mod\.)+": ""}
# Checkpoints often lack these, and Rung never reads their outputs.
_UNUSED_PARTS = ("pooler.", "mask_token")


class Pretrained(NamedTuple):
    architecture: Architecture
    network: Any
    facts: dict[str, Any]  # mean, std, size and patch for images; tokenizer and more for text.
    revision: str | None  # The Hub's commit.

    @property
    def is_large(self) -> bool:
        """Whether its products take most of its time."""
        return sum(each.numel() for each in self.network.parameters()) >= _MANY_WEIGHTS


def network_for(architecture: Architecture, published: Pretrained | None, tune: str | None) -> Any:
    """A network of the caller's own, with the parameters that must not learn switched off."""
    if published is None:
        network = architecture.build()
    else:
        network = copy.deepcopy(published.network)
        if architecture.depth() < published.architecture.depth():
            keep_first_blocks(network, architecture.depth())
    network.requires_grad_(tune == "full")
    if tune == "partial":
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
        with seeded(0):  # For any layer that the published weights lack.
            return _load(name if changed is None else str(folder), kind, pretrained, size, changed)
    except RungError:
        raise
    except Exception as error:  # The libraries raise network, file and key errors alike.
        raise hub.refusal(name, error) from None


def vocabulary_of(name: str) -> dict[str, int]:
    """The tokens of a WordPiece encoder, for which its weights need not be downloaded."""
    try:
        hub.fetched(name, hub.CONFIG)  # For a plain message if the Hub cannot be reached.
        return dict(hub.encoder_file(name, "tokenizer.json")["model"]["vocab"])
    except RungError:
        raise
    except Exception as error:  # As in `load`.
        raise hub.refusal(name, error) from None


@lru_cache(maxsize=2)
def _load(
    name: str, kind: str, pretrained: bool, size: int | None, changed: int | None
) -> Pretrained:
    if kind == "text":
        return _from_transformers(name, kind, pretrained)
    if changed is None and ":" not in name and ("/" not in name or name.startswith("timm/")):
        return _from_timm(name.removeprefix("timm/"), pretrained, size, {})
    source = name if changed is not None else name.partition(":")[2] or name
    config = hub.encoder_file(source, hub.CONFIG)
    if "architecture" not in config:
        if size:  # These take any size, so one copy serves all.
            return _load(name, kind, pretrained, None, changed)
        return _from_transformers(source, kind, pretrained)
    scheme = "local-dir" if Path(source).is_dir() else "hf-hub"
    return _from_timm(f"{scheme}:{source}", pretrained, size, config.get("model_args", {}))


def _from_timm(
    name: str, pretrained: bool, size: int | None, arguments: dict[str, Any]
) -> Pretrained:
    import timm

    revision = None
    if ":" not in name:
        name, revision = name.partition("@")[::2]
    if ":" not in name and not timm.is_model(name):
        raise RungError(
            f"Unknown encoder {name!r}. {choices(name, timm.list_models())} Or give a Hugging "
            "Face name or a folder."
        )
    options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
    if revision:
        repository = timm.get_pretrained_cfg_value(name, "hf_hub_id")
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{repository}@{revision}"}
    network = timm.create_model(name, **options)
    facts = network.pretrained_cfg
    config = {"img_size": size} if size and facts.get("fixed_input_size") else {}
    if config:
        network = timm.create_model(name, **options, **config)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", (1,))
    return Pretrained(
        Architecture(library="timm", name=facts["architecture"], config=arguments | config),
        network.eval(),
        {
            "mean": facts["mean"],
            "std": facts["std"],
            "size": facts["input_size"][-1],
            "patch": patch[0] if isinstance(patch, tuple) else patch,
            "leading_tokens": _leading_tokens(
                getattr(network, "cls_token", None) is not None,
                getattr(network, "num_reg_tokens", 0),
            ),
        },
        hub.commit_of(source, "model.safetensors") if (source := facts.get("hf_hub_id")) else None,
    )


def _leading_tokens(has_class_token: bool, registers: int) -> tuple[int, int] | None:
    """The numbers of class and register tokens, or None if the number of tokens shows them."""
    return (int(has_class_token), registers) if registers else None


def _from_transformers(name: str, kind: str, pretrained: bool) -> Pretrained:
    transformers = quiet_transformers()
    hub.fetched(name, hub.CONFIG)  # For a plain message if the Hub cannot be reached.
    config = _published(transformers.AutoConfig, name)
    side = "vision" if kind == "image" else "text"
    is_two_sided = hasattr(config, "vision_config") and hasattr(config, "text_config")
    config = getattr(config, f"{side}_config") if is_two_sided else config
    architecture = Architecture(
        library="transformers",
        name=config.model_type,
        config=plain_config(json.loads(config.to_json_string(use_diff=False))),
    )
    # Built as a saved model will be, so that nothing depends on how the checkpoint was laid out.
    network = architecture.build().eval()
    if (network.main_input_name == "pixel_values") != (kind == "image"):
        raise RungError(f"The encoder {name!r} does not read {kind} input. Choose another.")
    facts = _image_facts(name, config) if kind == "image" else _text_facts(name, network)
    if pretrained:
        published = _with_weights(name, f"{side}_model" if is_two_sided else "")
        network.load_state_dict(matched(published.state_dict(), network.state_dict()))
    return Pretrained(architecture, network, facts, hub.commit_of(name, hub.CONFIG))


def _published(kind: Any, name: str, **options: Any) -> Any:
    repository, revision = hub.repository_and_revision(name)
    return kind.from_pretrained(repository, revision=revision, trust_remote_code=False, **options)


def _with_weights(name: str, part: str) -> Any:
    for renaming in (None, _WRAPPERS):
        whole, report = _published(
            quiet_transformers().AutoModel,
            name,
            dtype=torch.float32,
            key_mapping=renaming,
            output_loading_info=True,
        )
        network = encoder_of(whole.get_submodule(part))
        used = set(map(id, network.parameters()))
        missing = [
            key
            for key, each in whole.named_parameters()
            if key in report["missing_keys"]
            and id(each) in used
            and not any(unused in key for unused in _UNUSED_PARTS)
        ]
        if not missing:
            return network
    others = sorted(report["unexpected_keys"])
    raise RungError(
        f"The checkpoint of {name!r} lacks {len(missing)} of its network's weights, such as "
        f"{missing[0]!r}{f', and has others, such as {others[0]!r}' if others else ''}. Those "
        "would be random. Save it with save_pretrained, or pass --no-pretrained."
    )


def _text_facts(name: str, network: Any) -> dict[str, Any]:
    for file in ("tokenizer_config.json", "tokenizer.json"):
        hub.fetched(name, file)  # transformers would take one that fails to download as absent.
    tokenizer = _published(quiet_transformers().AutoTokenizer, name)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise RungError(
            f"The tokenizer of {name!r}, {type(tokenizer).__name__}, is written in Python. Rung "
            "saves a tokenizer as data, so it needs a tokenizer.json. Choose another encoder."
        )
    positions = getattr(network.config, "max_position_embeddings", 512)
    if positions < 0:  # XLNet has no limit.
        positions = tokenizer.model_max_length
    elif (
        padding := getattr(getattr(network, "embeddings", None), "padding_idx", None)
    ) is not None:
        positions -= padding + 1  # RoBERTa counts positions from there.
    return {
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "pad": tokenizer.pad_token_id or 0,
        "unknown": tokenizer.unk_token_id,
        "most_tokens": min(tokenizer.model_max_length, positions),
        "sentence": hub.sentence_recipe(name),
    }


def _image_facts(name: str, config: Any) -> dict[str, Any]:
    nested = hub.encoder_file(name, "processor_config.json").get("image_processor")
    processor = nested or hub.encoder_file(name, "preprocessor_config.json")
    return {
        **{key: tuple(processor.get(f"image_{key}", value)) for key, value in _IMAGENET.items()},
        "size": getattr(config, "image_size", 224),
        "patch": getattr(config, "patch_size", 1),
        "leading_tokens": _leading_tokens(True, getattr(config, "num_register_tokens", 0)),
    }
