"""Scales on which TFLite's fixed-point arithmetic overflows: the devices agree, or the model is refused."""

import numpy as np
import pytest
from flat_model import FlatModel, quantised, real
from integer_cases import CASES, built

import brink
from support import DEVICES, assert_within_steps

#: TFLite's own 16-bit tables are coarse on a wide range, and REFERENCE keeps their results.
COARSE = {("softmax", "int16"), ("functions_from_tables", "int16")}
EVERY_CASE = [(name, dtype) for name, case in CASES.items() for dtype in case.types if (name, dtype) not in COARSE]


def stretched(name, dtype, ports, factor):
    m = built(name, dtype)
    for index in getattr(m.graph, ports):
        fields = m.graph.tensors[index][4]
        fields[2] = real(fields[2] * factor)
    return brink.load(m.model.bytes()), m.inputs


@pytest.mark.parametrize(("name", "dtype"), EVERY_CASE)
def test_the_devices_agree_or_the_scale_is_named(name, dtype):
    for ports, factor in ("inputs", 1e6), ("inputs", 1e12), ("outputs", 1e-6), ("outputs", 1e-12):
        model, inputs = stretched(name, dtype, ports, factor)
        if refusals := model.unsupported("CPU"):
            assert all("overflows integer arithmetic" in str(refusal) for refusal in refusals)
            continue
        first, second = (model.compile(device, threads=1).infer(inputs) for device in DEVICES)
        for output in first:
            assert_within_steps(first[output], second[output], CASES[name].steps(dtype), f"{ports} times {factor}")


@pytest.mark.parametrize("device", DEVICES)
def test_a_result_beyond_every_level_saturates(device):
    model = FlatModel()
    x = model.main.input("x", (5,), "int8", quantised([1], [0]))
    model.main.add(114, [x], [model.main.output("y", (5,), "int8", quantised([2.0**-30], [3]))])
    y = brink.load(model.bytes()).compile(device)(np.int8([-128, -4, 0, 4, 127]))
    assert y.tolist() == [-128, -128, 3, 127, 127]


@pytest.mark.parametrize("scale", [1e12, 1e-38])
def test_a_scale_beyond_integer_arithmetic_is_refused(scale):
    model = FlatModel()
    x = model.main.input("x", (4,), "int8", quantised([scale], [0]))
    model.main.add(0, [x, x], [model.main.output("sum", (4,), "int8", quantised([1], [0]))])
    with pytest.raises(brink.Error, match=r"'sum'.*'x' has the scale .*, which overflows integer arithmetic"):
        brink.load(model.bytes()).compile()
