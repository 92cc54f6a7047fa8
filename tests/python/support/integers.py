"""Which integer kernels a quantised model gets, in brink and in its peers."""

from pathlib import Path

PRODUCTS = {"Conv", "ConvTranspose", "MatMul"}
# Without VNNI, the sums in ONNX Runtime's and OpenVINO's integer kernels can saturate.
PEERS_SATURATE = "vnni" not in Path("/proc/cpuinfo").read_text()


def executed(brink, model, *flags):
    """The steps that the CPU runs."""
    counters = brink.json("bench", model, "-niter", "1", "--counters", *flags)["counters"]
    return [step for step in counters if step["status"] == "executed"]


def integer_kernels_of(steps):
    """Expects every product to have an integer kernel, and counts them."""
    products = [step for step in steps if step["op"] in PRODUCTS]
    assert [step["name"] for step in products if not step["kernel"].startswith("integer_")] == []
    return len(products)
