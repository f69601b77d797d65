"""Which learners a fit gets, what each does in particular, and what it says."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from support import QUICK, assert_exports, expects, python, quick_fit, reviews, table

import rung
from rung._disk.files import digest_of
from rung._settings import DataSettings
from rung.data.loading import read_dataset
from rung.data.observations import Observations
from rung.decisions.link import fit_link, link_probabilities
from rung.learners.base import Fitted
from rung.learners.blend import best_weights, blended
from rung.learners.forest import ForestModel
from rung.learners.trees import grown, packed
from rung.planning.defaults import default_learners

NEW = table(100, seed=1)


def fit(data=None, **settings):
    return rung.fit(table() if data is None else data, "grade", quiet=True, **settings)


def test_a_small_table_gets_a_blend_and_is_told_so(cli, table_csv, tmp_path):
    done = cli("fit", table_csv, "--target", "grade", "--out", tmp_path)
    assert "2,000 rows, Rung chooses corn-trees, forest, ridge, linear, perceptron" in done.err
    assert "epochs" not in done.err
    page = (tmp_path / "report.html").read_text()
    for name, each in json.loads((tmp_path / "run.json").read_text())["learners"].items():
        (line,) = [line for line in done.out.splitlines() if line.startswith(name)]
        assert line.split()[1:3] == [f"{each['weight']:.0%}", f"{each['valid']['mae']:.3f}"]
        assert f">{name}<" in page


def test_a_table_is_fitted_and_graded_without_torch(table_csv, tmp_path):
    code = f"""
import sys, rung
rung.fit({str(table_csv)!r}, "grade", out={str(tmp_path)!r}, quiet=True)
rung.load({str(tmp_path)!r}).predict({str(table_csv)!r})
rung.compare({str(table_csv)!r}, "grade", methods="linear", seeds=1, workers=1, quiet=True)
print("torch" in sys.modules)"""
    assert python(code) == "False"
    code = f"""
