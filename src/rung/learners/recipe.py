"""Choosing the learners, making every choice that was left open, and saying what was chosen."""

import sys
from typing import Any

from rung._core.errors import RungError, choices, listing
from rung._core.progress import say
from rung._settings import FitSettings, flag
from rung.data.dataset import Dataset
from rung.decisions import rules
from rung.inputs.table import MOST_CATEGORIES
from rung.learners.readers import OF_THE_READERS, readers_of, table_of, top_settings
from rung.learners.registry import LEARNERS, NETWORK, TFIDF, create

# Without --learner, any of these asks for the network alone.
_NETWORK_SETTINGS = (
    *("method", "option", "encoder", "pretrained", "tune", "hidden", "dropout", "batch_norm"),
    *("standardize", "epochs", "patience", "keep", "lr", "schedule", "weight_decay", "batch_size"),
    *("devices", "precision", "logger", "balance", "folds"),
)
_USED_BY_ALL = {"learner", "option", "balance", "folds", "rule"}
_MAY_GO_UNUSED = (*_NETWORK_SETTINGS, "image_size", "augment", "max_tokens")
_ANNOUNCED = (
    *("method", "encoder", "tune", "image_size", "augment", "folds", "epochs", "lr", "batch_size"),
    *("rule", "accelerator"),
)
_SMALL_TABLE, _LARGE_TABLE, _WIDE_TABLE = 3000, 100_000, 200
_MOST_CATEGORY_CELLS = 10_000_000
_FEWEST_TEXTS_TO_TUNE = 1000
_MOST_ROWS_FOR_FOLDS = 10_000


def learners_of(settings: FitSettings) -> tuple[str, ...]:
    """Resolved settings name no learner for the network alone, as those of format 1 do."""
    return settings.learner or (NETWORK,)


def name_of(settings: FitSettings) -> str:
    """A network goes by its method, and a blend by its members."""
    return "+".join(settings.learner) if settings.learner else str(settings.method)


def learners_in(name: str) -> tuple[str, ...]:
    """Empty for a method. A user's own method keeps its name, even that of a learner."""
    parts = tuple(name.split(":")[0].split("+"))
    own_methods = sys.modules["rung.methods"].names() if "rung.methods" in sys.modules else []
    is_learner = parts[0] in (NETWORK, *LEARNERS) and parts[0] not in own_methods
    return parts if len(parts) > 1 or is_learner else ()


def needs_torch(kind: str, settings: FitSettings) -> bool:
    return NETWORK in learners_of(settings) or (kind != "table" and settings.encoder != TFIDF)


def directions_of(dataset: Dataset, settings: FitSettings) -> dict[str, int]:
    """1 for each column that may only raise the grade, and -1 for each that may only lower it."""
    rising, falling = (
        {dataset.schema.input_named(name, flag(way), "number") for name in getattr(settings, way)}
        for way in ("increasing", "decreasing")
    )
    for name in rising & falling:
        raise RungError(
            f"{name!r} is both --increasing and --decreasing. To leave it out, --drop it."
        )
    return dict.fromkeys(sorted(rising), 1) | dict.fromkeys(sorted(falling), -1)


def _monotone_learners() -> tuple[str, ...]:
    return tuple(name for name, kind in LEARNERS.items() if kind.keeps_directions)


