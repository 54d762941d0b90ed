"""What the system tells of this process that bears on its threads."""

import os
import re
import resource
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


def inherits_openmp() -> bool:
    """Whether this is a forked child with GNU's OpenMP loaded, whose workers may be gone."""
    status = " ".join(_words(Path("/proc/self/stat"))).rpartition(")")[2].split()
    forked = bool(status) and bool(int(status[6]) & 0x40)  # PF_FORKNOEXEC
    return forked and any("/libgomp" in word for word in _words(Path("/proc/self/maps")))


def worker_stack_bytes() -> int:
    """At least what OpenMP maps for each new thread."""
    setting = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    match = re.fullmatch(r"\s*(\d{1,9})\s*([BKMG]?)\s*", setting.upper())
    asked = int(match[1]) << 10 * "BKMG".index(match[2] or "K") if match else 0
    return max(asked, resource.getrlimit(resource.RLIMIT_STACK)[0], 8 * 2**20) + 2**20


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []
