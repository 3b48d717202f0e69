"""Check an installed lock that mixes GPU packages, without a GPU. Run it with that environment's Python:

    accelres run python scripts/check_cuda_install.py torch ctranslate2

It imports each module, in a process of its own, and looks for every CUDA library that the binaries in the module's
folders name. It also lists the files that two packages install with different contents.
"""

from __future__ import annotations

import mmap
import re
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

SITE = Path(sysconfig.get_path("platlib"))
# libcuda and libnvidia-* come with the driver.
LIBRARY = re.compile(
    rb"lib(?:cudart|cublas|cublasLt|cudnn\w*|cufft|cufile|cupti|curand|cusolver|cusparse|cusparseLt|nccl|nvJitLink"
    rb"|nvrtc|nvshmem_host)\.so\.\d+"
)


def owners() -> dict[str, dict[str, str]]:
    """For each path, the packages that install it, with the hash that each gives."""
    found: dict[str, dict[str, str]] = {}
    for distribution in distributions(path=[str(SITE)]):
        for file in distribution.files or ():
            if file.hash:
                found.setdefault(str(file), {})[distribution.name] = file.hash.value
    return found


def libraries_named(module: str) -> set[str]:
    names: set[str] = set()
    binaries = (path for folder in SITE.glob(f"{module}*") for path in folder.rglob("*.so*"))
    for path in binaries:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                names.update(name.decode() for name in LIBRARY.findall(data))
    return names


def main() -> int:
    shared = {path: hashes for path, hashes in owners().items() if len(hashes) > 1}
    faults = [f"{path} belongs to {', '.join(each)}" for path, each in shared.items() if len(set(each.values())) > 1]
    print(f"{len(shared)} files belong to several packages: {', '.join(shared) or 'none'}")
    present = {re.sub(r"(\.so\.\d+).*", r"\1", path.name) for path in SITE.rglob("lib*.so.*")}
    for module in sys.argv[1:]:
        imported = subprocess.run([sys.executable, "-c", f"import {module}"], capture_output=True, text=True)
        if imported.returncode:
            faults.append(f"import {module} fails: {imported.stderr.strip().splitlines()[-1:]}")
        named = libraries_named(module)
        print(f"{module} names {', '.join(sorted(named)) or 'no CUDA library'}")
        faults += [f"{module} names {name}, which is missing" for name in sorted(named - present)]
    print("\n".join(faults) or "no fault")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
