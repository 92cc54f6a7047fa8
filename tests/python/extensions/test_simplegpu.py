import re

import numpy as np
import pytest
from extension_support import c_library, custom, row_of, save_model
from onnx import numpy_helper
from onnx.helper import make_node

from support import assert_close, noise

XML = """\
<CustomLayer name="Mine" type="SimpleGPU" version="1">
  <Kernel entry="work">
    <Source filename="kernel.cl"/>
    <Define name="FACTOR" type="float" param="factor" default="3"/>
  </Kernel>
  <Buffers>
    <Tensor arg-index="0" type="input" port-index="0" format="BFYX"/>
    <Tensor arg-index="1" type="output" port-index="0" format="BFYX"/>
  </Buffers>
  <CompilerOptions options="-cl-mad-enable"/>
  <WorkSizes global="B*F*Y*X"/>
</CustomLayer>
"""
# As real kernels are written: with the fp16 pragma, and a plain inline function.
SCALE = """\
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
inline float scaled(float x) { return x * FACTOR; }
__kernel void work(const __global INPUT0_TYPE* x, __global OUTPUT0_TYPE* y) {
  y[get_global_id(0)] = scaled(x[get_global_id(0)]);
}
"""


def layers(brink, xml=XML, kernel=SCALE):
    """The flags for these files, which lie in a folder of their own."""
    (brink.folder / "gpu").mkdir(exist_ok=True)
    (brink.folder / "gpu/layers.xml").write_bytes(xml if isinstance(xml, bytes) else xml.encode())
    (brink.folder / "gpu/kernel.cl").write_text(kernel)
    return ["-c", "gpu/layers.xml"]


def one_node(brink, shape=(2, 3), result=None, op="Mine", **attributes):
    declared = {"y": list(result or shape)}
    return save_model(brink.folder, [custom(op, **attributes)], {"x": list(shape)}, declared=declared)


@pytest.mark.parametrize("device", ["GPU", "HETERO:GPU,CPU", "HETERO:CPU,GPU"])
def test_a_layer_needs_no_library_where_the_model_declares_its_shape(brink, device):
    x = noise(2, 3)
    assert_close(brink.run(one_node(brink, factor=1e-9), {"x": x}, *layers(brink), device=device)["y"] * 1e9, x)


def test_the_setting_config_file_is_the_same_as_the_flag(brink):
    x = noise(2, 3)
    setting = ["--set", f"CONFIG_FILE={layers(brink)[1]}", "--scale", 2]
    assert_close(brink.run(one_node(brink), {"x": x}, *setting, device="GPU")["y"], x * 1.5)


@pytest.mark.parametrize(("source", "target"), [("BFYX", "BYXF"), ("BYXF", "YXFB"), ("yxfb", "fyxb"), ("FYXB", "ANY")])
def test_formats_and_built_in_defines(brink, source, target):
    xml = XML.replace('"BFYX"', f'"{source}"', 1).replace(
        'port-index="0" format="BFYX"/>\n  </', f'port-index="0" format="{target}"/>\n  </'
    )
    xml = xml.replace('global="B*F*Y*X"', 'global="X,(Y+1)/2*2,b*f" local="1,2,1"')
    kernel = f"""
        #if !defined(INPUT0_FORMAT_{source.upper()}) || !defined(OUTPUT0_FORMAT_{target.upper().replace("ANY", "BFYX")})
        #error a format is not defined
        #endif
        #if NUM_INPUTS != 1 || INPUT0_DIMS_SIZE != 4 || GLOBAL_WORKSIZE_SIZE != 3 || LOCAL_WORKSIZE_SIZE != 3
        #error a count is wrong
        #endif
        #define AT(T) (T##_OFFSET + b * T##_PITCHES[0] + f * T##_PITCHES[1] + r * T##_PITCHES[2] + c * T##_PITCHES[3])
        __kernel void work(const __global INPUT0_TYPE* x, __global OUTPUT0_TYPE* y) {{
          const int c = get_global_id(0), r = get_global_id(1);
          const int b = get_global_id(2) / OUTPUT0_DIMS[1], f = get_global_id(2) % OUTPUT0_DIMS[1];
          if (r >= INPUT0_DIMS[2] + INPUT0_LOWER_PADDING[2] + OUTPUT0_UPPER_PADDING[2]) return;
          const bool fits = GLOBAL_WORKSIZE[1] == get_global_size(1) && LOCAL_WORKSIZE[1] == get_local_size(1);
          y[AT(OUTPUT0)] = fits ? x[AT(INPUT0)] + 1000 * AT(INPUT0) : -1;
        }}"""
    shape = (2, 3, 5, 4)
    x = np.arange(120, dtype=np.float32).reshape(shape)
    order = ["BFYX".index(letter) for letter in source.upper()]
    positions = np.arange(120).reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
    result = brink.run(one_node(brink, shape), {"x": x}, *layers(brink, xml, kernel), device="GPU")
    np.testing.assert_array_equal(result["y"], x + 1000 * positions)


