import json
import os
import re
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from support import QUICK, start_rung, table, wait_for

import rung
from rung import methods
from rung._core.errors import Interruption
from rung._core.workers import environment
from rung.data.observations import Observations
from rung.evaluation.comparison import paired_differences
from rung.study import jobs, statistics

pytestmark = pytest.mark.usefixtures("no_report")
STUDY = {**QUICK, "target": "grade", "methods": ["ce", "exp-mse:power=1"], "seeds": 2, "trials": 5}


def outcome(study):
    return study["runs"], [each["tuning"] for each in study["sets"].values()], study["failed"]


@pytest.fixture(scope="module")
def serial(table_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    return folder, rung.compare(table_csv, out=folder, workers=1, **STUDY)


def test_runs_share_one_test_set_and_the_winner_is_ready(serial, table_csv):
    folder, study = serial
    assert [(run["method"], run["seed"]) for run in study["runs"]] == [
        (name, seed) for name in STUDY["methods"] for seed in (0, 1)
    ]
    rows = [
        pd.read_csv(folder / run["folder"] / "predictions.csv").groupby("split")["id"].agg(tuple)
        for run in study["runs"]
    ]
    assert len({each["test"] for each in rows}) == 1
    assert rows[0]["valid"] == rows[2]["valid"] != rows[1]["valid"]
    means = (
        pd.DataFrame([{"method": run["method"], **run["valid"]} for run in study["runs"]])
        .groupby("method")["mae"]
        .mean()
    )
    assert study["winner"] == means.idxmin()
    assert rung.load(folder).settings["method"] == study["winner"].split(":")[0]


def test_tuning_gives_each_method_the_budget_and_uses_the_best(serial):
    folder, study = serial
    tuning = study["sets"]["table.csv"]["tuning"]
    assert [len(each["trials"]) for each in tuning.values()] == [5, 5]
    trials = tuning["exp-mse:power=1"]["trials"]
    assert trials[0]["values"] == {"lam": 0.05, "lr": 0.01}
    best = min(trials, key=lambda trial: trial["score"])["values"]
    settings = rung.load(folder / study["runs"][-1]["folder"]).settings
    assert (settings["option"], settings["lr"]) == ({"lam": best["lam"], "power": 1}, best["lr"])


def test_tables_hold_the_runs_means(serial):
    folder, study = serial
    results = pd.read_csv(folder / "tables/results.csv", index_col="Method")
    errors = [run["test"]["mae"] for run in study["runs"] if run["method"] == "ce"]
    assert results.loc["ce", ["MAE mean", "MAE sd"]].tolist() == pytest.approx(
        [np.mean(errors), np.std(errors, ddof=1)]
    )
    assert results["MAE mark"].iloc[0] == "best"
    assert f"{np.mean(errors):.3f} ± " in (folder / "tables/results.md").read_text()
    assert all(
        part in (folder / "tables/results.tex").read_text()
        for part in (r"\textbf{", r"A\_UOC", r"$\pm$")
    )


@pytest.mark.slow
def test_a_killed_study_resumes_on_local_workers_to_the_serial_result(serial, table_csv, tmp_path):
    flags = [
        "--target",
        "grade",
        "--encoder",
        "mlp",
        "--hidden",
        16,
        "--epochs",
        4,
        "--seeds",
        2,
        "--trials",
        5,
    ]
    process = start_rung(
        "compare",
        table_csv,
        *flags,
        "--methods",
        "ce,exp-mse:power=1",
        "--workers",
        2,
        "--out",
        tmp_path,
    )
    wait_for(lambda: len(list(tmp_path.glob("trials/*.json"))) >= 3)
    process.kill()
    process.wait()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("trials/*.json")}
    with pytest.raises(rung.RungError, match=r"seeds \(2 then, 3 now\)"):
        rung.compare(table_csv, out=tmp_path, resume=True, **{**STUDY, "seeds": 3})
    assert outcome(
        rung.compare(table_csv, out=tmp_path, resume=True, workers=2, **STUDY)
    ) == outcome(serial[1])
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


