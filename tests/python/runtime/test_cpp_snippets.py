import re

import pytest

from support import ROOT

PROGRAMS = {
    "offload.md": "api/offload/offload_test.cpp",
    "cpp-api.md": "api/manual_test.cpp",
    "profiling.md": "analysis/benchmark/benchmark_test.cpp",
    "state.md": "api/manual_test.cpp",
    "streaming.md": "api/manual_test.cpp",
}


@pytest.mark.parametrize("page", PROGRAMS)
def test_each_snippet_is_in_the_program_that_runs_them(page):
    program = " ".join((ROOT / "tests" / PROGRAMS[page]).read_text().split())
    snippets = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert " ".join(snippet.split()) in program
