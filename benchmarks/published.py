"""The files of the sequence models. They come from Hugging Face, and what is made of them stays in its cache."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _download(repository: str, *names: str) -> list[Path]:
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(repository, name)) for name in names]


def _made_once(name: str, make: Callable[[Path], object]) -> list[Path]:
    from huggingface_hub import cached_assets_path

    model = Path(cached_assets_path("brink", _SMOLLM2, "onnx")) / name
    if not model.exists():
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            make(Path(folder, name))
            Path(folder, name).rename(model)
    return [model]


def minilm(suffix: str = "") -> list[Path]:
    return _download("Xenova/all-MiniLM-L6-v2", f"onnx/model{suffix}.onnx")


def moonshine(suffix: str = "") -> list[Path]:
    names = (f"onnx/{part}{suffix}.onnx" for part in ("encoder_model", "decoder_model_merged"))
    return _download("onnx-community/moonshine-tiny-ONNX", *names)


def piper() -> list[Path]:
    return _download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def smollm2() -> list[Path]:
    """Optimum exports it. That needs PyTorch, and so has an environment of its own."""

    def export(target: Path) -> None:
        if os.environ.get("SETUP") != "no":
            subprocess.run([_ROOT / "scripts/setup.sh", "export"], check=True)
        script = "import sys; from optimum.exporters.onnx import main_export; main_export(*sys.argv[1:])"
        python = _ROOT / "build-conda/export/bin/python"
        command = [str(python), "-c", script, _SMOLLM2, str(target.parent), "text-generation-with-past"]
        subprocess.run(command, check=True, stdout=sys.stderr)

    return _made_once("model.onnx", export)


def smollm2_int8() -> list[Path]:
    def quantize(target: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(*smollm2(), target)

    return _made_once("model_int8.onnx", quantize)


def smollm2_int4() -> list[Path]:
    def quantize(target: Path) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(str(*smollm2()), block_size=32, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(str(target))

    return _made_once("model_int4.onnx", quantize)