def default_learners(dataset: Dataset, given: FitSettings) -> tuple[tuple[str, ...], str]:
    """The learners that suit the data, and what about it decided."""
    if dataset.schema.kind == "mixed":
        names, reason = default_learners(table_of(dataset), given)
        return (*names, "pool"), f"several inputs, stacked as {reason}"
    if directions_of(dataset, given):
        return tuple(
            name for name in _monotone_learners() if not LEARNERS[name].needs_readers
        ), "monotone columns, which no other learner can promise"
    rows, kind = dataset.training_rows, dataset.schema.kind
    if kind == "image":
        return ("ridge",), "images"
    if kind == "text":
        is_few = rows < _FEWEST_TEXTS_TO_TUNE
        return ("ridge", NETWORK) if is_few else (NETWORK,), f"{rows} texts"
    if rows > _LARGE_TABLE:
        return (NETWORK,), f"a table of over {_LARGE_TABLE:,} rows"
    # But for the network, a category takes a column for each of its values.
    categories = (column.name for column in dataset.schema.inputs if column.kind == "category")
    values = sum(min(dataset.inputs[name].nunique(), MOST_CATEGORIES) for name in categories)
    if rows * values > _MOST_CATEGORY_CELLS:
        return (NETWORK,), "a table with many rows and many category values"
    if dataset.inputs.shape[1] + values * (rows <= _SMALL_TABLE) > _WIDE_TABLE:
        return ("ridge", "boosting"), "a wide table"
    if rows > _SMALL_TABLE:
        return (NETWORK, "boosting", "ridge"), f"a table of over {_SMALL_TABLE:,} rows"
    return ("boosting", "forest", "ridge", "linear"), f"a table of up to {_SMALL_TABLE:,} rows"


def leaves_learners_open(dataset: Dataset, given: FitSettings) -> bool:
    """`given` must hold the user's own values alone."""
    if dataset.schema.kind == "mixed":
        given = top_settings(given).changed(accelerator="auto")
    asks_for_network = (
        any(
            getattr(given, name) is not None
            for name in given.model_fields_set & set(_NETWORK_SETTINGS)
        )
        or given.augment == "paper"
        or (given.accelerator in ("cuda", "mps") and dataset.schema.kind == "table")
    )
    return not given.learner and not asks_for_network


def _chosen_learners(dataset: Dataset, given: FitSettings) -> tuple[str, ...]:
    if leaves_learners_open(dataset, given):
        return default_learners(dataset, given)[0]
    names = given.learner or (("ridge",) if given.encoder == TFIDF else (NETWORK,))
    for name in names:
        if name not in (NETWORK, *LEARNERS):
            raise RungError(f"Unknown learner {name!r}. {choices(name, (NETWORK, *LEARNERS))}")
        if names.count(name) > 1:
            raise RungError(f"--learner lists {name} twice. Name each once.")
    if given.encoder == TFIDF and (names != ("ridge",) or dataset.schema.kind != "text"):
        raise RungError(f"--encoder {TFIDF} is for text, with --learner ridge alone.")
    if not directions_of(dataset, given):
        return names
    kept = tuple(name for name in names if name in _monotone_learners())
    others = f"{listing(name for name in names if name not in kept)} cannot promise"
    if not kept:
        raise RungError(
            f"The learner {others} --increasing or --decreasing. "
            f"Pass --learner {','.join(default_learners(dataset, given)[0])}."
        )
    if kept != names:
        say(f"Left out of the blend: {others} --increasing or --decreasing.")
    return kept


def network_options(settings: FitSettings) -> dict[str, Any]:
    """The options that are left for the network's method."""
    taken = _option_names(learners_of(settings))
    return {name: value for name, value in settings.option.items() if name not in taken}


def options_of(name: str, settings: FitSettings) -> dict[str, Any]:
    """One learner's options, with its defaults."""
    return (
        network_options(settings) if name == NETWORK else create(name, settings.option).model_dump()
    )


def _option_names(learners: tuple[str, ...]) -> list[str]:
    return [key for name in learners if name != NETWORK for key in LEARNERS[name].model_fields]


def resolve(dataset: Dataset, given: FitSettings, is_remote: bool = False) -> FitSettings:
    """The settings with every open choice made. What cannot work is refused."""
    if dataset.schema.kind == "mixed":
        resolved_readers(dataset, given, is_remote)
        top = top_settings(given)
        if leaves_learners_open(dataset, given):
            top = top.changed(learner=default_learners(dataset, given)[0])
        kept = {name: getattr(given, name) for name in (*OF_THE_READERS, "accelerator")}
        top = _resolve_one_kind(table_of(dataset), top, is_remote)
        return top.changed(**kept | ({"accelerator": top.accelerator} if top.method else {}))
    for name in given.learner or ():
        if name in LEARNERS and LEARNERS[name].needs_readers:
            raise RungError(f"The learner {name} joins several inputs. Name those with --use.")
    return _resolve_one_kind(dataset, given, is_remote)