def test_defines_data_several_sources_and_several_layers(brink):
    defines = """<Source filename="second.cl"/><Define name="TILE 8"/><Define name="ON" param="on"/>
        <Define name="SIZES" type="int[]" param="sizes"/><Define name="HALVES" type="float[]" default="0.5,1.5"/>
        <Define name="WHOLE" param="whole"/><Define name="EMPTY"/></Kernel>"""
    data = '<Data name="weights" arg-index="2"/><Data name="biases" arg-index="3"/></Buffers>'
    xml = XML.replace("</Kernel>", defines).replace("</Buffers>", data).replace("-cl-mad-enable", "-DGIVEN=7")
    flags = layers(brink, XML + XML.replace("Mine", "Other") + xml, "float first(void) { return TILE; } // no line end")
    (brink.folder / "gpu/second.cl").write_text(
        """__kernel void work(const __global float* x, __global float* y, const __global float* w, __global float* b) {
          const float all[] = {first(), ON, SIZES[1], HALVES[1], 1 / WHOLE, GIVEN EMPTY, w[2], b[0], NUM_INPUTS,
                               INPUT1_DIMS[3], INPUT2_DIMS[3]};
          y[get_global_id(0)] = all[get_global_id(0)];
        }"""
    )
    blobs = {"weights": np.float32([4, 5, 6]), "biases": np.float32([9])}
    tensors = {name: numpy_helper.from_array(array) for name, array in blobs.items()}
    model = one_node(brink, [1], [11], on="True", sizes=[2, -3], whole=2.0, **tensors)
    result = brink.run(model, {"x": noise(1)}, *flags, device="GPU")
    assert result["y"].tolist() == [8, 1, -3, 1.5, 0.5, 7, 6, 9, 3, 1, 3]


def test_data_finds_weights_that_have_become_an_input_and_other_types_pass(brink):
    xml = XML.replace("</Buffers>", '<Data name="weights" arg-index="2"/></Buffers>')
    kernel = """__kernel void work(const __global INPUT0_TYPE* x, __global OUTPUT0_TYPE* y, __global INPUT1_TYPE* w) {
      y[get_global_id(0)] = x[get_global_id(0)] * w[0]; }"""
    declared, weights = {"y": (np.int64, [2])}, {"w": np.int64([2**33])}
    model = save_model(brink.folder, [custom("Mine", ["x", "w"])], {"x": (np.uint8, [2])}, ["y"], declared, weights)
    result = brink.run(model, {"x": np.uint8([1, 200])}, *layers(brink, xml, kernel), device="GPU")
    assert result["y"].tolist() == [2**33, 200 * 2**33]


def test_a_kernel_replaces_a_built_in_operator_only_on_the_gpu(brink):
    nodes = [make_node("Conv", ["x", "w"], ["c"]), make_node("Relu", ["c"], ["y"], "act")]
    model = save_model(brink.folder, nodes, {"x": ["n", 1, 2, 2]}, weights={"w": np.full((1, 1, 1, 1), 2, np.float32)})
    flags, x = layers(brink, XML.replace("Mine", "ReLU")), noise(2, 1, 2, 2)
    assert_close(brink.run(model, {"x": x}, *flags, device="GPU")["y"], 6 * x)
    for device in ("CPU", "REFERENCE", "HETERO:CPU,GPU"):
        assert_close(brink.run(model, {"x": x}, *flags, device=device)["y"], np.maximum(2 * x, 0))
    assert "the GPU is not among the devices" in brink("run", model, *flags, *brink.inputs({"x": x})).stderr
    assert_close(brink.run(brink.convert(model, "xml", *flags), {"x": x})["y"], np.maximum(2 * x, 0))


