"""Pitfalls of frozen TensorFlow graphs."""

import numpy as np

from pitfalls import Pitfall
from pitfalls.arithmetic import convolve, convolve_transposed, resize_linearly
from support import noise
from tensorflow_formats.text_graph import const, node, placeholder, save

FLOAT, INT, BOOL = "type: DT_FLOAT", "type: DT_INT32", "type: DT_BOOL"
SAME, VALID = 's: "SAME"', 's: "VALID"'
X = noise(1, 7, 10, 3)


def op(name, kind, inputs, **attributes):
    return node(name, kind, *inputs.split(), **{"T": FLOAT} | attributes)


def reals(name, values):
    return const(name, np.shape(values), f"float_val: {np.ravel(values).tolist()}")


def whole(name, values):
    return const(name, np.shape(values), f"int_val: {np.ravel(values).tolist()}", dtype="DT_INT32")


def strides(step):
    return f"list {{ i: [1, {step}, {step}, 1] }}"


def pitfall(folder, nodes, x=X, **expected):
    path = save(folder, placeholder("x", *x.shape), *nodes)
    return Pitfall(path, {"x": x}, {name: np.float32(values) for name, values in expected.items()})


def transposed_convolutions(folder):
    """SAME crops by the size that is asked for, which is even and computed in one branch, and odd in the other."""
    kernel = noise(3, 3, 3, 3)
    nodes = [reals("kernel", kernel), op("shape", "Shape", "x"), whole("factors", [1, 2, 2, 1])]
    nodes += [op("even_sizes", "Mul", "shape factors", T=INT), whole("odd_sizes", [1, 13, 19, 3])]
    for name in ("even", "odd"):
        nodes.append(op(name, "Conv2DBackpropInput", f"{name}_sizes kernel x", strides=strides(2), padding=SAME))
    even, odd = (convolve_transposed(X, kernel, *sizes, 2) for sizes in ((14, 20), (13, 19)))
    return pitfall(folder, nodes, even=even, odd=odd)


def depthwise_multiplier(folder):
    """Each input channel's results lie together, and SAME with a stride pads more at the bottom and the right."""
    kernel = noise(2, 3, 3, 2)
    nodes = [reals("kernel", kernel), op("y", "DepthwiseConv2dNative", "x kernel", strides=strides(2), padding=SAME)]
    parts = [convolve(X[..., [c]], kernel[:, :, [c]], 2) for c in range(3)]
    return pitfall(folder, nodes, y=np.concatenate(parts, -1))


def bilinear_grids(folder):
    """ResizeBilinear has three grids, which are parts of a pixel apart."""
    nodes = [whole("size", [12, 7]), op("legacy", "ResizeBilinear", "x size")]
    nodes.append(op("corners", "ResizeBilinear", "x size", align_corners="b: true"))
    nodes.append(op("centres", "ResizeBilinear", "x size", half_pixel_centers="b: true"))
    grids = {
        "legacy": lambda i, old, new: i * old / new,
        "corners": lambda i, old, new: i * (old - 1) / (new - 1),
        "centres": lambda i, old, new: (i + 0.5) * old / new - 0.5,
    }
    return pitfall(folder, nodes, **{name: resize_linearly(X, (12, 7), grid) for name, grid in grids.items()})


def dilation_by_way_of_batches(folder):
    """SpaceToBatchND, Conv2D and BatchToSpaceND, with computed pads, and unequal rates that leave a remainder."""
    kernel = noise(3, 3, 3, 4)
    nodes = [
        *(reals("kernel", kernel), whole("rates", [2, 3]), whole("none", [0, 0])),
        *(whole("first", [1]), whole("count", [2]), op("shape", "Shape", "x")),
        op("sizes", "Slice", "shape first count", T=INT, Index=INT),
        op("negated", "Neg", "sizes", T=INT),
        op("extra", "FloorMod", "negated rates", T=INT),
        op("after", "AddV2", "rates extra", T=INT),
        op("pads", "Pack", "rates after", T=INT, N="i: 2", axis="i: 1"),
        op("crops", "Pack", "none extra", T=INT, N="i: 2", axis="i: 1"),
        op("batches", "SpaceToBatchND", "x rates pads"),
        op("sums", "Conv2D", "batches kernel", strides=strides(1), padding=VALID),
        op("y", "BatchToSpaceND", "sums rates crops"),
    ]
    return pitfall(folder, nodes, y=convolve(X, kernel, dilations=(2, 3)))


def idle_ports_and_control_inputs(folder):
    """Only the middle part of a Split is read, and an Assert and a NoOp hang on control inputs. None is an output."""
    nodes = [
        *(whole("axis", 3), whole("all", [0, 1, 2, 3]), reals("limit", 50.0)),
        op("parts", "Split", "axis x", num_split="i: 3"),
        op("largest", "Max", "x all"),
        op("is_small", "Less", "largest limit"),
        node("check", "Assert", "is_small", "largest", T=f"list {{ {FLOAT} }}"),
        node("barrier", "NoOp", "^check"),
        op("y", "Square", "parts:1 ^barrier"),
    ]
    return pitfall(folder, nodes, y=X[..., 1:2] ** 2)


def slice_masks(folder):
    """The masks index the slice's entries, not the tensor's axes."""
    nodes = [whole("begin", [0, -1, 0, 0, 8, 0]), whole("end", [0, 0, 0, 0, 0, 0]), whole("step", [1, 1, 1, 1, -3, -1])]
    masks = {"new_axis": 0b001001, "shrink_axis": 0b000010, "ellipsis": 0b000100, "begin": 0b100000, "end": 0b110000}
    attributes = {f"{name}_mask": f"i: {bits}" for name, bits in masks.items()}
    x = noise(3, 2, 4, 10, 3)
    nodes.append(op("y", "StridedSlice", "x begin end step", Index=INT, **attributes))
    return pitfall(folder, nodes, x, y=x[None, -1, ..., None, 8::-3, ::-1])


def both_branches_of_a_batch_norm(folder):
    """Freezing left training behind a Switch, whose flag nobody feeds. Its default picks the moving statistics."""
    values = {"scale": noise(3), "shift": noise(3, seed=1), "mean": noise(3, seed=2), "variance": 1 + noise(3) ** 2}
    nodes = [reals(name, array) for name, array in values.items()]
    nodes += [
        const("no", [], "bool_val: false", dtype="DT_BOOL"),
        node("training", "PlaceholderWithDefault", "no", dtype=BOOL, shape="shape {}"),
        const("empty", [0], ""),
        op("fork", "Switch", "x training"),
        op("learning", "FusedBatchNorm", "fork:1 scale shift empty empty", is_training="b: true", epsilon="f: 0.01"),
        op("using", "FusedBatchNorm", "fork scale shift mean variance", is_training="b: false", epsilon="f: 0.01"),
        op("joined", "Merge", "using learning", N="i: 2"),
        op("y", "Identity", "joined"),
    ]
    y = (X - values["mean"]) / np.sqrt(values["variance"] + 0.01) * values["scale"] + values["shift"]
    return pitfall(folder, nodes, y=y)


PITFALLS = [
    transposed_convolutions,
    depthwise_multiplier,
    bilinear_grids,
    dilation_by_way_of_batches,
    idle_ports_and_control_inputs,
    slice_masks,
    both_branches_of_a_batch_norm,
]
