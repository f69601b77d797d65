"""Rung deletes only what it wrote, and only once the replacement is whole."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, disk_full, expects, files_in, plant, quick_fit, table

import rung
from rung._disk.cache import CacheUser, cache_bytes

pytestmark = pytest.mark.usefixtures("no_report")
USERS = [
    "tables/paper.tex",
    "tables/my-results.csv",
    "model/NOTES.md",
    "models/mine.txt",
    "runs/second/run.json",
    "trials/notes.json",
    "logs/mine.log",
    ".work/thesis.txt",
    ".mine.part",
]


def study(**settings):
    chosen = {**QUICK, "methods": "ce,corn", "seeds": 1, "workers": 1, **settings}
    return rung.compare(table(), "grade", **chosen)


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
@pytest.mark.parametrize(
    "lookalike", [".work/notes.txt", ".work/identity.json", "run.json", "study.json", ".lock"]
)
@pytest.mark.parametrize("command", [quick_fit, study])
def test_a_folder_that_only_looks_like_rungs_is_left_alone(command, lookalike, flag, tmp_path):
    mine = plant(tmp_path, [lookalike, "models/a.bin", "tables/data.csv"], '{"format_version": 1}')
    with pytest.raises(rung.RungError, match="is not Rung's"):
        command(out=tmp_path, **{flag: True})
    assert files_in(tmp_path) == mine


@pytest.mark.parametrize("second", [quick_fit, study])
@pytest.mark.parametrize("first", [quick_fit, study])
def test_overwriting_replaces_rungs_files_and_keeps_all_others(first, second, tmp_path):
    first(out=tmp_path / "out")
    mine = plant(tmp_path / "out", USERS)
    second(out=tmp_path / "out", overwrite=True, epochs=2)
    second(out=tmp_path / "clean", epochs=2)
    now = files_in(tmp_path / "out")
    assert mine.items() <= now.items()
    assert now.keys() - mine.keys() == files_in(tmp_path / "clean").keys()
    assert rung.load(tmp_path / "out").settings["epochs"] == 2


def test_a_users_file_under_a_name_that_rung_needs_is_refused_before_training(tmp_path):
    quick_fit(out=tmp_path)
    plant(tmp_path, ["tables/results.tex"])
    before = files_in(tmp_path)
    with pytest.raises(rung.RungError, match=r"results\.tex, but did not write"):
        study(out=tmp_path, overwrite=True)
    assert files_in(tmp_path) == before


def test_nothing_is_replaced_through_a_link(tmp_path):
    quick_fit(out=tmp_path / "a")
    (tmp_path / "a/model").rename(tmp_path / "kept")
    (tmp_path / "a/model").symlink_to(tmp_path / "kept")
    before = files_in(tmp_path / "kept")
    with pytest.raises(rung.RungError, match="did not write"):
        quick_fit(out=tmp_path / "a", overwrite=True, epochs=1)
    assert files_in(tmp_path / "kept") == before


@pytest.mark.parametrize("command", [quick_fit, study])
def test_a_failed_overwrite_changes_nothing(command, tmp_path):
    command(out=tmp_path)
    before = files_in(tmp_path)
    with pytest.raises(rung.RungError, match="Lower --lr"):
        command(out=tmp_path, overwrite=True, lr=1e30)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("command", [quick_fit, study])
def test_an_overwrite_on_a_full_disk_keeps_the_old_result_and_resumes(
    command, tmp_path, monkeypatch
):
    command(out=tmp_path)
    before = files_in(tmp_path)
    with disk_full(monkeypatch), pytest.raises(rung.RungError, match="Free some space"):
        command(out=tmp_path, overwrite=True, epochs=2)
    assert before.items() <= files_in(tmp_path).items()
    command(out=tmp_path, resume=True, epochs=2)
    assert rung.load(tmp_path).settings["epochs"] == 2
    assert not (tmp_path / ".work").exists()


def moments(folder, work, monkeypatch):
    """Copies of the folder as a kill would leave it, before each rename and deletion."""
    copies, numbers = [], count()

    def watching(operation):
        def watched(*arguments, **keywords):
            copy = folder.with_name(f"moment-{next(numbers)}")
            copies.append(shutil.copytree(folder, copy))
            return operation(*arguments, **keywords)

        return watched

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, watching(getattr(os, name)))
        work()
    return copies


@pytest.mark.parametrize(
    "command", [quick_fit, pytest.param(study, marks=pytest.mark.slow), "save"]
)
def test_a_kill_at_any_point_of_an_overwrite_leaves_one_whole_result(
    command, tmp_path, monkeypatch
):
    if command == "save":

        def command(out, overwrite=False, **settings):
            quick_fit(**settings).save(out, overwrite=overwrite)

    def visible(folder):
        return {name: each for name, each in files_in(folder).items() if not name.startswith(".")}

    folder = tmp_path / "out"
    command(out=folder)
    plant(folder, ["NOTES.md"])
    old = visible(folder)
    copies = moments(folder, lambda: command(out=folder, overwrite=True, epochs=2), monkeypatch)
    results, epochs = {4: old, 2: visible(folder)}, []
    for copy in copies:
        epochs.append(rung.load(copy).settings["epochs"])
        assert visible(copy) == results[epochs[-1]]
    assert epochs == sorted(epochs, reverse=True)
    assert set(epochs) == {2, 4}


def test_ctrl_c_while_files_move_still_completes_the_new_result(tmp_path, monkeypatch):
    quick_fit(out=tmp_path)
    move, interrupts = os.replace, iter([True])

    def interrupted(source, target):
        if Path(target) == tmp_path / "history.csv" and next(interrupts, False):
            raise KeyboardInterrupt
        move(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        quick_fit(out=tmp_path, overwrite=True, epochs=2)
    assert len(json.loads((tmp_path / "run.json").read_text())["history"]) == 2


def test_saving_never_replaces_another_programs_model(tmp_path):
    mine = plant(tmp_path, ["model.json"], '{"format": "layers-model"}')
    with pytest.raises(rung.RungError, match="already exists"):
        quick_fit().save(tmp_path, overwrite=True)
    assert files_in(tmp_path) == mine


@expects("is undefined")
def test_clearing_the_cache_spares_the_users_files(cli, photos, vit, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    mine = plant(tmp_path, ["images/eye.png", "images/whole-48/mine.npy", "features/a/b.npz"])
    for tune in ("frozen", "full"):
        rung.fit(photos, encoder=vit, tune=tune, epochs=1, quiet=True)
    assert len(files_in(tmp_path)) > 36
    assert cli("cache", "--clear", "--json").json["bytes"] == 0
    assert files_in(tmp_path) == mine


@expects("is undefined", "should get a person's review")
def test_the_cache_keeps_to_its_limit_and_drops_the_oldest(cli, photos, vit, tmp_path, monkeypatch):
    def fit(size):
        model = rung.fit(photos, encoder=vit, tune="full", image_size=size, epochs=2, quiet=True)
        return model.predict_proba(photos)

    unlimited = fit(48)
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    monkeypatch.setenv("RUNG_CACHE_GB", "0.0001")
    np.testing.assert_array_equal(fit(48), unlimited)
    assert 80_000 < cli("cache", "--json").json["bytes"] <= 100_000
    fit(32)
    assert 80_000 < cli("cache", "--json").json["bytes"] <= 100_000
    assert len(list(tmp_path.glob("images/whole-32*/*"))) > 25


def test_threads_that_fill_the_cache_together_keep_to_its_limit(tmp_path, monkeypatch):
    write = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda *given: (time.sleep(0.02), write(*given)))
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path))
    monkeypatch.setenv("RUNG_CACHE_GB", "0.0001")
    user, paths = CacheUser(), [tmp_path / f"images/whole-32/{row:064}.npz" for row in range(8)]
    with ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(lambda path: user.store(path, a=np.zeros(30_000, np.uint8)), paths))
    assert (sum(stored), cache_bytes() // 1000) == (3, 90)
