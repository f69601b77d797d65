"""The small files that describe a pretrained encoder, in a local folder or on the Hub."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import huggingface_hub
from huggingface_hub import errors

from rung._core.errors import RungError, warn

CONFIG = "config.json"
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


def repository_and_revision(name: str) -> tuple[str, str | None]:
    """Split `name@revision`. A local folder is left as it is, even with an @ in its path."""
    if Path(name).is_dir():
        return name, None
    repository, _, revision = name.partition("@")
    return repository, revision or None


def fetched(name: str, file: str) -> Path | None:
    """One of an encoder's files. None means that it has no such file, and never a failure."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    repository, revision = repository_and_revision(name)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        # None if the cache knows nothing, and a marker if the Hub once said that there is none.
        if huggingface_hub.try_to_load_from_cache(repository, file, revision=revision):
            return None
        if _status(error) == 404 and file != CONFIG:
            return None  # A mirror may not say what it is that it lacks.
        if not huggingface_hub.constants.HF_HUB_OFFLINE or file == CONFIG:
            reason = _first_line(error.__cause__ or error)
            raise RungError(
                f"Cannot load the encoder {name!r}: its {file} failed to download ({reason}). "
                "Check the name and the connection to the Hugging Face Hub and try again, or give "
                "a local folder with --encoder."
            ) from None
        warn(f"Offline, and the cache lacks {file} of {name!r}, so it is taken to have none.")
        return None
    except errors.EntryNotFoundError:
        return None


def encoder_file(name: str, file: str) -> Any:
    """The content of one of an encoder's JSON files; empty if it has no such file."""
    path = fetched(name, file)
    return json.loads(path.read_bytes()) if path else {}


def commit_of(name: str, file: str) -> str | None:
    """The Hub's commit from which a file of the encoder was downloaded."""
    if Path(name).is_dir():
        return None
    repository, revision = repository_and_revision(name)
    path = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
    return Path(path).parent.name if isinstance(path, str) else None


def refusal(name: str, error: BaseException) -> RungError:
    """Why an encoder cannot be loaded, from whatever a library raised."""
    cause = _http_error(error)
    login = "run `hf auth login` or set HF_TOKEN"
    if isinstance(cause, errors.GatedRepoError):
        return RungError(
            f"The encoder {name!r} needs a login. Accept its terms on its Hugging Face page, and "
            f"then {login}."
        )
    if isinstance(cause, errors.RepositoryNotFoundError):
        return RungError(
            f"Cannot load the encoder {name!r}: the Hugging Face Hub shows no such model. Check "
            f"the name. If it is private, {login}."
        )
    if isinstance(cause, errors.RevisionNotFoundError):
        return RungError(f"The encoder {name!r} has no such revision. Check what follows the @.")
    return RungError(
        f"Cannot load the encoder {name!r} ({_first_line(error)}). Check the name and the "
        "connection to the Hugging Face Hub, or give a local folder with --encoder."
    )


def _http_error(error: BaseException | None) -> errors.HfHubHTTPError | None:
    if error is None or isinstance(error, errors.HfHubHTTPError):
        return error
    return _http_error(error.__cause__)


def _status(error: BaseException) -> int | None:
    cause = _http_error(error)
    return cause.response.status_code if cause else None


def _first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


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
    if unknown := [mode for mode in modes if mode not in get_args(Pooling)]:
        raise RungError(
            f"The encoder {name!r} pools by {unknown[0]!r}, which Rung lacks. Choose another."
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
    words = Path(repository_and_revision(name)[0]).name.lower().split("-")
    return "query: " if "e5" in words and "instruct" not in words else ""
