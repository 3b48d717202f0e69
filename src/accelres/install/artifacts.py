"""Find each locked file again, and bring it to this disk with its hash checked."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_version

from accelres.index.addresses import local_path
from accelres.index.client import PackageIndex
from accelres.index.git import Repository
from accelres.index.pages.tags import TagRanks
from accelres.inputs.evaluate import expand_variables
from accelres.inputs.locations import file_name, path_of
from accelres.install import wheelhouse
from accelres.install.tally import Tally
from accelres.model.errors import InputError, NetworkError, RefusalError, UnreachableError
from accelres.model.lock import Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import DistFile
from accelres.model.target import Target
from accelres.support.parallel import in_threads

_WORKERS = 8


class Artifact(NamedTuple):
    package: LockedPackage
    file: DistFile | None = None
    """A folder or a git commit has no file."""
    path: Path = Path()
    """The local path is set once the artifact has been fetched."""

    @property
    def is_wheel(self) -> bool:
        return self.file is not None and self.file.is_wheel


class Mirrors(NamedTuple):
    """These flags say which indexes the user named for this install. They outrank the addresses in the lock."""

    default: bool = False
    torch: bool = False
    only_links: bool = False
    """Every file that is not a local one comes from the find-links locations."""


class Fetcher:
    def __init__(self, lock: Lock, index: PackageIndex, machine: Target, scratch: Path, mirrors: Mirrors) -> None:
        self._lock = lock
        self._index = index
        self._machine = machine
        self._ranks = TagRanks(machine)
        self._scratch = scratch
        self._mirrors = mirrors

    def locate(self, packages: Sequence[LockedPackage], progress: Progress) -> list[Artifact]:
        with progress.task("finding files", len(packages)) as advance:
            return in_threads(self._locate, packages, _WORKERS, advance)

    def fetch(self, artifacts: Sequence[Artifact], progress: Progress, tally: Tally) -> list[Artifact]:
        with progress.task("downloading", len(artifacts)) as advance:
            return in_threads(partial(self._fetch, tally), artifacts, _WORKERS, advance)

    def _locate(self, package: LockedPackage) -> Artifact:
        direct = package.direct
        if direct and direct.kind != "archive":
            return Artifact(package)
        from_mirror = self._mirrors.torch if package.find_links else self._mirrors.default and not direct
        if self._mirrors.only_links:
            from_mirror = not direct
        if direct and not from_mirror:
            url = self._in_wheelhouse(package) or self._index.locate(direct.location)
            known = package.files[0] if package.files else DistFile("", "")
            files = [known._replace(filename=file_name(expand_variables(direct.location)), url=url)]
        elif package.files and package.files[0].url and not from_mirror:
            files = list(package.files)
        else:
            files = self._listed(package)
        if not (direct or package.find_links or self._mirrors.only_links):
            # A lock with addresses installs even where its index cannot be asked.
            with suppress(NetworkError):
                self._index.warnings += filter(None, [self._index.yank_warning(package.name, package.version)])
        # A lock that has wheels for its target is not meant to be compiled on another machine.
        wheels = [file for file in files if file.is_wheel]
        for file in wheels:
            if self._ranks["-".join(file.filename.split("-")[-3:])] >= 0:
                return Artifact(package, file)
        if wheels:
            machine = self._machine
            raise RefusalError(
                f"{wheels[0].filename} does not install on Python {machine.python}, {machine.platform}",
                f"relock for this machine: accelres lock --python-platform {machine.platform}",
            )
        return Artifact(package, files[0])

    def _in_wheelhouse(self, package: LockedPackage) -> str | None:
        if self._mirrors.only_links and wheelhouse.is_elsewhere(package):
            return wheelhouse.find(package, map(self._index.admit, self._index.config.find_links))
        return None

    def _listed(self, package: LockedPackage, *, is_confirmed: bool = False) -> list[DistFile]:
        """List the files of the locked version that have a locked hash, best first."""
        index, only_links = self._index, self._mirrors.only_links
        backend = self._lock.build.backend if self._lock.build and package.find_links and not only_links else None
        try:
            listing = index.torch_listing(package.name, backend) if backend else index.listing(package.name)
        except UnreachableError as error:
            if backend and not index.config.offline:
                error.hint = (
                    f"{package.name} {package.version} is only on the PyTorch index: name a mirror of that with "
                    "--torch-index-url, or lock with `--torch-backend pypi` to take torch from the default index"
                )
            raise
        wanted = canonicalize_version(package.version)
        offered = [
            file
            for position, version in enumerate(listing.versions)
            if version == package.version or (version[:1] == wanted[:1] and canonicalize_version(version) == wanted)
            for file in listing.files(position)
        ]
        where = listing.location or (backend and index.torch_page(package.name, backend))
        digests = {file.sha256 for file in package.files if file.sha256}
        is_listed = any(not digests or file.sha256 in (None, *digests) for file in offered)
        if not (is_listed or is_confirmed):
            index.ask_again([package.name])
            return self._listed(package, is_confirmed=True)
        if only_links:
            where = " or ".join(map(index.admit, index.config.find_links))
        if not offered and only_links:
            message = f"{where} has no file of {package.name} {package.version} for this machine"
            raise NetworkError(message, wheelhouse.REFILL_HINT)
        if not offered:
            raise NetworkError(
                f"{package.name} {package.version} is not on {where or index.config.index_url or 'any index'}",
                f"name a mirror that has it with {'--torch-index-url' if backend else '--index-url'}, "
                f"or relock with --upgrade-package {package.name}",
            )
        if not digests:
            return offered
        for position, file in enumerate(offered):
            # A file whose hash is not published is hashed only if no better one has matched.
            if (digest := index.sha256(file)) in digests:
                later = [other for other in offered[position + 1 :] if other.sha256 in digests]
                return [file._replace(sha256=digest), *later]
        raise RefusalError(
            f"no file of {package.name} {package.version} on {where} has a hash that the lock allows",
            f"it was damaged or replaced; {wheelhouse.REFILL_HINT}"
            if only_links
            else "the lock was edited, or the index serves other files than it did; find out which before you relock",
        )

    def _fetch(self, tally: Tally, artifact: Artifact) -> Artifact:
        package, direct = artifact.package, artifact.package.direct
        if artifact.file:
            if artifact.file.sha256 and self._index.needs_download(artifact.file):
                tally.start(package.name, artifact.file.size or 0)
                tally.finish(package.name, self._index.path(artifact.file).stat().st_size)
            return artifact._replace(path=self._index.path(artifact.file).absolute())
        assert direct is not None
        if direct.kind == "git":
            folder = self._scratch / "git" / package.name
            if kept := self._in_wheelhouse(package):
                shutil.copytree(local_path(kept), folder, symlinks=True)
                if not Repository(kept, direct.revision, folder).is_checked_out():
                    raise RefusalError(f"{local_path(kept)} is not the locked commit", wheelhouse.REFILL_HINT)
            else:
                folder.mkdir(parents=True)
                repository = Repository(self._index.config.with_login(direct.location), direct.revision, folder)
                repository.check_out(repository.commit())
                repository.complete()
        else:
            folder = path_of(expand_variables(direct.location)).resolve()
        folder /= direct.subdirectory or ""
        if not folder.is_dir():
            hint = "run this in the folder where the lock was made"
            raise InputError(f"{direct.location}, which holds {package.name}, has no project folder", hint)
        return artifact._replace(path=folder)
