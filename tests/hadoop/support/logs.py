"""The lines of a cluster's logs that are likeliest to explain a failure."""

import re
from pathlib import Path

TELLING = re.compile(r"\b(ERROR|FATAL|WARN|panicked)\b|^error|^Caused by|Exception\b(?!\w*\.java)")
# Every healthy run has these.
ROUTINE = re.compile(
    r"NativeCodeLoader|MetricsConfig|ResourceHandlerModule|AuthenticationFilter|FileSignerSecret"
    r"|delete returned false|not specified, use|AM Resource capability|Resource profile is not"
    r"|exit code:? 143|Exit code from container .* is : 143|^\s+at "
)
LINES_PER_FILE = 8
FILES = 25


def read(path: Path) -> str:
    return path.read_text(errors="replace")


def digest(root: Path, since: float) -> str:
    """Quotes the logs under `root` that were written to after the Unix time `since`."""
    paths = [*root.glob("*/*.log"), *root.glob("*/*/*.log"), *root.glob("*/*/containers/*/*/*")]
    recent = {path.resolve() for path in paths if path.is_file() and path.stat().st_mtime >= since}
    parts = []
    for path in sorted(recent, key=lambda path: (len(path.parts), path)):
        lines = read(path).splitlines()
        telling = [
            line[:300] for line in lines if TELLING.search(line) and not ROUTINE.search(line)
        ]
        if telling:
            parts.append("\n    ".join([str(path), *telling[-LINES_PER_FILE:]]))
    return "\n".join([f"The logs are under {root}", *parts[:FILES]])