def _resolve_one_kind(dataset: Dataset, given: FitSettings, is_remote: bool) -> FitSettings:
    names, given = _chosen_learners(dataset, given), given.with_implied()
    if given.refer is not None:
        dataset.scale.referred_level(given.refer)
    settings = given.changed(learner=None if names == (NETWORK,) else names).filled(
        rule=given.rule_or(rules.RULE_FOR_METRIC[given.optimize])
    )
    if (
        names == ("linear",)
        and dataset.schema.kind == "table"
        and "calibrate" not in given.model_fields_set
    ):
        settings = settings.changed(calibrate=False)  # So that its estimates are what predicts.
    if len(names) > 1 and directions_of(dataset, given) and not settings.calibrate:
        raise RungError("A blend is monotone only with its calibration. Leave out --no-calibrate.")
    if settings.costs or settings.rule == "cost":
        costs = rules.checked_costs(settings.costs, len(dataset.scale))
        if directions_of(dataset, given):
            rules.require_ordered(costs)
    for name in set(names) - {NETWORK}:
        create(name, settings.option)
    for option in network_options(settings) if NETWORK not in names else ():
        raise RungError(
            f"No option {option!r} for {listing(names)}. {choices(option, _option_names(names))}"
        )
    if needs_torch(dataset.schema.kind, settings):
        from rung.learners.neural.recipe import resolve_neural

        settings = resolve_neural(
            dataset, settings, NETWORK in names, network_options(settings), is_remote
        )
    else:
        settings = settings.changed(accelerator="cpu")
    if settings.encoder == TFIDF:
        settings = settings.filled(max_tokens=512)
    is_small = dataset.training_rows < _MOST_ROWS_FOR_FOLDS and not settings.valid_share
    return settings.filled(folds=5 if is_small else 1)


def resolved_readers(
    dataset: Dataset, settings: FitSettings, is_remote: bool = False
) -> list[tuple[Dataset, FitSettings]]:
    return [(own, resolve(own, given, is_remote)) for own, given in readers_of(dataset, settings)]


def used_settings(dataset: Dataset, settings: FitSettings) -> set[str]:
    """Of the resolved settings that some models ignore, those that this one reads."""
    if dataset.schema.kind == "mixed":
        parts = [(table_of(dataset), top_settings(settings)), *resolved_readers(dataset, settings)]
        return set().union(*(used_settings(*each) for each in parts))
    if not needs_torch(dataset.schema.kind, settings):
        return _USED_BY_ALL | ({"encoder", "max_tokens"} if settings.encoder == TFIDF else set())
    from rung.learners.neural.recipe import used_by_neural

    return _USED_BY_ALL | used_by_neural(dataset, settings, NETWORK in learners_of(settings))


def unused_flags(dataset: Dataset, given: FitSettings, resolved: FitSettings) -> list[str]:
    used, defaults = used_settings(dataset, resolved), FitSettings()
    # Without the network, the encoder is frozen whatever was asked.
    used -= {
        name for name in ("tune", "augment") if getattr(given, name) != getattr(resolved, name)
    }
    return [
        flag(name)
        for name in _MAY_GO_UNUSED
        if name not in used and getattr(given, name) != getattr(defaults, name)
    ]


def unused_warning(flags: list[str]) -> str:
    verb = "has" if len(flags) == 1 else "have"
    return f"{listing(flags, 20)} {verb} no effect on this kind of data and model."


def recipe_text(dataset: Dataset, settings: FitSettings) -> str:
    used = used_settings(dataset, settings)
    values = {
        "learner": "+".join(learners_of(settings)),
        **{name.replace("_", " "): getattr(settings, name) for name in _ANNOUNCED if name in used},
    }
    text = ", ".join(f"{name} {value}" for name, value in values.items() if value is not None)
    readers = resolved_readers(dataset, settings) if dataset.schema.kind == "mixed" else []
    return text + "".join(
        f"; {own.schema.inputs[0].name!r} by {each.encoder}" for own, each in readers
    )
