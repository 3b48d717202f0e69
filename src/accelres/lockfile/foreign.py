"""The pins of a requirements file that another tool wrote."""

import re

from accelres.inputs.evaluate import applies
from accelres.inputs.locations import file_name, wheel_release
from accelres.inputs.requirements import parse_requirements
from accelres.lockfile.safety import VERSION
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.lock import LockedPackage
from accelres.model.release import DistFile
from accelres.model.target import Target


def parse_foreign_pins(text: str, file: str, target: Target | None) -> tuple[LockedPackage, ...]:
    """Read the pins of a requirements file. Source trees, and archives whose name has no version, are left out."""
    packages: dict[str, LockedPackage] = {}
    for demand in parse_requirements(text, file).requirements:
        if target is None or applies(demand.marker, target):
            package = _package(demand)
            if package:
                packages.setdefault(package.name, package)
    return tuple(packages[name] for name in sorted(packages))


def _package(demand: Demand) -> LockedPackage | None:
    if demand.direct:
        filename = file_name(demand.direct.location)
        wheel = wheel_release(filename)
        if not wheel or not re.fullmatch(VERSION, wheel.version):
            return None
        url = "" if demand.direct.is_local else demand.direct.location
        files = (DistFile(filename, url, next(iter(demand.hashes), None)),)
        return LockedPackage(wheel.name, wheel.version, files, extras=demand.extras, direct=demand.direct)
    pin = re.search(rf"(?:^|,)===?({VERSION})(?:,|$)", demand.specifier)
    if not pin:
        raise InputError(f"{demand} is not pinned to one version", "lock it first: `accelres lock`", demand.place)
    hashes = tuple(DistFile("", "", digest) for digest in demand.hashes)
    return LockedPackage(demand.name, pin[1], hashes, extras=demand.extras)
