"""Small decoders with a cache in each form that exporters write, and ONNX Runtime with the cache passed by hand."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.builder import Builder
from support import noise

# A position of one cache takes 4 KiB, so its first block is full after 64.
WIDTH, HEADS, HEAD = 16, 2, 512
CACHE = ["batch", HEADS, "past", HEAD]
FORMS = ["plain", "transposed", "stacked", "staged", "merged"]


def heads(net, x, seed):
    projected = net.emit("MatMul", x, noise(WIDTH, HEADS * HEAD, seed=seed) / 16)
    return net.emit("Transpose", net.emit("Reshape", projected, [0, 0, HEADS, HEAD]), perm=[0, 2, 1, 3])


def attend(net, x, transposed_keys, values):
    shares = net.emit("Softmax", net.emit("MatMul", heads(net, x, 0), transposed_keys))
    mixed = net.emit("Transpose", net.emit("MatMul", shares, values), perm=[0, 2, 1, 3])
    return net.emit("MatMul", net.emit("Reshape", mixed, [0, 0, HEADS * HEAD]), noise(HEADS * HEAD, WIDTH) / 8)


def swapped(net, x):
    return net.emit("Transpose", x, perm=[0, 1, 3, 2])


def finish(net, y, presents):
    """A `pick` outside the width makes a step fail at its very end."""
    net.emit("Gather", y, net.input("pick", [WIDTH], TensorProto.INT64), axis=2, name="y")
    return net.finish("decoder", {"y": ["batch", "length", WIDTH], **presents})


def decoder(form="plain"):
    if form == "merged":
        return merged_decoder()
    net = Builder()
    x = net.input("x", ["batch", "length", WIDTH])
    keys, values = heads(net, x, 1), heads(net, x, 2)
    if form == "stacked":
        past = net.input("past_0", [2, *CACHE])
        keys, values = (
            net.emit("Concat", net.emit("Gather", past, i), new, axis=2) for i, new in enumerate([keys, values])
        )
        net.emit(
            "Concat", net.emit("Unsqueeze", keys, [0]), net.emit("Unsqueeze", values, [0]), axis=0, name="present_0"
        )
        return finish(net, attend(net, x, swapped(net, keys), values), {"present_0": None})
    if form == "transposed":
        past = net.input("past_key_0", ["batch", HEADS, HEAD, "past"])
        keys = net.emit("Concat", past, swapped(net, keys), axis=-1, name="present_key_0")
        values = net.emit("Concat", net.input("past_value_0", CACHE), values, axis=2, name="present_value_0")
        return finish(net, attend(net, x, keys, values), {keys: None, values: None})
    keys = net.emit("Concat", net.input("past_key_values.0.key", CACHE), keys, axis=2, name="present.0.key")
    values = net.emit("Concat", net.input("past_key_values.0.value", CACHE), values, axis=2, name="present.0.value")
    if form == "staged":
        # A size that depends on the data ends the block that appends, so the next one reads the caches.
        first = net.emit("Gather", net.emit("Reshape", x, [-1]), [0, 1, 2])
        count = net.emit("Size", net.emit("NonZero", net.emit("Relu", first)))
        x = net.emit("Add", x, net.emit("Cast", count, to=TensorProto.FLOAT))
    return finish(net, attend(net, x, swapped(net, keys), values), {keys: None, values: None})


def merged_decoder():
    """As Optimum's: one If, whose cached branch gives placeholders for the encoder's caches."""
    names = [f"0.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]

    def branch(is_cached):
        net = Builder()
        own = [heads(net, "x", seed) for seed in (1, 2)]
        if is_cached:
            own = [
                net.emit("Concat", f"past_key_values.{name}", new, axis=2)
                for name, new in zip(names, own, strict=False)
            ]
            heard = [f"past_key_values.{name}" for name in names[2:]]
            empty = numpy_helper.from_array(np.zeros((0, HEADS, 1, HEAD), np.float32))
            given = [net.emit("Constant", value=empty) for _ in heard]
        else:
            heard = given = [heads(net, "heard", seed) for seed in (3, 4)]
        y = attend(net, attend(net, "x", swapped(net, own[0]), own[1]), swapped(net, heard[0]), heard[1])
        model = net.finish("branch", dict.fromkeys([y, *own, *given]))
        outer = {name: name for name in ["x", "heard", *(f"past_key_values.{name}" for name in names)]}
        return onnx.compose.add_prefix_graph(model.graph, f"{is_cached}_", name_map=outer, rename_inputs=False)

    net = Builder()
    net.input("x", ["batch", "length", WIDTH])
    net.input("heard", ["batch", "frames", WIDTH])
    for name in names:
        net.input(f"past_key_values.{name}", ["batch", HEADS, "past" if "decoder" in name else "frames_out", HEAD])
    presents = [f"present.{name}" for name in names]
    choice = [net.input("use_cache_branch", [1], TensorProto.BOOL)]
    model = finish(net, "mixed", dict.fromkeys(presents))
    model.graph.node.insert(
        0, helper.make_node("If", choice, ["mixed", *presents], then_branch=branch(True), else_branch=branch(False))
    )
    return model


class ByHand:
    """ONNX Runtime. `cache` has the value of each input that brink makes a state."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.shapes = {port.name: port.shape for port in self.session.get_inputs()}
        self.axes = {name: shape.index("past") for name, shape in self.shapes.items() if "past" in shape}
        self.reset()

    def reset(self, batch=1):
        sizes = {"batch": batch, "past": 0, "frames_out": 0}
        pasts = {name: shape for name, shape in self.shapes.items() if name.startswith("past")}
        self.cache = {
            name: np.zeros([sizes.get(size, size) for size in shape], np.float32) for name, shape in pasts.items()
        }
        self.batch = batch

    @property
    def length(self):
        return max(self.cache[name].shape[axis] for name, axis in self.axes.items())

    def truncate(self, length):
        self.cache |= {name: self.cache[name].take(range(length), axis) for name, axis in self.axes.items()}

    def feed(self, count, seed=0):
        feed = {"x": noise(self.batch, count, WIDTH, seed=seed), "pick": np.arange(WIDTH)}
        if "heard" in self.shapes:
            feed |= {"heard": noise(self.batch, 5, WIDTH, seed=seed), "use_cache_branch": np.array([self.length > 0])}
        return feed

    def __call__(self, feed):
        y, *presents = self.session.run(None, feed | self.cache)
        self.cache |= {name: present for name, present in zip(self.cache, presents, strict=True) if present.size}
        return y
