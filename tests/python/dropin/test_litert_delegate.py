"""The delegate inside LiteRT, against LiteRT alone."""

import ctypes
import gc
import importlib
import struct

import numpy as np
import pytest
from dropin_models import python_blocks
from tidl_flow import FILE, check_mobilenet, on_dsp, recipe, stock_options

from support import assert_close, noise, shared_cases
from support.cases import SHARED
from tensorflow_formats.flat_model import FULLY_CONNECTED, FlatModel, byte, dense_model, int32

ADD, DEQUANTIZE, MUL, TANH, GATHER, LESS, SIN, WHERE, WHILE = 0, 6, 18, 28, 36, 58, 66, 109, 119
FRAMES, X = noise(2, 2, 4), noise(2, 4, seed=1)

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def tflite():
    return importlib.import_module("brink.litert")


@pytest.fixture
def delegated(tflite):
    def delegated(model, library=tflite.LIBRARY, **options):
        delegate = tflite.load_delegate(library, {"verbose": 1, **options})
        return tflite.Interpreter(str(model), experimental_delegates=[delegate])

    return delegated


@pytest.fixture
def alone(tflite):
    plain = tflite.OpResolverType.BUILTIN_REF
    return lambda model: tflite.Interpreter(str(model), experimental_op_resolver_type=plain)


def run(interpreter, *inputs):
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def network(folder, middle=TANH, seed=0):
    """Two products with f16 weights, and a path from the first that goes round the node between them."""
    model = FlatModel()
    graph, batch = model.main, {7: int32([-1, 4])}
    x, y = graph.input("x", (2, 4), fields=batch), graph.output("y", (2, 4), fields=batch)
    first, between, second = (graph.tensor((2, 4), name=name, fields=batch) for name in ("first", "middle", "second"))
    weights = [graph.tensor((4, 4), name=f"w{i}") for i in range(2)]
    for i, unpacked in enumerate(weights):
        graph.add(DEQUANTIZE, [graph.constant(np.float16(noise(4, 4, seed=seed + i) / 2))], [unpacked])
    graph.add(FULLY_CONNECTED, [x, weights[0], -1], [first], (8, {}))
    graph.add(middle, [first], [between])
    graph.add(FULLY_CONNECTED, [between, weights[1], -1], [second], (8, {}))
    graph.add(ADD, [second, first], [y], (11, {}))
    return model.save(folder)


@pytest.mark.parametrize("device", ["CPU", "reference", "HETERO:GPU,CPU"])
def test_takes_a_whole_model_with_an_open_size(delegated, alone, tmp_path, capfd, device):
    model = network(tmp_path)
    interpreter = delegated(model, device=device)
    assert f"{device} takes 4 of 4 nodes, in 1 piece" in capfd.readouterr().err
    for batch in (2, 5, 1):
        assert_close(run(interpreter, noise(batch, 4))[0], run(alone(model), noise(batch, 4))[0])
    interpreter.resize_tensor_input(0, (7, 4))
    interpreter.allocate_tensors()
    assert list(interpreter.get_output_details()[0]["shape"]) == [7, 4]


def test_a_node_that_the_device_lacks_stays(delegated, alone, tmp_path, capfd):
    model = network(tmp_path, middle=SIN)
    assert 1e-5 < np.abs(run(delegated(model, device="VPU_SIM"), X)[0] - run(alone(model), X)[0]).max() < 1e-2
    said = capfd.readouterr().err
    assert "VPU_SIM takes 3 of 4 nodes, in 2 pieces" in said
    assert "node 'middle' (SIN) stays in LiteRT: " in said


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ({"deny_list": "tanh"}, "3 of 4 nodes, in 2 pieces"),
        ({"deny_list:layer_type": "9, 0"}, "1 of 4 nodes, in 1 piece"),
        ({"deny_list:layer_name": "y"}, "3 of 4 nodes, in 1 piece"),
        ({"allow_list:layer_name": "first,sec*"}, "2 of 4 nodes, in 2 pieces"),
        ({"deny_list": "28", "max_num_subgraphs": 1}, "2 of 4 nodes, in 1 piece"),
        ({"max_num_subgraphs": 0, "verbose": 0}, "0 of 4 nodes, in 0 pieces; the option verbose=1 says why"),
    ],
)
def test_lists_keep_nodes_in_litert(delegated, alone, tmp_path, capfd, options, summary):
    model = network(tmp_path)
    interpreter = delegated(model, **options)
    for batch in (2, 3):
        assert_close(run(interpreter, noise(batch, 4))[0], run(alone(model), noise(batch, 4))[0])
    assert f"CPU takes {summary}" in capfd.readouterr().err


