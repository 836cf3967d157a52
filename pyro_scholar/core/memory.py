"""How much more memory this process can have."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of Linux's control groups: the folder, its limit, and the memory that a process
# cannot be made to give back, as it can the cache of files.
_VERSIONS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def free_memory() -> int:
    """In bytes: the least of what the machine, `ulimit` and any container leave."""
    return max(0, min(psutil.virtual_memory().available, *_under_ulimit(), *_in_container(), 2**62))


def _under_ulimit() -> Iterator[int]:
    if sys.platform == "linux":
        import resource

        used = psutil.Process().memory_info()
        for kind, size in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - size


def _in_container() -> Iterator[int]:
    """A limit may be set on the process's own group, or on any above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.is_file() else ():
        _, controller, own = line.split(":", 2)
        if controller in _VERSIONS:
            folder, limit, used = _VERSIONS[controller]
            for group in (path := Path(own.lstrip("/")), *path.parents):
                with suppress(OSError, ValueError, KeyError):  # there is no such file, or no limit
                    place = GROUPS / folder / group
                    usage = dict(map(str.split, (place / "memory.stat").read_text().splitlines()))
                    yield int((place / limit).read_text()) - int(usage[used])
