import re

import pytest

from support import ROOT


@pytest.mark.parametrize("page", ["cpp-api.md", "state.md", "streaming.md"])
def test_each_snippet_is_in_the_program_that_runs_them(page):
    program = " ".join((ROOT / "tests/runtime/manual_test.cpp").read_text().split())
    snippets = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert " ".join(snippet.split()) in program
