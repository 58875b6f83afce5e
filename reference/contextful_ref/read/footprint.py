"""A ceiling on the server's memory, so that a greedy statement fails and the process does not.

The engine's own limit counts sorts and joins but not values: one `repeat()` passes it. The kernel's
limit counts everything. Only Linux enforces that one.
"""

import os
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path

from contextful_ref.base.errors import ContextfulError
from contextful_ref.store.engine import flush_allocator

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_allowance() -> int:
    """Three quarters of what the machine has, or the container."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limits) * 3 // 4


def cap(allowance: int) -> None:
    """Let the process grow by this many bytes from now on, unless its parent allowed fewer."""
    if sys.platform == "linux":
        (held,) = re.findall(rb"VmData:\s+(\d+) kB", Path("/proc/self/status").read_bytes())
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        wanted = min(int(held) * 1024 + allowance, sys.maxsize)
        if soft == resource.RLIM_INFINITY or wanted < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))


def exhausted() -> ContextfulError:
    """The refusal of a call that met the ceiling. What it freed goes back to the kernel first."""
    flush_allocator()
    return ContextfulError("the call needs more memory than the server has to spare")
