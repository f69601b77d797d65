import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from support import ROOT, expects, tiny_bert
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments

import rung
from rung.compat.transformers import OrdinalObjective, pipeline


@pytest.mark.parametrize("method", ["corn", "coral"])
@expects("pin_memory")
def test_the_example_learns_and_its_pipeline_grades(tmp_path, monkeypatch, method):
    bert = tiny_bert(tmp_path, "awful poor fine good great a the film was")
    monkeypatch.setattr("sys.argv", ["example", str(bert), "0.02", method])
    done = runpy.run_path(str(ROOT / "examples/hugging_face_trainer.py"))
    assert done["scores"]["eval_mae"] < 0.9  # No constant grade is under 1.2.
    assert done["scores"]["eval_mae"] == rung.metrics.mae([*range(5)] * 2, done["grades"], 5)
    assert [done["opinions"].index(each["label"]) for each in done["graded"]] == [*done["grades"]]
    assert sum(done["graded"][0]["probabilities"].values()) == pytest.approx(1)
    last = done["model"].classifier
    assert torch.allclose(last.weight, last.weight[:1], atol=1e-5) == (method == "coral")
    if method == "coral":
        assert not torch.allclose(last.bias.diff(), torch.tensor(-2.0), atol=0.01)


@pytest.mark.parametrize("method", ["corn", "ce", None])
def test_the_plain_pipeline_gives_a_grade_only_where_it_is_one(method, bert, tmp_path):
    config = OrdinalObjective(method, levels=[1, 2, 3]).config if method else {}
    AutoModelForSequenceClassification.from_pretrained(bert, **config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(tmp_path)
    if not method:
        with pytest.raises(rung.RungError, match="does not record"):
            pipeline(tmp_path)
        return
    (plain,) = transformers.pipeline("text-classification", str(tmp_path))("good")
    assert plain["label"].startswith("not a grade") == (method == "corn")
    assert sorted(each["label"] for each in pipeline(tmp_path)("good", top_k=None)) == [1, 2, 3]


@pytest.mark.parametrize("method", ["corn", "coral", "exp-mse"])
def test_accumulating_changes_neither_the_loss_nor_the_step(method, bert, tmp_path):
    objective, found = OrdinalObjective(method, 5, class_weight=[1, 2, 1, 3, 1]), []
    rows = [{"input_ids": [2, 4 + row % 3, 3], "labels": row % 5} for row in range(14)]
    for size, steps in ((16, 1), (4, 4)):
        torch.manual_seed(0)
        model = AutoModelForSequenceClassification.from_pretrained(
            bert,
            num_labels=objective.num_labels,
            hidden_dropout_prob=0,
            attention_probs_dropout_prob=0,
        )
        arguments = TrainingArguments(
            tmp_path,
            per_device_train_batch_size=size,
            gradient_accumulation_steps=steps,
            max_steps=1,
            optim="sgd",
            learning_rate=1,
            max_grad_norm=0,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        )
        trainer = Trainer(model, arguments, train_dataset=rows, compute_loss_func=objective.loss)
        found.append([trainer.train().training_loss, *model.classifier.bias.tolist()])
    np.testing.assert_allclose(*found, atol=1e-5)


def test_options_weights_and_unlabelled_tokens_count():
    objective = OrdinalObjective("exp-mse", 3, lam=1, class_weight=[2, 2, 2])
    logits, labels = 3 * torch.eye(3)[None], torch.tensor([[0, -100, 1]])
    expected = 2 * rung.methods.functional.exp_mse_loss(logits, labels, lam=1)
    torch.testing.assert_close(objective.loss({"logits": logits}, labels), expected)
    evaluated = SimpleNamespace(predictions=(logits.numpy(), None), label_ids=labels.numpy())
    assert objective.metrics(evaluated)["mae"] == 0.5


def test_what_cannot_work_is_refused():
    for method, message in (("clm", "weights of its own"), ("kappa", "added up")):
        with pytest.raises(rung.RungError, match=message):
            OrdinalObjective(method, 5)
    with pytest.raises(rung.RungError, match="num_labels=4"):
        OrdinalObjective("corn", 5).loss({"logits": torch.zeros(1, 5)}, torch.tensor([0]))


def test_a_model_may_return_bare_logits():
    objective, logits, labels = OrdinalObjective("corn", 5), torch.randn(4, 4), torch.arange(4)
    assert objective.loss(logits, labels) == objective.loss({"logits": logits}, labels)
