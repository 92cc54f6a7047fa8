"""PrePostProcessor does every step, in the order in which it was given."""

import random

import numpy as np
import pytest
from onnx.helper import make_node

import brink
import brink.openvino as ov
from brink.openvino.preprocess import PrePostProcessor, ResizeAlgorithm
from support import assert_close, noise, save_onnx

RAMP = np.arange(48, dtype=np.float32).reshape(1, 3, 4, 4) + 0.4


@pytest.fixture
def negation(tmp_path):
    return save_onnx(tmp_path / "neg.onnx", [make_node("Neg", ["x"], ["y"])], {"x": [1, 3, 4, 4]}, ["y"])


def prepared(path):
    steps = PrePostProcessor(ov.Core().read_model(path))
    steps.input().tensor().set_layout("NCHW")
    return steps


def test_each_resize_is_done(negation):
    steps, nearest = prepared(negation), ResizeAlgorithm.RESIZE_NEAREST
    steps.input().preprocess().resize(nearest, 2, 2).mean([1, 2, 3]).resize(nearest)
    expected = RAMP[:, :, ::2, ::2].repeat(2, 2).repeat(2, 3) - np.float32([1, 2, 3]).reshape(3, 1, 1)
    assert_close(ov.compile_model(steps.build())(RAMP)[0], -expected)


def test_each_conversion_is_done_and_is_saved(negation, tmp_path):
    steps = prepared(negation)
    steps.input().preprocess().scale(0.5).convert_element_type(ov.Type.u8).convert_element_type().mean(0.25)
    ov.save_model(steps.build(), tmp_path / "saved.xml", compress_to_fp16=False)
    assert_close(ov.compile_model(tmp_path / "saved.xml")(RAMP)[0], 0.25 - np.floor(2 * RAMP))


def test_each_conversion_of_an_output_is_done(negation):
    steps = prepared(negation)
    steps.output().postprocess().convert_element_type(ov.Type.i32)
    steps.output().tensor().set_element_type(ov.Type.f32)
    assert_close(ov.compile_model(steps.build())(RAMP)[0], -np.floor(RAMP))
    assert not hasattr(steps.output().postprocess(), "mean")


def test_layouts_are_saved_and_read_again(negation, tmp_path):
    model = ov.Core().read_model(negation)
    model.input().node.layout = model.output().node.layout = ov.Layout("[batch,channels,height,width]")
    ov.save_model(model, tmp_path / "saved.xml")
    steps = PrePostProcessor(ov.Core().read_model(tmp_path / "saved.xml"))
    steps.input().tensor().set_layout("NCWH")
    steps.output().tensor().set_layout("NHWC")
    assert_close(ov.compile_model(steps.build())(RAMP)[0], -RAMP.transpose(0, 3, 2, 1))


@pytest.mark.parametrize(
    ("describe", "saying"),
    [
        (lambda steps: steps.convert_layout("NCDW"), "different axes"),
        (lambda steps: steps.convert_layout("HWC"), "does not fit"),
        (lambda steps: steps.convert_color(ov.preprocess.ColorFormat.RGB), "set_color_format"),
        (lambda steps: steps.mean([1, 2]), "channels"),
        (lambda steps: steps.mean([1, 2]).resize(ResizeAlgorithm.RESIZE_LINEAR), "channels"),
        (lambda steps: steps.resize(ResizeAlgorithm.RESIZE_LINEAR, 4), "a height and a width"),
    ],
)
def test_steps_that_make_no_sense_are_refused(negation, describe, saying):
    steps = prepared(negation)
    with pytest.raises(brink.InvalidArgumentError, match=saying):
        describe(steps.input().preprocess())
        ov.compile_model(steps.build())(RAMP)


def describe_at_random(package, steps, seed):
    """Scales are powers of two and means whole, so that no conversion to integers hangs on a rounding."""
    rng, names, types, layout = random.Random(seed), package.preprocess, package.Type, package.Layout
    tensor, before, after = steps.input().tensor(), steps.input().preprocess(), steps.output().postprocess()
    has_bytes, resizes = rng.random() < 0.5, rng.random() < 0.5
    tensor.set_element_type(types.u8 if has_bytes else types.f32)
    outer = rng.choice(["NCHW", "NHWC", "NWHC", None])
    if outer:
        tensor.set_layout(layout(outer))
    if rng.random() < 0.8 or not outer:
        steps.input().model().set_layout(layout("NCHW" if resizes or not outer else rng.choice(["NCHW", "NC??"])))
    else:
        before.convert_layout(layout("NCHW"))
    has_colours = rng.random() < 0.5
    if has_colours:
        tensor.set_color_format(names.ColorFormat.BGR)
    if resizes:
        tensor.set_spatial_static_shape(8, 2)
    algorithms = names.ResizeAlgorithm.RESIZE_NEAREST, names.ResizeAlgorithm.RESIZE_LINEAR
    choices = [
        lambda: before.convert_element_type(types.f32).mean([-3.0, -7.0, -1.0]),
        lambda: before.convert_element_type(types.f32).mean(-2.0),
        lambda: before.convert_element_type(types.f32).scale([2.0, 4.0, 1.0]),
        lambda: before.convert_element_type(rng.choice([types.u8, types.i32])),
        before.reverse_channels,
        lambda: before.convert_layout(layout(rng.choice(["NHWC", "NCWH"]))).convert_layout(layout("NCHW")),
    ]
    if has_colours:
        choices.append(lambda: before.convert_color(rng.choice([names.ColorFormat.RGB, names.ColorFormat.BGR])))
    if resizes:
        choices.append(lambda: before.resize(algorithms[0], rng.choice([2, 4]), rng.choice([4, 8])))
    for step in rng.choices(choices, k=rng.randrange(5)):
        step()
    if resizes:
        before.convert_element_type(types.f32).resize(rng.choice(algorithms))
        rng.choice(choices[:6])()
    steps.output().model().set_layout(layout("NCHW"))
    for step in rng.sample(range(4), rng.randrange(3)):
        (
            lambda: after.convert_layout(layout("NHWC")),
            lambda: after.convert_element_type(types.i32),
            lambda: steps.output().tensor().set_layout(layout("NWCH")),
            lambda: steps.output().tensor().set_element_type(types.f32),
        )[step]()


@pytest.mark.peers
def test_random_steps_are_openvinos(negation):
    import openvino

    def result(package, seed):
        steps = package.preprocess.PrePostProcessor(package.Core().read_model(negation))
        describe_at_random(package, steps, seed)
        compiled = package.compile_model(steps.build(), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        x = np.round(abs(noise(*compiled.input().shape, seed=seed)) * 160) / 4
        return compiled(x.astype(compiled.input().element_type.to_dtype()))[0]

    for seed in range(150):
        assert_close(result(ov, seed), result(openvino, seed), 1e-6, f"seed {seed}")


@pytest.mark.peers
def test_openvino_and_brink_read_each_others_layouts(negation, tmp_path):
    import openvino

    for writer, reader in ((ov, openvino), (openvino, ov)):
        model = writer.Core().read_model(negation)
        model.input().node.layout, model.output().node.layout = writer.Layout("NCHW"), writer.Layout("NC??")
        writer.save_model(model, tmp_path / f"{writer.__name__}.xml")
        model = reader.Core().read_model(tmp_path / f"{writer.__name__}.xml")
        assert [str(port.node.layout) for port in model.inputs + model.outputs] == ["[N,C,H,W]", "[N,C,?,?]"]
