import shutil
import subprocess

import numpy as np
import pytest
from extension_support import EXAMPLE, build, c_library, custom, row_of, save_model, warp_library
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import DEVICES, assert_close, noise


@pytest.fixture
def plain():
    return ["-l", c_library()]


def scale_model(folder, shape=(2, 500)):
    nodes = [make_node("Neg", ["x"], ["a"]), custom("Scale", ["a"], ["b"], factor=2.5), make_node("Abs", ["b"], ["y"])]
    return save_model(folder, nodes, {"x": list(shape)})


@pytest.mark.parametrize("device", [*DEVICES, "VPU_SIM"])
def test_a_plain_c_operator_runs_between_built_in_ones(brink, plain, device):
    x = np.arange(1000, dtype=np.float32).reshape(2, 500) % 64
    result = brink.run(scale_model(brink.folder), {"x": x}, *plain, "--threads", 2, device=device)
    assert_close(result["y"], np.abs(x * 2.5))


@pytest.mark.parametrize("device", [*DEVICES, "VPU_SIM"])
def test_it_has_its_own_row(brink, plain, device):
    model = scale_model(brink.folder)
    row = row_of(brink.json("bench", model, *plain, "-d", device, "-niter", 3, "--counters")["counters"], "mine")
    assert (row["op"], row["kernel"], row["status"]) == ("Scale", "libplain.so", "executed")
    assert row["device"] != "VPU_SIM"


def test_its_output_starts_from_zeros_each_time(brink, plain):
    nodes = [make_node("Add", ["x", "s"], ["t"]), custom("Scale", ["t"], factor=2.0)]
    stepped = save_model(brink.folder, nodes, {"x": [1], "s": [1]}, ["y", "t"])
    result = brink.run(stepped, {"x": np.ones((3, 1), np.float32)}, *plain, "--state", "s=t", command="stream")
    assert result["y"].ravel().tolist() == [2, 4, 6]


def test_it_is_offered_the_threads(brink, plain):
    model = save_model(brink.folder, [custom("Threads")], {"x": [1]})
    assert brink.run(model, {"x": noise(1)}, *plain, "--threads", 3)["y"] == 3


def test_a_library_is_found_by_a_bare_name_and_in_a_list(brink):
    shutil.copy(c_library(), brink.folder / "ops.so")
    done = brink(
        "run", scale_model(brink.folder), *brink.inputs({"x": noise(2, 500)}), "-l", f"ops.so,{warp_library()}"
    )
    assert "libwarp.so is not used" in done.stderr
    assert "ops.so is not used" not in done.stderr


def test_the_example_uses_libcxx_and_nothing_of_brinks():
    needed = subprocess.check_output(["readelf", "-dW", "--dyn-syms", warp_library()], text=True)
    assert "libc++.so" in needed
    assert "libstdc++" not in needed
    assert [line for line in needed.splitlines() if " UND " in line and "brink" in line] == []


@pytest.mark.parametrize("device", DEVICES)
def test_code_that_ignores_open_sizes_is_not_believed_about_them(brink, plain, device):
    nodes = [custom("Margin"), make_node("Shape", ["y"], ["size"])]
    model = save_model(brink.folder, nodes, {"x": ["n"]}, ["y", "size"])
    result = brink.run(model, {"x": np.float32([5, 6, 7])}, *plain, device=device)
    assert (result["y"].tolist(), result["size"].tolist()) == ([0, 5, 6, 7, 0], [5])


def test_an_input_of_unknown_rank_is_judged_once_it_is_known(brink, plain):
    model = save_model(brink.folder, [custom("Margin")], {"x": None})
    assert brink.run(model, {"x": np.float32([5])}, *plain)["y"].tolist() == [0, 5, 0]
    brink.refuses("run", model, *plain, *brink.inputs({"x": noise(2, 2)}), saying="it takes a list")


@pytest.mark.parametrize("device", DEVICES)
def test_several_outputs_a_constant_and_an_input_that_is_left_out(brink, plain, device):
    x, w = noise(2, 3), noise(2, 3, seed=1)
    nodes = [custom("Both", ["x", "", "w"], ["sum", "product"])]
    model = save_model(brink.folder, nodes, {"x": [2, 3]}, ["sum", "product"], weights={"w": w})
    result = brink.run(model, {"x": x}, *plain, device=device)
    assert_close(result["sum"], x + w)
    assert_close(result["product"], x * w)
    brink.refuses("convert", model, *plain, "-o", "out.xml", saying="IR cannot leave out its input 1")


