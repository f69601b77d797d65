"""Layers of settings: keywords or flags beat a config file, which beats a preset."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from rung._core.errors import RungError, choices
from rung._disk.files import is_too_deep
from rung._disk.places import is_url
from rung._settings import FitSettings, Settings

_SECTIONS = ("per_method", "datasets")
_PATHS = ("data", "valid", "test", "images")


@dataclass(frozen=True)
class Layers:
    """`per_method.NAME` tables refine a layer, and `per_set.SET.NAME` tables a preset."""

    layers: tuple[dict[str, Any], ...]

    def with_set(self, table: dict[str, Any]) -> "Layers":
        """These layers and one data set's own table, which only the keywords beat."""
        return Layers((*self.layers[:-1], table, self.layers[-1]))

    def with_keywords(self, values: dict[str, Any]) -> "Layers":
        """These layers, and values that beat them all."""
        return Layers((*self.layers, values))

    def named_methods(self) -> list[str]:
        return [name for layer in self.layers for name in layer.get("per_method", {})]

    def paths(self) -> list[object]:
        """The values, in any layer and of any data set, that may name a file to read."""
        tables = [*self.layers, *self.values().get("datasets", {}).values()]
        return [table.get(name) for table in tables for name in (*_PATHS, "costs")]

    def values(self, method: str | None = None, known_set: str | None = None) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for layer in self.layers:
            for_set = layer.get("per_set", {}).get(known_set, {})
            for part in (
                layer,
                layer.get("per_method", {}).get(method, {}),
                for_set.get(method, {}),
            ):
                if part.keys() & {"costs", "optimize"}:
                    merged.pop("rule", None)  # These choose a rule, unless their layer names one.
                for key, value in part.items():
                    both = isinstance(value, dict) and isinstance(merged.get(key), dict)
                    merged[key] = {**merged[key], **value} if both else value
        return {key: value for key, value in merged.items() if key not in ("per_method", "per_set")}


def gather(
    keywords: Mapping[str, Any],
    kinds: tuple[type[Settings], ...],
    preset: str | None = None,
    config: str | Path | None = None,
) -> Layers:
    known = [name for kind in kinds for name in kind.model_fields]
    given = _spelled(keywords)
    _refuse_unknown(given, known, "")
    from_file = read_toml(Path(config)) if config else {}
    preset_in_file = from_file.pop("preset", None)
    _refuse_unknown(from_file, [*known, *_SECTIONS], f"{config}: ")
    for method, table in from_file.get("per_method", {}).items():
        _refuse_unknown(table, list(FitSettings.model_fields), f"{config}, [per_method.{method}]: ")
    layers = [_preset(preset or preset_in_file), from_file, given]
    for kind in kinds:
        if "option" in kind.model_fields and "option" in given:
            given["option"] = dict(kind.of({"option": given["option"]}))["option"]
    return Layers(tuple(layers))


def _spelled(values: Mapping[str, Any]) -> dict[str, Any]:
    """Accept a setting as its flag spells it."""
    spelled = {key.replace("-", "_"): value for key, value in values.items() if value is not None}
    if spelled.pop("no_header", False):
        spelled["header"] = False
    return spelled


def settings_of(kind: type[Settings], keywords: Mapping[str, Any]) -> Any:
    return kind.of(_spelled(keywords))


def _refuse_unknown(values: Mapping[str, Any], known: list[str], place: str) -> None:
    if unknown := [name for name in values if name not in known]:
        raise RungError(f"{place}Unknown setting {unknown[0]!r}. {choices(unknown[0], known)}")


def read_toml(path: Path) -> dict[str, Any]:
    """Settings from a file, whose paths are relative to the file."""
    try:
        values: dict[str, Any] | None = _spelled(
            tomllib.loads(path.read_text(encoding="utf-8-sig"))
        )
    except (OSError, ValueError) as error:
        raise RungError(f"Cannot read {path}: {error}. Give a TOML file of settings.") from None
    except RecursionError:
        values = None
    if values is None or is_too_deep(values):
        raise RungError(f"{path} is nested too deeply. Give a TOML file of settings.")
    for name in _SECTIONS:
        tables = values.get(name, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise RungError(f"{path}: {name} must hold named tables, as in [{name}.NAME].")
        if tables:
            values[name] = {key: _spelled(table) for key, table in tables.items()}
    for table in (values, *values.get("datasets", {}).values()):
        for key in table.keys() & set(_PATHS):
            if is_url(table[key]):
                continue
            table[key] = path.parent / Path(str(table[key])).expanduser()
        for key in table.keys() & {"costs", "encoder"}:  # A path, or else a value of another kind.
            if (
                isinstance(table[key], str)
                and len(table[key]) < 250
                and (path.parent / table[key]).exists()
            ):
                table[key] = path.parent / table[key]
    return values


def preset_names() -> list[str]:
    entries = (files("rung") / "presets").iterdir()
    return sorted(
        entry.name.removesuffix(".toml") for entry in entries if entry.name.endswith(".toml")
    )


def _preset(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if name not in preset_names():
        raise RungError(f"Unknown preset {name!r}. {choices(name, preset_names())}")
    return tomllib.loads((files("rung") / "presets" / f"{name}.toml").read_text(encoding="utf-8"))
