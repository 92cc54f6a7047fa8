"""Tiny models, each with a trap that converters and runtimes have fallen into. support.pitfall_cases() lists them.

A pitfall is a function in a module's PITFALLS, whose docstring names the trap. It writes its model into a folder, and
returns a Pitfall. test_pitfall_values.py has each format's own runtime confirm the values that are worked out here.
"""

from pathlib import Path
from typing import NamedTuple


class Pitfall(NamedTuple):
    model: Path
    inputs: dict
    expected: dict
    #: The model has state, and the arrays have a leading axis of steps.
    has_state: bool = False
