"""Jobs in pieces: workers, resuming and replacing."""

import json
import os
import pickle
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import expects, files_in, start_rung, wait_for

import rung
from rung._core import workers
from rung.batch import job


def read(folder, by="order_id"):
    return pd.read_parquet(folder).sort_values(by, ignore_index=True)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")}


@pytest.fixture
def graded(monkeypatch):
    """The pieces that this process grades. With `limit`, the job is stopped after so many."""

    class Pieces(list):
        limit = None

    def carry_out(task):
        if len(pieces) == pieces.limit:
            pieces.limit = None
            pieces.clear()
            raise KeyboardInterrupt
        pieces.append(task.piece.name)
        return original(task)

    pieces, original = Pieces(), job.carry_out
    monkeypatch.setattr(job, "carry_out", carry_out)
    return pieces


@pytest.mark.parametrize("name", ["graded", "graded.parquet", "graded-2024.01"])
def test_a_folder_of_parts_gives_one_like_it(model, new, parts, tmp_path, name):
    out = tmp_path / name
    assert model.write_predictions(parts, out, copy="all") == {"rows": 60, "failed": 0}
    names = {str(path.relative_to(out)) for path in stamps(out)}
    assert names == {
        f"shop={shop}/part-{number}.snappy.parquet"
        for shop in ("north", "south%20east")
        for number in (2, 10)
    }
    assert (out / "_SUCCESS").exists()
    found, new = read(out), new.sort_values("order_id", ignore_index=True)
    assert found["shop"].tolist() == new["shop"].tolist()
    np.testing.assert_allclose(found["expected"], model.predict_table(new)["expected"])


def test_workers_give_what_one_process_does(model, new, tmp_path):
    """Without an identifier, so that the rows must be numbered on."""
    folder = tmp_path / "parts"
    folder.mkdir()
    new = new.drop(columns="order_id")
    new[:7].to_csv(folder / "a.csv", index=False)
    new[7:30].to_parquet(folder / "b.parquet", index=False)
    new[30:].to_csv(folder / "c.csv.gz", index=False)
    model.write_predictions(folder, tmp_path / "two.csv", workers=2)
    with (tmp_path / "one.csv").open("w", newline="") as stream:
        model.write_predictions(folder, stream)
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
    assert pd.read_csv(tmp_path / "two.csv")["row"].tolist() == list(range(1, 61))


def test_a_cluster_reads_the_model_once_for_each_worker(model, parts, tmp_path):
    from distributed import Client, LocalCluster

    from rung.batch.tasks import _opened

    private = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    _opened.cache_clear()
    with (
        LocalCluster(n_workers=1, processes=False, **private) as cluster,
        Client(cluster) as client,
    ):
        model.write_predictions(parts, tmp_path / "cluster", scheduler=client)
    assert _opened.cache_info()[:2] == (3, 1)
    model.write_predictions(parts, tmp_path / "here")
    assert_frame_equal(read(tmp_path / "cluster"), read(tmp_path / "here"))


def test_an_exported_model_travels_with_its_rule(model, new, tmp_path):
    model.export(tmp_path / "model.onnx")
    ruled = rung.load(tmp_path / "model.onnx").with_rule(costs="0,1,1;9,0,1;99,9,0")
    assert (ruled.predict(new) != model.predict(new)).any()
    assert_frame_equal(
        pickle.loads(pickle.dumps(ruled)).predict_table(new), ruled.predict_table(new)
    )


@pytest.mark.parametrize("name", ["graded", "grades.csv"])
def test_resume_does_only_what_is_missing(cli, saved, parts, tmp_path, graded, name):
    out = tmp_path / name
    graded.limit = 3
    stopped = cli("predict", saved, parts, "--out", out)
    assert (stopped.code, stopped.err) == (130, "Stopped. It goes on with --resume.\n")
    assert not (out / "_SUCCESS").exists()
    assert not out.is_file()
    done = cli("predict", saved, parts, "--out", out, "--resume", "--json")
    assert (done.code, done.json["rows"], len(graded)) == (0, 60, 1)
    found = read(out) if out.is_dir() else pd.read_csv(out)
    assert sorted(found["order_id"]) == list(range(1000, 1060))
    assert set(tmp_path.iterdir()) == {parts, out}


