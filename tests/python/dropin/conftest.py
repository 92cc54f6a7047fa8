import pytest
from dropin_models import write_models

# It imports PyTorch, which has an environment of its own. `make test-integrations` names the file.
collect_ignore = ["test_torch.py"]


@pytest.fixture
def models(tmp_path, monkeypatch):
    """The current folder, which has classifier.onnx and sum.onnx."""
    write_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
