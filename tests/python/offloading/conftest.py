import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def frameworks_on_path(monkeypatch):
    """brink finds the frameworks through the python3 on PATH."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
