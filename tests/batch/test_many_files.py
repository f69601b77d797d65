"""A folder of parts, several paths or a pattern is one table."""

import shutil

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pandas.testing import assert_frame_equal
from support import expects, reviews

import rung


@pytest.fixture
def months(orders, tmp_path):
    """A file for each, as different people saved them."""
    folder = tmp_path / "months"
    folder.mkdir()
    whole = orders(300, 2)
    whole[:100].to_csv(folder / "m1.csv", index=False)
    whole[100:200].iloc[:, ::-1].rename(columns=str.title).to_excel(folder / "m2.xlsx", index=False)
    whole[200:].to_parquet(folder / "m10.parquet", index=False)
    whole[:0].to_csv(folder / "m3.csv", index=False)
    (folder / "~$m2.xlsx").write_bytes(b"lock")
    return folder, whole


def test_a_folder_of_parts_is_its_table(model, new, parts):
    wanted = model.predict_table(new, copy="shop")
    listed = [parts / "shop=north", parts / "shop=south%20east"]
    for data in (parts, f"{parts}/*/*.parquet", f"{parts}/**", listed, list(map(str, listed))):
        assert_frame_equal(model.predict_table(data, copy="shop"), wanted)
    north = model.predict_table(listed[0], copy="shop")
    assert_frame_equal(north, wanted[wanted["shop"] == "north"])


def test_fit_and_evaluate_take_a_file_for_each_month(cli, model, saved, months, tmp_path):
    folder, whole = months
    wanted = rung.fit(whole, "grade", learner="linear", quiet=True).results["test"]
    metrics = model.evaluate(whole)["metrics"]
    paths = [folder / name for name in ("m1.csv", "m2.xlsx", "m10.parquet")]
    for data in ([folder], paths, [folder / "m*"]):
        flags = ("--target", "grade", "--learner", "linear", "--overwrite", "--json")
        fitted = cli("fit", *data, *flags, "--out", tmp_path / "run")
        assert fitted.json["test"] == pytest.approx(wanted)
        assert cli("evaluate", saved, *data, "--json").json["metrics"] == pytest.approx(metrics)


def test_a_folder_of_predictions_can_be_scored(cli, model, months, tmp_path):
    folder, whole = months
    model.write_predictions(folder / "*.parquet", tmp_path / "graded", copy="grade")
    flags = ("--truth", "grade", "--predicted", "prediction", "--json")
    wanted = model.evaluate(whole[200:])["metrics"]["mae"]
    assert cli("score", tmp_path / "graded", *flags).json["metrics"]["mae"] == wanted


def test_an_error_names_its_own_file_and_line(months):
    folder, whole = months
    whole[:50].assign(size=["1"] * 49 + ["inf"]).to_csv(folder / "m4.csv", index=False)
    with pytest.raises(rung.RungError, match=r"m4\.csv, line 51, column 'size'"):
        rung.fit(folder, "grade", learner="linear", quiet=True)


def test_files_with_other_columns_are_not_one_table(model, months, tmp_path):
    folder, whole = months
    whole[:50].assign(extra=1).to_csv(folder / "m4.csv", index=False)
    with pytest.raises(rung.RungError, match=r"m1\.csv lacks 'extra', which .*m4\.csv has"):
        rung.inspect(folder, target="grade")
    assert rung.inspect(folder, target="grade", drop="extra")["rows"] == 350
    assert len(model.predict_table(folder)) == 350
    with pytest.raises(rung.RungError, match="would differ in the columns 'extra'"):
        model.write_predictions(folder, tmp_path / "out.csv", copy="all")


def test_copied_columns_line_up_whatever_each_files_order(model, months, tmp_path):
    folder, whole = months
    model.write_predictions(folder, tmp_path / "out.csv", copy="all")
    found = pd.read_csv(tmp_path / "out.csv")
    assert_frame_equal(found[["size", "shop", "grade"]], whole[["size", "shop", "grade"]])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("m1.xlsx", "may hold the same rows"),
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_rows_that_could_be_doubled_are_refused(model, months, extra, message):
    folder, _ = months
    (folder / extra).parent.mkdir(exist_ok=True)
    (folder / extra).touch()
    for data in (folder, folder / "*"):
        with pytest.raises(rung.RungError, match=message):
            model.predict_table(data)


def test_a_file_is_read_once_however_it_is_reached(model, new, parts):
    (parts / "again").symlink_to(parts)
    assert len(model.predict_table(parts)) == len(new)
    assert len(model.predict_table([parts, parts / "shop=north"])) == len(new)


def test_other_files_are_named(cli, saved, parts):
    (parts / "more.csv.zst").write_bytes(b"packed")
    assert "more.csv.zst" in cli("predict", saved, parts).err


