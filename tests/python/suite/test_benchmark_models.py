from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks import tcn, vision
from benchmarks.transformers import vision_transformer
from support import assert_close, noise


def session(generated):
    onnx.checker.check_model(generated.model, full_check=True)
    return onnxruntime.InferenceSession(generated.model.SerializeToString())


# The published cost of each architecture, and operators that tell it from its relatives.
@pytest.mark.parametrize(
    ("name", "gflop", "operators"),
    [
        ("mobilenet_v1", 1.14, {"Conv": 27, "Clip": 27}),
        ("mobilenet_v2", 0.60, {"Conv": 52, "Clip": 35, "Add": 10}),
        ("mobilenet_v3_large", 0.43, {"Conv": 62, "HardSwish": 21, "HardSigmoid": 8, "Add": 10, "Gemm": 2}),
        ("efficientnet_b0", 0.77, {"Conv": 81, "Sigmoid": 65, "Mul": 65, "Add": 9}),
        ("resnet18", 3.63, {"Conv": 20, "Add": 8}),
        ("resnet50", 8.18, {"Conv": 53, "Add": 16}),
        ("tiny_yolov3", 5.57, {"Conv": 13, "MaxPool": 6, "Resize": 1, "Concat": 1}),
        ("depth_pyramid", 9.84, {"Conv": 36, "ConvTranspose": 5, "Concat": 5}),
    ],
)
def test_a_vision_model_has_its_architectures_cost_and_a_lively_output(name, gflop, operators):
    generated = vision.MODELS[name]()
    assert generated.flops / 1e9 == pytest.approx(gflop, abs=0.0051)
    counts = Counter(node.op_type for node in generated.model.graph.node)
    assert {op: counts[op] for op in operators} == operators
    for output in session(generated).run(None, generated.inputs):
        assert 0.05 < output.std() < 5


def test_the_cached_tcn_steps_through_the_whole_sequence():
    whole, cached = tcn.whole_sequence(), tcn.hand_cached()
    assert cached.flops == 2 * (40 * 64 + 12 * 4 * 64 * 64 + 64 * 12)
    stepper, feed, steps = session(cached), dict(cached.inputs), []
    for frame in np.split(whole.inputs["input"], 300, axis=2):
        output, *caches = stepper.run(["output", *tcn.CACHES.values()], feed | {"input": frame})
        feed = dict(zip(tcn.CACHES, caches, strict=True))
        steps.append(output)
    assert_close(np.concatenate(steps, axis=2), session(whole).run(None, whole.inputs)[0])


def test_a_small_vision_transformer_runs_as_in_onnx_runtime(brink):
    width = 24
    shapes = {
        "classifier": (1000, width),
        "vit.layernorm": (width,),
        "vit.embeddings.patch_embeddings.projection": (width, 3, 16, 16),
    }
    for layer in (f"vit.encoder.layer.{index}" for index in range(12)):
        shapes |= {f"{layer}.layernorm_{place}": (width,) for place in ("before", "after")}
        shapes |= {
            f"{layer}.attention.{part}": (width, width)
            for part in ("attention.query", "attention.key", "attention.value", "output.dense")
        }
        shapes |= {f"{layer}.intermediate.dense": (4 * width, width), f"{layer}.output.dense": (width, 4 * width)}
    weights = {f"{name}.weight": noise(*shape) / 8 for name, shape in shapes.items()}
    weights |= {f"{name}.bias": noise(shape[0]) for name, shape in shapes.items()}
    weights |= {
        "vit.embeddings.cls_token": noise(1, 1, width),
        "vit.embeddings.position_embeddings": noise(1, 197, width),
    }
    path = brink.folder / "vit.onnx"
    onnx.save(vision_transformer(weights), path)
    inputs = {"pixel_values": noise(1, 3, 224, 224)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    assert_close(next(iter(brink.run(path, inputs).values())), expected)
