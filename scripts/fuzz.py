"""Fuzzes brink's readers, and lists the distinct failures. `make fuzz` builds what it needs."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INPUTS = ROOT / "tests/fuzz/inputs"
WORK = ROOT / "build-sanitized/fuzz"
FUZZER = ROOT / "build-sanitized/bin/fuzzer"
LARGEST_INPUT = 12_000
LIMITS = [f"-max_len={LARGEST_INPUT}", "-timeout=10", "-rss_limit_mb=3000"]
SUFFIXES = {
    "onnx": ["onnx"],
    "tensorflow": ["pb", "pbtxt"],
    "tflite": ["tflite"],
    "arrays": ["npy", "npz"],
    "media": ["wav", "png", "jpg", "bmp", "gif", "ppm", "pgm"],
}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def packed_saved_model(file: Path) -> bytes:
    """The graph, the block of entries in a small index, and the shard, as fields 1 to 3 of a protocol buffer."""
    parts = [file.read_bytes()]
    index, shard = (file.parent / f"variables/variables.{end}" for end in ("index", "data-00000-of-00001"))
    if index.is_file() and shard.is_file() and len(table := index.read_bytes()) > 48:
        # The footer starts with the offset of the next block, which follows five bytes after the entries.
        low, high = table[-48:-46]
        parts += [table[: (low if low < 128 else low - 128 + high * 128) - 5], shard.read_bytes()]
    return b"".join(varint(8 * number + 2) + varint(len(part)) + part for number, part in enumerate(parts, 1))


def as_seed(file: Path) -> tuple[str, bytes] | None:
    """The target that reads a file, and the file as that target takes it."""
    data = file.read_bytes()
    if b"<CustomLayer" in data and file.suffix == ".xml":
        return "layers", data
    if b"<net" in data and file.suffix == ".xml":
        weights = file.with_suffix(".bin")
        target = "old_ir" if re.search(rb'<net\b[^>]*\bversion="[2-7]"', data) else "ir"
        return target, data + b"\0" + (weights.read_bytes() if weights.is_file() else b"")
    if file.name in ("saved_model.pb", "saved_model.pbtxt"):
        return "saved_model", packed_saved_model(file)
    if data.startswith(b"BRINKSTA"):
        return "state", data[:-8]
    return next(((target, data) for target, known in SUFFIXES.items() if file.suffix[1:] in known), None)


def gather_seeds(folder: Path) -> None:
    for file in folder.rglob("*"):
        if not file.is_file() or file.is_symlink() or file.stat().st_size > LARGEST_INPUT:
            continue
        if (seed := as_seed(file)) and len(seed[1]) <= LARGEST_INPUT:
            (WORK / seed[0] / "corpus" / hashlib.sha1(seed[1]).hexdigest()).write_bytes(seed[1])


def run_fuzzer(target: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    # The targets write files, and a disk would be the slowest part.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        options = "symbolize=0:malloc_context_size=0" if "-fork=1" in arguments else "print_stacktrace=1"
        settings = {"BRINK_FUZZ_TARGET": target, "TMPDIR": scratch, "ASAN_OPTIONS": options, "UBSAN_OPTIONS": options}
        command = [FUZZER, *LIMITS, *arguments]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, errors="replace")


def signature(report: str) -> str:
    """The first line of a failure, and where in brink it happened."""
    what = re.search(r"(runtime error: |ERROR: |what\(\): +)(.{0,90})", report)
    where = re.findall(r" (?:\S*/)?((?:src|cli)/\S+?:\d+)", report)
    return f"{re.sub(r'0x[0-9a-f]+|-?[0-9]+', 'N', what[2]) if what else 'unknown'}: {' < '.join(where[:2])}"


def fuzz(target: str, seconds: int) -> dict[str, Path]:
    """One input for each way to fail. Earlier findings that no longer fail are removed."""
    corpus, found = WORK / target / "corpus", WORK / target / "found"
    earlier = set(found.iterdir())
    if seconds:
        go_on = [
            "-fork=1",
            "-ignore_crashes=1",
            "-ignore_timeouts=1",
            "-ignore_ooms=1",
            "-print_funcs=0",
            "-mutate_depth=2",
        ]
        log = run_fuzzer(target, *go_on, f"-max_total_time={seconds}", f"-artifact_prefix={found}/", corpus).stderr
        progress = re.findall(r"^#\d+: cov.*", log, re.MULTILINE)
        if not progress:
            sys.exit(log)
        print(f"{target}: {progress[-1]}", flush=True)
    failures: dict[str, Path] = {}
    for file in sorted(found.iterdir(), key=lambda file: file.stat().st_size):
        done = run_fuzzer(target, file)
        cause = signature(done.stderr) if done.returncode else f"{file.name} did not fail again"
        if (done.returncode == 0 and file in earlier) or failures.setdefault(cause, file) != file:
            file.unlink()
    return failures


def main() -> int:
    targets = sorted(folder.name for folder in INPUTS.iterdir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=targets, help=f"of {', '.join(targets)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target; 0 only lists earlier failures")
    parser.add_argument("--seeds", type=Path, help="a folder of files to start from, as pytest --basetemp leaves one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    for target in targets:
        shutil.copytree(INPUTS / target, WORK / target / "corpus", dirs_exist_ok=True)
        (WORK / target / "found").mkdir(exist_ok=True)
    if arguments.seeds:
        gather_seeds(arguments.seeds)
    failed = False
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for failures in pool.map(lambda target: fuzz(target, arguments.seconds), arguments.targets):
            for cause, file in failures.items():
                print(f"{file.relative_to(ROOT)}\n  {cause}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
