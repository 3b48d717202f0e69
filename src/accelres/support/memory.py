"""Cope with a limit on address space (`ulimit -v`), as on the login nodes of clusters. Only Linux enforces one."""

import errno
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from accelres.model.errors import HostError

_MIB = 2**20
_M_ARENA_MAX = -8
_STACK_BYTES = 2 * _MIB
_RESERVE_BYTES = 32 * _MIB
_BYTES_PER_WORKER = 48 * _MIB


def address_limit() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def shrink_threads() -> None:
    """Make threads reserve less. glibc's 64 MiB of heap and 8 MiB of stack for each would count against the limit."""
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # For the pip, uv and git that we start.
    threading.stack_size(_STACK_BYTES)
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def affordable_workers(wanted: int) -> int:
    limit = address_limit()
    return wanted if limit is None else max(0, min(wanted, (limit - _used("VmSize")) // _BYTES_PER_WORKER - 1))


def require_reserve() -> None:
    """Raise MemoryError near the limit, since OpenSSL crashes or blames a certificate when it cannot allocate."""
    limit = address_limit()
    if limit and limit - _used("VmSize") < _RESERVE_BYTES:
        raise MemoryError


def out_of_memory(error: BaseException) -> HostError | None:
    """Return the error to show if memory ran out. Near the limit any failure counts, since libraries word it badly."""
    limit = address_limit()
    is_plain = isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
    if limit and (is_plain or limit - _used("VmPeak") < _RESERVE_BYTES):
        message = f"memory ran out: this process may use {limit // _MIB} MiB of address space"
        return HostError(message, "raise `ulimit -v` to 1 GB or more, or run this on a compute node")
    return HostError("memory ran out", "close other programs, or use a larger machine") if is_plain else None


def _used(measure: str) -> int:
    with suppress(OSError, IndexError):
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(f"{measure}:".encode())[2].split()[0])
    return 0
