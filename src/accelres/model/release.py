"""What an index, a URL or an environment says about a package. Names are normalised throughout."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from types import MappingProxyType
from typing import Literal, NamedTuple


class DistFile(NamedTuple):
    filename: str
    url: str
    """The absolute URL, without credentials or fragment. It is empty when read from a lock that holds only hashes."""
    sha256: str | None = None
    size: int | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")


class Direct(NamedTuple):
    """A package that is named by its path or URL, and not looked up on an index."""

    kind: Literal["directory", "archive", "git"]
    location: str
    """A URL, or a POSIX path relative to the working directory (`./app`). `${VAR}` stays unexpanded."""
    editable: bool = False
    revision: str | None = None
    """The git revision as the user wrote it. A lock holds the full commit."""
    subdirectory: str | None = None

    @property
    def is_local(self) -> bool:
        return "://" not in self.location


class Dependency(NamedTuple):
    """A requirement whose marker holds on the target."""

    name: str
    specifier: str = ""
    extras: tuple[str, ...] = ()
    direct: Direct | None = None

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}{f' @ {self.direct.location}' if self.direct else self.specifier}"


class Metadata(NamedTuple):
    """Core metadata with markers evaluated for the target."""

    name: str
    version: str
    dependencies: tuple[Dependency, ...]
    extras: Mapping[str, tuple[Dependency, ...]]
    """Every extra that is provided, with what it adds."""
    requires_python: str = ""


class DirectRelease(NamedTuple):
    direct: Direct
    """The location, with any git revision resolved to a full commit."""
    metadata: Metadata
    file: DistFile | None = None


HAS_WHEEL = 1
"""A wheel installs on the target."""
NEAR_WHEEL = 2
"""No wheel installs, but one exists for this system and processor, for another Python or a newer libc."""
PRERELEASE = 4
YANKED = 8
HIDDEN = 16
"""The release is on a later index than the first that has the project, so it is used only if nothing else fits."""


class Listing(NamedTuple):
    """The releases of one project that have a file for the target, as parallel columns, newest first.

    Files are decoded on demand, because a solve reads thousands of versions and chooses one.
    """

    versions: Sequence[str]
    """The normalised versions, with their local labels."""
    flags: Sequence[int]
    dates: Sequence[str]
    """`YYYY-MM-DD` of the first upload, or empty."""
    files: Callable[[int], tuple[DistFile, ...]]
    """Given a position, returns the wheels that install on the target, best first, and then the sdist."""
    unusable: Callable[[], Mapping[str, str]]
    """Versions left out, each with a reason that completes "foo 1.0 ...": `needs Python >=3.12`."""
    location: str = ""
    """The index or find-links page that answered; empty when no index has the project."""
    too_new: Mapping[str, str] = MappingProxyType({})
    """Versions that would have a wheel if the target's glibc or macOS were newer, each with the least that will do."""

    def day_of(self, version: str) -> date | None:
        """Return the day on which a release came out, if its index says."""
        day = self.dates[self.versions.index(version)] if version in self.versions else ""
        return date.fromisoformat(day) if day else None


NO_RELEASES = Listing((), (), (), lambda position: (), dict)


class Installed(NamedTuple):
    """A distribution in an environment."""

    name: str
    version: str
    requires_dist: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    installer: str = ""
    direct: Direct | None = None
    path: str = ""
    """Its `.dist-info` or `.egg-info`."""
