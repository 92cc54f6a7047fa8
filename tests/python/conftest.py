import pytest

pytest.register_assert_rewrite("support")

from support import Brink  # noqa: E402


@pytest.fixture
def brink(tmp_path):
    """The tool, working in the test's own folder."""
    return Brink(tmp_path)
