import subprocess

import numpy as np

from support import PROGRAM


def assert_survives_damage(content, folder, copies=60):
    """Each copy is cut short or has a few bytes changed. The tool reads or refuses each, and refuses some."""
    random = np.random.default_rng(len(content))
    statuses = set()
    for copy in range(copies):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.choice(np.flatnonzero(damaged), 2)] = random.choice([0, 1, 2, 7, 127, 255], 2)
        (folder / "damaged").write_bytes(damaged[: random.integers(len(content)) if copy % 5 == 0 else None].tobytes())
        done = subprocess.run([PROGRAM, "inspect", folder / "damaged"], capture_output=True, timeout=60)
        assert done.returncode in (0, 2), (copy, done.stderr)
        statuses.add(done.returncode)
    assert 2 in statuses
