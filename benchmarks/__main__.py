"""Times brink beside ONNX Runtime, OpenVINO and LiteRT, interleaved on the same cores, and compares their outputs."""

import argparse
import math
import os
import sys
from importlib import metadata
from pathlib import Path

from benchmarks import cold_start, machine, report, sequences, vision
from benchmarks.measure import ColdStart, Workload
from benchmarks.peers import PEERS, OpenVino
from benchmarks.sessions import MODULES, Runtimes, ScriptError, package_beside
from benchmarks.suite import NoPeerError, Suite, generate, read_cases
from benchmarks.tool import Brink, BrinkError

_BUILD = Path(__file__).resolve().parents[1] / "build"
_TCN = "tcn"
_MODELS = [*vision.MODELS, _TCN, *sequences.MODELS]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="The exit status is 1 if outputs differ or a model could not be compared.",
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(_MODELS)} (default: all)")
    add("--cases", type=Path, metavar="FOLDER", help="time FOLDER/MODEL/model.* on its inputs.npz instead")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--int8", action="store_true", help="quantise the vision models first; this needs TensorFlow")
    mode("--cold", action="store_true", help="measure the time from the file to the first result, and peak memory")
    add("--threads", type=int, default=1, metavar="N", help="threads, and cores to pin to (default: 1)")
    add("--seconds", type=float, default=3, metavar="S", help="time for each model in each runtime (default: 3)")
    add("--rounds", type=int, default=6, metavar="N", help="turns that this time is split into (default: 6)")
    add("--no-openvino", action="store_true", help="leave it out of the sequence models, for a quicker run")
    add("--markdown", action="store_true", help="print Markdown tables")
    add("--brink", type=Path, default=_BUILD / "bin/brink", metavar="PROGRAM", help="default: build/bin/brink")
    add("--folder", type=Path, default=_BUILD / "benchmarks", help="for generated models (default: build/benchmarks)")
    return parser


def _select(options: argparse.Namespace) -> tuple[list[str], dict[str, Workload]]:
    """The names of the models to time, and the cases if they come from a folder."""
    cases = {case.name: case for case in read_cases(options.cases)} if options.cases else {}
    if options.cases and options.int8:
        raise ValueError("--int8 is for the generated models; cases run as they are")
    known = list(cases) if options.cases else list(vision.MODELS) if options.int8 or options.cold else _MODELS
    if not known:
        raise ValueError(f"no subfolder of {options.cases} holds a model")
    if unknown := [name for name in options.models if name not in known]:
        raise ValueError(f"no model is called {', '.join(unknown)}; there are {', '.join(known)}")
    return list(dict.fromkeys(options.models)) or known, cases


def _prepare(options: argparse.Namespace) -> tuple[Suite, str]:
    """Pins this process, and with it brink and the peers. Returns the suite and a description of the set-up."""
    if min(options.threads, options.rounds) < 1 or not 0 < options.seconds < math.inf:
        raise ValueError("--threads, --rounds and --seconds must be positive")
    if not options.brink.is_file():
        raise ValueError(f"{options.brink} does not exist; `make benchmark` builds it")
    cores = machine.choose_cores(options.threads)
    if len(cores) < options.threads:
        raise ValueError(f"--threads is {options.threads}, but this process may use only {len(cores)} cores")
    os.sched_setaffinity(0, cores)
    options.folder.mkdir(parents=True, exist_ok=True)
    brink = Brink(options.brink.resolve(), options.threads, options.folder)
    versions = [brink("--version").strip(), *(f"{peer.NAME} {metadata.version(peer.PACKAGE)}" for peer in PEERS)]
    threads = "one thread on core" if options.threads == 1 else f"{options.threads} threads on cores"
    length = "from the start" if options.cold else f"for {options.seconds:g} s"
    description = (
        f"{machine.processor_name()}, {threads} {', '.join(map(str, cores))}.\n{', '.join(versions)}.\n"
        f"Each runtime ran each model {length}, in {options.rounds} interleaved rounds."
    )
    return Suite(brink, options.rounds, options.seconds), description


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    try:
        names, cases = _select(options)
        suite, description = _prepare(options)
        tasks = {name: task for name, task in sequences.MODELS.items() if name in names and not cases}
        runtimes = Runtimes(package_beside(options.brink), options.threads, options.rounds) if tasks else None
    except metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is not installed; `make benchmark` installs it")
    except (ValueError, OSError, BrinkError) as error:
        parser.error(str(error))

    comparisons: list[report.Comparison] = []
    steps: list[report.Step] = []
    starts: dict[str, dict[str, ColdStart]] = {}
    passes: list[report.SequenceComparison] = []
    failures = []
    contestants = [name for name in MODULES if name != OpenVino.NAME or not options.no_openvino]
    for index, name in enumerate(names, 1):
        print(f"[{index}/{len(names)}] {name}", file=sys.stderr)
        try:
            if name == _TCN and not cases:
                steps = suite.tcn_steps()
                continue
            if runtimes and name in tasks:
                passes.append(sequences.compare(name, tasks[name], runtimes, contestants))
                continue
            workload = cases.get(name) or generate(name, vision.MODELS[name], options.folder)
            if options.cold:
                starts[name] = cold_start.compare(suite.brink, workload, options.rounds)
            else:
                comparisons.append(suite.compare_in_int8(workload) if options.int8 else suite.compare(workload))
        except (BrinkError, NoPeerError, ScriptError) as error:
            failures.append(f"{name} was not compared: {error}")

    paragraphs = [description]
    if comparisons:
        paragraphs.append("Milliseconds, minimum / median. Speed-up is the fastest peer's time over brink's.")
        paragraphs.append(report.render(report.comparison_table(comparisons), markdown=options.markdown))
    if starts:
        paragraphs.append(
            "Milliseconds to the first result / megabytes at the peak. Ratios are the best peer's over brink's."
        )
        paragraphs.append(report.render(report.cold_start_table(starts), markdown=options.markdown))
    if steps:
        paragraphs.append("Microseconds for a frame of the TCN. Speed-up is over the fastest peer, by median.")
        paragraphs.append(report.render(report.step_table(steps), markdown=options.markdown))
    if passes:
        paragraphs.append(
            "Seconds for one pass over shapes that are all new, minimum / median, and megabytes at the peak.\n"
            "Speed-up is the peer's median over brink's, and Memory is brink's peak over the peer's.\n"
            "A peer with a * is further off than the limit."
        )
        paragraphs.append(report.render(report.sequence_table(passes), markdown=options.markdown))
    print("\n\n".join(paragraphs + failures))
    checked: list[report.Checked] = [*comparisons, *steps, *passes]
    return 0 if not failures and all(map(report.agrees, checked)) else 1


if __name__ == "__main__":
    sys.exit(main())
