"""The library spells flags and arguments only in src/base/remedies.cpp, and each that it spells exists."""

import ast
import inspect
import re
import typing

import pytest

import brink
import brink.onnxruntime
import brink.openvino
from support import ROOT, Brink

TABLE = ROOT / "src/base/remedies.cpp"
LITERAL = r'R"\(.*?\)"|"(?:[^"\\\n]|\\.)*"'
COMMANDS = ["run", "inspect", "convert", "stream", "bench", "check", "quantize", "devices", "new-op"]
FLAG = re.compile(r"(?<![^\s(`'])--?[a-z][a-z_]*\b(?!-)")


def texts(source):
    return [one[3:-2] if one[0] == "R" else ast.literal_eval(one) for one in re.findall(LITERAL, source)]


def rows(opening):
    found = re.findall(rf"^ +\{{{opening}Remedy::(\w+),((?:\s*(?:{LITERAL}),?)+)\}},$", TABLE.read_text(), re.M)
    assert len(found) == TABLE.read_text().count(f"    {{{opening}Remedy::") > 0
    return [(kind, *texts(rest)) for kind, rest in found]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """By command."""
    tool = Brink(tmp_path_factory.mktemp("help"))
    return {command: set(FLAG.findall(tool(command, "--help").stdout)) for command in COMMANDS}


def test_each_kind_has_its_name_and_a_row_without_values():
    header = (ROOT / "include/brink/error.h").read_text()
    kinds = re.findall(r"^    (\w+), +///<", header[: header.index("using enum")], re.M)
    assert texts(re.search(r"kRemedyNames = .*?\}\);", TABLE.read_text(), re.S)[0]) == kinds
    first = {}
    for kind, *wordings in rows(""):
        first.setdefault(kind, wordings)
    assert list(first) == kinds
    assert "$" not in str(list(first.values()))


def test_no_wording_takes_more_values_than_the_tools():
    for _, tool, *others in rows(""):
        assert set(re.findall(r"\$.", " ".join(others))) <= set(re.findall(r"\$.", tool))


def test_the_flags_exist(flags):
    for _, tool, _, _ in rows(""):
        command = re.search(r"brink ([a-z-]+)", tool)
        assert set(FLAG.findall(tool)) <= (flags[command[1]] if command else set().union(*flags.values())), tool


def keywords_of(function):
    parameters = inspect.signature(function).parameters
    rest = [typing.get_args(one.annotation) for one in parameters.values() if one.kind == one.VAR_KEYWORD]
    return {*parameters, *(key for unpacked in rest for options in unpacked for key in options.__annotations__)}


def assert_names_exist(wording, module):
    """Every name and keyword of a Python expression."""
    scope = {**vars(module), "brink": brink}
    source = re.sub(r"\$.|\b(NAME|SHAPE)\b", "0", wording)
    for node in ast.walk(ast.parse(source, mode="eval")):
        if isinstance(node, ast.Name | ast.Attribute):
            eval(ast.unparse(node), scope)
        elif isinstance(node, ast.Call):
            assert {one.arg for one in node.keywords} <= keywords_of(eval(ast.unparse(node.func), scope)), wording


def test_the_python_arguments_exist():
    for _, _, python, _ in rows(""):
        assert_names_exist(python, brink)
    for opening, module in [("kOrt, ", brink.onnxruntime), ("kOpenVino, ", brink.openvino)]:
        for _, wording in rows(opening):
            if not wording.startswith("the provider option"):
                assert_names_exist(wording, module)


@pytest.mark.parametrize(
    ("opening", "reader"),
    [
        ("kOrt, ", "python/brink/onnxruntime/__init__.py"),
        ("kProvider, ", "src/delegation/options.cpp"),
        ("kDelegate, ", "src/delegation/options.cpp"),
    ],
)
def test_the_provider_options_exist(opening, reader):
    keys = re.findall(r"the (?:provider|delegate) option (\w+)", str(rows(opening)))
    assert keys and all(re.search(f'[":]{key}"', (ROOT / reader).read_text()) for key in keys)


def test_the_cpp_names_exist():
    headers = "".join(path.read_text() for path in (ROOT / "include/brink").glob("*.h"))
    code = re.sub(r"//.*", "", headers)
    bodies = dict(re.findall(r"^(?:struct|class) (\w+) [^;]*?\{(.*?)^\};", code, re.M | re.S))
    for _, _, _, cpp in rows(""):
        members = re.findall(r"(\w+)::(\w+)", cpp)
        if designated := re.match(r"(\w+)\{", cpp):
            members += [(designated[1], member) for member in re.findall(r"\.(\w+) =", cpp)]
        functions = re.findall(r"(?<![:\w])(\w+)\(", cpp)
        assert members or functions or cpp in bodies, cpp
        assert all(re.search(rf"\b{member}\b", bodies[owner]) for owner, member in members), cpp
        assert all(f" {function}(" in code for function in functions), cpp


def test_nothing_else_in_the_library_names_a_flag_or_an_option(flags):
    known = set().union(*flags.values())
    named = re.compile(rf"(?<![\w,])--[a-z]|\bbrink ({'|'.join(COMMANDS)})\b(?! [a-z])|\w+Options::")
    found = []
    for path in sorted((ROOT / "src").rglob("*")):
        if path.suffix not in (".h", ".cpp") or path == TABLE:
            continue
        code = re.sub(r'"\s+"', "", path.read_text())
        for token in re.findall(rf"//.*|'(?:[^'\\]|\\.)'|{LITERAL}", code):
            # A flag that stands alone, as Python's "-c" does, is for another program.
            is_message = token[0] == '"' and " " in token
            if is_message and (named.search(token) or known & set(FLAG.findall(token.replace("-m pip", "")))):
                found.append(f"{path.relative_to(ROOT)}: {token}")
    assert found == []