@pytest.mark.parametrize("device", DEVICES)
def test_a_built_in_operator_is_replaced_unless_the_node_is_declined(brink, plain, device):
    nodes = [
        make_node("Conv", ["x", "w"], ["c"]),
        make_node("Relu", ["c"], ["relu"]),
        make_node("Elu", ["x"], ["taken"], alpha=2.0),
        make_node("Elu", ["x"], ["declined"]),
    ]
    weights = {"w": np.full((1, 1, 1, 1), 2, np.float32)}
    model = save_model(brink.folder, nodes, {"x": [1, 1, 2, 2]}, ["relu", "taken", "declined"], weights=weights)
    x = noise(1, 1, 2, 2)
    for file in (model, brink.convert(model, "xml", *plain), brink.convert(model, "onnx", *plain)):
        result = brink.run(file, {"x": x}, *plain, device=device)
        assert_close(result["relu"], 2 * x + 100)
        assert_close(result["taken"], x + 100)
        assert_close(result["declined"], np.where(x > 0, x, np.expm1(x)))


def test_a_node_in_a_branch_is_taken_too(brink, plain):
    def branch(factor):
        output = helper.make_tensor_value_info("out", TensorProto.FLOAT, [2])
        return helper.make_graph(
            [custom("Scale", outputs=["out"], name=f"by{factor}", factor=factor)], "b", [], [output]
        )

    nodes = [
        custom("Scale", outputs=["z"], factor=1.0),
        make_node("If", ["c"], ["y"], then_branch=branch(2.0), else_branch=branch(3.0)),
    ]
    model = save_model(brink.folder, nodes, {"x": [2], "c": (bool, [])})
    x = noise(2)
    for file in (model, brink.convert(model, "xml", *plain), brink.convert(model, "onnx", *plain)):
        assert_close(brink.run(file, {"x": x, "c": np.array(False)}, *plain)["y"], 3 * x)


def test_an_operator_of_another_domain_is_left_alone(brink, plain):
    model = save_model(brink.folder, [custom("Margin", domain="theirs")], {"x": [2]})
    assert [node["op"] for node in brink.json("inspect", model, *plain)["unsupported"]] == ["Margin"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("node", "x", "saying"),
    [
        (custom("Scale"), noise(2), "it needs a factor"),
        (custom("Scale", factor=2.0), np.float16([1]), "it takes only f32"),
        (custom("Margin"), noise(2, 2), "it takes a list"),
        (custom("Silent"), noise(2), "it failed without saying why"),
        (custom("Forgetful"), noise(2), "the shape of its output 0 was left open"),
    ],
)
def test_an_error_names_the_file_the_node_and_the_library(brink, plain, device, node, x, saying):
    model = save_model(brink.folder, [node], {"x": (x.dtype, x.shape)})
    where = f"model.onnx: node 'mine' ({node.op_type}): libplain.so: {saying}"
    brink.refuses("run", model, *plain, "-d", device, *brink.inputs({"x": x}), saying=where)


@pytest.mark.parametrize(
    ("define", "saying"),
    [
        ("MISSING_SYMBOL", "the symbol 'from_another_library', which is missing"),
        ("VERSION=7", "built for version 7 of the extension interface, and this brink has version 1"),
        ("ENTRY_POINT=other", "it has no entry point brink_get_extension"),
        ("ENTRY_POINT=create_extensions", "this is an OpenVINO extension"),
        ("NO_COMPUTE", "has no compute function"),
    ],
)
def test_a_damaged_library_gets_a_message_that_says_what_is_wrong(brink, define, saying):
    library = c_library(define)
    brink.refuses("inspect", scale_model(brink.folder), "-l", library, saying=[library.name, saying])


@pytest.mark.parametrize(
    ("path", "saying"), [("absent.so", "No such file"), (EXAMPLE / "warp_affine.xml", "not a shared library")]
)
def test_what_is_no_library_is_refused(brink, path, saying):
    brink.refuses("convert", scale_model(brink.folder), "--extensions", path, "-o", "out.xml", saying=saying)


def test_two_libraries_with_classes_of_one_name_stay_apart_and_the_later_wins(brink):
    source = brink.folder / "same.cpp"
    source.write_text(
        """
        #include <brink/c/operator.hpp>
        struct Same {
          static constexpr const char* kType = "Same";
          static constexpr const char* kDomain = "mine";
          static bool accepts(const brink::ext::Attributes& a) { return a.integer("most") >= VALUE; }
          void compute(brink::ext::Call& call) const {
            call.parallel_for(2, [&](int64_t, int64_t, int32_t) {
              if (call.input(0).values<float>()[0] < 0) throw std::runtime_error("thrown in a task");
            });
            call.output(0).values<float>()[0] = VALUE;
          }
        };
        BRINK_EXTENSION(Same)
        """
    )
    flags = [word for n in (1, 2) for word in ("-l", build(f"libsame{n}.so", source, "g++", f"-DVALUE={n}"))]
    nodes = [custom("Same", most=2), custom("Same", outputs=["z"], name="other", most=1)]
    model = save_model(brink.folder, nodes, {"x": [1]}, ["y", "z"])
    assert brink.run(model, {"x": np.float32([1])}, *flags) == {"y": 2, "z": 1}
    negative = brink.inputs({"x": np.float32([-1])})
    brink.refuses("run", model, *flags, *negative, "--threads", 2, saying="thrown in a task")
