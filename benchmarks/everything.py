"""Every command for tables, through the command line, Python and HTTP, on small and large inputs.

    python benchmarks/everything.py [--shapes small,rows] [JOB ...]

The tables are made up. Each large one has ten times the rows, the columns, the levels or the
targets of the small one. The last table ranks the results by their distance from the work needed:

- On the small table, that is a peer's time, where there is one.
- On a large one, it is ten times the job's own time on the small one, or the peer's time if less.
- On the command line, starting Python with pandas is added to it.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path
from subprocess import run

import numpy as np
import pandas as pd
import serving
from common import command, race, remembered, show

import rung

SMALL = {"rows": 2000, "columns": 12, "levels": 5, "targets": 1}
SHAPES = {"small": SMALL} | {name: SMALL | {name: 10 * size} for name, size in SMALL.items()}
EXPLAINED = 100


def table(rows, columns, levels, targets, seed):
    generator, rules = np.random.default_rng(seed), np.random.default_rng(99)
    numbers = generator.normal(size=(rows, columns - 2))
    frame = pd.DataFrame(numbers.round(3)).add_prefix("x")
    frame["colour"] = generator.choice(["red", "green", "blue"], rows)
    frame["shop"] = np.char.add("s", generator.integers(80, size=rows).astype(str))
    frame["site"] = np.char.add("site ", generator.integers(rows // 10, size=rows).astype(str))
    for target in range(targets):
        score = np.tanh(numbers @ rules.normal(size=(columns - 2, 3)) / columns**0.5).sum(1)
        score += 0.3 * (frame["colour"] == "red") + generator.normal(0, 0.4, rows)
        frame[f"y{target}"] = pd.qcut(score, levels, labels=False)
    return frame


class Case:
    """One shape's files, and a model of them."""

    def __init__(self, shape, folder):
        self.folder = Path(folder)
        self.train, self.new, self.few, self.graded = (
            self.folder / f"{name}.csv" for name in ("train", "new", "few", "graded")
        )
        table(**shape, seed=0).drop(columns="site").to_csv(self.train, index=False)
        self.frame = table(**shape, seed=1)
        self.frame.to_csv(self.new, index=False)
        self.frame[:EXPLAINED].to_csv(self.few, index=False)
        names = [f"y{each}" for each in range(shape["targets"])]
        self.labels = {"targets": ",".join(names)} if names[1:] else {"target": "y0"}
        self.first = {"target": "y0"} | ({"drop": names[1:]} if names[1:] else {})
        self.inputs = [name for name in self.frame if name not in (*names, "site")]
        noise = np.random.default_rng(0).integers(-1, 2, (3, len(self.frame)))
        guesses = (self.frame["y0"].to_numpy() + noise).clip(0, shape["levels"] - 1)
        self.frame.assign(a=guesses[0], b=guesses[1], c=guesses[2]).to_csv(self.graded, index=False)

    def out(self, name=""):
        return Path(tempfile.mkdtemp(dir=self.folder), f"out{name}")

    @cached_property
    def run(self):
        rung.fit(self.train, **self.labels, out=self.folder / "run", quiet=True)
        return self.folder / "run"

    @cached_property
    def model(self):
        return rung.load(self.run)

    def numbers(self, path):
        frame = pd.read_csv(path)
        return pd.get_dummies(frame[self.inputs]).to_numpy(float), frame["y0"]

    def boosted(self):
        """The peer: LightGBM's classifier, on one thread, with a hundred trees for each level."""
        from lightgbm import LGBMClassifier

        matrix, labels = self.numbers(self.train)
        count = len(self.labels.get("targets", "").split(","))
        return [LGBMClassifier(verbosity=-1, n_jobs=1).fit(matrix, labels) for _ in range(count)]

    @cached_property
    def peers(self):
        return self.boosted()

    def by_peers(self, path, **keywords):
        matrix = self.numbers(self.new)[0][: len(pd.read_csv(path))]
        return [each.predict_proba(matrix, **keywords) for each in self.peers]


