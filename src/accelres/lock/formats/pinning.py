"""How a package must be named so that an installer takes the locked build and no other."""

from __future__ import annotations

from accelres.knowledge.vocabulary import in_family
from accelres.model.lock import Lock, LockedPackage


def needs_exact_pin(package: LockedPackage, lock: Lock) -> bool:
    """`torch==2.2.1` also matches an installed `2.2.1+cu118`, and installers would keep that."""
    if lock.build is None or package.direct or "+" in package.version:
        return False

    return in_family(package.name)


def can_hold_hashes(package: LockedPackage) -> bool:
    """pip refuses a requirements file in which some lines have hashes and others do not."""
    if package.direct and package.direct.kind != "archive":
        return False
    return package.provided or any(file.sha256 for file in package.files)
