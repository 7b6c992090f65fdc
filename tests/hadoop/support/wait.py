"""Waiting on conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because several JVMs share few cores. Only a failing test waits this long.
PATIENCE_S = 120.0


def wait_until(what: str, probe: Callable[[], T | None], timeout_s: float = PATIENCE_S) -> T:
    """Returns the probe's first true result."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:.0f} s for {what}")
        time.sleep(0.2)
    return result
