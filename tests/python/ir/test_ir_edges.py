"""Every layer that brink reads gives OpenVINO's results on edge values, element by element, on each device."""

import re

import numpy as np
import pytest
from ir_edge_cases import EDGES
from ir_layer_cases import CASES
from ir_peer import Net, Request

import brink as package
from support import DEVICES, ROOT

pytestmark = pytest.mark.peers

# What becomes of the noise that a model of ir_layer_cases takes.
FLAVOURS = {
    "ties and signed zeros": lambda x: np.round(x * 2) / 2,
    "tiny": lambda x: x * np.float32(1e-12),
    "large": lambda x: x * 30,
}
# On tiny inputs OpenVINO's Erf, Elu and Selu cancel to zero. EDGES holds them to their formulas instead.
WITHOUT_FLAVOURS = {"unary_functions", "activations_with_parameters"}


def agreement(actual, expected, floor):
    """For each element. Floats have four digits in common, or are both below the normal ones."""
    assert actual.shape == expected.shape
    if actual.dtype.kind != "f":
        return actual == expected
    with np.errstate(over="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(actual.dtype).astype(np.float64)
    slack = max(floor * np.abs(expected[np.isfinite(expected)]).max(initial=0), np.finfo(np.float32).tiny)
    return np.isclose(actual, expected, rtol=1e-4, atol=slack, equal_nan=True)


def check(path, feeds, floor, specified=None):
    peer = Request(path)
    model = package.load(path)
    compiled = {device: model.compile(device, threads=1) for device in DEVICES}
    for label, inputs in feeds.items():
        expected = peer(inputs)
        for device in DEVICES:
            actual = compiled[device].infer(inputs)
            assert list(actual) == list(expected)
            for index, (name, wanted) in enumerate(expected.items()):
                assert actual[name].dtype == wanted.dtype
                agrees = agreement(actual[name], wanted, floor)
                if specified:
                    agrees |= agreement(actual[name], specified(*inputs.values())[index], floor)
                assert agrees.all(), f"{name}, {label}, {device}: {actual[name][~agrees]} for {wanted[~agrees]}"


@pytest.mark.parametrize("name", EDGES)
def test_edge(tmp_path, name):
    edge, net = EDGES[name], Net()
    assert bool(edge.departure) == bool(edge.specified)
    check(net.save(edge.build(net), tmp_path / "m.xml"), {"edges": net.inputs}, edge.floor, edge.specified)


@pytest.mark.parametrize("name", [name for name in CASES if name not in WITHOUT_FLAVOURS])
def test_layer_on_other_noise(tmp_path, name):
    net = Net()
    path = net.save(CASES[name](net), tmp_path / "m.xml")
    feeds = {
        label: {key: change(x) if key in net.noisy else x for key, x in net.inputs.items()}
        for label, change in FLAVOURS.items()
    }
    check(path, feeds, floor=1e-5)


def test_every_layer_that_brink_reads_has_a_case():
    section = (ROOT / "docs/operators.md").read_text().split("### [OpenVINO IR]")[1].split("\n#")[0]
    read = {name.lower() for name in re.findall(r"`(\w+)`", section)}
    assert len(read) > 100
    # Const is another spelling of Constant. The others have no values to compare; test_random_peers.py has them.
    tried = {"const", "multinomial", "randomuniform"}
    builders = [build for name, build in CASES.items() if name not in WITHOUT_FLAVOURS]
    for build in [*builders, *(edge.build for edge in EDGES.values())]:
        net = Net()
        tried |= {node.get_type_name().lower() for node in net.model(build(net)).get_ops()}
    assert read - tried == set()
