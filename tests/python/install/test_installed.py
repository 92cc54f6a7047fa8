"""The wheel, `cmake --install` and the .deb, each used outside the checkout as docs/install.md says."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

from support import ROOT, assert_close, noise, save_onnx
from support.tool import load_arrays

pytestmark = pytest.mark.install

RUNTIMES = re.compile(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so|ld-linux")


def run(folder, *command, status=0, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def libraries_of(folder, binary):
    """All that the loader would load for it but the C and C++ runtimes, and from where."""
    loaded = dict(re.findall(r"(\S+) => (\S+)", run(folder, "ldd", binary)))
    assert "libc.so.6" in loaded
    return {name: Path(folder, path).resolve() for name, path in loaded.items() if not RUNTIMES.match(name)}


def newest(pattern):
    return max((ROOT / "dist").glob(pattern), key=lambda path: path.stat().st_mtime)


def snippet(language, page="install.md"):
    (found,) = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.M | re.DOTALL)
    return found


@pytest.fixture
def job(tmp_path):
    """A folder with model.onnx and x.npy. Gives the function that ONNX Runtime computes."""
    nodes = [make_node("Conv", ["x", "w", "b"], ["c"]), make_node("Sigmoid", ["c"], ["y"])]
    save_onnx(tmp_path / "model.onnx", nodes, {"x": [1, 2, 5, 5]}, ["y"], {"w": noise(3, 2, 3, 3), "b": noise(3)})
    np.save(tmp_path / "x.npy", noise(1, 2, 5, 5))
    return lambda x: onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})[0]


def assert_tool_works(tool, folder, job):
    run(folder, tool, "convert", "model.onnx", "-o", "model.xml")
    run(folder, tool, "run", "model.xml", "-i", "x.npy", "-o", "by_tool.npz")
    assert_close(load_arrays(folder / "by_tool.npz")["y"], job(np.load(folder / "x.npy")))


def assert_program_works(program, folder, job):
    assert_close(np.float32(run(folder, program, "model.xml")), job(np.zeros((1, 2, 5, 5), np.float32)).flat[0])


def test_the_wheel(tmp_path, job):
    wheel = newest("brink_runtime-*.whl")
    assert wheel.stat().st_size < 19_000_000  # The tool, the module and the delegate each hold the runtime.
    assert {"brink/py.typed", "brink/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())

    run(tmp_path, sys.executable, "-m", "venv", "venv")
    run(tmp_path, "venv/bin/pip", "install", "--quiet", "--no-compile", wheel)
    script = "import brink, numpy; numpy.save('y.npy', brink.compile('model.onnx')(numpy.load('x.npy')))"
    run(tmp_path, "venv/bin/python", "-c", script)
    assert_close(np.load(tmp_path / "y.npy"), job(np.load(tmp_path / "x.npy")))
    assert_tool_works("venv/bin/brink", tmp_path, job)

    (module,) = tmp_path.glob("venv/lib/*/site-packages/brink/_core*.so")
    beside = {name: module.resolve().with_name(name) for name in ["libcpuinfo.so.0", "libisal.so.2", "libsnappy.so.1"]}
    assert libraries_of(tmp_path, module) == beside
    delegate = module.with_name("libbrink_litert.so")
    assert libraries_of(tmp_path, delegate).items() <= beside.items()
    script = f"import ctypes; assert ctypes.CDLL({str(delegate)!r}).tflite_plugin_create_delegate(None, None, 0, None)"
    run(tmp_path, "venv/bin/python", "-c", script)
    loaded = libraries_of(tmp_path, "venv/bin/brink")
    assert any(name.startswith("libsndfile") for name in loaded)
    assert set(loaded.values()) == set((tmp_path / "venv/libexec/brink").resolve().iterdir())

    (notices,) = tmp_path.glob("venv/lib/*/site-packages/brink_runtime-*/licenses/third-party")
    credited = dict(re.findall(r"^(\S+): its notice is (\S+),", (notices / "README").read_text(), re.M))
    assert set(credited) == set(loaded)
    assert all((notices / name).stat().st_size > 0 for name in [*credited.values(), "LGPL-2.1", "libpng-dev"])
    assert all((notices / name).stat().st_size > 0 for name in ["libcpuinfo0", "libxxhash-dev", "nlohmann-json3-dev"])

    run(tmp_path, "venv/bin/pip", "install", "--quiet", "--no-compile", "--no-deps", "--target", "elsewhere", wheel)
    loaded = libraries_of(tmp_path, "elsewhere/bin/brink")
    assert {path.parent for path in loaded.values()} == {(tmp_path / "elsewhere/libexec/brink").resolve()}


def test_find_package_after_the_folder_has_moved(tmp_path, job):
    run(tmp_path, "cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "prefix")
    assert_tool_works("prefix/bin/brink", tmp_path, job)
    (tmp_path / "CMakeLists.txt").write_text(snippet("cmake"))
    (tmp_path / "main.cpp").write_text(snippet("cpp"))
    run(tmp_path, "cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    run(tmp_path, "cmake", "--build", "build")
    assert_program_works("build/first", tmp_path, job)

    # A program for OpenVINO stays C++17, may declare a class ahead, and finds the headers that are only other names.
    check = "\n#include <ie_iextension.h>\nstatic_assert(__cplusplus == 201703L);\n"
    (tmp_path / "CMakeLists.txt").write_text(snippet("cmake", "migrating.md"))
    ahead = "namespace InferenceEngine { class Core; }\n"
    (tmp_path / "main.cpp").write_text(ahead + snippet("cpp", "migrating.md") + check)
    run(tmp_path, "cmake", "--build", "build")
    assert_program_works("build/classify", tmp_path, job)
    code = [re.sub(r" *#.*", "", snippet("cmake", page)) for page in ("migrating.md", "openvino-cpp.md")]
    assert code[0] == code[1]


def test_the_deb_and_pkg_config(tmp_path, job):
    package = newest("brink_*.deb")
    depends = run(tmp_path, "dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ["libstdc++6", "libcpuinfo", "libexif", "libsndfile", "libzip"])
    run(tmp_path, "dpkg-deb", "--extract", package, "root")
    assert_tool_works("root/usr/bin/brink", tmp_path, job)
    (tmp_path / "main.cpp").write_text(snippet("cpp"))
    (found,) = tmp_path.glob("root/usr/**/brink.pc")
    flags = run(tmp_path, "pkg-config", "--cflags", "--libs", "brink", PKG_CONFIG_PATH=str(found.parent))
    # Every object, so that none of them may need a library that the flags leave out.
    whole = ["-Wl,--whole-archive", found.parents[1] / "libbrink.a", "-Wl,--no-whole-archive"]
    run(tmp_path, "c++", "-std=c++20", "main.cpp", *whole, *shlex.split(flags), "-o", "first")
    assert_program_works("./first", tmp_path, job)

    (tmp_path / "main.cpp").write_text(snippet("cpp", "openvino-cpp.md"))
    flags = run(tmp_path, "pkg-config", "--cflags", "--libs", "brink-openvino", PKG_CONFIG_PATH=str(found.parent))
    run(tmp_path, "c++", "-std=c++17", "main.cpp", *shlex.split(flags), "-o", "classify")
    assert_program_works("./classify", tmp_path, job)


def test_a_missing_library_names_its_package(tmp_path):
    elsewhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    message = run(tmp_path, "cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", *elsewhere, status=1)
    assert "apt-get install libfmt-dev" in " ".join(message.split())
