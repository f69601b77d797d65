import pickle

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from support import ROOT, table

import rung
from rung.report import figures

CELLS = {
    "start": f"""
import sys, time, warnings
sys.modules["ipywidgets"] = None
sys.path.append({str(ROOT / "tests")!r})
import rung
from rung._core.progress import progress
from support import table
frame = table().replace({{"grade": {{"high": "<b>high"}}}}).set_axis(range(100, 340))
order = ["low", "medium", "<b>high"]
""",
    "quiet": "model = rung.fit(frame, 'grade', order=order, encoder='mlp', epochs=30, quiet=True)",
    "loud": "other = rung.fit(frame, 'grade', order=order, learner='linear')",
    "progress": """
with progress("Waiting", 3) as advance:
    time.sleep(0.4)
    advance(1)
    seen = display({"text/plain": "between"}, raw=True)
""",
    "model": "model",
    "figure": "rung.report.figures.confusion(model, other)",
    "report": "model.report()",
    "joined": "print(model.predict_table(frame, keep_index=True).index[0])",
}


def test_what_a_notebook_displays(tmp_path):
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    drawn = []

    class Client(NotebookClient):
        def process_message(self, message, *others):
            drawn.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *others)

    client = Client(book, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.ip = "127.0.0.1"
    client.execute(cleanup_kc=True)
    shown = {name: cell.outputs for name, cell in zip(CELLS, book.cells, strict=True)}

    assert shown["quiet"] == []
    assert "Recipe: learner linear" in "".join(
        each.text for each in shown["loud"] if each.get("name") == "stdout"
    )
    assert not any("ipywidgets" in str(each) for each in shown.values())
    assert any(
        each.startswith('<progress value="0.333"></progress> Waiting: 33%') for each in drawn
    )
    assert shown["progress"][0].data["text/html"] == ""
    card = shown["model"][0].data["text/html"]
    assert all(
        text in card for text in ("<td>MAE, levels ↓</td>", "on 48 test rows", "&lt;b&gt;high")
    )
    assert shown["figure"][0].data["image/png"].startswith("iVBOR")
    (page,) = (each.data["text/html"] for each in shown["report"])
    assert page.startswith("<iframe sandbox")
    assert "Confusion matrix" in page
    assert shown["joined"][0].text == "100\n"
    assert list(tmp_path.iterdir()) == []


def test_a_model_has_its_report_without_a_folder(table_run, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = pickle.loads(pickle.dumps(rung.fit(table(), "grade", learner="linear", quiet=True)))
    assert "doubtful labels" in model.report().read_text()
    assert "doubtful labels" not in model.report(tmp_path / "a.html", examples=False).read_text()
    with pytest.raises(rung.RungError, match="already exists"):
        model.report(tmp_path / "a.html")
    assert len(figures.importance(model, rung.load(table_run)).subfigs) == 2
    with pytest.raises(rung.RungError, match="carries no scores"):
        model.with_rule("mode").report()
    with pytest.raises(rung.RungError, match="keep_index needs a DataFrame"):
        model.predict_table(table(3).to_dict("records"), keep_index=True)
    frame = table(3).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 2)]))
    assert model.predict_table(frame, keep_index=True).index.equals(frame.index)
