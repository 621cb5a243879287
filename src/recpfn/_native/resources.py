"""How many cores and how much memory this process may use. A container's limits count."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


@cache
def usable_cores() -> int:
    """Return the cores that this process may run on, or its CPU quota rounded up if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_2 = [line.split() for line in _cgroup_values("", "cpu.max")]
    version_1 = zip(_cgroup_values("cpu", "cpu.cfs_quota_us"), _cgroup_values("cpu", "cpu.cfs_period_us"), strict=False)
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in (*version_2, *version_1) if quota.isdecimal()]
    return max(min([cores, *quotas]), 1)


def usable_memory() -> float:
    """Return the bytes of this machine's memory, or of the container's limit if that is less."""
    memory = math.inf
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    return min([memory, *(int(limit) for limit in limits if limit.isdecimal())])


def _cgroup_values(controller: str, file_name: str) -> list[str]:
    """Read one setting from this process's control group and each group above it.

    Version 2 has one hierarchy, whose controller is "". Version 1 has a folder for each controller.
    """
    values = []
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                path = Path(group.lstrip("/"))
                files = (CGROUPS / controller / folder / file_name for folder in (path, *path.parents))
                values += [file.read_text().strip() for file in files if file.is_file()]
    return values
