"""Predict from an exported model with neither Rung nor PyTorch.

python examples/onnx_runtime.py model.onnx rows.csv
python examples/onnx_runtime.py model.onnx a.jpg b.jpg
python examples/onnx_runtime.py model.onnx "a text" "another"
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import hashlib

import numpy as np
import onnxruntime


def place_of(key, known, salt):
    """A value that may be a name is listed by its hash."""
    hashed = "sha256:" + hashlib.sha256((salt + key).encode()).hexdigest()[:24]
    return next((known.index(each) for each in (key, hashed) if each in known), -1)


def table_inputs(about, frame):
    """For tidy numbers and worded categories. docs/export.md covers dates."""
    inputs = {}
    if derived := set(about["numbers"]) - set(frame):
        sys.exit(f"This example cannot make {sorted(derived)}. Use: rung predict MODEL.onnx DATA")
    if about["numbers"]:
        inputs["numbers"] = frame[about["numbers"]].to_numpy(np.float32)
    if about["categories"]:
        codes = [
            [
                place_of(key, known, about.get("salt", ""))
                for key in frame[name].fillna("").astype(str).str.strip().str.casefold()
            ]
            for name, known in about["categories"].items()
        ]
        inputs["categories"] = np.array(codes, np.int64).T
    return inputs


def image_inputs(about, paths):
    """If about["fundus"] is true, give images that `rung prepare` has cropped."""
    from PIL import Image, ImageOps

    upright = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
    squares = [
        ImageOps.pad(each, (about["size"],) * 2, Image.Resampling.BILINEAR) for each in upright
    ]
    return {"pixels": np.stack(squares).transpose(0, 3, 1, 2)}


def text_inputs(about, texts):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(about["tokenizer"])
    tokenizer.enable_padding(pad_id=about["pad"])
    encoded = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([each.ids for each in encoded], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int64),
    }


def predict(path, data):
    """Labels and probabilities, for a DataFrame or a list of image paths or texts."""
    session = onnxruntime.InferenceSession(path)
    about = json.loads(session.get_modelmeta().custom_metadata_map["rung"])
    prepare = {"table": table_inputs, "image": image_inputs, "text": text_inputs}[about["kind"]]
    grades, probabilities = session.run(["grade", "probabilities"], prepare(about["input"], data))
    return [about["levels"][grade] for grade in grades], probabilities


if __name__ == "__main__":
    data = sys.argv[2:]
    if data[0].endswith(".csv"):
        import pandas as pd

        data = pd.read_csv(data[0])
    print(*predict(sys.argv[1], data)[0], sep="\n")
