"""The small files that describe a pretrained encoder, in a local folder or on the Hub."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from rung._errors import RungError

Pooling = Literal["mean", "cls", "max", "lasttoken", "weightedmean"]
_POOLING_FLAGS = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "mean_sqrt_len_tokens": "mean",  # The same but for its length, which is not used.
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


class SentenceRecipe(NamedTuple):
    """How a sentence-transformers model was trained to read a text."""

    pooling: tuple[Pooling, ...] = ("mean",)
    prefix: str = ""
    pools_prefix: bool = True
    lower_case: bool = False


def encoder_file(name: str, file: str) -> Any:
    """The content of one of an encoder's JSON files; empty if it has no such file."""
    from transformers.utils import cached_file

    path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else {}


def sentence_recipe(name: str) -> SentenceRecipe:
    modules = encoder_file(name, "modules.json")
    folder = next((each["path"] for each in modules if each["type"].endswith("Pooling")), None)
    if folder is None:
        return SentenceRecipe()
    pooling = encoder_file(name, f"{folder}/config.json")
    named = pooling.get("pooling_mode") or [
        flag for flag in _POOLING_FLAGS if pooling.get(f"pooling_mode_{flag}")
    ]
    modes: Any = [
        _POOLING_FLAGS.get(each, each) for each in ([named] if isinstance(named, str) else named)
    ]
    for mode in set(modes) - set(get_args(Pooling)):
        raise RungError(
            f"The encoder {name!r} pools by {mode!r}, which Rung lacks. Choose another."
        )
    return SentenceRecipe(
        tuple(dict.fromkeys(modes)) or ("mean",),
        _prefix(name),
        pooling.get("include_prompt", True),
        encoder_file(name, "sentence_bert_config.json").get("do_lower_case", False),
    )


def _prefix(name: str) -> str:
    declared = encoder_file(name, "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in (declared.get("prompts") or {}).items()}
    for key in (str(declared.get("default_prompt_name")).lower(), "classification"):
        if prompts.get(key):
            return str(prompts[key])
    # The E5 models ask for this in their descriptions alone.
    words = Path(name).name.lower().split("-")
    return "query: " if "e5" in words and "instruct" not in words else ""
