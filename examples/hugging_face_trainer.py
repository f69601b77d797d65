"""Fine-tune a language model on star ratings, with the Trainer of transformers.

python examples/hugging_face_trainer.py [MODEL [LEARNING_RATE [METHOD]]]
"""

import sys
import tempfile

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from rung.compat.transformers import OrdinalObjective, pipeline

name = sys.argv[1] if sys.argv[1:] else "distilbert/distilbert-base-uncased"
opinions = ["awful", "poor", "fine", "good", "great"]
reviews = [
    (f"{start} {word}", stars)
    for start in ("a", "the film was")
    for stars, word in enumerate(opinions)
]

objective = OrdinalObjective(sys.argv[3] if sys.argv[3:] else "corn", levels=opinions)
model = AutoModelForSequenceClassification.from_pretrained(name, **objective.config)
tokenizer = AutoTokenizer.from_pretrained(name)
rows = [{**tokenizer(text), "labels": level} for text, level in reviews]

with tempfile.TemporaryDirectory() as folder:
    trainer = Trainer(
        model,
        TrainingArguments(
            folder,
            per_device_train_batch_size=5,
            gradient_accumulation_steps=2,
            max_steps=60,
            learning_rate=float(sys.argv[2]) if sys.argv[2:] else 1e-4,
            report_to="none",
        ),
        train_dataset=rows,
        eval_dataset=rows,  # Use rows of their own for a real score.
        processing_class=tokenizer,
        compute_loss_func=objective.loss,
        compute_metrics=objective.metrics,
    )
    trainer.train()
    scores = trainer.evaluate()
    grades = objective.predict(trainer.predict(rows).predictions)
    trainer.save_model(folder)
    graded = pipeline(folder)([text for text, _ in reviews])
print(f"MAE {scores['eval_mae']:.2f}, grades {[each['label'] for each in graded]}")
