"""Times brink beside ONNX Runtime, OpenVINO and LiteRT. Run `python -m benchmarks --help`."""

import os
import sys

# ONNX Runtime and OpenVINO report their use to their makers unless stopped before they are imported. OpenVINO does it
# from its conversion tools, which it loads only if it can and which nothing here needs.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
