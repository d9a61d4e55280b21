"""The processors and memory that this process may use, which in a container or a batch job are fewer than it sees."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def usable_cpus(root: Path = Path("/")) -> int:
    counts = [_allowed_cpus()]
    for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        counts += [math.ceil(quota / period) for quota, period in _limits(root, "cpu", files) if quota > 0]
    return min(counts)


@cache
def usable_memory_bytes(root: Path = Path("/")) -> int:
    import psutil

    installed, files = psutil.virtual_memory().total, ("memory.max", "memory.limit_in_bytes")
    return min([installed, *(limit for name in files for (limit,) in _limits(root, "memory", [name]))])


def _allowed_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):  # which spares a small fit the import of psutil
        return len(os.sched_getaffinity(0))
    import psutil

    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def _limits(root: Path, controller: str, files: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for the process's control group and each above it, under cgroup v2 or v1."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
                    with suppress(OSError, ValueError):  # no such file, or "max"
                        yield [int(word) for name in files for word in (folder / name).read_text().split()]
