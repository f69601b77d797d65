"""The values by which work is recognised, in a form that later releases do not disturb."""

from typing import Any

from pydantic import BaseModel

# Format 1 hashed these fields whatever their values. Never add to this list.
_ALWAYS_COUNTED = {
    "FitSettings": """
        rule costs optimize coverage calibrate balance test_share valid_share split_seed folds
        encoder pretrained tune hidden dropout batch_norm standardize image_size augment max_tokens
        epochs patience keep lr schedule weight_decay batch_size accelerator devices precision
        logger examples method option seed""",
    "StudySettings": "methods seeds trials trial_epochs threads",
    "Schema": "kind inputs target id_column group ignore_label missing fundus headerless_width",
    "Column": "name kind convention",
}
# These only say how cells become values, and the values themselves are hashed.
_NEVER_COUNTED = {
    "Schema": "encoding relabel value_labels repeated per counts split",
    "Column": "is_coarse has_thousands percent first_year distinct codes",
}


def identifying(value: Any) -> Any:
    """Like `model_dump`, but a field newer than format 1 counts only where it is set.

    Otherwise every new setting would make `--resume` train an older study's runs again.
    """
    if isinstance(value, tuple):
        return tuple(map(identifying, value))
    if not isinstance(value, BaseModel):
        return value
    kind = type(value)
    fields = dict(value)
    defaults = {name: field.default for name, field in kind.model_fields.items()}
    if roles := fields.pop("roles", None):  # These were fields of the schema itself.
        fields |= dict(roles)
        defaults |= dict(defaults["roles"])
    always = next(
        _ALWAYS_COUNTED[each.__name__] for each in kind.__mro__ if each.__name__ in _ALWAYS_COUNTED
    ).split()
    never = _NEVER_COUNTED.get(kind.__name__, "").split()
    later = [
        name for name in fields if name not in (*always, *never) and fields[name] != defaults[name]
    ]
    return {name: identifying(fields[name]) for name in (*always, *later)}
