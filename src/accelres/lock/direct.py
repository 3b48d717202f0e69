"""Packages that are named by where they are."""

from collections.abc import Mapping, Sequence

from accelres.index.client import PackageIndex
from accelres.index.direct import read_direct
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError, InputError
from accelres.model.finding import Place
from accelres.model.lock import LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import Dependency, Direct, DirectRelease

Demands = tuple[Demand, ...]


class DirectPackages:
    """Reads the packages named by a path or URL, in the user's files or in the metadata of another such package."""

    def __init__(
        self, index: PackageIndex, progress: Progress, held: Mapping[str, LockedPackage], revisions: Mapping[str, str]
    ) -> None:
        """Takes the pins to keep as `held`, and the branch or tag behind each of their commits as `revisions`."""
        self.releases: dict[str, DirectRelease] = {}
        self._index, self._progress = index, progress
        self._commits = {
            package.direct._replace(revision=revisions[name] or None): package.direct
            for name, package in held.items()
            if package.direct and name in revisions
        }
        self._written: dict[str, Direct] = {}

    def read(self, requirements: Demands, constraints: Demands, overrides: Demands) -> tuple[Demands, Demands, Demands]:
        """Returns the same demands, each with the name of its package."""
        requirements = tuple(self._named(demand, is_needed=True) for demand in requirements)
        constraints = tuple(self._named(demand, is_needed=False) for demand in constraints)
        overrides = tuple(self._named(demand, is_needed=False) for demand in overrides)
        self._follow(requirements, (*overrides, *constraints))
        return requirements, constraints, overrides

    def _named(self, demand: Demand, is_needed: bool) -> Demand:
        if demand.direct is None or (demand.name and not is_needed):
            return demand
        return demand._replace(name=self._read(demand.name, demand.direct, demand.place))

    def _follow(self, requirements: Sequence[Demand], optional: Sequence[Demand]) -> None:
        for demand in optional:
            if demand.direct and demand.name not in self.releases:
                self._read(demand.name, demand.direct, demand.place)
        queue: list[tuple[Dependency, Place]] = [(d.dependency, d.place) for d in (*requirements, *optional)]
        seen: set[Dependency] = set()
        for need, place in queue:
            if need in seen:
                continue
            seen.add(need)
            if need.direct and need.name not in self.releases:
                self._read(need.name, need.direct, place)
            if release := self.releases.get(need.name):
                extras = (further for extra in need.extras for further in release.metadata.extras.get(extra, ()))
                for further in (*release.metadata.dependencies, *extras):
                    if further.direct and further.direct.is_local and not release.direct.is_local:
                        message = f"{need.name} is downloaded, but requires the local path {further.direct.location}"
                        raise InputError(message, "if you trust it, require a local copy of it", place)
                    queue.append((further, place))

    def _read(self, name: str, direct: Direct, place: Place) -> str:
        self._progress.status(f"reading {direct.location}")
        try:
            release = read_direct(self._commits.get(direct, direct), self._index, name)
        except AccelresError as error:
            raise type(error)(error.message, error.hint, error.place or place) from None
        name = name or release.metadata.name
        other = self._written.setdefault(name, direct)
        if other._replace(editable=False) != direct._replace(editable=False):
            raise InputError(f"{name} comes from both {other.location} and {direct.location}", "keep one", place)
        self.releases[name] = release
        return name

    def revisions(self) -> dict[str, str]:
        """Returns the branch or tag of each git package, so that its commit is kept until the line names another."""
        return {name: direct.revision or "" for name, direct in sorted(self._written.items()) if direct.kind == "git"}
