"""Free ports below the ephemeral range, where no outgoing connection can take them first."""

import itertools
import os
import socket

# Suites that run at once start far apart. Browsers refuse port 10080.
_candidates = itertools.count(10_100 + os.getpid() % 20 * 1_000)


def free_port(run_of: int = 1) -> int:
    """The first of `run_of` free ports in a row. None is given out twice."""
    while True:
        ports = list(itertools.islice(_candidates, run_of))
        if all(map(_is_free, ports)):
            return ports[0]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
