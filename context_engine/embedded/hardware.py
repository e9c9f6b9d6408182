"""What this machine can run."""

import os
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil


@dataclass(frozen=True)
class Hardware:
    cores: int
    memory_gb: float
    gpu: Literal["metal", "cuda"] | None = None


def detect() -> Hardware:
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    memory = psutil.virtual_memory().total
    if sys.platform == "darwin":
        return Hardware(cores, memory / 1e9, "metal" if platform.machine() == "arm64" else None)
    # A container sees the whole machine but may use only a share. "max" means no limit.
    cores = min(cores, len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, int(quota) // int(period)))
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    nvidia = any(Path(path).exists() for path in ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so"))
    return Hardware(cores, memory / 1e9, "cuda" if nvidia else None)
