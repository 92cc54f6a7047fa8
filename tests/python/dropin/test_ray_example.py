import re
import subprocess
import sys

import pytest
from dropin_models import look_ahead_model

from support import ROOT


@pytest.mark.peers
def test_streams_on_actors_equal_the_whole_sequences(tmp_path):
    command = [sys.executable, ROOT / "examples/ray/many_streams.py", look_ahead_model(tmp_path / "m.onnx"), "--axis=2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "16 streams on 2 actors, from 127.0.0.1;" in done.stdout
    assert float(re.search(r"whole sequences: (\S+)", done.stdout)[1]) < 1e-5
