"""Flags made from the settings classes."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from rung._settings import FileSettings, Settings

Command = TypeVar("Command", bound=Callable[..., Any])
MAIN = Group("Main flags", sort_key=1)
# The settings that most people need. They lead the help of each command that has them.
_MAIN = (
    *("target", "order", "group", "drop", "text", "images", "test", "optimize", "coverage"),
    "effort",
)
_READING = Group("Reading a file that is not recognised", sort_key=9)


def _leaves(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _leaves(get_args(annotation)[0])
    if get_origin(annotation) in (None, Literal, tuple, dict):
        return [annotation]
    return [leaf for part in get_args(annotation) for leaf in _leaves(part)]


def _flag(name: str, field: FieldInfo, group: Group) -> inspect.Parameter:
    """Values stay text where they can, and the settings class reads them."""
    kind = _leaves(field.annotation)[0]
    if field.default in ((), {}):
        kind = list[str]
    elif kind not in (bool, int, float, Path) and get_origin(kind) is not Literal:
        kind = str
    default = (
        "" if field.default in (None, (), {}) or kind is bool else f" Default: {field.default}."
    )
    described = Parameter(
        help=f"{field.description}{default}",
        group=group,
        # A scale may start at -2.
        allow_leading_hyphen=name
        in ("order", "ignore_label", "relabel", "missing", "costs", "refer"),
        negative_iterable=(),
        json_list=False,
    )
    annotation = Annotated[kind | None, described]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _group_of(name: str, own: Group) -> Group:
    if name in _MAIN:
        return MAIN
    return _READING if name in FileSettings.model_fields else own


def with_flags(**groups: type[Settings]) -> Callable[[Command], Command]:
    """Replace a command's `**settings` by one flag per field, in groups for `--help`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = list(signature.parameters.values())[:-1]
        flags = {}
        for place, (title, kind) in enumerate(groups.items(), 3):
            own = Group(title.capitalize(), sort_key=place)
            for name, field in kind.by_name().items():
                flags[name] = _flag(name, field, _group_of(name, own))
        leading = [flags.pop(name) for name in _MAIN if name in flags]
        parameters += [*leading, *flags.values()]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
