"""The Plan: how to make one model, with no choice left open.

    flags, presets, files ─ resolve once ─→ Plan ─ fit ─→ Model

A model of several inputs is a plan of plans. Each text and image has a *base model*, whose scores
join the table's columns. The top plan's own featuriser and learners then work on that table.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rung._settings import FitSettings
from rung.data.schema import Schema
from rung.data.splits import Splitting
from rung.inputs.encoding import EncoderOptions
from rung.learners import registry
from rung.learners.base import Learner
from rung.learners.featurisers import TABLE_ENCODERS, Featuriser, featuriser_for
from rung.learners.linear_formula import LinearWithFormula
from rung.learners.network import NetworkLearner, Schedule
from rung.learners.outputs import Outputs
from rung.learners.registry import NETWORK


class Deciding(NamedTuple):
    """How the learners' probabilities become grades."""

    rule: str
    costs: tuple[tuple[float, ...], ...] | None
    optimize: str
    calibrate: bool
    balance: str
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    columns: Schema
    featuriser: Featuriser
    learners: dict[str, Learner]
    splitting: Splitting
    deciding: Deciding
    base_models: tuple["Plan", ...]
    settings: FitSettings  # The same plan in the form that is stored, and that names a run.

    @classmethod
    def of(
        cls, columns: Schema, settings: FitSettings, base_models: tuple["Plan", ...] = ()
    ) -> Self:
        """The plan of settings with every choice made: the resolver's, or a saved model's."""

        def fields_of(part: Any) -> Any:
            return part(*(getattr(settings, name) for name in part._fields))

        names = settings.learner_names
        options: EncoderOptions = fields_of(EncoderOptions)
        kind = columns.kind
        if base_models:
            # The model on top reads a table. `--encoder` is its own only if it names a table's.
            encoder = settings.encoder if settings.encoder in TABLE_ENCODERS else TABLE_ENCODERS[0]
            kind, options = "table", options._replace(encoder=encoder)

        method_options = registry.options_left_by(names, settings.option)

        def learner(name: str) -> Learner:
            if settings.formula is not None:
                return registry.configured(
                    LinearWithFormula, settings.option, formula=settings.formula
                )
            if settings.outputs:
                return Outputs(columns=settings.outputs)
            if registry.lookup(name).reads_patches:
                own = registry.create(name, settings.option | {"method": settings.method})
                return own.model_copy(update={"method_options": method_options})
            if name != NETWORK:
                return registry.create(name, settings.option)
            # Without validation, since its values are settings that have had theirs.
            return NetworkLearner.model_construct(
                method=str(settings.method),
                options=method_options,
                schedule=fields_of(Schedule),
                folds=settings.folds or 1,
            )

        learners = {name: learner(name) for name in names}
        featuriser = featuriser_for(kind, options, NETWORK in names, registry.reads_parts(names))
        splitting, deciding = fields_of(Splitting), fields_of(Deciding)
        return cls(columns, featuriser, learners, splitting, deciding, base_models, settings)

    def changed(self, **values: Any) -> Self:
        """A copy with other values of some settings. The base models follow only its seed."""
        seed = values.get("seed", self.splitting.seed)
        base_models = tuple(each.changed(seed=seed) for each in self.base_models)
        return self.of(self.columns, self.settings.changed(**values), base_models)

    def uses_torch(self) -> bool:
        return any(each.featuriser.uses_torch for each in (self, *self.base_models))

    def used_settings(self) -> set[str]:
        """The names of the settings that this model reads, among those that some models ignore."""
        used = {"learner", "option", "balance", "folds", "rule"} | self.featuriser.used_settings()
        if NETWORK in self.learners:
            used |= {"method", *Schedule._fields}
        if registry.reads_patches(self.learners):
            used.add("method")
        return used.union(*(each.used_settings() for each in self.base_models))
