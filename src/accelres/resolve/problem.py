"""What the resolver is given."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from accelres.knowledge.constraints import Features
from accelres.knowledge.database import Knowledge
from accelres.model.build import Build
from accelres.model.cause import Bound, Cause
from accelres.model.demand import BackendHint, Demand
from accelres.model.finding import Place
from accelres.model.progress import SILENT, Progress
from accelres.model.release import Dependency, DirectRelease, DistFile, Listing, Metadata
from accelres.model.target import Target

DEFAULT_BUDGET = 20_000


class Source(Protocol):
    """Supplies facts about releases. Any method may block; the prefetches are only hints.

    `until` says that the releases of that day are wanted, rather than the newest.
    """

    def listing(self, name: str) -> Listing: ...
    def metadata(self, name: str, version: str, file: DistFile) -> Metadata: ...
    def prefetch(self, dependencies: Iterable[Dependency], until: str | None = None) -> None: ...
    def prefetch_metadata(self, name: str, version: str, file: DistFile) -> None: ...


class Cooldown(NamedTuple):
    """How long a release must settle before it is preferred."""

    days: int
    until: str
    """The last day whose releases have settled."""
    exempt: frozenset[str] = frozenset()
    """The packages for which the user has set another limit."""


class Problem(NamedTuple):
    """Holds all that one solve depends on. Every demand in it applies to the target and has a name."""

    target: Target
    knowledge: Knowledge
    requirements: tuple[Demand, ...]
    constraints: tuple[Demand, ...] = ()
    overrides: tuple[Demand, ...] = ()
    exclusions: frozenset[str] = frozenset()
    features: Features = MappingProxyType({})
    bounds: tuple[Bound, ...] = ()
    """The project's own bounds, which come from its code or were learned."""
    backend_hints: tuple[BackendHint, ...] = ()
    pypi_only: Place | None = None
    """The option that asks for PyPI's own builds, whatever their backend."""
    any_accelerator: bool = False
    """Whether a backend was named though no GPU is known, so it is taken on trust."""
    channel: str = "stable"
    pre: bool = False
    cutoff: str | None = None
    """The last day whose releases count, as `YYYY-MM-DD`."""
    today: str | None = None
    """The day against which a pin counts as old. Without it, no pin starts a period."""
    as_of: str | None = None
    """The project's date. Every package prefers the releases of that day, frameworks included."""
    cooldown: Cooldown | None = None
    direct: Mapping[str, DirectRelease] = MappingProxyType({})
    installed: Mapping[str, Metadata] = MappingProxyType({})
    kept: Build | None = None
    """The installed build, held along with the installed members of its family."""
    preferred: Mapping[str, str] = MappingProxyType({})
    """Versions to keep where they still fit."""
    earlier: Mapping[str, str] = MappingProxyType({})
    """The versions that were locked or installed. An upgrade does not go back from them for a release's age."""
    previous_build: Build | None = None
    upgraded: frozenset[str] = frozenset()
    prebuilt: tuple[str, ...] = ()
    """The sources of prebuilt wheels that the user consents to."""
    wheels_only: frozenset[str] = frozenset()
    """The packages that must take a prebuilt wheel rather than be compiled."""
    near: Demand | None = None
    """A loosened demand, whose package stays as close to it as it can."""
    scope: frozenset[str] | None = None
    """If given, requirements on any other package are not followed."""
    budget: int = DEFAULT_BUDGET
    """How many dead ends the search may meet."""
    progress: Progress = SILENT

    def backend_causes(self, package: str) -> list[Cause]:
        """Returns what the user asked of a framework's backend."""
        named = [Cause("backend", package, place=hint.place, backend=hint.backend) for hint in self.backend_hints]
        return [Cause("backend", package, place=self.pypi_only), *named] if self.pypi_only else named
