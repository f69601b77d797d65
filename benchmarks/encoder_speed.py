"""DINOv2-small on one core: Rung beside transformers, onnxruntime and OpenVINO.

    pip install --no-deps openvino
    python benchmarks/encoder_speed.py

All twelve layers read one image without padding, so all contenders do the same arithmetic. The peak
is the pace of a large square product in the same precision, by the quickest library for it.
"""

import os
import tempfile
from contextlib import nullcontext

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import openvino
import torch
import torch.nn.functional as F
from common import processor, race, show
from transformers import AutoModel

from rung._core.memory import keeping_freed_memory
from rung.encoders import blocks, kernels
from rung.encoders.image_backbone import DEFAULT_ENCODER

torch.set_num_threads(1)
torch.set_grad_enabled(False)
NETWORK = AutoModel.from_pretrained(DEFAULT_ENCODER).eval()
WIDTH, LAYERS, PATCH = 384, 12, 14


def gigaflops(side):
    tokens = (side // PATCH) ** 2 + 1
    per_layer = 24 * tokens * WIDTH**2 + 4 * tokens**2 * WIDTH
    return (LAYERS * per_layer + 6 * side**2 * WIDTH) / 1e9


def peak(kind):
    matrix = torch.randn(2048, 2048).to(kind)
    with kernels.Kernels():
        (seconds,) = race([lambda: F.linear(matrix, matrix)], rounds=5)
    return 2 * 2048**3 / 1e9 / seconds


class LastLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = NETWORK

    def forward(self, image):
        return self.network(image).last_hidden_state


def contenders(image, file):
    """Each one's function, by its name and its precision."""
    torch.onnx.export(LastLayer().eval(), (image,), file, input_names=["image"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)

    def by_transformers(is_mixed):
        with torch.autocast("cpu") if is_mixed else nullcontext():
            return NETWORK(image).last_hidden_state

    def by_openvino(precision):
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
        compiled = openvino.Core().compile_model(file, "CPU", settings)
        return lambda: compiled(image.numpy())[0]

    def by_rung(own_kernels):
        def encode():
            with own_kernels:
                tokens = blocks.tokens_of(NETWORK, image)
                return blocks.through_blocks(NETWORK, tokens, [LAYERS])[0]

        return encode

    found = {
        ("transformers", torch.float32): lambda: by_transformers(False),
        ("onnxruntime", torch.float32): lambda: session.run(None, {"image": image.numpy()})[0],
        ("OpenVINO", torch.float32): by_openvino("f32"),
        ("Rung", torch.float32): by_rung(kernels.Kernels()),
    }
    if kernels.has_bfloat16():
        found["transformers", torch.bfloat16] = lambda: by_transformers(True)
        found["OpenVINO", torch.bfloat16] = by_openvino("bf16")
        found["Rung", torch.bfloat16] = by_rung(kernels.Bfloat16Kernels())
    return found


def measure(side, peaks):
    image = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    with tempfile.TemporaryDirectory() as scratch:
        calls = contenders(image, f"{scratch}/encoder.onnx")
    exact = NETWORK(image).last_hidden_state
    rows = []
    for ((name, kind), call), seconds in zip(calls.items(), race(calls.values()), strict=True):
        cosine = F.cosine_similarity(torch.as_tensor(call()).float(), exact, dim=-1).mean()
        share = gigaflops(side) / seconds / peaks[kind]
        rows.append([name, kind, round(1000 * seconds), f"{share:.0%}", f"{cosine:.5f}"])
    show([f"{side} px", "Precision", "Milliseconds", "Of the peak", "Cosine to float32"], rows)


kinds = [torch.float32, torch.bfloat16] if kernels.has_bfloat16() else [torch.float32]
with keeping_freed_memory():
    peaks = {kind: peak(kind) for kind in kinds}
    print(processor(), {kind: f"{pace:.0f} GFLOP/s" for kind, pace in peaks.items()}, "\n")
    for side in (224, 448):
        measure(side, peaks)
