"""Check a lock against the limits that hold where it is installed, which its author may not have had."""

from collections.abc import Iterable

from accelres.index.client import PackageIndex
from accelres.index.direct import check_direct
from accelres.model.errors import RefusalError
from accelres.model.lock import LockedPackage
from accelres.support.parallel import in_threads

_WORKERS = 8


def vet(packages: Iterable[LockedPackage], index: PackageIndex) -> None:
    """Stop if a package is too new, would be built against the user's word, or would send away a variable."""
    config, listed = index.config, []
    for package in packages:
        if package.direct:
            check_direct(package.direct, package.name, config)
        elif not (package.provided or package.find_links) and config.restricts(package.name):
            listed.append(package)

    def check(package: LockedPackage) -> None:
        listing = index.listing(package.name)
        if package.version not in listing.versions and (reason := listing.unusable().get(package.version)):
            hint = "run `accelres lock` here to choose another release, or lift that limit in uv's or pip's settings"
            raise RefusalError(f"the locked {package.name} {package.version} {reason}", hint)

    in_threads(check, listed, _WORKERS)