@pytest.mark.parametrize("name", ["graded", "grades.csv"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--rule", "mode"], "another model"), (["--copy", "size"], "another --copy")],
)
def test_resume_refuses_another_job(cli, saved, parts, tmp_path, graded, name, flags, message):
    graded.limit = 1
    cli("predict", saved, parts, "--out", tmp_path / name)
    before = files_in(tmp_path)
    done = cli("predict", saved, parts, "--out", tmp_path / name, "--resume", *flags)
    assert done.code == 2
    assert message in done.err
    assert files_in(tmp_path) == before


def test_resume_refuses_other_weights(model, orders, parts, tmp_path):
    model.write_predictions(parts, tmp_path / "graded")
    other = rung.fit(orders(900, 5), "grade", learner="linear", quiet=True)
    with pytest.raises(rung.RungError, match="another model"):
        other.write_predictions(parts, tmp_path / "graded", resume=True)


@expects("no grade")
def test_the_next_night_adds_what_is_new_or_changed(model, new, parts, tmp_path, graded):
    out = tmp_path / "graded"
    north = new.drop(columns="shop")
    north[:5].assign(order_id=np.int32(range(5)), size=[np.inf, 1, 1, 1, 1]).to_parquet(
        parts / "shop=north/part-0.parquet"
    )
    model.write_predictions(parts, out, resume=True)
    graded.clear()
    north[:3].assign(order_id=np.int32([7, 8, 9])).to_parquet(parts / "shop=north/part-1.parquet")
    north[:10].assign(size=8.0).to_parquet(parts / "shop=north/part-2.snappy.parquet")
    (out / "shop=north/part-10.snappy.parquet").write_bytes(b"cut off")
    assert model.write_predictions(parts, out, resume=True) == {"rows": 68, "failed": 1}
    assert [Path(name).name.partition(".")[0] for name in graded] == ["part-1", "part-2", "part-10"]
    model.write_predictions(parts, tmp_path / "afresh")
    assert_frame_equal(read(out), read(tmp_path / "afresh"))


def test_numbers_of_rows_stay_apart_when_a_part_is_added(model, new, tmp_path):
    folder, out = tmp_path / "parts", tmp_path / "graded"
    folder.mkdir()
    for name in ("a", "c", "b"):
        new.drop(columns="order_id").to_parquet(folder / f"{name}.parquet")
        model.write_predictions(folder, out, resume=True)
    assert pd.read_parquet(out)["row"].tolist() == list(range(1, 181))


def test_a_partition_that_was_written_anew_is_not_graded_twice(model, new, parts, tmp_path):
    out = tmp_path / "graded"
    model.write_predictions(parts, out)
    north = parts / "shop=north"
    (north / "part-2.snappy.parquet").rename(north / "part-00000-5e1f.c000.parquet")
    shutil.copy(north / "part-10.snappy.parquet", north / "part-11.parquet")
    shutil.copy(north / "part-9.snappy.parquet", north / "part-10.snappy.parquet")  # It is empty.
    model.write_predictions(parts, out, resume=True)
    assert read(out)["order_id"].tolist() == list(range(1000, 1060))


@pytest.mark.parametrize("change", ["partition", "file", "other data"])
def test_predictions_outlast_an_input_that_is_gone(model, parts, tmp_path, change):
    out = tmp_path / "graded"
    north = parts / "shop=north"
    (north / "part-2.snappy.parquet").rename(north / "january.parquet")
    model.write_predictions(parts, out)
    before = stamps(out)
    if change == "partition":
        shutil.rmtree(parts / "shop=south%20east")
    elif change == "file":
        (north / "january.parquet").rename(north / "february.parquet")
    else:
        (north / "part-10.snappy.parquet").rename(north / "part-11.parquet")
        parts = parts.rename(tmp_path / "other")
    with pytest.raises(rung.RungError, match="whose input is gone"):
        model.write_predictions(parts, out, resume=True)
    assert stamps(out) == before
    assert not (out / "_SUCCESS").exists()
    rows = model.write_predictions(parts, out, overwrite=True)["rows"]
    assert len(read(out)) == read(out)["order_id"].nunique() == rows


def test_parts_of_different_types_are_named(model, new, parts, tmp_path):
    new.astype({"order_id": str}).drop(columns="shop").to_parquet(parts / "shop=north/x.parquet")
    with pytest.warns(rung.RungWarning, match="'order_id' is string in .*x.parquet and int32"):
        model.write_predictions(parts, tmp_path / "graded")
    with pytest.raises(rung.RungError, match="different types"):
        model.write_predictions(f"{parts}/*/*", tmp_path / "one.parquet")


def test_the_old_result_stays_until_the_new_one_is_whole(model, parts, tmp_path, graded):
    out = tmp_path / "graded"
    model.write_predictions(parts, out)
    (out / "_notes.txt").write_text("mine")
    with pytest.raises(rung.RungError, match="already holds predictions"):
        model.write_predictions(parts, out)
    before = stamps(out)
    graded.clear()
    graded.limit = 2
    with pytest.raises(KeyboardInterrupt):
        model.write_predictions(parts, out, overwrite=True, copy="size")
    assert stamps(out) == before
    assert (out / "_SUCCESS").exists()
    model.write_predictions(parts, out, resume=True, copy="size")
    assert len(graded) == 2
    assert read(out)["size"].notna().sum() == 60
    assert (out / "_notes.txt").read_text() == "mine"
    model.write_predictions(parts, out, resume=True, copy="size")
    assert len(graded) == 2


def test_only_rungs_own_files_are_replaced(model, new, parts, tmp_path):
    mine = tmp_path / "mine"
    shutil.copytree(parts, mine)
    out = tmp_path / "graded"
    model.write_predictions(parts, out)
    record = json.loads((out / "_rung/job.json").read_text())
    record["parts"] += ["../mine/shop=north/part-2.snappy.parquet", str(next(iter(stamps(mine))))]
    (out / "_rung/job.json").write_text(json.dumps(record))
    before = files_in(parts), files_in(mine)
    model.write_predictions(parts, out, overwrite=True)
    for place, message in (
        (mine, "did not write"),
        (parts, "lies within"),
        (parts / "grades.csv", "lies within"),
        (tmp_path, "is an input"),
    ):
        with pytest.raises(rung.RungError, match=message):
            model.write_predictions(parts, place, overwrite=True)
    assert (files_in(parts), files_in(mine)) == before


def test_two_jobs_do_not_write_one_folder(model, parts, tmp_path, monkeypatch):
    def second(task):
        model.write_predictions(parts, tmp_path / "graded", resume=True)

    monkeypatch.setattr(job, "carry_out", second)
    with pytest.raises(rung.RungError, match="Another command is writing"):
        model.write_predictions(parts, tmp_path / "graded")


def test_one_file_is_graded_in_pieces_when_asked(model, new, tmp_path, graded, monkeypatch):
    monkeypatch.setattr("rung.batch.pieces._ROWS_OF_A_PIECE", 25)
    new.to_csv(tmp_path / "new.csv", index=False)
    model.write_predictions(tmp_path / "new.csv", tmp_path / "whole.parquet")
    graded.limit = 2
    with pytest.raises(KeyboardInterrupt):
        model.write_predictions(tmp_path / "new.csv", tmp_path / "out.parquet", resume=True)
    model.write_predictions(tmp_path / "new.csv", tmp_path / "out.parquet", resume=True)
    assert graded == ["51"]
    assert_frame_equal(read(tmp_path / "out.parquet"), read(tmp_path / "whole.parquet"))
    with pytest.raises(rung.RungError, match="is finished"):
        model.write_predictions(tmp_path / "new.csv", tmp_path / "out.parquet", resume=True)


def test_a_case_may_lie_in_several_parts(model, new, parts, tmp_path):
    model.write_predictions(parts, tmp_path / "shops.parquet", per="shop", workers=2)
    found, wanted = (
        pd.read_parquet(tmp_path / "shops.parquet"),
        model.predict_table(new, per="shop"),
    )
    assert found["decided_by"].tolist() == wanted["decided_by"].tolist()


@expects("review")
def test_images_are_graded_in_pieces_and_leave_no_cache(photos, vit, tmp_path, graded, monkeypatch):
    model = rung.fit(photos, encoder=vit, learner="ridge,patches", quiet=True)
    monkeypatch.setenv("RUNG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("rung.batch.pieces.IMAGES_OF_A_PIECE", 16)
    folder = shutil.copytree(photos, tmp_path / "photos")
    first, *_, last = sorted(folder.glob("*/*"))
    graded.limit = 2
    flags = {"heatmaps": tmp_path / "maps"}
    with pytest.raises(KeyboardInterrupt):
        model.write_predictions(folder, tmp_path / "out.csv", **flags)
    first.write_bytes(last.read_bytes())
    model.write_predictions(folder, tmp_path / "out.csv", resume=True, **flags)
    assert graded == ["1", "33"]
    found, wanted = pd.read_csv(tmp_path / "out.csv"), model.predict_table(folder)
    assert found["image"].tolist() == wanted["image"].tolist()
    np.testing.assert_allclose(found["expected"], wanted["expected"], atol=1e-5)
    assert len(list((tmp_path / "maps").glob("*.png"))) == len(wanted)
    assert len(model.predict(folder / "*" / f"*{first.suffix}")) == len(wanted)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_worker_that_holds_a_large_model_is_not_restarted():
    def work(megabytes):
        vars(os).setdefault("held", []).append(np.ones(megabytes * 2**20, np.uint8))
        time.sleep(1.1 if megabytes else 0)  # loky looks at the memory once a second.
        return os.getpid()

    with workers.processes([{}]) as run:
        assert len({process for _, process in run(work, [0, 350, 0])}) == 1


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task").glob("*/children")
    ids = [int(each) for file in children for each in file.read_text().split()]
    return [each for each in ids if b"popen_loky" in Path(f"/proc/{each}/cmdline").read_bytes()]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers in /proc")
def test_no_row_is_lost_or_doubled_when_a_worker_and_then_the_job_are_killed(
    model, saved, orders, tmp_path
):
    folder, out = tmp_path / "parts", tmp_path / "graded"
    folder.mkdir()
    rows = orders(8000, 1).drop(columns="order_id")
    for number in range(40):
        rows.to_parquet(folder / f"part-{number:02}.parquet")
    process = start_rung("predict", saved, folder, "--out", out, "--workers", 2)
    try:
        wait_for(lambda: len(stamps(out)) >= 2)
        os.kill(workers_of(process)[0], signal.SIGKILL)
        count = len(stamps(out))
        wait_for(lambda: len(stamps(out)) >= count + 3)
    finally:
        process.kill()
        process.communicate()
    assert not (out / "_SUCCESS").exists()
    assert model.write_predictions(folder, out, resume=True)["rows"] == 40 * 8000
    found = pd.read_parquet(out)
    assert (found["row"] == np.arange(1, 40 * 8000 + 1)).all()
    np.testing.assert_allclose(found["doubt"], np.tile(model.predict_table(rows)["doubt"], 40))
    assert not [name for name in files_in(out) if str(name).endswith(".part")]