def test_an_axis_that_the_file_fixes_can_be_resized(delegated, tmp_path):
    model = FlatModel()
    graph, gain = model.main, noise(4)
    graph.add(MUL, [graph.input("x", (2, 4)), graph.constant(gain)], [graph.output("y", (2, 4))], (21, {}))
    interpreter = delegated(model.save(tmp_path))
    for shape in [(2, 4), (3, 4), (0, 4), (2, 3, 4), (4,)]:
        np.testing.assert_array_equal(run(interpreter, noise(*shape))[0], noise(*shape) * gain, strict=True)


@pytest.mark.parametrize("options", [{}, {"deny_list": "gather"}, {"deny_list": "where"}], ids=str)
def test_sizes_that_depend_on_the_data(delegated, tmp_path, options):
    model = FlatModel()
    graph, table, found = model.main, noise(6), {7: int32([-1, 1])}
    flags, places = graph.tensor((6,), "bool", "flags"), graph.tensor((1, 1), "int64", "places", found)
    graph.add(LESS, [graph.input("x", (6,)), graph.constant(np.float32([0]))], [flags])
    graph.add(WHERE, [flags], [places])
    graph.add(GATHER, [graph.constant(table), places], [graph.output("y", (1, 1), fields=found)], (23, {}))
    interpreter = delegated(model.save(tmp_path), **options)
    for negative in (2, 5, 0, 1):
        x = np.arange(6, dtype=np.float32) - negative
        np.testing.assert_array_equal(run(interpreter, x)[0], table[:negative, None], strict=True)


def test_litert_runs_a_loop_and_brink_its_body(delegated, tmp_path, capfd):
    model = FlatModel()
    main, condition, body = model.main, model.subgraph(), model.subgraph()
    main.add(WHILE, [main.input("x", (1,))], [main.output("y", (1,))], (93, {0: condition.index, 1: body.index}))
    limit = condition.constant(np.float32([100]))
    condition.add(LESS, [condition.input("so_far", (1,)), limit], [condition.output("goes_on", (1,), "bool")])
    body.add(MUL, [body.input("old", (1,)), body.constant(np.float32([3]))], [body.output("new", (1,))], (21, {}))
    assert run(delegated(model.save(tmp_path)), np.float32([2]))[0] == 162
    said = capfd.readouterr().err
    assert "a subgraph stays in LiteRT: it has no constant" in said
    assert "CPU takes 1 of 1 nodes of subgraph 2" in said


def test_litert_keeps_the_state(delegated, alone, tmp_path, capfd):
    model = FlatModel()
    graph, rnn = model.main, 24
    weights = [graph.constant(array) for array in (noise(3, 4), noise(3, 3), noise(3))]
    hidden = graph.tensor((2, 3), name="hidden")
    graph.add(rnn, [graph.input("x", (2, 4)), *weights, graph.variable(2, 3)], [hidden], (7, {0: byte(4)}))
    graph.add(SIN, [hidden], [graph.output("y", (2, 3))])
    ours, theirs = delegated(model.save(tmp_path)), alone(model.save(tmp_path))
    assert "node 'hidden' (RNN) stays in LiteRT: LiteRT keeps the model's state" in capfd.readouterr().err
    steps = [run(theirs, X)[0] for _ in range(2)]
    for _ in range(2):
        for expected in steps:
            assert_close(run(ours, X)[0], expected)
        ours.reset_all_variables()