def jobs(case):
    """By name: the command, its paths, its flags, and the same in Python."""
    model, train, new, first = case.model, case.train, case.new, case.first
    formula = "y0 ~ " + " + ".join(name for name in case.inputs if name != "shop")

    def fit(**flags):
        return "fit", [train], flags | {"out": case.out}, partial(rung.fit, train, quiet=True)

    def of_model(name, data, method, **flags):
        return name, [case.run, data], flags, partial(method, data)

    return {
        "inspect": ("inspect", [train], first, partial(rung.inspect, train)),
        "fit": fit(**case.labels),
        "fit quick": fit(**case.labels, effort="quick"),
        "fit formula": fit(formula=formula),
        "predict": of_model("predict", new, model.write_predictions, out=partial(case.out, ".csv")),
        "explain": of_model(
            "predict",
            case.few,
            model.write_predictions,
            out=partial(case.out, ".csv"),
            explain=True,
        ),
        "evaluate": of_model("evaluate", new, model.evaluate),
        "against": of_model("evaluate", new, model.evaluate, against=case.run, group="site"),
        "drift": of_model("drift", new, model.drift),
        "calibrate": of_model(
            "calibrate", new, lambda data, out: model.calibrated(data).save(out), out=case.out
        ),
        "score": (
            "score",
            [case.graded],
            {"truth": "y0", "predicted": "a"},
            partial(rung.score, case.graded),
        ),
        "raters": ("raters", [case.graded], {"raters": "a,b,c"}, partial(rung.raters, case.graded)),
        "compare": (
            "compare",
            [train],
            first | {"methods": "linear,ridge", "seeds": 1, "out": case.out},
            partial(rung.compare, train, quiet=True),
        ),
        "report": (
            "report",
            [case.run],
            {"out": partial(case.out, ".html")},
            partial(rung.report.write, case.run),
        ),
        "export": (
            "export",
            [case.run],
            {"out": partial(case.out, ".onnx")},
            lambda out: model.export(out),
        ),
    }


PEERS = {
    "fit": Case.boosted,
    "fit quick": Case.boosted,
    "predict": lambda case: case.by_peers(case.new),
    "explain": lambda case: case.by_peers(case.few, pred_contrib=True),
}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def filled(flags):
    return {name: value() if callable(value) else value for name, value in flags.items()}


def arguments(flags):
    for name, value in filled(flags).items():
        for each in value if isinstance(value, list) else [value]:
            yield f"--{name}" if each is True else f"--{name}={each}"


def over_http(case):
    rows = json.loads(case.frame[case.inputs].to_json(orient="records"))
    requests = {"one row": ("", rows[:1]), "predict": ("", rows[:10_000])}
    requests["explain"] = "?explain=true", rows[:EXPLAINED]
    with serving.served(case.run) as port:
        ask = serving.client(port)
        for name, (query, own) in requests.items():
            call = partial(ask, f"/predict{query}", {"rows": own})
            status, answer = call()
            assert status == 200, answer
            yield name, race([call], rounds=99)[0] if len(own) == 1 else seconds(call)


def measured(shape, names):
    """By job and interface, the seconds."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        case = Case(SHAPES[shape], folder)
        case.by_peers(case.few)
        for name, (verb, paths, flags, function) in jobs(case).items():
            if names and name not in names:
                continue
            if shape == "small":
                function(**filled(flags))  # Its imports.
            found[name, "Python"] = seconds(partial(function, **filled(flags)))
            result = command(verb, *paths, *arguments(flags))
            found[name, "command"] = result["seconds"]
            if name in PEERS:
                found[name, "peer"] = seconds(partial(PEERS[name], case))
            line = (
                f"{found[name, 'Python']:.2f} {result['seconds']:.2f} {result['megabytes']:.0f} MB"
            )
            print(shape, name, line, file=sys.stderr)
        if not names or "http" in names:
            found |= {(name, "HTTP"): each for name, each in over_http(case)}
    return found


def listed(shape, names):
    return [[*key, own] for key, own in measured(shape, names).items()]


def ranked(times):
    start = seconds(lambda: run([sys.executable, "-c", "import pandas"], check=True))
    with serving.server("-c", serving.EMPTY) as port:
        (empty,) = race([partial(serving.client(port), "/predict", {"rows": []})], rounds=99)
    rows = []
    for shape, found in times.items():
        for (job, interface), own in found.items():
            needed = [empty] if job == "one row" else []
            needed += [found[job, "peer"]] if (job, "peer") in found else []
            if shape != "small" and (job, "Python") in times["small"]:
                needed.append(10 * times["small"][job, "Python"])
            if needed and interface != "peer":
                least = min(needed) + start * (interface == "command")
                rows.append([job, interface, shape, own, least, round(own / least, 1)])
    return sorted(rows, key=lambda row: -row[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--shapes", default=",".join(SHAPES))
    asked = parser.parse_args()
    shapes = dict.fromkeys(["small", *asked.shapes.split(",")])
    times = {}
    for shape in shapes:
        lines = remembered(
            f"everything/{' '.join([shape, *asked.jobs])}", listed, shape, asked.jobs
        )
        times[shape] = {(job, interface): own for job, interface, own in lines}
    keys = sorted(times["small"], key=lambda each: each[1])
    show(["Seconds", "", *times], [[*key, *(own[key] for own in times.values())] for key in keys])
    show(["Job", "Interface", "Table", "Seconds", "Needed", "Distance"], ranked(times)[:25])