@pytest.mark.slow
def test_dask_gives_the_serial_result_though_a_worker_is_killed(serial, table_csv, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as pool,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        study = pool.submit(
            rung.compare, table_csv, out=tmp_path, scheduler=cluster.scheduler_address, **STUDY
        )
        wait_for(lambda: study.done() or len(list(tmp_path.glob("trials/*.json"))) >= 3)
        assert not study.done()
        os.kill(victim, signal.SIGKILL)
        assert outcome(study.result()) == outcome(serial[1])
        shutil.rmtree(tmp_path / serial[1]["runs"][0]["folder"])
        assert outcome(
            rung.compare(table_csv, out=tmp_path, scheduler=client, resume=True, **STUDY)
        ) == outcome(serial[1])


def test_own_methods_reach_the_workers_and_failures_spare_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr("rung.methods._method._registry", dict(methods._method._registry))
    for name, loss in {
        "mine": methods.functional.emd_loss,
        "raises": lambda *_: 1 / 0,
        "dies": lambda *_: os._exit(1),
    }.items():
        methods.register(name)(type("Own", (methods.Method,), {"loss": staticmethod(loss)}))
    with pytest.warns(rung.RungWarning, match="failed on"):
        study = rung.compare(
            table(), "grade", methods="dies,raises,mine", seeds=1, workers=2, out=tmp_path, **QUICK
        )
    assert [run["method"] for run in study["runs"]] == ["mine"]
    assert [(each["method"], each["error"][:15]) for each in study["failed"]] == [
        ("dies", "Its worker died"),
        ("raises", "ZeroDivisionErr"),
    ]


def test_a_full_disk_ends_the_study_and_loses_no_run(tmp_path, monkeypatch):
    real_run, settings = (
        jobs.run_in_folder,
        {**STUDY, "trials": 0, "workers": 1, "out": tmp_path / "s"},
    )

    def filling(spec, *rest, **keywords):
        if spec.plans[0].splitting.seed:
            raise Interruption("No space left.")
        return real_run(spec, *rest, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "run_in_folder", filling)
        with pytest.raises(rung.RungError, match="--resume"):
            rung.compare(table(), **settings)
    assert len(list(tmp_path.glob("s/runs/*/run.json"))) == 2
    assert len(rung.compare(table(), resume=True, **settings)["runs"]) == 4


def test_several_sets_are_averaged(cli, tmp_path):
    for seed in (1, 2):
        table(seed=seed).to_csv(tmp_path / f"{seed}.csv", index=False)
    sets = "".join(f'[datasets.set{seed}]\ndata = "{seed}.csv"\n' for seed in (1, 2))
    (tmp_path / "sets.toml").write_text(f'target = "grade"\nencoder = "mlp"\nepochs = 2\n{sets}')
    done = cli(
        "compare",
        tmp_path / "sets.toml",
        "--methods",
        "ce,corn",
        "--seeds",
        2,
        "--workers",
        1,
        "--out",
        tmp_path / "s",
    )
    study = json.loads((tmp_path / "s/study.json").read_text())
    means = [
        each["summary"]["corn"]["test"]["mae"]["mean"]
        for each in (*study["sets"].values(), study["average"])
    ]
    assert means[2] == pytest.approx(np.mean(means[:2]))
    assert "Mean of all sets" in done.out
    assert (
        rung.load(tmp_path / "s/models/set2").settings["method"] == study["sets"]["set2"]["winner"]
    )


def test_the_paper_preset_has_each_sets_tuned_values():
    from rung._settings.config import gather

    layers = gather({}, (), preset="dr-paper")
    assert [
        layers.values("exp-mse", name)["option"]["lam"]
        for name in ("DeepDR", "IDRiD", "APTOS", "RLDR", "DDR")
    ] == [0.04, 0.0868, 0.0189, 0.0466, 0.105]


def test_gpus_are_dealt_out_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    assert [environment(worker, 1, 4, 2)["CUDA_VISIBLE_DEVICES"] for worker in range(3)] == [
        "4,5",
        "6,7",
        "4,5",
    ]


def findings(rng, noises, rows):
    """Each method errs on its own rows whatever the seed, so seeds alone would show no spread."""
    true = rng.integers(5, size=rows)
    grades = {
        name: dict.fromkeys(
            range(2), (true + rng.normal(0, noise, rows)).round().clip(0, 4).astype(int)
        )
        for name, noise in noises.items()
    }
    return statistics.judged(
        paired_differences("mae", Observations.of(true, 5), grades, "ce"), "mae"
    )


def test_equal_methods_are_rarely_told_apart_and_real_gaps_are():
    rng = np.random.default_rng(0)
    studies = [findings(rng, dict.fromkeys(["ce", *"abcdef"], 1), 100) for _ in range(40)]
    assert (
        sum(any(each["finding"] != "unclear" for each in study.values()) for study in studies) <= 5
    )
    judged = findings(rng, {"ce": 1, "good": 0.5, "same": 1, "bad": 2}, 500)
    assert statistics.verdict(judged, "ce", 5) == (
        "Clearly better than ce: good. Clearly worse than ce: bad. The data cannot tell same "
        "apart from ce."
    )
    assert statistics.verdict(judged, "ce", 1).startswith("In this one run, better than ce: good.")
    assert "2 seeds, the luck of training is hardly known" in statistics.verdict(judged, "ce", 2)


def test_trials_outlive_the_failure_of_every_run(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "run_in_folder", lambda *_, **__: 1 / 0)
    with pytest.raises(rung.RungError, match="Every run failed"):
        rung.compare(table(), out=tmp_path / "s", workers=1, **{**STUDY, "trials": 1})
    assert len(list(tmp_path.glob("s/trials/*.json"))) == 4


@pytest.mark.parametrize("groups", [None, np.arange(103) % 5])
def test_a_rare_level_or_few_groups_give_no_false_verdicts(groups):
    rng, true, wrong = np.random.default_rng(0), np.repeat(np.arange(5), [34, 5, 32, 19, 13]), 0
    for _ in range(80):
        grades = {
            name: {0: (true + rng.normal(0, 1, 103)).round().clip(0, 4).astype(int)}
            for name in "abcdef"
        }
        judged = statistics.judged(
            paired_differences("amae", Observations.of(true, 5, groups=groups), grades, "a"), "amae"
        )
        wrong += any(each["finding"] != "unclear" for each in judged.values())
    assert wrong <= 5
    assert ("5 groups" in statistics.verdict(judged, "a", 1)) == (groups is not None)


def test_a_study_gains_seeds_and_methods_without_training_its_runs_again(table_csv, tmp_path):
    def study(methods, seeds, **more):
        settings = {"methods": methods, "seeds": seeds, "workers": 1, **QUICK, **more}
        return rung.compare(table_csv, "grade", **settings)

    study(["ce"], 1, out=tmp_path)
    (first,) = tmp_path.glob("runs/*/run.json")
    written = first.stat().st_mtime_ns
    with pytest.raises(rung.RungError, match="pass --resume to add seeds or methods"):
        study(["corn", "ce"], 2, out=tmp_path)
    grown = study(["corn", "ce"], 2, out=tmp_path, resume=True)
    assert first.stat().st_mtime_ns == written
    assert outcome(grown) == outcome(study(["corn", "ce"], 2))
    assert len(pd.read_csv(tmp_path / "tables/results.csv")) == 2
    assert rung.load(tmp_path).settings["method"] == grown["winner"]

    for names, seeds, more, cause in [
        (["ce"], 2, {}, r"start: corn is left out\."),
        (["corn", "ce"], 1, {}, r"seeds \(2 then, 1 now\)"),
        (["corn", "ce", "oe"], 3, {"epochs": 5}, r"start: epochs \(4 then, 5 now\)\."),
    ]:
        with pytest.raises(rung.RungError, match=cause):
            study(names, seeds, out=tmp_path, resume=True, **more)
    assert len(list(tmp_path.glob("runs/*"))) == 4


def test_a_study_says_which_method_has_which_recipe_and_rule(cli, table_csv, tmp_path):
    config = tmp_path / "study.toml"
    config.write_text('rule = "median"\n[per_method.ce]\nrule = "mode"\n')
    flags = ["--methods", "ce,oe,corn", "--seeds", 1, "--epochs", 2, "--workers", 1]
    shown = cli(
        "compare",
        table_csv,
        "--target",
        "grade",
        "--config",
        config,
        *flags,
        "--out",
        tmp_path / "s",
    )
    assert re.search(r"Recipe for ce on .*rule mode", shown.err)
    assert re.search(r"Recipe for oe, corn on .*rule median", shown.err)
    tables = tmp_path / "s/tables"
    assert "The rule is mode for ce; median for oe, corn." in (tables / "results.md").read_text()
    caption = "Difference from ce in test MAE. Intervals reflect the test rows alone"
    assert caption in (tables / "differences.md").read_text()
    assert (tables / "differences.tex").read_text().startswith(f"% {caption}")
