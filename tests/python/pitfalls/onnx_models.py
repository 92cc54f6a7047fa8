"""ONNX pitfalls. ONNX Runtime, with its optimiser off, gives the expected values."""

import numpy as np
import onnx

from onnx_format.onnx_cases import floats, ints, node, run_peer
from pitfalls import Pitfall
from support import noise, save_onnx

PICTURE = noise(1, 4, 9, 10)


def pitfall(folder, nodes, outputs, weights=None, x=PICTURE, opset=17, input="x", change=None):
    path = save_onnx(folder / "model.onnx", nodes, {input: list(x.shape)}, outputs.split(), weights, opset)
    if change:
        model = onnx.load(path)
        change(model)
        onnx.save(model, path)
    return Pitfall(path, {input: x}, run_peer(path, {input: x}))


def average_past_the_padding(folder):
    """With ceil_mode the last window overhangs the padding. count_include_pad counts the padding, not the overhang."""
    window = {"kernel_shape": [4, 3], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    nodes = [node("AveragePool", "x", f"counting{n}", count_include_pad=n, **window) for n in (0, 1)]
    return pitfall(folder, nodes, "counting0 counting1", x=PICTURE + 3, opset=19)


def sums_that_are_no_bias(folder):
    """One constant covers the whole map. The other has a value for each channel, but lies along the width."""
    nodes = [node("Conv", "x a", "first"), node("Add", "first map", "mapped")]
    nodes += [node("Conv", "x b", "second"), node("Add", "second row", "striped")]
    weights = {"a": noise(8, 4, 3, 3), "b": noise(8, 4, 3, 3, seed=1), "map": noise(8, 7, 8), "row": noise(8)}
    return pitfall(folder, nodes, "mapped striped", weights)


def external_weights_and_odd_names(folder):
    """Weights lie at two offsets of a file beside the model, and names have slashes, colons, dots or only digits."""
    nodes = [node("MatMul", "in/put:0 enc/w.0", "17"), node("MatMul", "17 dec:w", "head.2/out:1")]

    def move_out(model):
        onnx.external_data_helper.convert_model_to_external_data(model, location="side.weights", size_threshold=0)

    weights = {"enc/w.0": noise(6, 11), "dec:w": noise(11, 3)}
    return pitfall(folder, nodes, "17 head.2/out:1", weights, noise(2, 6), input="in/put:0", change=move_out)


def fused_tensors_with_other_readers(folder):
    """A normalised tensor is an output too, and a later convolution has two readers. No Relu may be fused over them."""
    nodes = [
        node("Conv", "x a", "sums"),
        node("BatchNormalization", "sums scale shift mean variance", "normal"),
        node("Relu", "normal", "positive"),
        node("Conv", "positive b", "shared"),
        node("Relu", "shared", "kept"),
        node("Sub", "kept shared"),
    ]
    weights = {name: noise(5, seed=seed) for seed, name in enumerate(["scale", "shift", "mean"])}
    weights |= {"variance": 1 + noise(5) ** 2, "a": noise(5, 4, 3, 3), "b": noise(3, 5, 1, 1)}
    return pitfall(folder, nodes, "normal y", weights)


def gru_reset_after_the_product(folder):
    """With linear_before_reset the gate also scales the recurrent bias, so the two biases cannot be summed."""
    nodes = [node("GRU", "x w r b", "y last", hidden_size=5, linear_before_reset=1)]
    weights = {"w": noise(1, 15, 3) / 2, "r": noise(1, 15, 5) / 2, "b": noise(1, 30)}
    return pitfall(folder, nodes, "y last", weights, noise(6, 2, 3))


def old_versions(folder):
    """IR version 3 lists weights as inputs, which nobody feeds. At opset 11, Softmax covers the later axes too."""

    def make_old(model):
        model.ir_version = 3
        for weight in model.graph.initializer:
            model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))

    nodes = [node("Conv", "x w b", "sums"), node("Softmax", "sums")]
    return pitfall(folder, nodes, "y", {"w": noise(3, 4, 5, 5) / 9, "b": noise(3)}, opset=11, change=make_old)


def outputs_that_nothing_computes(folder):
    """Beside a computed output there are a constant, the input itself, and a second name for the first."""
    nodes = [node("Tanh", "x"), node("Identity", "y", "alias"), node("Identity", "x", "echo")]
    nodes.append(node("Constant", "", "table", value=onnx.numpy_helper.from_array(noise(2, 3))))
    return pitfall(folder, nodes, "y table echo alias", x=noise(2, 5))


def zeros_before_a_maximum(folder):
    """Pad's zeros are not the pool's own padding: at the border of negative data they win."""
    nodes = [node("Pad", "x pads", "padded"), node("MaxPool", "padded", kernel_shape=[3, 3], strides=[2, 2])]
    return pitfall(folder, nodes, "y", {"pads": ints(0, 0, 1, 1, 0, 0, 1, 2)}, -1 - abs(PICTURE))


def resizes_that_differ_in_their_grid(folder):
    """Resizes of one tensor to one size differ only in where they sample and how they round."""
    forms = {
        "corners": {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        "centres": {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
        "floored": {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        "raised": {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "ceil"},
    }
    nodes = [node("Resize", "x - - sizes", name, **form) for name, form in forms.items()]
    return pitfall(folder, nodes, " ".join(forms), {"sizes": ints(1, 4, 14, 13)})


def same_padding_of_a_dilated_kernel(folder):
    """auto_pad goes by the dilated kernel. An odd cell goes last for SAME_UPPER, and first for SAME_LOWER."""
    # ONNX Runtime refuses dilations with auto_pad, so it is given the pads: 3 rows and 5 columns in all.
    weights, pads = {"w": noise(3, 4, 2, 2)}, {"SAME_UPPER": [1, 2, 2, 3], "SAME_LOWER": [2, 3, 1, 2]}
    nodes = [node("Conv", "x w", mode, dilations=[3, 5], pads=given) for mode, given in pads.items()]
    spelt_out = pitfall(folder, nodes, " ".join(pads), weights)
    nodes = [node("Conv", "x w", mode, dilations=[3, 5], auto_pad=mode) for mode in pads]
    save_onnx(spelt_out.model, nodes, {"x": list(PICTURE.shape)}, list(pads), weights)
    return spelt_out


def backward_slices(folder):
    """An end near the lowest integer takes element 0 in, an end of 0 leaves it out, and a large start is clamped."""
    ranges = {"whole": (-1, np.iinfo(np.int64).min + 1, -1), "short": (-2, 0, -2), "clamped": (2**40, 3, -3)}
    nodes = [node("Slice", f"x {name}0 {name}1 axis {name}2", name) for name in ranges]
    weights = {f"{name}{i}": ints(value) for name, values in ranges.items() for i, value in enumerate(values)}
    return pitfall(folder, nodes, " ".join(ranges), weights | {"axis": ints(-1)}, floats(range(10), range(20, 30)))


PITFALLS = [
    average_past_the_padding,
    sums_that_are_no_bias,
    external_weights_and_odd_names,
    fused_tensors_with_other_readers,
    gru_reset_after_the_product,
    old_versions,
    outputs_that_nothing_computes,
    zeros_before_a_maximum,
    resizes_that_differ_in_their_grid,
    same_padding_of_a_dilated_kernel,
    backward_slices,
]
