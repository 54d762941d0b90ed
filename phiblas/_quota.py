"""Reads a container's CPU quota from Linux's control groups."""

from math import ceil
from pathlib import Path


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores that this process may keep busy, rounded up; None if nothing limits it."""
    mount = root / "sys/fs/cgroup"
    limits = []
    for membership in _words(root / "proc/self/cgroup"):
        controllers, _, group = membership.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A limit on any enclosing group counts; in a container only the top one is visible.
        inner = Path(group.lstrip("/"))
        for folder in (mount / controllers / path for path in (inner, *inner.parents)):
            limit = _words(folder / "cpu.max") or (
                _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            )
            if len(limit) == 2 and limit[0].isdigit():
                limits.append(ceil(int(limit[0]) / int(limit[1])))
    return min(limits, default=None)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
