import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import WORDS, expects, python, quick_fit, table

import rung


def test_a_moved_model_predicts_the_same_in_a_new_process_without_lightning(
    table_run, table_csv, tmp_path
):
    moved = shutil.copytree(table_run / "model", tmp_path / "moved")
    assert sorted(each.name for each in moved.iterdir()) == ["model.json", "weights.safetensors"]
    code = (
        f"import rung, sys; print(*rung.load({str(moved)!r}).predict({str(table_csv)!r}), "
        "'lightning' in sys.modules)"
    )
    assert python(code).split() == [*rung.load(table_run).predict(table_csv), "False"]


def test_stored_predictions_are_the_models(table_run, table_csv):
    stored = (
        pd.read_csv(table_run / "predictions.csv", dtype={"id": str})
        .query("split == 'test'")
        .set_index("id")
    )
    fresh = rung.load(table_run).predict_table(table_csv).set_index("id").loc[stored.index]
    assert (fresh.pop("error") == "").all()
    assert list(fresh) == [
        "prediction",
        "expected",
        "p_low",
        "p_medium",
        "p_high",
        "lower",
        "upper",
        "review",
        "doubt",
    ]
    stored["review"] = stored["review"].astype(object).fillna("")
    pd.testing.assert_frame_equal(stored[list(fresh)], fresh, atol=1e-5, check_dtype=False)


def edit(**changes):
    def apply(folder):
        content = json.loads((folder / "model.json").read_text())
        (folder / "model.json").write_text(
            json.dumps(
                {**content, **{key: change(content[key]) for key, change in changes.items()}}
            )
        )

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").write_text('{"format_'), "model.json is damaged"),
        (lambda folder: (folder / "model.json").unlink(), "holds no model.json"),
        (
            lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"),
            "weights.safetensors is damaged",
        ),
        (edit(format_version=lambda old: old + 1), "Upgrade Rung"),
        (edit(levels=lambda old: old[:2]), "damaged"),
        (edit(settings=lambda old: {**old, "hidden": [7]}), "damaged"),
        (edit(settings=lambda old: {**old, "method": "os.system"}), "Unknown method"),
        (edit(preprocessing=lambda old: None), "damaged"),
    ],
)
def test_a_damaged_model_is_refused(damage, message, table_run, tmp_path):
    damage(shutil.copytree(table_run / "model", tmp_path / "m"))
    with pytest.raises(rung.RungError, match=message):
        rung.load(tmp_path / "m")


def test_the_rule_of_a_saved_model_can_change(table_run, tmp_path):
    model, rows = rung.load(table_run), table()
    probs = model.predict_proba(rows)
    assert model.with_rule("mode").predict(rows).tolist() == [
        WORDS[each] for each in probs.argmax(1)
    ]
    costs = np.array([[0, 1, 2], [9, 0, 1], [90, 9, 0]])
    model.with_rule(costs=costs).save(tmp_path / "wary")
    assert rung.load(tmp_path / "wary").predict(rows).tolist() == [
        WORDS[each] for each in (probs @ costs).argmin(1)
    ]


def test_prediction_streams_in_order(table_run, tmp_path, monkeypatch):
    table(1700).drop(columns="id").to_csv(tmp_path / "rows.csv", index=False)
    model, pieces = rung.load(table_run), []
    whole = model.predict(tmp_path / "rows.csv")
    monkeypatch.setattr("rung.reading.table.CELLS_AT_ONCE", 1)
    monkeypatch.setattr("rung.batch.writing.write_csv", lambda part, *_, **__: pieces.append(part))
    model.write_predictions(tmp_path / "rows.csv", io.StringIO())
    assert [len(each) for each in pieces] == [500, 500, 500, 200]
    assert pd.concat(pieces)[["row", "prediction"]].to_numpy().tolist() == [
        list(each) for each in enumerate(whole, 1)
    ]


@expects("looks like the data that the model was trained on")
def test_users_text_is_no_formula_and_scores_again(tmp_path):
    order = ["=1+1", "@b", "-c"]
    frame = table().assign(
        id=lambda rows: "=cmd" + rows["id"],
        grade=lambda rows: rows["grade"].map(dict(zip(WORDS, order, strict=True))),
    )
    model = quick_fit(frame, order=order)
    model.write_predictions(frame, tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv")
    assert written[["id", "prediction"]].map(lambda text: text[0] == "'").all(axis=None)
    scored = rung.score(written.assign(truth=frame["grade"]), "truth", "prediction", order=order)
    assert scored["metrics"]["mae"] == model.evaluate(frame)["metrics"]["mae"]


def test_bootstrap_intervals_widen_with_groups(table_run):
    repeated = pd.concat([table(60, seed=3)] * 9)
    model = rung.load(table_run)
    by_row, by_group = (
        np.ptp(model.evaluate(repeated, group=group)["intervals"]["mae"])
        for group in ("none", "id")
    )
    assert by_group > 2 * by_row


def test_scoring_the_training_data_is_pointed_out(table_run, recwarn):
    model = rung.load(table_run)
    model.evaluate(table(seed=1))
    assert not recwarn
    with pytest.warns(rung.RungWarning, match="was trained on"):
        model.evaluate(table())
