"""Released names, signatures and flags. Lines may be added to surface.txt, but never changed."""

import inspect
from pathlib import Path

import rung
from rung.cli.commands import app
from rung.compat import coral, torchmetrics, transformers
from rung.methods._method import default_options

PINNED = Path(__file__).with_name("surface.txt")


def parameters(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = (
            place
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
            else each.kind.name.lower()
        )
        yield f"{name} {where}: {each.name}" + (
            "" if each.default is each.empty else f"={each.default!r}"
        )


def surface():
    for module in (
        rung,
        rung.methods,
        rung.methods.functional,
        rung.metrics,
        rung.report,
        rung.report.figures,
        coral,
        torchmetrics,
        transformers,
    ):
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            is_built = callable(thing) and thing not in (
                rung.Model,
                rung.RungError,
                rung.RungWarning,
            )
            yield from parameters(full, thing) if is_built else [full]
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                if not member.startswith(("_", "set_")):
                    yield from (
                        parameters(f"{full}.{member}", value)
                        if inspect.isfunction(value)
                        else [f"{full}.{member}"]
                    )
    for method in rung.methods.names():
        yield f"method {method}"
        yield from (
            f"method {method} {key}={value!r}" for key, value in default_options(method).items()
        )
    for command in (name for name in app if not name.startswith("-")):
        for argument in app[command].assemble_argument_collection():
            flags = (
                argument.names if argument.name.startswith("-") else [f"argument {argument.index}"]
            )
            yield from (f"rung {command} {flag}" for flag in flags)


def test_the_surface_is_as_released():
    now, pinned = set(surface()), set(PINNED.read_text().splitlines())
    # A parameter may gain a default, since every call that worked still does.
    assert pinned - now - {line.split("=")[0] for line in now} == set(), "a release promised these"
    assert now - pinned == set(), "add these to surface.txt if they are to be public for good"
