"""Downloads two transformers from Hugging Face, as cases for --cases: python -m benchmarks.transformers FOLDER"""

import argparse
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.builder import Builder
from benchmarks.measure import Arrays

_TOKENS = 128
_HEADS = 12


def vision_transformer(weights: Arrays) -> onnx.ModelProto:
    """A ViT classifier from its checkpoint, in the nodes that PyTorch's exporter writes at opset 17."""
    net = Builder()
    emit = net.emit

    def parameters(name: str) -> tuple[Any, Any]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(x: str, name: str) -> str:
        weight, bias = parameters(name)
        return emit("Add", bias, emit("MatMul", x, weight.T))

    def norm(x: str, name: str) -> str:
        return emit("LayerNormalization", x, *parameters(name), epsilon=1e-12)

    def attention(x: str, name: str) -> str:
        query, key, value = (
            emit("Transpose", emit("Reshape", linear(x, f"{name}.attention.{part}"), [0, 0, _HEADS, -1]), perm=order)
            for part, order in (("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3]))
        )
        scores = emit("Div", emit("MatMul", query, key), np.float32(math.sqrt(width // _HEADS)))
        mixed = emit("Transpose", emit("MatMul", emit("Softmax", scores), value), perm=[0, 2, 1, 3])
        return linear(emit("Reshape", mixed, [0, 0, -1]), f"{name}.output.dense")

    def gelu(x: str) -> str:
        gate = emit("Add", emit("Erf", emit("Div", x, np.float32(math.sqrt(2)))), np.float32(1))
        return emit("Mul", emit("Mul", x, gate), np.float32(0.5))

    projection, bias = parameters("vit.embeddings.patch_embeddings.projection")
    width = len(bias)
    image = net.input("pixel_values", [1, 3, 224, 224])
    patches = emit("Reshape", emit("Conv", image, projection, bias, strides=[16, 16]), [0, 0, -1])
    x = emit("Concat", weights["vit.embeddings.cls_token"], emit("Transpose", patches, perm=[0, 2, 1]), axis=1)
    x = emit("Add", x, weights["vit.embeddings.position_embeddings"])
    for layer in (f"vit.encoder.layer.{index}" for index in range(12)):
        x = emit("Add", attention(norm(x, f"{layer}.layernorm_before"), f"{layer}.attention"), x)
        hidden = gelu(linear(norm(x, f"{layer}.layernorm_after"), f"{layer}.intermediate.dense"))
        x = emit("Add", linear(hidden, f"{layer}.output.dense"), x)
    logits = emit("Gemm", emit("Gather", norm(x, "vit.layernorm"), 0, axis=1), *parameters("classifier"), transB=1)
    return net.finish("vit", {logits: [1, 1000]})


def main() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    random = np.random.default_rng(0)
    vit, minilm = folder / "vit_base", folder / "all_minilm_l6_v2"
    for case in (vit, minilm):
        case.mkdir(parents=True, exist_ok=True)

    weights = load_file(hf_hub_download("google/vit-base-patch16-224", "model.safetensors"))
    onnx.save(vision_transformer(weights), vit / "model.onnx")
    np.savez(vit / "inputs.npz", pixel_values=random.uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32))

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), minilm / "model.onnx")
    tokens = random.integers(1000, 30000, (1, _TOKENS))
    np.savez(
        minilm / "inputs.npz",
        input_ids=tokens,
        attention_mask=np.ones_like(tokens),
        token_type_ids=np.zeros_like(tokens),
    )


if __name__ == "__main__":
    main()