def test_a_pattern_that_matches_nothing_says_so(model, parts):
    with pytest.raises(rung.RungError, match="matches no table"):
        model.predict_table(parts / "*.csv")


def test_brackets_in_a_name_are_no_pattern(model, new, tmp_path):
    new.to_csv(tmp_path / "new [1].csv", index=False)
    assert len(model.predict_table(tmp_path / "new [1].csv")) == 60


def test_all_parts_read_numbers_and_dates_alike(model, new, tmp_path):
    """Alone, the first file would be read with a point, and its dates not at all."""
    new = new.assign(day=pd.to_datetime(["2024-02-03"] * 30 + ["2024-02-25"] * 30))
    new.loc[:29, "size"] = 2.125
    written = new.assign(day=new["day"].dt.strftime("%m/%d/%Y"))
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    written[:30].to_csv(files[0], index=False, sep=";", decimal=",")
    written[30:].to_csv(files[1], index=False, sep=";", decimal=",")
    model.write_predictions(files, tmp_path / "out")
    wanted = model.predict_table(new)["expected"]
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out")["expected"], wanted)
    np.testing.assert_allclose(model.predict_table(files)["expected"], wanted)


@expects("review")
def test_a_list_of_texts_is_never_read_as_files(tmp_path):
    frame = reviews()
    model = rung.fit(frame, "stars", effort="quick", quiet=True)
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert len(model.predict([str(tmp_path), "memory://x"])) == 2
    with pytest.raises(rung.RungError, match="could be a text or a file"):
        model.predict([str(tmp_path / "a.csv")])
    assert len(model.predict([tmp_path / "a.csv"])) == len(frame)


def test_lists_of_images_in_folders_of_their_own_are_not_mixed(photos, tmp_path):
    names = [path.relative_to(photos) for path in sorted(photos.glob("*/*"))]
    for site in ("a", "b"):
        shutil.copytree(photos, tmp_path / site)
        labels = pd.DataFrame({"photo": names, "grade": [name.parts[0] for name in names]})
        labels.to_csv(tmp_path / site / "labels.csv", index=False)
    with pytest.raises(rung.RungError, match="folders of their own"):
        rung.inspect(tmp_path / "*" / "labels.csv", target="grade")


class Bucket(MemoryFileSystem):
    """A stand-in for a remote store."""

    protocol = "bucket"
    store = {}  # noqa: RUF012
    pseudo_dirs = [""]  # noqa: RUF012

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("bucket://"))


@pytest.fixture
def bucket(parts):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    store = Bucket()
    store.put(str(parts), "/in", recursive=True)
    yield store
    store.store.clear()
    store.pseudo_dirs[:] = [""]


def test_a_remote_store_is_read_and_written(cli, model, saved, new, bucket):
    wanted = model.predict_table(new)
    for data in ("bucket://in", "bucket://in/*/*.parquet"):
        assert_frame_equal(model.predict_table(data), wanted)
    for flags in ([], ["--resume"], ["--overwrite"]):
        done = cli("predict", saved, "bucket://in", "--out", "bucket://graded", *flags)
        assert done.code == 0
        assert ("had graded 60 rows" in done.err) == ("--resume" in flags)
        found = pd.read_parquet("/graded", filesystem=bucket).sort_values("order_id")
        assert found["order_id"].tolist() == sorted(new["order_id"])
    model.write_predictions("bucket://in", "bucket://all/grades.csv")
    assert bucket.find("/all") == ["/all/grades.csv"]
    assert pd.read_csv("bucket://all/grades.csv")["prediction"].equals(wanted["prediction"])


def test_a_remote_file_is_named_in_errors(model, new, bucket):
    bucket.pipe("/in/new.csv", new.to_csv(index=False).encode() + b'1,"2"3,4,5\n')
    with pytest.raises(rung.RungError, match=r"^bucket:/+in/new\.csv, line 62"):
        model.predict_table("bucket://in/new.csv")
    with pytest.raises(rung.RungError, match="no such file"):
        model.predict_table("bucket://in/other.csv")
    with pytest.raises(rung.RungError, match="Cannot reach nowhere://") as raised:
        model.predict_table("nowhere://me:secret@host/new.csv")
    assert "secret" not in str(raised.value)


def test_what_every_part_has_to_say_is_said_once(cli, saved, new, tmp_path):
    files = [tmp_path / f"{number}.csv" for number in range(3)]
    for file in files:
        new.assign(shop=[f"new {file.stem}", *new["shop"][1:]]).to_csv(file, index=False)
    for flags in ([], ["--out", tmp_path / "graded"]):
        assert cli("predict", saved, *files, *flags).err.count("training did not see") == 1
