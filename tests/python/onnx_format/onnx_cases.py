"""Small models on which brink's ONNX reader and writer are compared with ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from support import noise, save_onnx

MS = "com.microsoft"


def run_written(model, inputs):
    """With ONNX Runtime's default optimiser, which what brink writes must come through."""
    return run_peer(model, inputs, optimised=True)


def run_peer(model, inputs, optimised=False):
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is an operand that is left out."""
    inputs, outputs = ([name.replace("-", "") for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def subgraph(nodes, inputs, outputs):
    """Inputs and outputs map names to element types, or to (type, shape)."""

    def declare(ports):
        return [
            helper.make_tensor_value_info(name, *(t if isinstance(t, tuple) else (t, None)))
            for name, t in ports.items()
        ]

    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs))


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def small(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)


@dataclass
class Example:
    nodes: list
    inputs: dict
    weights: dict = field(default_factory=dict)
    opset: int = 17

    def save(self, path, open_sizes=False):
        shapes = {
            name: (x.dtype, [f"{name}{axis}" for axis in range(x.ndim)] if open_sizes else x.shape)
            for name, x in self.inputs.items()
        }
        outputs = [name for name in self.nodes[-1].output if name]
        return save_onnx(path, self.nodes, shapes, outputs, self.weights, self.opset)


def single(op, x, *weights, opset=17, outputs="y", **attributes):
    """One node on the input x and constants; None is an operand that is left out."""
    named = {f"w{i}": weight for i, weight in enumerate(weights) if weight is not None}
    operands = " ".join(["x", *(f"w{i}" if f"w{i}" in named else "-" for i in range(len(weights)))])
    return Example([node(op, operands, outputs, **attributes)], {"x": x}, named, opset)


def einsum(equation, *shapes):
    inputs = {f"x{i}": noise(*shape, seed=i) for i, shape in enumerate(shapes)}
    return Example([node("Einsum", " ".join(inputs), equation=equation)], inputs)


F, I64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
IMAGE = noise(2, 4, 7, 6)
ROWS = noise(2, 5, 8)
SCALE = np.float32(0.05)

VERSIONS = {
    "softmax_11_covers_trailing_axes": single("Softmax", IMAGE, opset=11),
    "log_softmax_11": single("LogSoftmax", IMAGE, opset=11, axis=2),
    "hardmax_11": single("Hardmax", IMAGE, opset=11),
    "clip_attributes": single("Clip", IMAGE, opset=7, min=-0.5),
    "clip_integers": single("Clip", small(np.int8, 9), np.int8(20), np.int8(70)),
    "slice_attributes": single("Slice", IMAGE, opset=9, starts=[1, -4], ends=[100, -1], axes=[1, 3]),
    "pad_attributes": single("Pad", IMAGE, opset=10, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=1.5),
    "pad_axes": single("Pad", IMAGE, ints(1, 2, 3, 0), None, ints(-1, 1), opset=19, mode="wrap"),
    "squeeze_attributes": single("Squeeze", noise(1, 3, 1), opset=11, axes=[-1]),
    "split_attribute": single("Split", IMAGE, opset=11, outputs="a b", axis=2, split=[2, 5]),
    "split_uneven": single("Split", IMAGE, opset=18, outputs="a b c", axis=2, num_outputs=3),
    "top_k_attribute": single("TopK", IMAGE, opset=9, outputs="a b", k=2),
    "upsample_7": single("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    "resize_10_nearest": single("Resize", IMAGE, floats(1, 1, 0.6, 1.7), opset=10),
    "resize_11_empty_operands": single("Resize", IMAGE, floats(), floats(), ints(2, 4, 9, 4), opset=11, mode="linear"),
    "resize_antialias": single(
        "Resize", IMAGE, None, None, ints(3, 4), opset=18, mode="linear", antialias=1, axes=[2, 3]
    ),
    "reduce_attribute": single("ReduceL2", IMAGE, axes=[1, -1], keepdims=0),
    "reduce_empty_axes_is_all": single("ReduceMax", IMAGE, ints(), opset=18),
    "reduce_nothing": single("ReduceSum", IMAGE, ints(), noop_with_empty_axes=1),
    "batch_norm_per_element": single(
        "BatchNormalization", ROWS, *(1 + abs(noise(5, 8, seed=i)) for i in range(4)), opset=7, spatial=0
    ),
    "group_norm_18": single("GroupNormalization", IMAGE, noise(2), noise(2, seed=1), opset=18, num_groups=2),
    "group_norm_21": single("GroupNormalization", IMAGE, noise(4), noise(4, seed=1), opset=21, num_groups=2),
    "roi_align_10": single(
        "RoiAlign", IMAGE, floats([0, 1, 4, 5], [-2, 2, 3.3, 9]), ints(1, 0), opset=10, output_height=2, output_width=3
    ),
    "dft_17": single("DFT", noise(2, 12, 3, 2), np.int64(15)),
    "dft_20": single("DFT", noise(2, 3, 16, 1), opset=20, onesided=1),
}

LAYERS = {
    "gemm": single("Gemm", noise(4, 3), noise(5, 4), noise(5), transA=1, transB=1, alpha=0.5, beta=2.0),
    "conv_same_lower": single("Conv", IMAGE, noise(6, 2, 2, 3), group=2, strides=[2, 2], auto_pad="SAME_LOWER"),
    "conv_transpose_same": single(
        "ConvTranspose", IMAGE, noise(4, 3, 3, 4), noise(3), strides=[2, 3], auto_pad="SAME_UPPER"
    ),
    "conv_transpose_output_padding": single(
        "ConvTranspose", IMAGE, noise(4, 3, 3, 3), strides=[2, 2], output_padding=[1, 1], pads=[1, 0, 0, 1]
    ),
    "lp_pool_ceil": single("LpPool", IMAGE, opset=18, kernel_shape=[2, 3], strides=[2, 2], p=3, ceil_mode=1),
    "global_lp_pool": single("GlobalLpPool", IMAGE),
    "lp_normalization": single("LpNormalization", np.concatenate([noise(2, 3), np.zeros((1, 3), np.float32)])),
    "instance_norm": single("InstanceNormalization", IMAGE, noise(4), noise(4, seed=1)),
    "rms_norm": single("RMSNormalization", ROWS, noise(8), opset=23),
    "gelu_tanh": single("Gelu", ROWS, opset=20, approximate="tanh"),
    "mish": single("Mish", ROWS, opset=18),
    "center_crop_pad": single("CenterCropPad", IMAGE, ints(4, 9), opset=18, axes=[2, -1]),
    "col2im": single(
        "Col2Im",
        noise(2, 12, 12),
        ints(5, 7),
        ints(2, 3),
        opset=18,
        pads=[1, 0, 0, 1],
        strides=[2, 1],
        dilations=[1, 2],
    ),
    "affine_grid": single("AffineGrid", noise(2, 2, 3), ints(2, 1, 4, 5), opset=20),
    "grid_sample_cubic": single("GridSample", IMAGE, noise(2, 3, 5, 2), mode="bicubic", padding_mode="reflection"),
    "grid_sample_3d": single("GridSample", noise(1, 2, 3, 4, 5), noise(1, 2, 3, 2, 3), opset=20, align_corners=1),
    "reverse_sequence": single("ReverseSequence", ROWS, ints(3, 5), batch_axis=0, time_axis=1),
    "one_hot": single("OneHot", ints([0, -1], [7, 2]), ints(4), floats(-1, 3), axis=1),
    "stft_constant_window": single("STFT", noise(2, 100, 1), np.int64(8), noise(16)),
    "attention_causal_grouped": single(
        "Attention", ROWS, noise(2, 5, 4), noise(2, 5, 6), opset=23, q_num_heads=4, kv_num_heads=2, is_causal=1
    ),
    "rotary_embedding": single(
        "RotaryEmbedding",
        ROWS,
        noise(9, 2),
        noise(9, 2, seed=1),
        small(np.int64, 2, 5) % 9,
        opset=23,
        num_heads=2,
        interleaved=1,
    ),
    "gru_activations": single(
        "GRU",
        ROWS,
        noise(2, 9, 8),
        noise(2, 9, 3),
        hidden_size=3,
        direction="bidirectional",
        activations=["HardSigmoid", "LeakyRelu", "Sigmoid", "Elu"],
        activation_alpha=[0.3, 0.1, 0.7],
        activation_beta=[0.4],
    ),
    "lstm_lengths": single(
        "LSTM",
        ROWS,
        noise(1, 12, 8),
        noise(1, 12, 3),
        noise(1, 24),
        np.int32([2, 1, 2, 1, 1]),
        outputs="y - c",
        hidden_size=3,
    ),
    "einsum_attention": einsum("bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
    "einsum_three": einsum("...ij,jkl,l->...ki", (2, 3, 4), (4, 5, 2), (2,)),
    "einsum_diagonal_and_outer": einsum("iij,k", (3, 3, 2), (4,)),
    "where_small_integers": Example(
        [node("Greater", "x w", "c"), node("Where", "c x w")], {"x": small(np.uint8, 9)}, {"w": np.uint8(50)}
    ),
}

QUANTISED = {
    "matmul_integer_deep": single(
        "MatMulInteger", small(np.uint8, 3, 700) + 155, small(np.uint8, 700, 4) + 155, np.uint8(3), small(np.uint8, 4)
    ),
    "dequantize_blocks": single("DequantizeLinear", small(np.int8, 3, 8), abs(noise(3, 2)), opset=21, block_size=4),
    "quantize_list_of_one": single("QuantizeLinear", IMAGE, floats(0.05), np.int8([3])),
    "dynamic_quantize_matmul": single(
        "DynamicQuantizeMatMul", ROWS, small(np.uint8, 8, 3), SCALE, np.uint8(40), noise(3), domain=MS
    ),
    "qgemm": single(
        "QGemm",
        small(np.uint8, 2, 8),
        SCALE,
        np.uint8(9),
        small(np.uint8, 3, 8),
        SCALE,
        np.uint8(40),
        small(np.int32, 3),
        transB=1,
        domain=MS,
    ),
    "qlinear_add": single(
        "QLinearAdd",
        small(np.uint8, 2, 8),
        SCALE,
        np.uint8(9),
        small(np.uint8, 8),
        SCALE,
        np.uint8(4),
        np.float32(0.07),
        np.uint8(30),
        domain=MS,
    ),
}

FUSED = {
    "fused_conv": single(
        "FusedConv",
        IMAGE,
        noise(3, 4, 3, 3),
        noise(3),
        noise(2, 3, 5, 4),
        activation="Clip",
        activation_params=[-1.0, 2.0],
        domain=MS,
    ),
    "fused_gemm": single(
        "FusedGemm", noise(3, 4), noise(4, 2), noise(2), activation="LeakyRelu", activation_alpha=0.2, domain=MS
    ),
    "fused_matmul": single("FusedMatMul", ROWS, noise(2, 3, 5), transA=1, transB=1, alpha=0.3, domain=MS),
    "fast_gelu": single("FastGelu", ROWS, noise(8), domain=MS),
    "bias_gelu": single("BiasGelu", ROWS, noise(8), domain=MS),
    "quick_gelu": single("QuickGelu", ROWS, domain=MS),
    "skip_layer_norm": single(
        "SkipLayerNormalization",
        ROWS,
        noise(2, 5, 8, seed=1),
        *(noise(8, seed=i) for i in range(3)),
        outputs="y - - sum",
        domain=MS,
    ),
    "projected_attention": single(
        "Attention", ROWS, noise(8, 24), noise(24), np.int32([[1, 1, 1, 0, 0], [1] * 5]), num_heads=2, domain=MS
    ),
}


def branches(condition):
    then_branch = subgraph([node("MatMul", "x w", "a")], {}, {"a": F})
    else_branch = subgraph([node("Neg", "x", "b")], {}, {"b": F})
    nodes = [node("If", "c", then_branch=then_branch, else_branch=else_branch)]
    return Example(nodes, {"x": noise(2, 20), "c": np.array(condition)}, {"w": noise(20, 20)})


def growing_loop():
    nodes = [
        node("Concat", "so_far x", "longer", axis=0),
        node("ReduceSum", "longer", "total", keepdims=0),
        node("Less", "i last", "again"),
    ]
    body = subgraph(nodes, {"i": (I64, []), "go": (BOOL, []), "so_far": F}, {"again": BOOL, "longer": F, "total": F})
    weights = {"last": np.int64(2), "yes": np.array(True)}
    return Example([node("Loop", "- yes x", "y totals", body=body)], {"x": noise(2, 3)}, weights)


def backward_scan():
    body = subgraph(
        [node("Add", "total item", "next"), node("Mul", "next w", "out")],
        {"total": F, "item": F},
        {"next": F, "out": F},
    )
    scan = node(
        "Scan",
        "start x",
        "last y",
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        scan_output_axes=[-1],
        scan_output_directions=[1],
    )
    return Example([scan], {"x": ROWS}, {"start": noise(2, 8), "w": noise(8)})


CONTROL_FLOW = {
    "if_true": branches(True),
    "if_false": branches(False),
    "loop_that_grows": growing_loop(),
    "scan_backwards": backward_scan(),
    "sequences": Example(
        [
            node("SplitToSequence", "x sizes", "parts", axis=2),
            node("SequenceAt", "parts last", "item"),
            node("SequenceInsert", "parts item first", "more"),
            node("SequenceErase", "more", "fewer"),
            node("ConcatFromSequence", "fewer", axis=2),
        ],
        {"x": ROWS},
        {"sizes": ints(3, 1, 4), "last": np.int64(-1), "first": np.int64(0)},
    ),
    "constants": Example(
        [
            node("Constant", "", "a", value=numpy_helper.from_array(noise(8))),
            node("Constant", "", "b", value_floats=[2.0]),
            node("Sum", "x a b"),
        ],
        {"x": ROWS},
    ),
}

EXAMPLES = VERSIONS | LAYERS | QUANTISED | FUSED | CONTROL_FLOW
