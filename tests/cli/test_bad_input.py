"""Input that is broken or absurd gets the right result or a quick, clear refusal."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import quick_fit, table

import rung

SMALL = ["--target", "grade", "--encoder", "mlp", "--epochs", 1]
NOT_UTF_8 = os.fsdecode(b"caf\xe9")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files")


def refused(done, message):
    assert done.code == 2
    assert message in done.err


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize("command", ["predict", "export", "report"])
def test_a_folder_is_no_file_to_write(
    command, flags, cli, table_run, table_csv, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    data = [table_csv] if command == "predict" else []
    refused(cli(command, table_run, *data, "--out", ".", *flags), "is a folder")


def test_the_current_folder_can_take_a_run_or_a_model(
    cli, table_csv, tmp_path, monkeypatch, no_report
):
    for name in "ab":
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "a")
    assert cli("fit", table_csv, *SMALL, "--out", ".").code == 0
    assert cli("fit", table_csv, *SMALL, "--out", ".", "--overwrite").code == 0
    model = rung.load(".")
    monkeypatch.chdir(tmp_path / "b")
    model.save(".")
    assert rung.load(".").levels == model.levels


@on_linux
def test_predictions_replace_neither_a_pipe_nor_their_own_data(cli, table_run, table_csv, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    data = shutil.copy(table_csv, tmp_path)
    refused(cli("predict", table_run, data, "--out", tmp_path / "pipe", "--overwrite"), "pipe")
    refused(cli("predict", table_run, data, "--out", data, "--overwrite"), "is an input")


@on_linux
@pytest.mark.parametrize("command", ["predict", "inspect"])
def test_a_full_disk_on_standard_output(command, table_run, table_csv):
    arguments = [table_run, table_csv] if command == "predict" else [table_csv, *SMALL[:2]]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "rung", command, *arguments], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 2
    assert done.stderr.decode().endswith("Free some space or choose another place.\n")


def test_a_write_error_gets_its_own_remedy(cli, table_run, table_csv, tmp_path, monkeypatch):
    def denied(*_):
        raise OSError(errno.EACCES, "Permission denied")

    refused(cli("predict", table_run, table_csv, "--out", table_csv / "p.csv"), "is a file, not")
    refused(cli("predict", table_run, table_csv, "--out", tmp_path / ("p" * 300)), "shorter name")
    assert cli("predict", table_run, table_csv, "--out", tmp_path / ("p" * 250)).code == 0
    monkeypatch.setattr(os, "replace", denied)
    refused(cli("predict", table_run, table_csv, "--out", tmp_path / "p.csv"), "may write to")


@on_linux
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_and_a_run_whose_names_are_not_utf_8(suffix, cli, tmp_path):
    data, out = tmp_path / f"{NOT_UTF_8}.{suffix}", tmp_path / NOT_UTF_8
    getattr(table(), f"to_{suffix}")(tmp_path / "plain", index=False)
    (tmp_path / "plain").rename(data)
    assert cli("fit", data, *SMALL, "--out", out).code == 0
    assert (out / "report.html").exists()
    assert cli("predict", out, data).out.count("\n") == 241


@on_linux
def test_images_whose_names_are_not_utf_8(cli, image_run, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / NOT_UTF_8)
    (folder / "low/low0.png").rename(folder / f"low/{NOT_UTF_8}.png")
    assert cli("inspect", folder, "--json").json["rows"] == 36
    done = cli("predict", image_run, folder)
    assert (done.code, done.out.count("\n")) == (0, 37)
    assert r"low/caf\xe9.png,low," in done.out
    assert cli("predict", image_run, folder / f"low/{NOT_UTF_8}.png").code == 0


@pytest.mark.parametrize("depth", [400, 5000])
def test_deep_nesting(depth, cli, table_run, table_csv, tmp_path):
    nested, fit = "[" * depth + "]" * depth, ["fit", table_csv, *SMALL, "--out", tmp_path / "out"]
    model = shutil.copytree(table_run, tmp_path / "m")
    for name, text in {
        "rows.jsonl": f'{{"a": {nested}, "grade": 1}}\n',
        "rows.json": f'[{{"a": {nested}, "grade": 1}}]\n',
        "c.toml": f"hidden = {nested}\n",
        "m/model/model.json": nested,
        "m/run.json": nested,
    }.items():
        (tmp_path / name).write_text(text)
    for command in (
        ["inspect", tmp_path / "rows.jsonl"],
        ["inspect", tmp_path / "rows.json"],
        [*fit, "--config", tmp_path / "c.toml"],
        [*fit, "--option", f"lam={nested}"],
        ["predict", model, table_csv],
        ["report", model],
    ):
        refused(cli(*command), "nested too deeply")


@pytest.mark.parametrize("hidden", ["10000000,10000000", "900000,900000", "30000,30000"])
@pytest.mark.parametrize("encoder", ["mlp", "tabm"])
def test_absurd_layers(encoder, hidden, cli, table_csv, tmp_path):
    flags = ["--target", "grade", "--encoder", encoder, "--hidden", hidden]
    refused(cli("fit", table_csv, *flags, "--out", tmp_path / "out"), "--hidden")
    assert not list(tmp_path.iterdir())


def edited(run, folder, path, value):
    shutil.copytree(run / "model", folder)
    content = inner = json.loads((folder / "model.json").read_text())
    *parents, last = path.split(".")
    for name in parents:
        inner = inner[name]
    inner[last] = value
    (folder / "model.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("run", "path", "value"),
    [
        ("table_run", "settings.hidden", [40_000, 40_000]),
        ("image_run", "preprocessing.size", 100_000),
        ("image_run", "encoder.architecture.config.hidden_size", 30_000),
        ("image_run", "encoder.architecture.config.num_hidden_layers", 10**9),
    ],
)
def test_sizes_that_disagree_with_the_weights(run, path, value, request, tmp_path):
    folder = edited(request.getfixturevalue(run), tmp_path / "m", path, value)
    with pytest.raises(rung.RungError, match=r"far beyond|less than or equal"):
        rung.load(folder)


@pytest.mark.parametrize(
    "path",
    ["novelty", "settings.novelty", "preprocessing.novelty", "encoder.novelty", "learners.novelty"],
)
def test_a_newer_model_is_not_called_damaged(path, table_run, tmp_path):
    with pytest.raises(rung.RungError, match=r"novelty.*Upgrade Rung") as caught:
        rung.load(edited(table_run, tmp_path / "m", path, {}))
    assert "damaged" not in str(caught.value)


def test_weights_that_another_transformers_named_unknowably_point_to_it(image_run, tmp_path):
    folder = edited(image_run, tmp_path / "m", "versions.transformers", "5.99.0")
    weights = (folder / "weights.safetensors").read_bytes().replace(b"layernorm", b"finalnorm")
    (folder / "weights.safetensors").write_bytes(weights)
    content = json.loads((folder / "model.json").read_text())
    content["weights_sha256"] = hashlib.sha256(weights).hexdigest()
    (folder / "model.json").write_text(json.dumps(content))
    with pytest.raises(rung.RungError, match=r"pip install transformers==5\.99\.0"):
        rung.load(folder)


def test_a_fault_in_the_report_is_not_blamed_on_the_files(table_run, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.report._page._pictures", lambda entries: {}["slip"])
    with pytest.raises(rung.RungError, match="fault in Rung"):
        rung.report.write(table_run, out=tmp_path / "r.html")


def repeated(count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["x" * 1_000_000])


@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated(5000),
        lambda: pa.ListArray.from_arrays([0, 5000], repeated(5000)),
        lambda: pa.repeat(pa.scalar(True), 40_000_000),
    ],
    ids=["texts", "one list of texts", "rows"],
)
def test_a_small_parquet_file_that_unpacks_to_gigabytes(column, cli, tmp_path):
    path = tmp_path / "small.parquet"
    pq.write_table(pa.table({"a": column()}), path, compression="zstd", store_schema=False)
    refused(cli("inspect", path, "--target", "a"), "unpacks to over")


def test_escape_codes_in_labels_never_reach_the_terminal(cli, tmp_path):
    order = ["\x1b[2Jlow", "\x1b]0;x\x07medium", "\x9b31mhigh"]
    frame = table().replace(dict(zip(["low", "medium", "high"], order, strict=True)))
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = quick_fit(frame, order=order)
    model.save(tmp_path / "m")
    shown = [cli(name, tmp_path / "m", tmp_path / "t.csv") for name in ("predict", "evaluate")]
    with pytest.raises(rung.RungError) as caught:
        model.evaluate(table())
    text = "".join([repr(model), str(caught.value), *(each.out + each.err for each in shown)])
    assert not set(text) & set("\x1b\x07\x9b")
    cli("predict", tmp_path / "m", tmp_path / "t.csv", "--out", tmp_path / "p.csv")
    assert "[2Jlow" in (tmp_path / "p.csv").read_text()