def test_one_delegate_serves_two_models_from_memory(tflite, tmp_path):
    delegate = tflite.load_delegate()
    for seed in range(2):
        content = dense_model(lambda graph, seed=seed: graph.constant(noise(3, 4, seed=seed))).bytes()
        interpreter = tflite.Interpreter(model_content=content, experimental_delegates=[delegate])
        assert_close(run(interpreter, X)[0], X @ noise(3, 4, seed=seed).T)
        assert "DELEGATE" in [op["op_name"] for op in interpreter._get_ops_details()]


@pytest.mark.parametrize("middle", [TANH, SIN])
def test_the_libraries_of_tidl_compile_and_run(delegated, alone, tmp_path, capfd, middle):
    model, options = network(tmp_path, middle), stock_options(tmp_path / "artifacts")
    compiling = delegated(model, "/opt/tidl_tools/tidl_model_import_tflite.so", **options)
    for frame in FRAMES:
        assert_close(run(compiling, frame)[0], run(alone(model), frame)[0])
    assert capfd.readouterr().err.count("not bit-exact") == 1
    running, expected = delegated(model, "libtidl_tfl_delegate.so", **options), run(compiling, X)[0]
    np.testing.assert_array_equal(run(running, X)[0], expected)
    np.testing.assert_array_equal(expected, on_dsp(model, FRAMES, X, calibration_iterations=5))
    assert np.abs(expected - run(alone(model), X)[0]).max() > 1e-3
    data = running.get_TI_benchmark_data()
    assert (
        data["ts:run_end"] - data["ts:run_start"] == data["ts:subgraph_0_proc_end"] - data["ts:subgraph_0_proc_start"]
    )
    assert data["ts:run_end"] > data["ts:run_start"]

    with pytest.raises(ValueError, match="compiled with tensor_bits=8"):
        delegated(model, "libtidl_tfl_delegate.so", **options | {"tensor_bits": 16})
    with pytest.raises(RuntimeError, match=f"{FILE}: they were compiled for another model"):
        delegated(network(tmp_path, middle, seed=2), "libtidl_tfl_delegate.so", **options)


