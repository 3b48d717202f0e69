"""The kinds of rule, apart from `Bound`, which causes carry. Package names are normalised throughout."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from accelres.model.finding import VersionChange

Level = Literal["error", "warning"]


class Signature(NamedTuple):
    """How a rule's fault reads in a traceback or a log."""

    rule: str
    pattern: str
    also: tuple[str, ...] = ()
    """Further patterns, each of which must appear somewhere in the text."""
    frames: str | None = None
    """A pattern that must appear too if the text has traceback frames. The error line alone still matches."""
    general: bool = False
    """Whether it gives way to any other signature that matches the same line."""


class Feature(NamedTuple):
    id: str
    torch: str
    """The range of torch that it needs. It is empty if the feature only switches rules on."""
    reason: str
    uses: tuple[str, ...] = ()
    """The names in a project's code that switch it on."""
    implied_by: str = ""
    """A package whose presence suggests the feature, so that the feature's bounds apply as warnings."""


class ExtraBound(NamedTuple):
    """A rule that what `package[extra]` asks of `beside` holds whenever both packages are present."""

    id: str
    package: str
    extra: str
    beside: str
    reason: str = ""


class Overlap(NamedTuple):
    """Packages that install the same files, so that the last one installed wins."""

    id: str
    packages: tuple[str, ...]
    reason: str
    fix: str
    severity: Level = "warning"
    keep: str = ""
    """What the solve does: admits only `one`, lets the `last` or the `named` one answer for the others, or makes their
    versions `equal`. If it is empty, they are only reported."""
    fuller: tuple[str, ...] = ()
    """The packages that hold more than the rest, and so answer for them."""

    def answered_for(self, present: Collection[str]) -> list[str]:
        """Return the absent packages that one of the present ones stands in for."""
        if any(name in present for name in self.fuller):
            return [name for name in self.packages if name not in self.fuller and name not in present]
        last = max((at for at, name in enumerate(self.packages) if name in present), default=None)
        if last is None or self.keep not in ("last", "named"):
            return []
        return [name for name in self.packages[: last if self.keep == "last" else None] if name not in present]


class Compiled(NamedTuple):
    """A package that compiles against the installed torch."""

    id: str
    package: str
    reason: str
    arch_variables: tuple[str, ...] = ()
    """The package's own variables that name GPU architectures, beside torch's."""
    needs_toolkit: bool = True
    """Whether it compiles CUDA code, so that the toolkit's major version must be torch's."""
    needs_gpu: bool = False
    """Whether it has no build for the CPU."""
    build_requires: tuple[str, ...] = ()
    """What its `setup.py` imports, beside torch."""


class PeriodLists(NamedTuple):
    """How far the period of an old pin reaches."""

    foundations: frozenset[str]
    """When one of these is old, the packages that require it are dated too."""
    patched: frozenset[str]
    """Packages that stay at their newest release, even if a dated package must move for that."""
    tooling: frozenset[str]
    """Packages that are never dated, but for which nothing moves."""
    utilities: frozenset[str]
    """Packages whose old pins start no period."""
    series: Mapping[str, str]
    """For a package, a range of releases of which a period takes the newest in place of any other."""


class Floor(NamedTuple):
    """The releases that a vulnerability affects. A later release without it is preferred to a dated one."""

    id: str
    affects: tuple[str, ...]
    """Version ranges, any of which makes a release affected."""
    is_indirect: bool = False
    """Whether it holds only where the project does not require the package itself."""


class Advisory(NamedTuple):
    """A fault that no bound can prevent: shown, never enforced."""

    id: str
    reason: str
    fix: str
    when: Mapping[str, str] = MappingProxyType({})
    """The stacks that get a note; if empty, it only answers pasted errors."""
    backends: tuple[str, ...] = ()
    feature: str | None = None
    unless: Mapping[str, str] = MappingProxyType({})
    """The note is left out if any one of these packages is present."""
    change: VersionChange | None = None
    """The change of version that `fix` recommends first, if any."""
