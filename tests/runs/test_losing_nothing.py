"""No command replaces its own input, loses an earlier result, or leaves drafts for good."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import QUICK, files_in, plant, quick_fit, start_rung, table, wait_for

import rung


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    table().to_csv(folder / "rows.csv", index=False)
    (folder / "costs.csv").write_text("0,1,2\n1,0,1\n2,1,0\n")
    model = rung.fit(folder / "rows.csv", "grade", learner="linear", out=folder / "run", quiet=True)
    model.export(folder / "m.onnx")
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    Path("link.onnx").symlink_to("m.onnx")
    return Path.cwd()


@pytest.mark.parametrize(
    "command",
    [
        "predict m.onnx rows.csv --out m.onnx",
        "predict m.onnx rows.csv --out link.onnx",
        "predict run rows.csv --out run/model/weights.safetensors",
        "predict run/model rows.csv --out run/model/model.json",
        "predict run rows.csv --costs costs.csv --out costs.csv",
        "export run --out run/model/model.json",
        "export run --out run/run.json",
        "report run --out run/diagnostics.json",
        "report run --out run/model/weights.safetensors",
        "fit run/predictions.csv --target truth --out run",
        "fit rows.csv --target grade --test run/suspects.csv --out run",
        "compare run/predictions.csv --target truth --methods linear --seeds 1 --out run",
    ],
)
def test_no_command_replaces_its_own_input(command, here, cli):
    before = files_in(here)
    done = cli(*command.split(), "--overwrite")
    assert (done.code, "is an input of this command" in done.err) == (2, True)
    assert files_in(here) == before


def test_what_a_command_does_not_read_may_still_be_replaced(here, cli):
    for command in (
        "predict run rows.csv --out run/predictions.csv",
        "report run --out run/report.html",
        "export run --out m.onnx",
    ):
        assert cli(*command.split(), "--overwrite").code == 0


def test_grades_do_not_replace_a_photograph(image_run, photos, tmp_path):
    folder = shutil.copytree(photos / "low", tmp_path / "new")
    (tmp_path / "link.csv").symlink_to(folder / "low0.png")
    with pytest.raises(rung.RungError, match="is an input"):
        rung.load(image_run).write_predictions(folder, tmp_path / "link.csv", overwrite=True)


def study(**settings):
    return rung.compare(table(), "grade", **{**QUICK, "methods": "ce", "seeds": 1, **settings})


@pytest.mark.parametrize("command", [quick_fit, study])
def test_an_overwrite_with_no_room_for_its_report_keeps_the_old_result(
    command, tmp_path, monkeypatch
):
    options = {"workers": 1} if command is study else {}
    command(out=tmp_path, **options)
    before, write = files_in(tmp_path), Path.write_text

    def full(path, *arguments, **keywords):
        if "report.html" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", full)
        with pytest.raises(rung.RungError, match=r"Free some space.*--resume"):
            command(out=tmp_path, overwrite=True, epochs=2, **options)
    assert before.items() <= files_in(tmp_path).items()
    command(out=tmp_path, resume=True, epochs=2, **options)
    assert rung.load(tmp_path).settings["epochs"] == 2
    assert (tmp_path / "report.html").read_bytes() != before["report.html"]


def hidden_in(folder):
    return sorted(each.name for each in folder.glob(".*"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_commands_draft_goes_and_a_live_one_stays(stop, here, cli):
    mine = plant(here, [".thesis.0123abcd.part"])
    os.mkfifo("endless.csv")  # Reading it waits, with the draft of the predictions open.
    process = start_rung("predict", "run", "endless.csv", "--out", "out.csv")
    try:
        wait_for(lambda: list(here.glob(".out.csv.*.part")))
        live = hidden_in(here)
        assert cli("predict", "run", "rows.csv", "--out", "out.csv").code == 0
        assert hidden_in(here) == live
    finally:
        process.send_signal(stop)
        process.wait()
    if stop == signal.SIGKILL:
        assert cli("predict", "run", "rows.csv", "--out", "another.csv").code == 0
    assert hidden_in(here) == list(mine)


def test_a_draft_that_an_earlier_release_left_goes_when_its_file_is_written(here, cli):
    plant(here, [".out.csv.0123abcd.part"])
    assert cli("predict", "run", "rows.csv", "--out", "out.csv").code == 0
    assert hidden_in(here) == []


@pytest.mark.parametrize("broken", ["rung.report.write", "rung.runs.diagnostics.diagnose"])
def test_a_crash_fails_a_test_and_costs_a_user_no_model(broken, tmp_path, monkeypatch):
    monkeypatch.setattr(broken, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rung.fit(table(), "grade", learner="linear", out=tmp_path / "tested")
    monkeypatch.delenv("RUNG_DEBUG")
    with pytest.warns(rung.RungWarning, match="failed"):
        rung.fit(table(), "grade", learner="linear", out=tmp_path / "used")
    assert rung.load(tmp_path / "used").levels == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("command", "can_resume"),
    [("predict run rows.csv", False), ("fit rows.csv --target grade --out new", True)],
)
def test_only_what_can_be_resumed_says_so(command, can_resume, here, cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("rung.reading.formats.text_rows", interrupted)
    done = cli(*command.split())
    assert (done.code, "--resume" in done.err) == (130, can_resume)
