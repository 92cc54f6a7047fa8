import sys

from support import ROOT

sys.path.append(str(ROOT / "tests/python/ir"))

from old_ir_cases import classifier
from old_ir_text import OldIr


def write_files(folder, brink):
    classifier(OldIr(5, "float16")).save(folder, "old")