def test_a_library_and_a_kernel_for_different_nodes_work_together(brink):
    nodes = [custom("Scale", outputs=["s"], name="host", factor=2.0), custom("Mine", ["s"])]
    model = save_model(brink.folder, nodes, {"x": [2, 3]}, declared={"y": [2, 3]})
    flags, x = [*layers(brink), "-l", c_library()], noise(2, 3)
    for device in ("GPU", "HETERO:GPU,CPU"):
        assert_close(brink.run(model, {"x": x}, *flags, device=device)["y"], 6 * x)
    counters = brink.json("bench", model, *flags, "-d", "HETERO:GPU,CPU", "-niter", 1, "--counters")["counters"]
    assert (row_of(counters, "host")["device"], row_of(counters, "mine")["device"]) == ("CPU", "GPU")
    brink.refuses("run", model, *flags, *brink.inputs({"x": x}), saying=["Mine", "only a GPU kernel", "-d GPU"])


@pytest.mark.parametrize("to", ["xml", "onnx"])
def test_declared_shapes_survive_conversion_and_follow_the_batch(brink, to):
    nodes = [make_node("Neg", ["x"], ["a"]), custom("Mine", ["a"], ["b"]), make_node("Neg", ["b"], ["y"])]
    model = save_model(brink.folder, nodes, {"x": ["n", 3]}, declared={"b": ["n", 3]})
    flags, x = layers(brink), noise(2, 3)
    assert_close(brink.run(brink.convert(model, to, *flags), {"x": x}, *flags, device="GPU")["y"], 3 * x)
    assert_close(brink.run(model, {"x": x}, *flags, "--input_shape", "[2,3]", device="GPU")["y"], 3 * x)


def test_a_shape_that_nothing_gives_is_not_guessed(brink):
    flags = [*layers(brink), "-d", "GPU"]
    model = save_model(brink.folder, [custom("Mine")], {"x": [2, 3]})
    brink.refuses("bench", model, *flags, saying=["does not declare the shape of its output 0", "-l"])
    reshaped = [one_node(brink, [1, 4], [1, 2]), "--input_shape", "[1,8]"]
    brink.refuses("bench", *reshaped, *flags, saying="for inputs of these shapes")


def test_the_models_text_never_becomes_code(brink):
    model = one_node(brink, factor="1; }\nvoid other() {")
    brink.refuses("bench", model, *layers(brink), "-d", "GPU", saying="layers.xml:4: the attribute 'factor' holds more")


