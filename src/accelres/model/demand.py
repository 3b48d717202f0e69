"""What the user asked for, whichever kind of file said it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from accelres.model.build import Backend
from accelres.model.finding import Finding, Place
from accelres.model.release import Dependency, Direct

DEV = "dev"
"""The dependency group that is installed unless it is left out."""


class Part(NamedTuple):
    """A part of a project that has requirements of its own: the main list, a dependency group or an extra."""

    kind: str
    """One of `main`, `group` and `extra`."""
    name: str = ""
    member: str = ""
    """The member of the workspace that has the part. It is empty for the root."""

    @classmethod
    def parse(cls, text: str) -> "Part":
        """Read a part as `str` writes it into a lock: `group dev`, or `main of core`."""
        part, _, member = text.rpartition(" of ") if " of " in text else (text, "", "")
        kind, _, name = part.partition(" ")
        return cls(kind, name, member)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, self.member and f"of {self.member}")))


MAIN = Part("main")


def group_part(name: str) -> Part:
    return Part("group", name)


def extra_part(name: str) -> Part:
    return Part("extra", name)


class Demand(NamedTuple):
    """One requirement, constraint or override."""

    name: str
    """The normalised name. It is empty for a path or URL whose name is known only once it is read."""
    specifier: str
    """The range of versions. That of a constraint may hold alternatives, joined by ` || `."""
    place: Place
    extras: tuple[str, ...] = ()
    marker: str | None = None
    direct: Direct | None = None
    hashes: tuple[str, ...] = ()
    """Allowed SHA-256 digests, in hex."""
    parts: tuple[Part, ...] = (MAIN,)
    """The parts of the project that ask for it."""
    is_imported: bool = False
    """Whether no file lists it, and `place` is an import in the code."""

    @property
    def dependency(self) -> Dependency:
        return Dependency(self.name, self.specifier, self.extras, self.direct)

    def __str__(self) -> str:
        return self.direct.location if self.direct and not self.name else str(self.dependency)


class Period(NamedTuple):
    """The time during which an old pin, or the whole project, was current. Packages prefer releases of that time."""

    pin: Demand | None
    """The old pin, or None for the project's date."""
    until: str
    """Its last day, as `YYYY-MM-DD`."""


class BackendHint(NamedTuple):
    """A torch backend that the input asks for: by a PyTorch index URL, a `+cu121` label or a wheel's name."""

    backend: Backend
    place: Place
    channel: str = "stable"
    marker: str | None = None
    cxx11_abi: bool | None = None
    mirror: str | None = None
    """The root of the PyTorch index, if the input names a mirror of it."""


class DeclaredMetadata(NamedTuple):
    """Requirements that stand in for those of a release, so that it need not be built."""

    name: str
    specifier: str
    requires_dist: tuple[str, ...]
    extras: tuple[str, ...] = ()
    requires_python: str = ""


class Inputs(NamedTuple):
    """Everything read from the sources. Markers are not evaluated yet, and URLs keep `${VAR}` unexpanded."""

    requirements: tuple[Demand, ...] = ()
    constraints: tuple[Demand, ...] = ()
    overrides: tuple[Demand, ...] = ()
    exclusions: tuple[str, ...] = ()
    """Packages to leave out, whoever requires them."""
    left_out: tuple[str, ...] = ()
    """Packages that the sources require, and that this target cannot have."""
    backend_hints: tuple[BackendHint, ...] = ()
    index_url: str | None = None
    """The default index. It is never a PyTorch index, since those become `backend_hints`."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    package_indexes: Mapping[str, str] = MappingProxyType({})
    """Packages bound to one index."""
    trusted_hosts: tuple[str, ...] = ()
    pre: bool = False
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    """Names, or `:all:`."""
    exclude_newer: str | None = None
    requires_python: str = ""
    python_version: str | None = None
    """A Python that the source names outright, as `environment.yml` does."""
    declared_metadata: tuple[DeclaredMetadata, ...] = ()
    projects: tuple[str, ...] = ()
    """Folders (or scripts) of the sources that are projects, whose code bounds torch."""
    members: tuple[str, ...] = ()
    """The names of the workspace's members that were read with their root."""
    files: tuple[str, ...] = ()
    """Every file that was read, includes too."""
    root: str = "."
    """The project's folder, where the search for uv's settings starts."""
    findings: tuple[Finding, ...] = ()
    """Reports of settings that were read but are not honoured, and of mistakes that no tool would honour."""
    environments: tuple[str, ...] = ()
    """Markers for the machines that the project is meant for; empty for all."""
    imported: tuple[str, ...] | None = None
    """For a project with no file of requirements, the well-known modules that its code imports."""

    @property
    def indexes(self) -> list[str]:
        """Every index that the files name."""
        return list(filter(None, (self.index_url, *self.extra_index_urls, *self.package_indexes.values())))


class TorchBound(NamedTuple):
    """A range of torch or torchvision that a feature or a line of code needs."""

    package: str
    specifier: str
    what: str
    """`feature device-mesh`, or the name used: `torch.nn.RMSNorm`."""
    place: Place
    rule: str = "torch-api"
