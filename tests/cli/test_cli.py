import io
import shutil

import pandas as pd
import pytest
from support import WORDS, python, table

import rung

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = ["--encoder", "mlp", "--epochs", 3]


def test_help_and_methods_import_little():
    code = (
        "import sys; from rung.cli import main; main(['fit', '--help']); print({'torch', "
        "'numpy'} & set(sys.modules))"
    )
    assert python(code).endswith("set()")
    assert (
        python("import sys, rung.methods; print({'lightning', 'pandas'} & set(sys.modules))")
        == "set()"
    )


def test_version_and_completion(cli):
    from rung.cli.commands import app

    assert cli("--version").out.strip() == rung.__version__
    assert "--image-column" in app.generate_completion(shell="bash")


def test_fit_predict_evaluate_and_score_agree(cli, table_csv, tmp_path):
    fit = cli(
        "fit",
        table_csv,
        "--target",
        "GRADE",
        *SMALL,
        "--method",
        "exp-mse",
        "--option",
        "lam=0.1",
        "--out",
        tmp_path / "run",
        "--json",
    ).json
    assert (fit["levels"], fit["settings"]["option"]["lam"]) == (WORDS, 0.1)
    assert fit["rows"] == {"train": 153, "valid": 39, "test": 48, "skipped": 0}
    predicted = pd.read_csv(io.StringIO(cli("predict", tmp_path / "run", table_csv).out), dtype=str)
    assert predicted["id"].tolist() == table()["id"].tolist()
    predicted.assign(truth=table()["grade"]).to_csv(tmp_path / "both.csv", index=False)
    scored = cli(
        "score", tmp_path / "both.csv", "--truth", "truth", "--predicted", "prediction", "--json"
    ).json
    for name in ("kappa", "linear_kappa", "spearman_rho"):
        assert scored["metrics"].pop(name) > 0.5
    assert (
        scored["metrics"].items()
        <= cli("evaluate", tmp_path / "run", table_csv, "--json").json["metrics"].items()
    )


def test_text_output_says_what_matters(cli, table_csv, table_run, tmp_path):
    fit = cli("fit", table_csv, "--target", "grade", *SMALL, "--out", tmp_path / "run")
    assert all(part in fit.out for part in ("Baseline", str(tmp_path / "run/model")))
    assert "Left out 'id'" in fit.err
    assert "Sensitivity" in cli("evaluate", table_run, table_csv).out
    assert "Imbalance ratio" in cli("inspect", table_csv, "--target", "grade").out


def test_an_order_may_start_with_a_minus_and_markup_is_text(cli, tmp_path):
    table().replace({"low": "-1", "medium": "[/bold]", "high": "a, b"}).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert (
        "[/bold]"
        in cli(
            "inspect", tmp_path / "t.csv", "--target", "grade", "--order", '-1,[/bold],"a, b"'
        ).out
    )


def test_the_demo_beats_its_baseline(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rung-demo").mkdir()
    demo = cli("demo", "--json").json
    assert demo["test"]["mae"] < 0.6 * demo["baseline"]["metrics"]["mae"]
    assert (tmp_path / "rung-demo-2/model").is_dir()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "grad"], "Did you mean 'grade'"),
        (["--method", "cron"], "Did you mean 'corn'"),
        (["--method", "corn", "--option", "lam=1"], "no option 'lam'"),
        (["--order", "low,high"], "'medium' is not on the scale"),
        (["--epochs", "0"], "--epochs cannot be 0"),
        (["--epochs", "many"], "many"),
        (["--epoch", "3"], "--epoch"),
        (["--method", "CORN"], "Did you mean 'corn'"),
        (["--drop", "size", "age"], "Unexpected 'age'"),
        (["--lr"], "--lr"),
        (["--preset", "paper"], "dr-paper"),
        (["--test", "absent.csv"], "Cannot read absent.csv"),
        (["--costs", "0,1;1,0"], "3 rows of 3"),
        (["--encoder", "resnet18"], "does not read tables"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_nothing(flags, message, cli, table_csv, tmp_path):
    target = [] if "--target" in flags else ["--target", "grade"]
    done = cli("fit", table_csv, *target, *flags, "--out", tmp_path / "run", "--json")
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not list(tmp_path.iterdir())


def test_predict_overwrites_only_when_asked(cli, table_run, table_csv, tmp_path):
    (tmp_path / "p.csv").write_text("precious")
    command = ["predict", table_run, table_csv, "--out", tmp_path / "p.csv"]
    assert (cli(*command).code, (tmp_path / "p.csv").read_text()) == (2, "precious")
    assert cli(*command, "--overwrite", "--json").json["rows"] == 240


def test_one_bad_image_spares_the_others(cli, image_run, photos, tmp_path):
    shutil.copytree(photos / "high", tmp_path / "new")
    (tmp_path / "new/high3.png").write_text("broken")
    done = cli("predict", image_run, tmp_path / "new")
    rows = pd.read_csv(io.StringIO(done.out), index_col="image")
    assert (done.code, rows["prediction"].count(), len(rows)) == (1, 11, 12)
    assert (
        cli("predict", image_run, tmp_path / "new", "--json").json["predictions"][5]["prediction"]
        is None
    )
    assert "not a readable" in rows.loc["high3.png", "error"]
