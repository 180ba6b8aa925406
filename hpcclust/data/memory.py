"""How much memory this rank may use: a chosen limit, or its share of the node, cgroup and Slurm job."""

import contextlib
import math
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

from hpcclust.errors import InputError
from hpcclust.parallel.launcher import tasks_on_node
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import thread_count

MIB = 1 << 20
CODE_BYTES = 256 * MIB  # libraries yet to be imported, and the compiler when the kernel cache is cold
THREAD_BYTES = 64 * MIB  # blocks being read, and the temporaries of one block's work
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

_chosen: int | None = None


def parse_size(size: float | str) -> int:
    """Bytes from a number or from text like "2G", "512MB" or "1.5GiB". Units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d{1,2})?) ?(?:([kmgt])i?)?b?", str(size).strip().lower())
    n_bytes = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if n_bytes < 1:
        raise InputError(f"the memory limit must be a positive size such as 2G or 500M, not {size!r}")
    return n_bytes


def format_size(n_bytes: float) -> str:
    power = min(int(math.log(max(n_bytes, 1), 1024)), 4)
    return f"{n_bytes / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def set_memory_limit(limit: float | str | None) -> None:
    """Keep this rank within `limit` (bytes, or text like "2G") by streaming the files it loads later.

    With None, the limit is the rank's share of the node, cgroup or Slurm job. Results do not depend on it.
    """
    global _chosen
    _chosen = None if limit is None else parse_size(limit)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def _ranks_on_node(team: Team) -> int:
    return max(team.ranks_on_node, tasks_on_node())


def free_share(team: Team) -> int:
    """This rank's part of what the node and the cgroup have left, for the rank or for the page cache."""
    return min([psutil.virtual_memory().available, *_free_in_cgroups()]) // _ranks_on_node(team)


def memory_limit(team: Team) -> int:
    """The most that this rank should have resident."""
    if _chosen is not None:
        return _chosen
    used = psutil.Process().memory_info()
    limits = [used.rss + free_share(team)]
    if granted := _granted_by_slurm():
        limits.append(granted // _ranks_on_node(team))
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(used.rss + address_space - used.vms)
    return max(1, min(limits))


def spare_memory(team: Team) -> int:
    """The bytes that this rank can still give to rows and to what methods remember about them."""
    limit = memory_limit(team)
    spare = limit * 19 // 20 - resident_bytes() - CODE_BYTES - THREAD_BYTES * thread_count()
    return max(spare, limit // 32)


def _granted_by_slurm() -> int:
    """The job's bytes on this node; 0 if there is no job, or if it has the whole node."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return MIB * (per_node or per_cpu * cpus)


def _free_in_cgroups() -> Iterator[int]:
    """What is left under each limit above this process. Cached file pages give way, so they count as free."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers == "":
            root, limit, usage, prefix = CGROUPS, "memory.max", "memory.current", ""
        elif controllers == "memory":
            root, prefix = CGROUPS / "memory", "total_"
            limit, usage = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / place for place in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # no such level, or "max" for no limit
                stat = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                yield int((folder / limit).read_text()) - int((folder / usage).read_text()) + cached
