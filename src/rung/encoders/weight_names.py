"""Saving and loading transformers' networks, whose modules are renamed between its releases.

Rung saves the names of published checkpoints, which every release converts in `from_pretrained`.
Format 1 has the in-memory names of whichever release saved it, so names are matched by what they
mean, and not by their spelling.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from rung._core.arrays import Stored
from rung.encoders.limits import weights_at_most

Weights = dict[str, Tensor]

# Every spelling of transformers 5.0 to 5.27, the releases that can have saved format 1.
_SPELLINGS = {
    r"attention\.output\.dense": "o_proj",
    r"intermediate\.dense|dense1": "fc1",
    r"output\.dense|dense2": "fc2",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "weights_out": "down_proj",
    "norm1|layer_norm_1": "layernorm_before",
    "norm2|layer_norm_2": "layernorm_after",
    r"LayerNorm\.gamma": "LayerNorm.weight",
    r"LayerNorm\.beta": "LayerNorm.bias",
}
_CONTAINERS = frozenset(
    """attention block blocks encoder interpolation layer layers mlp model relative_position_bias
    self sequence_reduction shared_position_bias sr stages text_model vision_model""".split()  # noqa: SIM905
)


class Mismatch(ValueError):
    """Stored weights that are not those of the network."""


def portable_weights(network: nn.Module) -> Stored:
    weights = dict(network.state_dict())
    for prefix, part in _transformers_in(network):
        _take(weights, prefix)
        weights |= {prefix + name: each for name, each in _published(part).items()}
    return {name: each.detach().cpu().numpy() for name, each in weights.items()}


def rebuilt(build: Callable[[], nn.Module], stored: Stored) -> Any:
    """The network that `build` makes, with the stored weights."""
    # Some libraries build a decoder or a classifier too, and then drop it.
    allowed = 4 * sum(each.size for each in stored.values()) + 10_000_000
    with torch.random.fork_rng(devices=[]), weights_at_most(allowed):
        network = build()
    _load_weights(network, {name: torch.tensor(each) for name, each in stored.items()})
    return network.eval()


def _load_weights(network: nn.Module, weights: Weights) -> None:
    for prefix, part in _transformers_in(network):
        converted = _for_this_release(part, _take(weights, prefix))
        weights |= {prefix + name: each for name, each in converted.items()}
    own = network.state_dict()
    if unmatched := own.keys() ^ weights.keys():
        name = min(unmatched)
        raise Mismatch(f"{name} is {'missing' if name in own else 'not expected'}")
    for name, each in own.items():
        if weights[name].shape != each.shape:
            raise Mismatch(f"{name} is {tuple(weights[name].shape)}, not {tuple(each.shape)}")
    network.load_state_dict(weights)


def _transformers_in(network: nn.Module) -> Iterator[tuple[str, Any]]:
    for name, module in network.named_modules():
        if name.split(".")[-1] == "network" and type(module).__module__.startswith("transformers."):
            yield f"{name}.", module


def _take(weights: Weights, prefix: str) -> Weights:
    names = [name for name in weights if name.startswith(prefix)]
    return {name.removeprefix(prefix): weights.pop(name) for name in names}


def _published(part: Any) -> Weights:
    with tempfile.TemporaryDirectory() as folder:
        part.save_pretrained(folder)
        shards = (load(each.read_bytes()) for each in Path(folder).glob("*.safetensors"))
        return {name: each for shard in shards for name, each in shard.items()}


def _for_this_release(part: Any, stored: Weights) -> Weights:
    try:
        return matched(stored, part.state_dict())
    except Mismatch:
        published = matched(_with_gates_joined(stored), _published(part))
    rebuilt = type(part).from_pretrained(None, config=part.config, state_dict=published)
    return dict(rebuilt.state_dict())


def matched(stored: Weights, wanted: Weights) -> Weights:
    """The stored weights under the wanted names.

    Whole numbers are tables of positions, which the network makes and only some releases save.
    """
    if stored.keys() == wanted.keys():
        return stored
    by_meaning = {_meaning(name): name for name in stored}
    result = {}
    for name, own in wanted.items():
        source = by_meaning.pop(_meaning(name), None)
        if own.is_floating_point() and (source is None or stored[source].shape != own.shape):
            raise Mismatch(f"{name} is missing or has another size")
        result[name] = own if source is None else stored[source]
    for name in by_meaning.values():
        if stored[name].is_floating_point():
            raise Mismatch(f"{name} is not expected")
    return result


def _meaning(name: str) -> tuple[str, ...]:
    for spellings, usual in _SPELLINGS.items():
        name = re.sub(rf"\b(?:{spellings})\b", usual, name)
    parts = [part for part in name.split(".") if part not in _CONTAINERS]
    return tuple(sorted(parts, key=str.isdigit))


def _with_gates_joined(stored: Weights) -> Weights:
    """DINOv2-giant's checkpoints hold as one matrix what later releases keep as two."""
    joined = dict(stored)
    for name in stored:
        if ".layer." in name and ".mlp.gate_proj." in name:
            halves = joined.pop(name), joined.pop(name.replace("gate_proj", "up_proj"))
            joined[name.replace("gate_proj", "weights_in")] = torch.cat(halves)
    return joined
