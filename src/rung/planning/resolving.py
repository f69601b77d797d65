"""From what the user asked for to a Plan. Only this module reads the request's open choices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rung._core.errors import RungError, choices, listing
from rung._core.progress import say
from rung._settings import USUAL_PROMISE, FitSettings, flag
from rung.data.dataset import Dataset
from rung.decisions import rules
from rung.inputs.encoding import RANDOM_AUGMENTATIONS, EncoderOptions
from rung.inputs.text import MOST_TOKENS
from rung.learners import registry
from rung.learners.featurisers import TABLE_ENCODERS, TFIDF, featuriser_for
from rung.learners.linear_formula import OWN_OPTIONS
from rung.learners.patches import DEFAULT_METHOD
from rung.learners.registry import CORN_TREES, NETWORK, OUTPUTS, PATCHES, TUNED, WORDS
from rung.linear.formula import quoted
from rung.planning.base_models import base_encoders
from rung.planning.defaults import ON_FROZEN_IMAGES, SMALL_TABLE, Choice, default_learners
from rung.planning.plan import Plan
from rung.planning.wording import learners_in, options_in

_FEWEST_UNITS_FOR_FOLDS = 15
_FOLDS_OF_OUTPUTS = 10

# Without --learner, any of these asks for the network alone.
_NETWORK_SETTINGS = (
    *("method", "option", "encoder", "pretrained", "tune", "hidden", "dropout", "batch_norm"),
    *("standardize", "epochs", "patience", "keep", "lr", "schedule", "weight_decay", "batch_size"),
    *("devices", "precision", "logger", "balance", "folds"),
)
_MAY_GO_UNUSED = (
    *_NETWORK_SETTINGS,
    "layers",
    "image_size",
    "augment",
    "skip_padding",
    "max_tokens",
    "effort",
)
_OF_BASE_MODELS = (
    "encoder",
    "pretrained",
    "tune",
    "layers",
    "image_size",
    "augment",
    "skip_padding",
    "max_tokens",
    "effort",
)


@dataclass(frozen=True)
class Request:
    """A data set, and the settings that the user gave for it. None there is an open choice."""

    dataset: Dataset
    given: FitSettings
    is_remote: bool = False  # Whether other machines will train it.

    def changed(self, **values: Any) -> "Request":
        """A copy with these settings."""
        return Request(self.dataset, self.given.changed(**values), self.is_remote)

    def filled(self, **values: Any) -> "Request":
        """A copy with these settings wherever the choice is open."""
        return Request(self.dataset, self.given.filled(**values), self.is_remote)

    @cached_property
    def default(self) -> Choice:
        return default_learners(self.dataset, self.given.effort, self._is_monotone)

    @property
    def _is_monotone(self) -> bool:
        return bool(self.dataset.schema.directions(self.given.increasing, self.given.decreasing))

    @property
    def _has_formula(self) -> bool:
        """The option `scale` implies one, unless another learner or a method could mean it."""
        given = self.given
        is_linear = given.learner in (None, ("linear",)) and not given.method
        return given.formula is not None or ("scale" in given.option and is_linear)

    def _with_formula(self) -> "Request":
        """The request with its formula spelt out. Its estimates rest on all rows by default."""
        given, dataset = self.given, self.dataset
        if given.learner not in (None, ("linear",)) or given.method:
            raise RungError("--formula is for --learner linear alone. Leave out the others.")
        if encoded := dataset.schema.encoded_columns:
            raise RungError(
                f"A formula takes a table's columns, and {encoded[0].name!r} is read as "
                f"{encoded[0].kind}s. If it has a few values, write it within C()."
            )
        every_column = " + ".join(quoted(each.name) for each in dataset.schema.inputs)
        return self.changed(learner=("linear",)).filled(formula=every_column)._fitted_on_all()

    def _with_outputs(self) -> "Request":
        """Its learner is the calibration, so none follows it."""
        given = self.given
        if given.learner not in (None, (OUTPUTS,)) or given.method or given.option:
            raise RungError(
                "--probabilities and --score train nothing. Leave out --learner, --method and "
                "--option."
            )
        if self._is_monotone or given.balance != "none":
            raise RungError(
                "--probabilities and --score go with neither --increasing, --decreasing nor "
                "--balance. For rare levels, pass --optimize amae."
            )
        if "calibrate" in given.model_fields_set and not given.calibrate:
            raise RungError("Leave out --no-calibrate. rung score scores outputs as they are.")
        folds = 1 if given.valid_share else _FOLDS_OF_OUTPUTS
        request = self.changed(learner=(OUTPUTS,), calibrate=False).filled(folds=folds)
        return request._fitted_on_all()

    def _fitted_on_all(self) -> "Request":
        """Unless a split is asked for, folds score every row, and the model then gets them all."""
        given, dataset = self.given, self.dataset
        is_split_open = not (
            given.model_fields_set & {"test_share", "test_folds", "valid_share"}
            or dataset.roles.time is not None
            or (dataset.official != "train").any()
        )
        if is_split_open and dataset.observations.group_count >= _FEWEST_UNITS_FOR_FOLDS:
            return self.changed(test_folds=5)
        return self.changed(test_share=0) if is_split_open else self

    @property
    def leaves_learners_open(self) -> bool:
        """Whether the user has named no learner, and no setting that only the network has."""
        given = self._for_the_top().given if self.dataset.schema.has_several_inputs else self.given
        if given.learner or given.outputs or self._has_formula:
            return False
        named = {name for name in given.model_fields_set if getattr(given, name) is not None}
        if given.option and not registry.options_left_by(self.default.learners, given.option):
            named.discard("option")
        if self.dataset.schema.encoded_columns:
            named.discard("precision")  # A frozen encoder has one too.
        wants_gpu = given.accelerator in ("cuda", "mps") and not self.dataset.schema.encoded_columns
        is_augmented = given.augment in RANDOM_AUGMENTATIONS
        return not (named & set(_NETWORK_SETTINGS) or is_augmented or wants_gpu)

    def with_learners_named_as_method(self) -> "Request":
        """Results have names such as `ridge+forest:trees=50`, so `method` may be one of those."""
        name = self.given.method or ""
        if (named := learners_in(name)) and not self.given.learner:
            option = self.given.option | options_in(name)
            return self.changed(learner=named, method=None, option=option)
        return self

    def as_begun(self, begun: dict[str, Any]) -> "Request":
        """The request with the choices of resumed work, which an old release may have made."""
        request = self
        if begun and self.leaves_learners_open:
            request = request.changed(learner=tuple(begun.get("learner") or [NETWORK]))
        if begun.get("accelerator") in ("cuda", "mps"):
            # On a GPU, 1.0 trained small tables there too, and fine-tuned an image's encoder.
            if self.given.accelerator == "auto" and not self.dataset.schema.encoded_columns:
                request = request.changed(accelerator=begun["accelerator"])
            if begun.get("tune") == "full":
                request = request.filled(
                    **{key: begun[key] for key in ("tune", "batch_size", "epochs")}
                )
        if (
            begun and self.dataset.images and not begun.get("skip_padding")
        ):  # Up to 1.1, every patch was read.
            request = request.filled(skip_padding=False)
        if begun and self.dataset.images:  # Up to 1.2, every layer was kept.
            request = request.filled(layers=begun.get("layers") or 0)
        if begun.get("effort") == self.given.effort == "best":  # Up to 1.2, it enlarged any image.
            request = request.filled(image_size=begun.get("image_size"))
        if begun.get("encoder") not in (None, TFIDF):  # Another processor may have begun it.
            request = request.filled(precision=begun.get("precision") or "32")
        if request.given.learner:
            request = request.filled(folds=begun.get("folds"))
        if begun.get("max_tokens") and self.dataset.schema.sole_text:
            # Up to 1.1, texts were cut short, and the default encoder was always an English one.
            request = request.filled(max_tokens=begun["max_tokens"])
            if request.given.learner or not request.leaves_learners_open:
                request = request.filled(encoder=begun.get("encoder"))
        if self.given.refer is not None and begun.get("sensitivity") == USUAL_PROMISE:
            request = request.filled(sensitivity=USUAL_PROMISE)  # Up to 1.2, it was filled in.
        if begun.get("optimize") == self.given.optimize and not self.given.costs:
            request = request.filled(rule=begun.get("rule"))
        return request

    def plan(self) -> Plan:
        """Make every open choice. What cannot work is refused."""
        if self.given.outputs:
            return Plan.of(self.dataset.schema, self._with_outputs()._resolved())
        if OUTPUTS in (self.given.learner or ()):
            raise RungError(f"The learner {OUTPUTS} needs --probabilities or --score.")
        if self._has_formula:
            return Plan.of(self.dataset.schema, self._with_formula()._resolved())
        if self.dataset.schema.has_several_inputs:
            return self._stacked_plan()
        for name in self.given.learner or ():
            if registry.lookup(name).needs_base_models:
                raise RungError(f"The learner {name} joins several inputs. Name those with --use.")
        return Plan.of(self.dataset.schema, self._resolved())

    def unused_flags(self, plan: Plan) -> list[str]:
        """The flags that the user gave, and that nothing in the plan reads."""
        given, defaults = self.given, FitSettings()
        # Without the network, the encoder is frozen whatever was asked.
        overruled = {
            name
            for name in ("tune", "augment")
            if getattr(given, name) != getattr(plan.settings, name)
        }
        if given.image_size and given.effort == "quick" and plan.settings.learner:
            overruled.add("effort")  # All that it would do is choose the size.
        used = plan.used_settings() - overruled
        if self._effort_chooses(plan):
            used.add("effort")
        return [
            flag(name)
            for name in _MAY_GO_UNUSED
            if name not in used and getattr(given, name) != getattr(defaults, name)
        ]

    def _effort_chooses(self, plan: Plan) -> bool:
        """Whether --effort has picked the learners, the size of trees, or a text's encoder."""
        given, schema = self.given, self.dataset.schema
        usual = default_learners(self.dataset, "normal", self._is_monotone).learners
        if usual != self.default.learners == tuple(plan.learners):
            return True
        if given.effort == "quick" and CORN_TREES in plan.learners:
            return True
        if given.encoder or not any(each.kind == "text" for each in schema.inputs):
            return False
        return given.effort == "best" or plan.settings.encoder == TFIDF or bool(plan.base_models)

    def _stacked_plan(self) -> Plan:
        given = self.given
        if given.tune not in (None, "frozen"):
            raise RungError(
                f"--tune {given.tune} is for a single text or image. With several inputs, encoders "
                "stay frozen, so that each row can be scored by folds that did not see it."
            )
        of_all = (*_OF_BASE_MODELS, "accelerator", "precision", "seed")
        shared = {name: getattr(given, name) for name in of_all}
        base_models = []
        for column, encoder in base_encoders(self.dataset, given.encoder, given.effort):
            alone = self.dataset.column_alone(column)
            learners: tuple[str, ...] = ("ridge",) if encoder == TFIDF else (WORDS, "ridge")
            if alone.schema.sole_image:
                learners = ON_FROZEN_IMAGES
            own = FitSettings().changed(**shared | {"encoder": encoder, "learner": learners})
            base_models.append(Request(alone, own, self.is_remote).plan())
        top = self._for_the_top()
        if self.leaves_learners_open:
            top = top.changed(learner=self.default.learners)
        # The stored form is the top model's settings, with what was asked of the base models.
        asked_of_bases = {name: getattr(given, name) for name in _OF_BASE_MODELS}
        asked_of_bases["skip_padding"] = (
            any(each.settings.skip_padding for each in base_models) or None
        )
        asked_of_bases["layers"] = max(each.settings.layers or 0 for each in base_models) or None
        settings = top._resolved().changed(**asked_of_bases)
        if not settings.method:  # With no network on top, the device is the base models' too.
            settings = settings.changed(accelerator=given.accelerator)
        return Plan.of(self.dataset.schema, settings, tuple(base_models))

    def _for_the_top(self) -> "Request":
        """The request for the model on top: the table alone, without the base models' settings."""
        given = self.given
        own = {name: getattr(given, name) for name in given.model_fields_set - {*_OF_BASE_MODELS}}
        own["effort"] = given.effort
        if given.encoder in TABLE_ENCODERS:
            own["encoder"] = given.encoder
        return Request(self.dataset.table_alone(), FitSettings().changed(**own), self.is_remote)

    def _learners(self) -> tuple[str, ...]:
        given = self.given
        if self.leaves_learners_open:
            return self.default.learners
        names = given.learner or (("ridge",) if given.encoder == TFIDF else (NETWORK,))
        monotone = tuple(name for name in names if registry.lookup(name).keeps_directions)
        if repeated := [name for name in names if names.count(name) > 1]:
            raise RungError(f"--learner lists {repeated[0]} twice. Name each once.")
        is_text = bool(self.dataset.schema.sole_text)
        if given.encoder == TFIDF and not (is_text and names in (("ridge",), (WORDS,))):
            raise RungError(f"--encoder {TFIDF} is for text, with --learner ridge or words alone.")
        if registry.reads_tokens(names) and not is_text:
            raise RungError(
                "The learner words is for texts alone, so leave it out of --learner. A column of "
                "texts beside other inputs gets it anyway."
            )
        if TUNED in names and not self.dataset.schema.sole_image:
            raise RungError("The learner tuned is for images alone, so leave it out of --learner.")
        if TUNED in names and PATCHES not in names:
            raise RungError(
                "The learner tuned needs patches beside it, for the heat maps. Pass --learner "
                "patches,tuned."
            )
        if registry.reads_patches(names) and not self.dataset.schema.sole_image:
            raise RungError(
                "The learner patches is for images alone, so leave it out of --learner. A column "
                "of images beside other inputs gets it anyway."
            )
        if not self._is_monotone or monotone == names:
            return names
        others = listing(name for name in names if name not in monotone)
        fault = f"{others} cannot promise --increasing or --decreasing."
        if not monotone:
            raise RungError(
                f"The learner {fault} Pass --learner {','.join(self.default.learners)}."
            )
        say(f"Left out of the blend: {fault}")
        return monotone

    def _resolved(self) -> FitSettings:
        """The settings with every choice made, for a single kind of input."""
        dataset, names = self.dataset, self._learners()
        # Once resolved, no learner means the network alone, as it did in format 1.
        settings = self._decisions(names).changed(learner=None if names == (NETWORK,) else names)
        if names == (WORDS,) and settings.effort == "quick":
            settings = settings.filled(encoder=TFIDF)
        left = self._options_for_the_method(names)
        options = EncoderOptions(*(getattr(settings, name) for name in EncoderOptions._fields))
        has_patches = registry.reads_patches(names)
        if has_patches:
            settings = settings.changed(method=self._method_of_patches(names))
        kind, has_parts = dataset.schema.kind, registry.reads_parts(names)
        if featuriser_for(kind, options, NETWORK in names, has_parts).uses_torch:
            from rung.planning.recipe import neural_choices

            settings = neural_choices(dataset, settings, left, self.is_remote)
        else:
            settings = settings.changed(accelerator="cpu")
        if settings.encoder == TFIDF:
            settings = settings.filled(max_tokens=MOST_TOKENS)
        # These are stored as None, as older releases have them, so that their keys stay the same.
        settings = settings.changed(
            skip_padding=settings.skip_padding or None, layers=settings.layers or None
        )
        return settings.filled(folds=self._folds(names))

    def _folds(self, names: tuple[str, ...]) -> int:
        if self.given.valid_share:
            return 1
        if self.given.formula and self.given.test_folds and self.given.refer is None:
            return 1  # It has nothing to tune, and the test folds score every row.
        if self.default.folds and set(names) - {"pool"} == set(self.default.learners):
            return self.default.folds
        return 5 if self.dataset.training_rows < SMALL_TABLE else 1

    def _method_of_patches(self, names: tuple[str, ...]) -> str | None:
        """A study names it as an option. Beside the network, it shares that one's default."""
        as_option, as_flag = self.given.option.get("method"), self.given.method
        if as_option and as_flag and as_option != as_flag:
            raise RungError(
                f"--method {as_flag} contradicts --option method={as_option}. Give only one."
            )
        return as_option or as_flag or (None if NETWORK in names else DEFAULT_METHOD)

    def _decisions(self, names: tuple[str, ...]) -> FitSettings:
        """The given settings, with the rule, the promises and the calibration settled."""
        given, scale = self.given.with_implied(), self.dataset.scale
        if given.refer is not None:
            is_low = scale.referred(given.refer).is_low
            given = given.filled(pool="lowest" if is_low and given.per else None)
        elif given.prevalence:
            raise RungError("--prevalence is about the cases of --refer. Give that too.")
        settings = given.filled(rule=given.rule_or(rules.RULE_FOR_METRIC[given.optimize]))
        is_plain_regression = names == ("linear",) and not self.dataset.schema.encoded_columns
        if is_plain_regression and "calibrate" not in given.model_fields_set:
            settings = settings.changed(calibrate=False)  # So that its estimates are what predicts.
        if len(names) > 1 and self._is_monotone and not settings.calibrate:
            raise RungError(
                "A blend is monotone only with its calibration. Leave out --no-calibrate."
            )
        if settings.costs or settings.rule == "cost":
            costs = rules.checked_costs(settings.costs, len(scale))
            if self._is_monotone:
                rules.require_ordered(costs)
        return settings

    def _options_for_the_method(self, names: tuple[str, ...]) -> dict[str, Any]:
        """The options that no learner but the network can mean."""
        left = registry.options_left_by(names, self.given.option)
        if self.given.formula is not None:
            left = {name: each for name, each in left.items() if name not in OWN_OPTIONS}
        if left and NETWORK not in names and not registry.reads_patches(names):
            option, known = next(iter(left)), registry.option_names(names)
            raise RungError(f"No option {option!r} for {listing(names)}. {choices(option, known)}")
        owned = {name: left.keys() & registry.option_names([name]) for name in registry.LEARNERS}
        owner = max(owned, key=lambda name: len(owned[name]))
        if owned[owner] and not (self.given.method or self.given.learner):
            wanted = f"{PATCHES},{TUNED}" if owner == TUNED else owner
            raise RungError(
                f"{listing(map(repr, left))} is for the learner {owner}, which this model "
                f"lacks. Pass --learner {wanted}, or name the network's --method."
            )
        if left and registry.reads_patches(names):
            registry.require_known_options(left, names, self._method_of_patches(names))
        elif left and not (self.given.method or self.given.learner):
            registry.require_known_options(left, self.default.learners, None)
        return left
