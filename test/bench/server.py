"""The cluster that the benchmarks run in."""

import os
import re
from pathlib import Path

from harness.cluster import Cluster
from harness.session import LASER_SCHEMA

CORES = len(os.sched_getaffinity(0))
MEGABYTE = 1 << 20
LARGEST_SHARED_BUFFERS = 8192 * MEGABYTE


def tuned_cluster(name: str, threads: int = CORES) -> Cluster:
    """Set up as one would for analytics on heap tables. laser's settings keep their defaults."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    return Cluster(
        name,
        {
            "effective_cache_size": f"{memory // 2 // MEGABYTE}MB",
            "fsync": "on",
            "laser.max_threads": str(threads),
            "maintenance_work_mem": "512MB",
            "max_parallel_workers": str(threads),
            "max_parallel_workers_per_gather": str(threads - 1),
            "max_wal_size": "4GB",
            "max_worker_processes": str(threads + 8),
            "random_page_cost": "1.1",
            "search_path": f"public, {LASER_SCHEMA}",
            "session_preload_libraries": "laser",
            "shared_buffers": f"{min(memory // 4, LARGEST_SHARED_BUFFERS) // MEGABYTE}MB",
            "temp_file_limit": "16GB",
            "work_mem": "128MB",
        },
    )


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{models[0] if models else os.uname().machine}, {CORES} cores"
