import numpy as np
import pandas as pd
import pytest

import rung

LEVELS = ["low", "medium", "high"]


def made_up(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order_id": np.arange(rows, dtype=np.int32) + 1000 * seed,
            "size": rng.uniform(0, 9, rows).round(6),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "shop": rng.choice(["north", "south east"], rows),
        }
    )
    score = frame["size"] + 2 * (frame["shop"] == "north") + rng.normal(0, 0.5, rows)
    return frame.assign(grade=np.array(LEVELS)[np.digitize(score, [4, 7])])


@pytest.fixture(scope="session")
def orders():
    return made_up


@pytest.fixture(scope="session")
def model():
    settings = {"learner": "linear", "coverage": 0.8, "refer": "high", "quiet": True}
    return rung.fit(made_up(4000, 0), "grade", id_column="order_id", **settings)


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    model.save(folder)
    return folder


@pytest.fixture
def new():
    """Sorted as its parts are."""
    return made_up(60, 1).drop(columns="grade").sort_values("shop", ignore_index=True)


@pytest.fixture
def parts(new, tmp_path):
    """As Spark writes them: by shop, with an empty part, a marker and checksums."""
    folder = tmp_path / "parts"
    for shop, rows in new.groupby("shop"):
        inner = folder / f"shop={shop.replace(' ', '%20')}"
        inner.mkdir(parents=True)
        rows = rows.drop(columns="shop")
        for number, part in {2: rows[:10], 9: rows[:0], 10: rows[10:]}.items():
            part.to_parquet(inner / f"part-{number}.snappy.parquet", index=False)
            (inner / f".part-{number}.snappy.parquet.crc").write_bytes(b"crc")
    (folder / "_SUCCESS").touch()
    return folder