import sys, rung
rung.load({str(tmp_path)!r}).predict({str(table_csv)!r})
print([name for name in ("torch", "sklearn", "scipy") if name in sys.modules])"""
    assert python(code) == "[]"


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (1999, 2, "corn-trees forest ridge linear perceptron"),
        (9999, 2, "corn-trees ridge linear perceptron"),
        (10_000, 2, "corn-trees perceptron"),
        (100_001, 1, "corn-trees perceptron"),
        (50, 300, "ridge boosting"),
    ],
)
def test_the_size_of_a_table_decides(rows, columns, expected):
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, columns))).add_prefix("x")
    dataset = read_dataset(frame.assign(y=np.arange(rows) % 3), DataSettings(target="y"))
    assert default_learners(dataset).learners == tuple(expected.split())


@pytest.mark.parametrize(
    "flag",
    [{"method": "ce"}, {"epochs": 2}, {"hidden": [8]}, {"folds": 1}, {"preset": "corn-talk"}],
    ids=str,
)
@expects("is undefined")
def test_a_flag_about_networks_gets_the_network_alone(flag):
    plain, named = fit(table(40), **flag), fit(table(40), learner="network", **flag)
    assert list(plain.results["learners"]) == ["network"]
    assert plain.results["key"] == named.results["key"]


def test_the_settings_of_a_model_fit_it_again(recwarn):
    model = fit()
    np.testing.assert_array_equal(
        fit(**model.settings).predict_proba(NEW), model.predict_proba(NEW)
    )
    assert not [each for each in recwarn if "no effect" in str(each.message)]


def test_a_flag_that_nothing_uses_is_reported_and_not_announced(
    cli, table_csv, tmp_path, no_report
):
    flags = ["--target", "grade", "--image-size", 64, "--learner", "linear", "--dropout", 0.2]
    done = cli("fit", table_csv, *flags, "--out", tmp_path)
    assert "--dropout, --image-size have no effect" in done.err
    assert "image size" not in done.err


@expects("is undefined")
def test_dropout_is_reported_only_where_it_does_nothing(photos, vit, recwarn):
    rung.fit(photos, encoder=vit, tune="frozen", dropout=0.2, epochs=1, quiet=True)
    quick_fit(dropout=0.2)
    assert not [each for each in recwarn if "no effect" in str(each.message)]
    with pytest.warns(rung.RungWarning, match="--dropout has no effect"):
        rung.fit(photos, encoder=vit, tune="full", dropout=0.2, epochs=1, quiet=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "forrest"}, "Did you mean 'forest'"),
        ({"learner": "ridge,ridge"}, "twice"),
        ({"learner": "ridge", "option": {"leaves": 3}}, "No option 'leaves' for ridge"),
        ({"learner": "boosting", "option": {"leaves": 1}}, "leaves cannot be 1"),
        ({"encoder": "tfidf"}, "is for text"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(rung.RungError, match=message):
        fit(**settings)


@pytest.mark.parametrize(
    ("learner", "option"),
    [
        *(("boosting", each) for each in ({"rate": 0.05}, {"leaves": 3}, {"rounds": 5})),
        *(("corn-trees", each) for each in ({"rate": 0.3}, {"leaves": 3}, {"rounds": 5})),
        *(("forest", each) for each in ({"trees": 10}, {"leaf_rows": 20})),
        *(("ridge", each) for each in ({"shrinkage": 10}, {"waves": 0})),
        ("linear", {"penalty": 50}),
    ],
    ids=str,
)
def test_every_option_matters(learner, option):
    usual, changed = (fit(learner=learner, option=each) for each in ({}, option))
    assert not np.allclose(usual.predict_proba(NEW), changed.predict_proba(NEW), atol=1e-3)
    assert option.items() <= changed.results["learners"][learner]["options"].items()


def test_the_link_recovers_the_model_that_made_the_labels():
    generator = np.random.default_rng(0)
    matrix = generator.normal([100, 0], [10, 0.1], (20_000, 2))
    probs = link_probabilities(matrix @ [0.1, -8], np.array([8.5, 10, 10.5]))
    labels = (generator.random((20_000, 1)) > probs.cumsum(1)).sum(1)
    coefficients, cuts = fit_link(matrix, labels, np.ones(20_000), 4)
    np.testing.assert_allclose([*coefficients, *cuts], [0.1, -8, 8.5, 10, 10.5], rtol=0.04)


def test_trees_as_arrays_agree_with_scikit_learn_also_at_their_limits():
    generator = np.random.RandomState(0)
    matrix = (1 + generator.randint(9, size=(300, 4)) * 2.0**-23).astype(np.float32)
    trees = [
        grown(matrix, generator.rand(300), np.ones(300), generator, max_depth=d) for d in (2, 9)
    ]
    ours = ForestModel(**packed(trees, [each.value[:, 0] for each in trees])).total(matrix)
    np.testing.assert_allclose(ours, sum(each.predict(matrix) for each in trees), rtol=1e-6)


def test_weights_follow_the_evidence_and_start_equal():
    generator = np.random.default_rng(0)
    good = generator.dirichlet([0.3] * 3, 2000)
    labels = (generator.random((2000, 1)) > good.cumsum(1)).sum(1)
    members = [good, generator.permutation(good)]
    assert best_weights(members, Observations.of(labels, good.shape[1]))[0] > 0.9
    np.testing.assert_allclose(
        best_weights([good, good], Observations.of(labels, good.shape[1])), 0.5
    )


def test_ridge_follows_a_curve_and_keeps_no_row(tmp_path):
    frame = table(400).assign(grade=lambda rows: np.digitize(rows["size"].abs(), [0.4, 1]))
    assert fit(frame, learner="ridge").results["test"]["mae"] < 0.15
    sizes = []
    for rows in (200, 400):
        fit(frame[:rows], learner="ridge").save(tmp_path / str(rows))
        sizes.append((tmp_path / f"{rows}/weights.safetensors").stat().st_size)
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("form", ["frame", "parquet", "csv", "jsonl", "printed"])
@expects("should get a person's review")
def test_a_column_of_vectors_is_learnt_from(form, tmp_path):
    generator = np.random.default_rng(0)
    grades = generator.integers(3, size=150)
    vectors = list((generator.normal(size=(150, 256)) + 0.4 * grades[:, None]).round(4))
    vectors[3] = None
    data = frame = pd.DataFrame({"embedding": vectors, "grade": grades})
    if form == "parquet":
        frame.to_parquet(data := tmp_path / "t.parquet")
    elif form == "jsonl":
        frame.to_json(data := tmp_path / "t.jsonl", orient="records", lines=True)
    elif form != "frame":
        cells = frame["embedding"].map(str if form == "printed" else np.ndarray.tolist, "ignore")
        frame.assign(embedding=cells).to_csv(data := tmp_path / "t.csv", index=False)
    model = fit(data)
    assert model.results["data"]["columns"] == {"embedding": "vector"}
    assert model.results["test"]["mae"] < 0.15
    np.testing.assert_allclose(model.predict_proba(data), model.predict_proba(frame), atol=1e-5)
    with pytest.raises(rung.RungError, match=r"row .*not a list of 256 numbers"):
        model.predict(pd.DataFrame({"embedding": [[1.0, 2.0]]}))


@expects("of duplicate", "should get a person's review")
def test_tfidf_needs_no_encoder_sees_pairs_of_words_and_exports(tmp_path):
    frame = reviews(400)
    ends = np.array([" good not bad", " bad not good"])[frame["stars"] % 2]
    frame = pd.DataFrame({"review": frame["review"].str[:12] + ends, "grade": frame["stars"] % 2})
    model = fit(frame, encoder="tfidf", out=tmp_path / "run")
    assert (model.results["method"], model.results["test"]["mae"]) == ("ridge", 0)
    assert_exports(rung.load(tmp_path / "run"), ["", "unheard of", *frame["review"][:5]], tmp_path)


def test_images_get_ridge_by_default_with_heat_maps(photos, vit, tmp_path, monkeypatch):
    monkeypatch.setattr("rung.encoders.image_backbone.DEFAULT_ENCODER", vit)
    model = rung.fit(photos, quiet=True)
    assert "ridge" in model.results["learners"]
    assert (model.settings["tune"], model.settings["augment"]) == ("frozen", "none")
    model.write_predictions(photos / "low/low0.png", tmp_path / "p.csv", heatmaps=tmp_path / "maps")
    assert (tmp_path / "maps/1-low0.png").exists()
    with pytest.warns(rung.RungWarning, match="--tune has no effect"):
        mirrored = rung.fit(photos, learner="ridge", tune="full", augment="flips", quiet=True)
    mirrored.write_predictions(photos / "low/low0.png", tmp_path / "q.csv", heatmaps=tmp_path / "m")
    with pytest.raises(rung.RungError, match="for the network alone"):
        rung.fit(photos, learner="ridge,network", tune="full", quiet=True)


def test_a_default_fit_begun_with_the_network_resumes_with_it(tmp_path, no_report):
    """Release 1.0 wrote the same record as a fit that names the network."""
    begun = fit(table(30), learner="network", out=tmp_path).results
    assert "learner" not in begun["identity"]["settings"]
    assert fit(table(30), out=tmp_path, resume=True).results == begun


def test_a_users_method_keeps_its_name_beside_a_learners(monkeypatch):
    monkeypatch.setitem(rung.methods._method._registry, "linear", rung.methods.lookup("ce"))
    study = rung.compare(table(60), "grade", methods="linear,ce", seeds=1, workers=1, **QUICK)
    assert study["runs"][0]["test"] == study["runs"][1]["test"]


def test_trees_that_point_nowhere_are_called_damaged(tmp_path):
    fit(learner="forest").save(tmp_path)
    arrays = load_file(tmp_path / "weights.safetensors")
    save_file(
        {**arrays, "forest.roots": arrays["forest.roots"] + 10**6}, tmp_path / "weights.safetensors"
    )
    content = json.loads((tmp_path / "model.json").read_text())
    content["weights_sha256"] = digest_of(tmp_path / "weights.safetensors")
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(rung.RungError, match="damaged"):
        rung.load(tmp_path)


def test_quick_trains_no_network_for_many_category_values():
    values = np.random.default_rng(0).integers(200, size=(20_000, 3)).astype(str)
    frame = pd.DataFrame(values).add_prefix("x").assign(y=np.arange(20_000) % 3)
    dataset = read_dataset(frame, DataSettings(target="y", category=["x0", "x1", "x2"]))
    assert default_learners(dataset, "quick").learners == ("corn-trees", "perceptron")


def test_quick_grows_fewer_trees():
    usual, quick = (fit(learner="corn-trees", effort=each) for each in ("normal", "quick"))
    sizes = [len(each._parts.predictor.stored()["corn-trees.roots"]) for each in (usual, quick)]
    assert sizes[1] < 0.7 * sizes[0]


def test_the_method_of_a_result_can_be_asked_for_again():
    first = fit(learner="forest,linear").results
    assert fit(method=first["method"]).results["key"] == first["key"]


@expects("is undefined")
def test_lists_that_are_no_vectors_are_read_as_before(tmp_path, no_report, monkeypatch):
    lists = [" ".join(map(str, row)) for row in np.random.default_rng(0).random((60, 9)).round(2)]
    frame = table(60).assign(
        uneven=["1 2 3", *lists[1:]], code=["1,0,0,1,0,1,1,0", "0,0,0,1,0,1,1,0"] * 30
    )
    audit = rung.inspect(frame, target="grade")
    assert (audit["left_out"]["uneven"], audit["columns"]["code"]) == ("text", "category")
    with monkeypatch.context() as as_in_1_0:
        as_in_1_0.setattr("rung.reading.kinds.vector_width", lambda *_: None)
        begun = quick_fit(frame.assign(even=lists), out=tmp_path).results
    assert quick_fit(frame.assign(even=lists), out=tmp_path, resume=True).results == begun


def test_options_after_a_learners_name_count():
    def probabilities(**settings):
        return rung.fit(table(), "grade", quiet=True, **settings).predict_proba(table())

    named = probabilities(method="ridge:waves=0")
    assert np.array_equal(named, probabilities(learner="ridge", option={"waves": 0}))
    assert not np.array_equal(named, probabilities(learner="ridge"))


def test_a_tiny_test_set_gets_a_warning():
    with pytest.warns(rung.RungWarning, match="test set has only 4 of the rows"):
        rung.fit(table(20), "grade", learner="ridge", quiet=True)


def test_for_screening_the_member_that_grades_the_rare_levels_leads():
    """One member is sure of who is healthy, and blind beyond. The other errs a little anywhere."""
    generator = np.random.default_rng(0)
    shares = np.array([0.76, 0.08, 0.08, 0.08])
    labels = generator.choice(4, 4000, p=shares)
    measured = labels + generator.normal(0, 0.8, 4000)
    graded = shares * np.exp(-((measured[:, None] - np.arange(4)) ** 2) / (2 * 0.8**2))
    members = {
        "sure": np.where(labels[:, None] > 0, [0, 1 / 3, 1 / 3, 1 / 3], [1, 0, 0, 0]),
        "graded": graded / graded.sum(1, keepdims=True),
    }

    def weight_of_graded(rule, rows=slice(None)):
        observations = Observations.of(labels[rows], 4)
        task = SimpleNamespace(
            validation=observations,
            validation_rows=slice(None),
            training_weights=observations.weights,
            calibrate=False,
            decider=SimpleNamespace(rule=rule),
        )
        fits = {name: Fitted(None, probs[rows]) for name, probs in members.items()}
        return blended(task, fits).shares["graded"].weight

    assert weight_of_graded("median") < 0.4
    assert weight_of_graded("balanced-median") > 0.5
    even = (labels > 0) | (np.arange(4000) < 1000)
    assert weight_of_graded("balanced-median", even) == weight_of_graded("median", even)
