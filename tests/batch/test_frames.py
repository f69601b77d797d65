"""Frames of no rows, and Dask's."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import expects

import rung


@pytest.mark.parametrize(
    "settings", [{}, {"copy": "all"}, {"explain": True}, {"per": "shop"}, {"keep_index": True}]
)
def test_no_rows_give_an_empty_table_with_the_same_columns(model, new, settings):
    wanted = model.predict_table(new, **settings)[:0]
    assert_frame_equal(model.predict_table(new[:0], **settings), wanted)


def test_no_rows_still_need_the_models_columns(model, new):
    with pytest.raises(rung.RungError, match="lacks inputs of the model: 'size'"):
        model.predict_table(new[:0].drop(columns="size"))


def test_a_night_with_no_rows_writes_a_table_with_none(model, new, tmp_path):
    (tmp_path / "parts").mkdir()
    new[:0].to_parquet(tmp_path / "parts/part-0.parquet")
    for data, name in (("parts", "graded"), ("parts/part-0.parquet", "one.parquet")):
        assert model.write_predictions(tmp_path / data, tmp_path / name) == {"rows": 0, "failed": 0}
        assert list(pd.read_parquet(tmp_path / name)) == list(model.predict_table(new))


def test_a_dask_frame_gives_a_lazy_table(model, new):
    read = []

    def partition(rows):
        read.append(rows)
        return new.drop(columns="order_id")[rows]

    cuts = [slice(0, 0), slice(0, 25), slice(25, 25), slice(25, 60)]
    frame = dd.from_map(partition, cuts, meta=new.drop(columns="order_id")[:0])
    lazy = model.predict_table(frame, copy="size")
    assert not read
    wanted = model.predict_table(new.drop(columns="order_id"), copy="size")
    assert lazy.dtypes.map(lambda kind: kind.kind).equals(wanted.dtypes.map(lambda kind: kind.kind))
    assert_frame_equal(lazy.compute(), wanted, check_dtype=False, check_index_type=False)
    assert len(read) == 4


@expects("no grade")
def test_a_lazy_table_keeps_its_index_and_can_be_written(model, new, tmp_path):
    new.index = 5 * np.arange(60)
    new.loc[295, "size"] = np.inf
    lazy = model.predict_table(dd.from_pandas(new, chunksize=59), keep_index=True)
    assert lazy.known_divisions
    lazy.to_parquet(tmp_path / "graded")
    found = pd.read_parquet(tmp_path / "graded")
    assert found.index.tolist() == new.index.tolist()
    assert found["prediction"].isna().tolist() == [False] * 59 + [True]


def test_all_partitions_read_dates_alike(model, new):
    new = new.assign(day=pd.to_datetime(["2024-02-03"] * 30 + ["2024-02-25"] * 30))
    written = dd.from_pandas(new.assign(day=new["day"].dt.strftime("%m/%d/%Y")), 2)
    with dask.config.set(scheduler="synchronous"):
        found = model.predict_table(written).compute()
    np.testing.assert_allclose(found["expected"], model.predict_table(new)["expected"])


def test_other_methods_compute_a_dask_frame(model, new):
    frame = dd.from_pandas(new, 3)
    assert (model.predict(frame) == model.predict(new)).all()
    with pytest.raises(rung.RungError, match="any partition"):
        model.predict_table(frame, per="shop")
