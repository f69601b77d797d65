"""How the formats of earlier releases become today's, one step after the other."""

from typing import Any

from rung._core.arrays import Stored

Content = dict[str, Any]  # Of `model.json`.
# Format 1 kept these among the preprocessing.
_OF_THE_ENCODER = ("architecture", "bins", "mean", "std")
# Up to format 3, the schema had these among its own fields.
_ROLES = ("group", "weights", "time", "item", "rater", "raters")


def current_content(content: Content) -> Content:
    version = content["format_version"]
    if version < 2:
        content = _content_of_format_1(content)
    if version < 4:
        content = _content_of_format_3(content)
    return content


def current_arrays(stored: Stored, version: int) -> Stored:
    return _arrays_of_format_1(stored) if version < 2 else stored


def schema_of_format_3(columns: Content, per: str | None) -> Content:
    roles = {name: columns[name] for name in _ROLES if name in columns}
    others = {name: value for name, value in columns.items() if name not in _ROLES}
    return others | {"roles": roles | {"per": per}}


def _content_of_format_3(content: Content) -> Content:
    """Every description had a list of targets. If it was filled, the rest repeated the first."""
    if targets := content.get("targets"):
        kept = {name: content.get(name) for name in ("preprocessing", "any_referral")}
        return kept | {"targets": [_content_of_format_3(target) for target in targets]}
    current = {name: content[name] for name in content if name not in ("targets", "any_referral")}
    columns = content.get("columns")
    settings = content.get("settings")
    # What is damaged stays as it is, for the validation to name.
    if isinstance(columns, dict) and isinstance(settings, dict):
        current["columns"] = schema_of_format_3(columns, settings.get("per"))
    if isinstance(bases := content.get("readers"), list):
        current["readers"] = [_content_of_format_3(base) for base in bases]
    return current


def _content_of_format_1(content: Content) -> Content:
    """Every model was one network then."""
    if not isinstance(content.get("preprocessing"), dict):
        return content
    preprocessing = dict(content["preprocessing"])
    encoder = {name: preprocessing.pop(name) for name in _OF_THE_ENCODER if name in preprocessing}
    preprocessing.pop("augment", None)  # The settings have it too.
    if "tokenizer" in preprocessing:
        preprocessing["has_own_words"] = encoder.get("architecture") is None
    return content | {
        "preprocessing": preprocessing,
        "encoder": encoder,
        "learners": {"network": {}},
    }


def _arrays_of_format_1(stored: Stored) -> Stored:
    prefixes = {"stem": "frozen", "members": "network"}
    parts = {name: name.partition(".") for name in stored}
    return {
        f"{prefixes.get(first, first)}.{rest}": stored[name]
        for name, (first, _, rest) in parts.items()
    }
