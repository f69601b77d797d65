import gc
import json
import os
from types import SimpleNamespace

from support import expects

# Tests run side by side, and their networks are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
# So that results are the same on any processor. The tests of bfloat16 switch it on by themselves.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A crash in the report or the diagnostics would otherwise be a warning, without its traceback.
os.environ["RUNG_DEBUG"] = "1"
# Or each of the many processes that tests start would compile Rung again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import pytest
from support import class_folders, table, tiny_bert, tiny_vit

import rung
from rung.cli import main


def pytest_collection_finish():
    """The libraries' lasting objects need not be searched for garbage again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["RUNG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _pictures_only_where_asked(request, monkeypatch):
    """Drawing takes longer than a tiny fit, so a report has only its text and tables."""
    if not request.node.get_closest_marker("pictures"):
        monkeypatch.setattr("rung.report._page._pictures", lambda entries: [])


@pytest.fixture
def no_report(monkeypatch):
    """For tests of other things, since drawing takes longer than a tiny fit."""
    monkeypatch.setattr("rung.report.write", lambda folder: None)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        code = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=code,
            out=out,
            err=err,
            json=json.loads(out) if "--json" in arguments and out else None,
        )

    return run


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    return tiny_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def table_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
@expects("Intervals rest on too few")
def table_run(tmp_path_factory, table_csv):
    folder = tmp_path_factory.mktemp("runs") / "table"
    rung.fit(table_csv, "grade", out=folder, folds=2, epochs=15, coverage=0.8, quiet=True)
    return folder


@pytest.fixture(scope="session")
def image_run(tmp_path_factory, photos, vit):
    folder = tmp_path_factory.mktemp("runs") / "images"
    rung.fit(photos, out=folder, encoder=vit, lr=0.01, quiet=True)
    return folder