SPELLINGS = {
    "bom and crlf": ("\ufeff" + XML.replace("\n", "\r\n")).encode(),
    "utf-16": ('<?xml version="1.0" encoding="UTF-16"?>\n' + XML).encode("utf-16"),
    "a root, comments and single quotes": "<!-- é -->\n<All xmlns='a:b'>" + XML.replace('"', "'") + "</All>",
    "other letter case": re.sub(r"</?\w+|[\w-]+=|input|output|SimpleGPU", lambda m: m[0].upper(), XML),
    "padded values": re.sub(r'="([^"]*)"', r' = " \1 "', XML).replace("kernel.cl", ".\\kernel.cl").strip(),
    "defaults": re.sub(r' format="BFYX"|<WorkSizes.*|<Compiler.*', "", XML),
    "an output numbered on from the inputs": XML.replace('"output" port-index="0"', '"output" port-index="1"'),
    "the sizes of an input": XML.replace('global="B*F*Y*X"', 'global="Y * X" local="" dim="input 0"'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ordinary_spellings_read_alike(brink, spelling):
    x = noise(2, 3)
    done = brink(
        "run", one_node(brink), *layers(brink, SPELLINGS[spelling]), "-d", "GPU", *brink.inputs({"x": x}), "-o", "y.npy"
    )
    assert "layers.xml" not in done.stderr
    assert_close(np.load(brink.folder / "y.npy"), 3 * x)


def test_what_is_passed_over_is_reported(brink):
    flags = layers(brink, XML.replace("global=", "glboal=").replace("<Buffers>", "<Extra/><Buffers>"))
    notes = brink("inspect", one_node(brink), *flags, "-d", "GPU").stderr
    assert "layers.xml:11: 'glboal' of <WorkSizes> is ignored" in notes
    assert "layers.xml:6: this <Extra> is ignored" in notes


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        ("B*F*Y*X", "B*(F", "layers.xml:11: global: the formula 'B*(F' is wrong: a ( is not closed"),
        ('global="B*F*Y*X"', '\nglobal="B*W"', "layers.xml:12: global: the formula 'B*W' is wrong"),
        ("B*F*Y*X", "B,F,Y,X", "layers.xml:11: global: expected one to three formulas"),
        ("B*F*Y*X", "B/(X-1)", "layers.xml:11: the formula 'B/(X-1)' is wrong where B, F, Y and X are [2,3,1,1]"),
        ("B*F*Y*X", "F/32", "it gives 0"),
        (
            'X"/>\n</Cus',
            'X" local="4"/>\n</Cus',
            "layers.xml:11: the local sizes [4] do not divide the global sizes [6]",
        ),
        ('X"/>\n</Cus', 'X" dim="input,1"/>\n</Cus', "layers.xml:11: the node has no input 1"),
        ("kernel.cl", "absent.cl", "layers.xml:3: the kernel's source cannot be read: gpu/absent.cl"),
        ('"work"', '"other"', "layers.xml:1: "),
        ('arg-index="1"', 'arg-index="0"', "layers.xml:8: arg-index 0 is also on line 7"),
        ('arg-index="1"', 'arg-index="2"', "layers.xml:8: arg-index is 2, but none is 1"),
        ('"input" port-index="0"', '"input" port-index="1"', "layers.xml:7: the node has no input 1"),
        ('"BFYX"', '"NCHW"', "layers.xml:7: format: expected BFYX"),
        ("SimpleGPU", "MVCL", "layers.xml:1: the layer 'Mine' has the type 'MVCL'"),
        ("</Buffers>", '<Data name="table" arg-index="2"/></Buffers>', "layers.xml:9: the node has no blob"),
        ("</Kernel>", "", "layers.xml:12: the XML is damaged"),
        (XML, "", "layers.xml: it describes no <CustomLayer>"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(brink, old, new, saying):
    brink.refuses("bench", one_node(brink), *layers(brink, XML.replace(old, new)), "-d", "GPU", saying=saying)


def test_a_build_error_names_the_source_and_its_line(brink):
    flags = layers(brink, kernel=SCALE.replace("scaled(x[", "scaled(z["))
    brink.refuses("bench", one_node(brink), *flags, "-d", "GPU", saying=["layers.xml:1", "gpu/kernel.cl:4:", "'z'"])


@pytest.mark.parametrize(
    ("dtype", "pointee", "body"),
    [
        (np.float32, "half", "vstore_half(3 * vload_half(i, x), i, y);"),
        (np.float16, "float", "y[i] = 3 * x[i];"),
        (np.int64, "int", "y[i] = 3 * x[i];"),
    ],
)
def test_a_kernel_gets_the_type_that_it_spells_out(brink, dtype, pointee, body):
    kernel = f"kernel void work(global const {pointee}* x, global {pointee}* y) {{ int i = get_global_id(0); {body} }}"
    model = save_model(brink.folder, [custom("Mine")], {"x": (dtype, [2, 3])}, declared={"y": (dtype, [2, 3])})
    x = np.arange(-2, 4, dtype=dtype).reshape(2, 3)
    for _ in ("from source", "from the cache"):
        np.testing.assert_array_equal(
            brink.run(model, {"x": x}, *layers(brink, kernel=kernel), device="GPU")["y"], 3 * x
        )


def test_an_include_finds_the_files_beside_the_source(brink):
    flags = layers(brink, kernel='#include "scale.h"\n')
    (brink.folder / "gpu/scale.h").write_text(SCALE)
    x = noise(2, 3)
    assert_close(brink.run(one_node(brink), {"x": x}, *flags, device="GPU")["y"], 3 * x)


@pytest.mark.parametrize("device", ["GPU", "GPU.0"])
def test_check_blames_a_kernel_that_replaces_an_operator(brink, device):
    model = save_model(brink.folder, [make_node("Relu", ["x"], ["y"])], {"x": [2, 3]})
    done = brink("check", model, "-d", device, *layers(brink, XML.replace("Mine", "Relu")), status=1)
    assert "do not run" not in done.stderr


def test_check_says_what_to_do_without_a_reference_for_a_kernel(brink):
    line = ["check", one_node(brink), "-d", "GPU", *layers(brink)]
    brink.refuses(*line, saying=["nothing to compare it with", "--ref_d HETERO:REFERENCE,GPU"])
    brink(*line, "--ref_d", "HETERO:REFERENCE,GPU")


def test_inspect_tells_of_a_layer_that_would_fail(brink):
    flags = layers(brink, XML.replace("B*F*Y*X", "B/(X-1)"))
    assert "layers.xml:11: the formula" in brink("inspect", one_node(brink), "-d", "GPU", *flags).stderr
