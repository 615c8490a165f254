"""Where a run's processes are, and what those that were killed left behind."""

from collections.abc import Iterator
from pathlib import Path


def is_local(master: str | None) -> bool:
    """Whether Spark's tasks run on the driver's machine, in its JVM."""
    return str(master).startswith("local")


def leftovers(folder: Path, prefix: str) -> Iterator[Path]:
    """The entries named PREFIX, a process id, a hyphen and anything, whose process is gone."""
    import psutil

    for path in folder.glob(f"{prefix}*-*"):
        process = path.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            yield path
