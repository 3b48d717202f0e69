"""Find the files of pinned packages on the index, since a requirements file holds at most their hashes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.version import Version

from accelres.index.client import PackageIndex
from accelres.index.pages.tags import TagRanks
from accelres.model.build import Build, backend_of_label
from accelres.model.errors import InputError, NetworkError, UnreachableError
from accelres.model.lock import LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import HAS_WHEEL, DistFile, Listing
from accelres.verify.files.distribution import Distribution, in_parallel
from accelres.verify.files.folders import source_distribution
from accelres.verify.files.program import Program
from accelres.verify.files.site import Site

MOST_WHOLE_BYTES = 32 * 2**20
"""A lenient reading passes over a larger file that cannot be read in parts."""


class LockedFiles:
    """If `is_lenient`, a file that cannot be opened counts as unread, and of other releases only wheels are tried."""

    def __init__(self, index: PackageIndex, build: Build | None, *, is_lenient: bool = False) -> None:
        self._is_lenient = is_lenient
        self._not_indexed: set[str] = set()
        self.failures: dict[str, str] = {}
        self._index = index
        self._build = build
        self._ranks = TagRanks(index.target)
        self._by_file: dict[DistFile, Distribution] = {}

    def site(
        self, packages: Sequence[LockedPackage], elsewhere: Collection[str], program: Program, progress: Progress
    ) -> Site:
        self._not_indexed = {package.name for package in packages if package.direct and not package.find_links}
        distributions = in_parallel(self._opened, self.distributions(packages, progress), "opening wheels", progress)
        return Site(distributions, self._index.target, elsewhere, program=program)

    def distributions(self, packages: Sequence[LockedPackage], progress: Progress) -> list[Distribution]:
        return in_parallel(self.distribution, packages, "finding files", progress)

    def distribution(self, package: LockedPackage) -> Distribution:
        direct = package.direct
        if direct and direct.kind == "directory":
            return source_distribution(package.name, package.version, Path(direct.location, direct.subdirectory or ""))
        file = None if package.provided or (direct and direct.kind == "git") else self._file(package)
        return self._reading(package.name, package.version, file)

    def versions(self, name: str) -> Sequence[str]:
        if name in self._not_indexed:
            return ()
        listing = self._index.listing(name)
        releases = zip(listing.versions, listing.flags, strict=True)
        return [version for version, flags in releases if flags & HAS_WHEEL or not self._is_lenient]

    def release(self, name: str, version: str) -> Distribution:
        return self._reading(name, version, next(iter(_files_of(self._index.listing(name), version)), None))

    def _opened(self, distribution: Distribution) -> Distribution:
        try:
            distribution.prepare()
        except NetworkError as error:
            if not self._is_lenient or isinstance(error, UnreachableError):
                raise
            self.failures[distribution.name] = error.message
            return Distribution(distribution.name, distribution.version)
        return distribution

    def _reading(self, name: str, version: str, file: DistFile | None) -> Distribution:
        if file is None:
            return Distribution(name, version)
        if file not in self._by_file:
            self._by_file[file] = Distribution(
                name,
                version,
                lambda: self._index.open_archive(file, MOST_WHOLE_BYTES if self._is_lenient else None),
                needs_build=not file.is_wheel,
                store=self._index.cache,
                key=file.sha256,
            )
        return self._by_file[file]

    def _file(self, package: LockedPackage) -> DistFile | None:
        """Find the package's file. Return None for a build on the PyTorch index while that cannot be reached."""
        hashes = {file.sha256 for file in package.files if file.sha256}
        if package.direct:
            location = self._index.locate(package.direct.location)
            filename = package.files[0].filename if package.files else ""
            return DistFile(filename or location.rpartition("/")[2], location, min(hashes, default=None))
        if named := self._named_by_lock(package):
            return named[0]
        backend = self._build.backend if self._build and package.find_links else backend_of_label(package.version)
        files: Sequence[DistFile] = ()
        if backend:
            try:
                files = _files_of(self._index.torch_listing(package.name, backend), package.version)
            except UnreachableError:
                files = ()
        if not files and not package.find_links:
            files = _files_of(self._index.listing(package.name), package.version)
        matching = [file for file in files if not hashes or file.sha256 is None or file.sha256 in hashes]
        if matching or backend:
            return next(iter(matching), None)
        raise self._not_found(package, listed=bool(files))

    def _named_by_lock(self, package: LockedPackage) -> list[DistFile]:
        """Return the files that the lock locates and that suit the target, best first.

        A pylock file may list others.
        """
        located = [file._replace(url=self._index.admit(file.url)) for file in package.files if file.url]
        ranks = self._ranks
        wheels = sorted((file for file in located if file.is_wheel), key=lambda file: ranks[file.filename])
        return [file for file in wheels if ranks[file.filename] >= 0] + [file for file in located if not file.is_wheel]

    def _not_found(self, package: LockedPackage, *, listed: bool) -> InputError:
        pin, target = f"{package.name} {package.version}", self._index.target
        where = f"Python {target.python} on {target.platform}"
        hint = "check --python-version, --python-platform and --index-url against what the file was made for"
        if listed:
            return InputError(f"no file of {pin} for {where} has a hash that is pinned", hint)
        reason = self._index.listing(package.name).unusable().get(package.version)
        return InputError(f"{pin} {reason}" if reason else f"the index has no {pin} for {where}", hint)


def _files_of(listing: Listing, version: str) -> tuple[DistFile, ...]:
    if version in listing.versions:
        return listing.files(listing.versions.index(version))
    wanted = Version(version)
    return next((listing.files(at) for at, each in enumerate(listing.versions) if Version(each) == wanted), ())
