"""Forms that PyTorch's exporters and ONNX Runtime's optimiser write, compared with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, parser

from support import DEVICES, assert_outputs_close, noise, save_onnx


def save_text(folder, text):
    path = folder / "model.onnx"
    onnx.save(parser.parse_model('<ir_version: 9, opset_import: ["": 18, "local": 1]>\n' + text), path)
    return path


def assert_runs_like_onnx_runtime(brink, model, inputs):
    session = onnxruntime.InferenceSession(model)
    expected = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))
    for device in DEVICES:
        assert_outputs_close(brink.run(model, inputs, device=device), expected)
    for target in ("onnx", "xml"):
        assert_outputs_close(brink.run(brink.convert(model, target), inputs), expected)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_corners_align_where_a_scale_gives_a_fractional_size(brink, tmp_path, mode):
    node = helper.make_node("Resize", ["x", "", "s"], ["y"], mode=mode, coordinate_transformation_mode="align_corners")
    scales = np.float32([1, 1, 0.5, 1.7])
    model = save_onnx(tmp_path / "model.onnx", [node], {"x": [1, 2, "h", "w"]}, ["y"], {"s": scales})
    assert_runs_like_onnx_runtime(brink, model, {"x": noise(1, 2, 9, 5)})


@pytest.mark.parametrize("transposed", [0, 1])
def test_fused_matmul_takes_rows_in_front_of_the_batch(brink, tmp_path, transposed):
    flags = {"transBatchA": 1, "transBatchB": 1, "transA": transposed, "transB": transposed}
    node = helper.make_node("FusedMatMul", ["a", "b"], ["y"], domain="com.microsoft", alpha=0.5, **flags)
    model = save_onnx(tmp_path / "model.onnx", [node], {"a": [4, 2, 3, 5], "b": [5, 2, 3, 4]}, ["y"])
    assert_runs_like_onnx_runtime(brink, model, {"a": noise(4, 2, 3, 5), "b": noise(5, 2, 3, 4)})


GROWING_SEQUENCE = """
g (float[n, 3] x, int64 count) => (float[a, 3] joined, float[b, 3] last, float[c, d, 3] steps) <int64 three = {3}> {
  none = SequenceEmpty()
  last, items, steps = Loop(LIMIT, "", x, none) <body = b (int64 i, bool go, float[n, 3] sum, seq(float[]) seen)
      => (bool again, float[n, 3] next, seq(float[]) more, float[n, 3] step) {
    zero = Constant<value = int64 {0}>()
    first = Equal(i, zero)
    step = If(first) <then_branch = t () => (float[n, 3] same) { same = Identity(x) },
                      else_branch = e () => (float[n, 3] bent) { one = SequenceAt(seen, zero)  bent = Tanh(one) }>
    next = Add(sum, step)
    longer = SequenceInsert(seen, next)
    more = Identity(longer)
    again = Identity(go)
  }>
  joined = ConcatFromSequence<axis = 0>(items)
}"""


def test_a_loop_of_known_length_carries_a_sequence(brink, tmp_path):
    model = save_text(tmp_path, GROWING_SEQUENCE.replace("LIMIT", "three"))
    assert_runs_like_onnx_runtime(brink, model, {"x": noise(2, 3), "count": np.array(0)})


def test_a_loop_of_unknown_length_cannot_carry_a_sequence(brink, tmp_path):
    model = save_text(tmp_path, GROWING_SEQUENCE.replace("LIMIT", "count"))
    brink.refuses("run", model, *brink.inputs({"x": noise(2, 3), "count": np.array(2)}), saying=["Loop", "how often"])


@pytest.mark.parametrize("steps", [1, 5])
def test_a_loop_of_unknown_length_appends_to_lists_that_are_stacked(brink, tmp_path, steps):
    text = """
    g (float[t, 3] x, int64 count) => (float[3] last, float[a, 3] rows, float[3, b] columns, float[c, 3] own)
        <float[3] start = {1, 2, 3}> {
      none = SequenceEmpty()
      sums, last, bends, own = Loop(count, "", none, start, none) <body = b
          (int64 i, bool go, seq(float[]) p, float[3] sum, seq(float[]) q)
          => (bool again, seq(float[]) more_p, float[3] next, seq(float[]) more_q, float[3] row) {
        row = Gather(x, i)
        next = Add(sum, row)
        bent = Tanh(next)
        more_p = SequenceInsert(p, next)
        more_q = SequenceInsert(q, bent)
        again = Identity(go)
      }>
      rows = ConcatFromSequence<axis = 0, new_axis = 1>(sums)
      columns = ConcatFromSequence<axis = -1, new_axis = 1>(bends)
    }"""
    assert_runs_like_onnx_runtime(brink, save_text(tmp_path, text), {"x": noise(steps, 3), "count": np.array(steps)})


def test_functions_take_and_give_sequences(brink, tmp_path):
    text = """
    g (float[n, 3] x) => (float[3, n] y) { columns = local.unbind(x)  y = local.stack(columns) }
    <domain: "local", opset_import: ["": 18]>
    unbind (x) => (items) { items = SplitToSequence<axis = 1, keepdims = 0>(x) }
    <domain: "local", opset_import: ["": 18]>
    stack (items) => (y) { y = ConcatFromSequence<axis = 0, new_axis = 1>(items) }"""
    assert_runs_like_onnx_runtime(brink, save_text(tmp_path, text), {"x": noise(2, 3)})


@pytest.mark.parametrize("choice", [True, False])
def test_a_branch_chosen_at_run_time_reads_a_sequence(brink, tmp_path, choice):
    text = """
    g (float[2, 3] x, bool c) => (float[p, q] y) {
      bent = Tanh(x)
      items = SequenceConstruct(x, bent)
      y = If(c) <then_branch = t () => (float[4, 3] tall) { tall = ConcatFromSequence<axis = 0>(items) },
                 else_branch = e () => (float[2, 6] wide) { wide = ConcatFromSequence<axis = 1>(items) }>
    }"""
    assert_runs_like_onnx_runtime(brink, save_text(tmp_path, text), {"x": noise(2, 3), "c": np.array(choice)})


def test_a_resize_of_some_axes_inside_a_loop_is_written_for_onnx_runtime(brink, tmp_path):
    """As TensorFlow's detectors resize each picture of a batch. ONNX Runtime cannot load the model as it is given."""
    text = """
    g (float[n, 3, 4, 2] x, int64 count) => (float[n, 5, 7, 2] y) {
      y = Loop(count, "") <body = b (int64 i, bool go) => (bool again, float[5, 7, 2] result) {
        sizes = Constant<value = int64[2] {5, 7}>()
        front = Constant<value = int64[1] {0}>()
        picture = Gather(x, i)
        planes = Transpose<perm = [2, 0, 1]>(picture)
        batch = Unsqueeze(planes, front)
        large = Resize<mode = "cubic", axes = [2, 3]>(batch, "", "", sizes)
        single = Squeeze(large, front)
        result = Transpose<perm = [1, 2, 0]>(single)
        again = Identity(go)
      }>
    }"""
    x = noise(2, 3, 4, 2)
    written = brink.convert(save_text(tmp_path, text), "onnx")
    (actual,) = onnxruntime.InferenceSession(written).run(None, {"x": x, "count": np.array(2)})
    node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="cubic")
    plain = save_onnx(tmp_path / "plain.onnx", [node], {"x": [2, 2, 3, 4]}, ["y"], {"sizes": [2, 2, 5, 7]})
    (expected,) = onnxruntime.InferenceSession(plain).run(None, {"x": x.transpose(0, 3, 1, 2)})
    assert_outputs_close({"y": actual}, {"y": expected.transpose(0, 2, 3, 1)})


def test_a_window_larger_than_its_input_is_an_error(brink, tmp_path):
    node = helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[7], strides=[7])
    model = save_onnx(tmp_path / "model.onnx", [node], {"x": [1, 1, "n"]}, ["y"])
    brink.refuses("run", model, *brink.inputs({"x": noise(1, 1, 6)}), saying=["AveragePool", "too small"])
