"""Runs a script or a module, with brink in ONNX Runtime's place for it and for all that it imports."""

import argparse
import runpy
import sys
from pathlib import Path

from brink.onnxruntime import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m brink.onnxruntime", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is the name of a module")
    script = parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT ...]")
    options = parser.parse_args()
    if not options.command:
        parser.error(f"give {script.metavar}")
    sys.argv = options.command
    if options.is_module:
        install()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not Path(sys.argv[0]).exists():
        parser.error(f"there is no file {sys.argv[0]!r}; for a module, give -m before its name")
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)  # As `python SCRIPT` does.
    install()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