def test_each_piece_has_its_own_calibration(delegated, alone, tmp_path, capfd):
    model, options = network(tmp_path), stock_options(tmp_path) | {"deny_list": "28", "tensor_bits": 16}
    run(delegated(model, artifacts="write", **options), X)
    gc.collect()
    assert "was not written: only 1 of the 2 calibration_frames were run" in capfd.readouterr().err
    compiling = delegated(model, artifacts="write", **options)
    expected = [run(compiling, frame)[0] for frame in (*FRAMES, FRAMES[0])][-1]
    assert 1e-6 < np.abs(expected - run(alone(model), FRAMES[0])[0]).max() < 1e-2
    running = delegated(model, artifacts="read", artifacts_folder=tmp_path)
    np.testing.assert_array_equal(run(running, FRAMES[0])[0], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "MYRIAD"}, "hint: the delegate option device=VPU_SIM imitates"),
        ({"tensor_bits": 16}, "'tensor_bits' is not a setting of CPU"),
        ({"device": "DSP_SIM"}, "set the delegate option calibration_frames"),
        ({"artifacts": "yes"}, "must be write or read"),
        ({"verbose": "very"}, "must be 0 or 1"),
        ({"deny_list:layer_name": "frist"}, "(?s)no layer 'frist'.*'first'"),
    ],
)
def test_wrong_options_are_refused(delegated, tmp_path, options, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        delegated(network(tmp_path), **options)


class Disguise:
    """A delegate that shows brink's a copy of LiteRT's context and tensors, after `change` has altered their bytes."""

    PREPARE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    CONTEXT_BYTES, TENSOR_BYTES = 160, 112

    def __init__(self, delegate, change):
        self.delegate, self.change = delegate, change
        self.callback = self.PREPARE(self.prepare)
        self.fields = (ctypes.c_void_p * 32)(None, ctypes.cast(self.callback, ctypes.c_void_p), None, None, None, 1)

    def _get_native_delegate_pointer(self):
        return ctypes.addressof(self.fields)

    def prepare(self, address, _):
        context = bytearray(ctypes.string_at(address, self.CONTEXT_BYTES))
        count, _, start = struct.unpack_from("3P", context)
        size = self.TENSOR_BYTES
        tensors = [bytearray(ctypes.string_at(start + i * size, size)) for i in range(count)]
        self.change(context, tensors)
        shown = ctypes.create_string_buffer(b"".join(tensors) + bytes(8 * count))
        context = context.replace(struct.pack("P", start), struct.pack("P", ctypes.addressof(shown)))
        brink = self.delegate._get_native_delegate_pointer()
        prepare = self.PREPARE(ctypes.c_void_p.from_address(brink + 8).value)
        return prepare(ctypes.create_string_buffer(bytes(context)), brink)


def with_member(structure, offset):
    structure[offset:offset] = bytes(8)


def with_swap(structure, first, second):
    a, b = slice(first, first + 8), slice(second, second + 8)
    structure[a], structure[b] = structure[b], structure[a]


def test_the_layout_is_that_of_the_installed_litert_and_any_other_is_refused(tflite, alone, tmp_path, capfd):
    model = network(tmp_path)

    def interpreter_with(change):
        return tflite.Interpreter(str(model), experimental_delegates=[Disguise(tflite.load_delegate(), change)])

    # The delegate holds each member that it reads against the file, so this passes only if all are in their places.
    assert_close(run(interpreter_with(lambda *_: None), X)[0], run(alone(model), X)[0])

    changes = [lambda context, _, at=at: with_member(context, at) for at in range(0, Disguise.CONTEXT_BYTES, 8)]
    changes += [lambda _, tensors, at=at: [with_member(one, at) for one in tensors] for at in range(0, 113, 8)]
    changes += [
        lambda _, tensors, pair=pair: [with_swap(one, *pair) for one in tensors]
        for pair in [(8, 16), (8, 48), (8, 56), (48, 56), (40, 64), (56, 64)]
    ]
    for change in changes:
        with pytest.raises(RuntimeError) as refusal:
            interpreter_with(change)
        assert "this LiteRT does not lay out" in str(refusal.value) + capfd.readouterr().err


def test_the_manual(alone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, names = network(tmp_path), {"image": X, "frames": FRAMES}
    [code] = python_blocks("litert-delegate.md")
    exec(code, names)
    assert_close(names["scores"], run(alone(model), X)[0])
    exec(recipe("tidl_model_import_tflite.so"), names)
    np.testing.assert_array_equal(names["scores"], on_dsp(model, FRAMES, X))


@pytest.mark.parametrize("case", shared_cases("corpus", where=lambda case: case.format == "tflite"))
def test_real_models(delegated, capfd, case):
    interpreter = delegated(case.model)
    names = [detail["name"].removesuffix(":0") for detail in interpreter.get_input_details()]
    results = [detail["name"].removesuffix(":0") for detail in interpreter.get_output_details()]
    left = [line for line in capfd.readouterr().err.splitlines() if "stays in LiteRT" in line]
    if case.runs_whole:
        assert left == []
        case.check(dict(zip(results, run(interpreter, *map(case.inputs().get, names)), strict=True)))
    else:
        assert all(line.endswith("LiteRT keeps the model's state") for line in left)
        steps = [run(interpreter, *step) for step in zip(*map(case.inputs("stream_").get, names), strict=True)]
        case.check(dict(zip(results, map(np.stack, zip(*steps, strict=True)), strict=True)), "stream_")
    assert "DELEGATE" in [op["op_name"] for op in interpreter._get_ops_details()]


@pytest.mark.real_models
def test_mobilenet_in_two_processes(brink):
    script = """
import brink.litert as tflite
library = {"write": "tools/tidl_model_import_tflite.so", "read": "libtidl_tfl_delegate.so"}[mode]
interpreter = tflite.Interpreter(model, experimental_delegates=[tflite.load_delegate(library, options)])
interpreter.allocate_tensors()
for frame in frames:
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], frame)
    interpreter.invoke()
scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
"""
    check_mobilenet(brink, SHARED / "corpus/tflite_mobilenet_v1_float/model.tflite", script)
