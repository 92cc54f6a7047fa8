import pytest

from scripts.check_layers import violations
from support import ROOT


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("src/ops/a.cpp", "base/text.h", True),
        ("src/ops/a.h", "graph/graph.h", False),
        ("src/transform/a.cpp", "kernels/gemm.h", False),
        ("src/formats/ir/a.cpp", "formats/common/import/import.h", True),
        ("src/formats/ir/a.cpp", "formats/onnx/reader.h", False),
        ("src/formats/onnx/read/a.cpp", "formats/tflite/read/cutter.h", False),
        ("src/formats/common/offload/a.cpp", "offload/process.h", False),
        ("src/graph/a.cpp", "../ops/conv.h", False),
        ("cli/a.cpp", "brink/model.h", True),
        ("cli/a.cpp", "graph/graph.h", False),
        ("include/brink/a.h", "base/text.h", False),
    ],
)
def test_includes_follow_the_layers(tmp_path, file, header, allowed):
    (tmp_path / "CMakeLists.txt").write_text((ROOT / "CMakeLists.txt").read_text())
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    assert (list(violations(tmp_path)) == []) == allowed
