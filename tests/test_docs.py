"""Every code block in the docs runs, page by page, on small stand-ins for the files it names."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from typing import is_typeddict

import pandas as pd
import pytest
from support import ROOT, WORDS, expects, fundus, reviews, save, table

import rung
from rung._core import results
from rung.cli import main
from rung.cli.commands import app
from rung.encoders.table_backbone import TableBackbone
from rung.learners.linear import Linear
from rung.learners.registry import LEARNERS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_REAL_OUTPUT = (
    "survey",
    "retinopathy",
    "essays",
    "linear",
    "own-model",
    "existing-model",
    "raters",
    "targets",
)
BLOCK = re.compile(r"(<!-- needs .*? -->\n)?```(python|sh|toml)\n(.*?)```", re.DOTALL)


@pytest.fixture
def stand_ins(tmp_path, monkeypatch, photos, vit, bert):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rung.encoders.image_backbone.DEFAULT_ENCODER", vit)
    monkeypatch.setattr("rung.encoders.text_backbone.DEFAULT_ENCODER", bert)
    monkeypatch.setattr("rung.methods._method._registry", dict(rung.methods._method._registry))
    monkeypatch.setitem(LEARNERS, "nearest-mean", Linear)  # So that it is removed afterwards.
    del LEARNERS["nearest-mean"]
    # What a network learns has its own tests, so one epoch will do.
    usual = TableBackbone.training_defaults
    monkeypatch.setattr(
        TableBackbone, "training_defaults", lambda *given: usual(*given[-2:]) | {"epochs": 1}
    )
    # Worker processes have their own tests, and would double the time.
    monkeypatch.setattr("rung.study.workers.cores", lambda: 1)
    table(70).rename(columns={"grade": "rating"}).to_csv("survey.csv", index=False)
    table(5, seed=1).drop(columns="grade").to_csv("new.csv", index=False)
    table(30, seed=2).rename(columns={"grade": "rating"}).to_csv("next-year.csv", index=False)
    reviews(60).to_csv("reviews.csv", index=False)
    pd.DataFrame({"truth": WORDS * 2, "prediction": sorted(WORDS * 2)}).to_csv(
        "scored.csv", index=False
    )
    paths = sorted(shutil.copytree(photos, Path("photos")).rglob("*.png"))
    pd.DataFrame(
        {"file": [each.name for each in paths], "grade": [each.parent.name for each in paths]}
    ).to_csv("labels.csv", index=False)
    save(fundus(), Path("new-photos/a.jpg"))
    for letter, part in (("a", "Training"), ("b", "Testing")):
        for row in range(20):
            save(
                fundus(100 * len(part) + row, (50, 36), 16),
                Path(f"idrid/1. Original Images/{letter}. {part} Set/{row}.jpg"),
            )
        Path("idrid/labels").mkdir(exist_ok=True)
        Path(f"idrid/labels/IDRiD {part} Labels.csv").write_text(
            "Image name,Retinopathy grade\n" + "".join(f"{row},{row % 5}\n" for row in range(20))
        )


@pytest.mark.parametrize(
    "page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=lambda page: page.stem
)
@expects("Too few held-out")
def test_snippets_run(page, stand_ins):
    names, text = {"__name__": "snippet"}, page.read_text()
    for needs, language, code in BLOCK.findall(text):
        # A page with output needs its real data, on which benchmarks/manual.py runs it.
        cannot_run = needs or (page.stem in WITH_REAL_OUTPUT)
        if language == "toml":
            Path(code.split()[1]).write_text(code)
        elif language == "python":
            compiled = compile(code, page.name, "exec")
            if not cannot_run:
                exec(compiled, names)
        else:
            for line in re.findall(r"^rung (.*)", code, re.MULTILINE):
                arguments = shlex.split(line, comments=True)
                assert app.parse_args(arguments) if cannot_run else main(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


def test_every_flag_and_method_is_documented():
    flags = set(re.findall(r"--[a-z][a-z-]+", (ROOT / "tests/release/surface.txt").read_text()))
    reference = (ROOT / "docs/reference.md").read_text()
    assert {flag for flag in flags if flag not in reference} == set()
    assert all(
        f"| `{name}` |" in (ROOT / "docs/methods.md").read_text() for name in rung.methods.names()
    )


def test_every_key_of_a_result_is_documented():
    kinds = [each for each in vars(results).values() if is_typeddict(each)]
    page = (ROOT / "docs/results.md").read_text()
    keys = {key for kind in kinds for key in kind.__annotations__}
    assert {key for key in keys if not re.search(rf"`{key}[`[]", page)} == set()


def test_every_public_name_is_in_the_python_reference():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in rung.__all__ if f"::: rung.{name}" not in page] == ["__version__"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["plain_loop", "lightning_module"])
@expects("treespec")
def test_examples_learn(name):
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["mae"] < 0.25
