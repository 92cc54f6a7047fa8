"""Models at and past what docs/limits.md states end quickly, in a result or a refusal."""

import copy
import re
import resource
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import PROGRAM, ROOT, assert_close, noise, save_onnx
from support.tool import load_arrays

MEMORY_BYTES = 2**30
STACK_BYTES = 2**19


def run_confined(folder, *arguments):
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))

    command = [PROGRAM, *arguments]
    return subprocess.run(
        command, cwd=folder, preexec_fn=confine, capture_output=True, text=True, timeout=60, check=False
    )


WINDOW = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "dilations": [1]}

#: The operator, its integer attributes, and its inputs after x.
OPERATORS = [
    ("Conv", {**WINDOW, "group": 2}, [noise(2, 2, 3)]),
    ("ConvTranspose", {**WINDOW, "output_padding": [1]}, [noise(4, 2, 3)]),
    ("ConvTranspose", {"strides": [2], "output_shape": [12]}, [noise(4, 2, 3)]),
    ("MaxPool", {**WINDOW, "ceil_mode": 1}, []),
    ("AveragePool", {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER"}, []),
    ("LRN", {"size": 3}, []),
    ("Pad", {}, [[0, 0, 1, 0, 0, 1]]),
    ("Pad", {"mode": "reflect"}, [[0, 0, 1, 0, 0, -1]]),
    ("Slice", {}, [[1], [5], [2], [2]]),
    ("Slice", {}, [[5], [0], [2], [-2]]),
    ("Reshape", {}, [[2, -1, 3]]),
    ("Expand", {}, [[2, 1, 1]]),
    ("Tile", {}, [[2, 1, 2]]),
    ("Split", {"axis": 1}, [[4]]),
    ("Gather", {"axis": 2}, [[1, 2]]),
    ("Resize", {"mode": "linear"}, [None, None, [1, 4, 12]]),
    ("Flatten", {"axis": 1}, []),
    ("Unsqueeze", {}, [[1]]),
    ("Transpose", {"perm": [0, 2, 1]}, []),
    ("ReduceSum", {}, [[1]]),
    ("Trilu", {}, [np.int64(1)]),
    ("DepthToSpace", {"blocksize": 2}, []),
    ("SpaceToDepth", {"blocksize": 2}, []),
    ("RNN", {"hidden_size": 2}, [noise(1, 2, 6), noise(1, 2, 2)]),
]
EXTREMES = [2**63 - 1, -(2**63), 2**62, 2**32, 2**31 - 1]


def with_one_extreme(attributes, inputs):
    """Copies of the two with one integer replaced, for each integer and each extreme value."""
    places = [(0, name) for name, value in attributes.items() if not isinstance(value, str)]
    places += [(1, i) for i, value in enumerate(inputs) if isinstance(value, list | np.int64)]
    for side, key in places:
        value = (attributes, inputs)[side][key]
        for index in range(len(value)) if isinstance(value, list) else [None]:
            for extreme in EXTREMES:
                changed = copy.deepcopy((attributes, inputs))
                if index is None:
                    changed[side][key] = extreme
                else:
                    changed[side][key][index] = extreme
                yield changed


@pytest.mark.parametrize(("op", "attributes", "inputs"), OPERATORS, ids=[case[0] for case in OPERATORS])
def test_extreme_integers_are_refused_or_computed_alike(tmp_path, op, attributes, inputs):
    shape = [1, 4, 6, 2] if "blocksize" in attributes else [1, 4, 6]
    np.save(tmp_path / "x.npy", noise(*shape))
    for changed, constants in with_one_extreme(attributes, inputs):
        names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
        weights = {name: value for name, value in zip(names, constants, strict=True) if name}
        save_onnx(tmp_path / "m.onnx", [make_node(op, ["x", *names], ["y"], **changed)], {"x": shape}, ["y"], weights)
        case = f"{changed} {[value for value in constants if isinstance(value, list | int)]}"
        results = []
        for device in ("CPU", "REFERENCE"):
            done = run_confined(tmp_path, "run", "m.onnx", "-i", "x.npy", "-o", "y.npz", "-d", device, "--threads", "1")
            assert done.returncode in (0, 2), case
            assert "unexpectedly" not in done.stderr, case
            if done.returncode == 2:
                break
            results.append(load_arrays(tmp_path / "y.npz")["y"])
        if len(results) == 2:
            assert_close(*results, name=case)


def test_a_deep_graph_needs_no_deep_stack(tmp_path):
    depth = 6000
    layers = [("Sin", {}), ("Transpose", {"perm": [1, 0]}), ("Neg", {})] * (depth // 3)
    nodes = [
        make_node(op, [f"t{i}"], [f"t{i + 1}"], f"{op}{i}", **attributes) for i, (op, attributes) in enumerate(layers)
    ]
    save_onnx(tmp_path / "deep.onnx", nodes, {"t0": [2, 3]}, [f"t{depth}"])
    expected = noise(2, 3)
    np.save(tmp_path / "x.npy", expected)
    for _ in range(depth // 3):
        expected = -np.sin(expected.T)
    assert run_confined(tmp_path, "convert", "deep.onnx", "-o", "deep.xml").returncode == 0
    (tmp_path / "affinity.txt").write_text("Sin* REFERENCE")
    split = ["HETERO:CPU,REFERENCE", "--affinity", "affinity.txt"]
    for model, device in [("deep.xml", ["CPU"]), ("deep.onnx", ["REFERENCE"]), ("deep.onnx", split)]:
        done = run_confined(tmp_path, "run", model, "-i", "x.npy", "-o", "y.npz", "--threads", "1", "-d", *device)
        assert done.returncode == 0, done.stderr
        assert_close(load_arrays(tmp_path / "y.npz")[f"t{depth}"], expected, 1e-3)


def endless_loop():
    ports = [helper.make_tensor_value_info(n, t, []) for n, t in [("i", TensorProto.INT64), ("go", TensorProto.BOOL)]]
    value = helper.make_tensor_value_info("v", TensorProto.FLOAT, [1])
    body = helper.make_graph([], "body", [*ports, value], [ports[1], value])
    return make_node("Loop", ["n", "", "x"], ["y"], body=body)


@pytest.mark.parametrize(
    ("node", "inputs", "weights", "limit"),
    [
        (make_node("Unsqueeze", ["x", "a"], ["y"]), {"x": [1] * 12}, {"a": [0]}, "12"),
        (make_node("Expand", ["x", "a"], ["y"]), {"x": [1]}, {"a": [2**20, 2**20]}, "32 GiB"),
        (make_node("Expand", ["x", "a"], ["y"]), {"x": [1]}, {"a": [2**17, 2**17]}, "32 GiB"),
        (endless_loop(), {"x": [1]}, {"n": np.int64(2**40)}, "10000000"),
    ],
    ids=["rank", "elements", "bytes", "iterations"],
)
def test_a_refusal_names_the_limit(brink, node, inputs, weights, limit):
    model = save_onnx(brink.folder / "m.onnx", [node], inputs, ["y"], weights)
    brink.refuses("bench", model, "-niter", "1", saying=["m.onnx", f"limit of {limit}"])


def test_the_manual_states_the_limits_of_the_code():
    code = dict(re.findall(r"(k\w+) = (.*);", (ROOT / "src/base/limits.h").read_text()))
    page = (ROOT / "docs/limits.md").read_text()
    for name, text in code.items():
        shift = re.search(r"<< (\d+)", text)
        bits = int(shift[1]) if shift else 0
        stated = f"{2 ** (bits % 10)} {' KMG'[bits // 10]}iB" if shift else f"{int(text.replace(chr(39), '')):,}"
        assert f"| {stated} |" in page, name


def test_a_scan_over_a_song_is_no_runaway_and_keeps_only_its_result(tmp_path):
    a, e, b, shown = (helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in ("a", "e", "b", "shown"))
    nodes = [make_node("Add", ["a", "e"], ["b"]), make_node("Identity", ["b"], ["shown"])]
    body = helper.make_graph(nodes, "body", [a, e], [b, shown])
    scan = make_node("Scan", ["zero", "x"], ["total", "y"], body=body, num_scan_inputs=1)
    save_onnx(tmp_path / "m.onnx", [scan], {"x": ["t"]}, ["y"], {"zero": np.float32(0)})
    np.save(tmp_path / "x.npy", np.ones(48000 * 210, np.float32))
    done = run_confined(tmp_path, "run", "m.onnx", "-i", "x.npy", "-o", "y.npy", "--threads", "1")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(tmp_path / "y.npy"), np.arange(1, 48000 * 210 + 1, dtype=np.float32))
