"""What the resolver is given."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from accelres.knowledge.companion_table import Companion
from accelres.knowledge.database import Knowledge
from accelres.knowledge.rules import Bound
from accelres.model.build import Build, Origin
from accelres.model.demand import BackendHint, Demand, TorchBound
from accelres.model.progress import SILENT, Progress
from accelres.model.release import Dependency, DirectRelease, DistFile, Listing, Metadata
from accelres.model.target import Target

DEFAULT_BUDGET = 20_000


class Source(Protocol):
    """Where facts about releases come from. Any method may block; the prefetches are only hints."""

    def listing(self, name: str) -> Listing: ...
    def metadata(self, name: str, version: str, file: DistFile) -> Metadata: ...
    def prefetch(self, dependencies: Iterable[Dependency]) -> None: ...
    def prefetch_metadata(self, name: str, version: str, file: DistFile) -> None: ...
    def torch_page(self, name: str, backend: str) -> str: ...
    def torch_page_exists(self, backend: str) -> bool: ...
    def torch_listing(self, name: str, backend: str) -> Listing: ...


class WheelReader(Protocol):
    """Reads from a wheel what the knowledge is too old to say. None if the wheel does not tell."""

    def torch_build(self, file: DistFile, version: str, origin: Origin) -> Build | None: ...
    def companion(self, name: str, file: DistFile) -> Companion | None: ...


class Problem(NamedTuple):
    """Every demand here applies to the target and has a name."""

    target: Target
    knowledge: Knowledge
    requirements: tuple[Demand, ...]
    constraints: tuple[Demand, ...] = ()
    overrides: tuple[Demand, ...] = ()
    exclusions: frozenset[str] = frozenset()
    torch_bounds: tuple[TorchBound, ...] = ()
    bounds: tuple[Bound, ...] = ()
    """The rules to enforce: those for this target and its features, and any that were learned."""
    backend_hints: tuple[BackendHint, ...] = ()
    """`pypi` counts as a backend here."""
    any_accelerator: bool = False
    """A backend was named though no GPU is known, so it is taken on trust."""
    channel: str = "stable"
    pre: bool = False
    cutoff: str | None = None
    """The last day whose releases count, as `YYYY-MM-DD`."""
    direct: Mapping[str, DirectRelease] = MappingProxyType({})
    installed: Mapping[str, Metadata] = MappingProxyType({})
    kept: Build | None = None
    """The installed torch, held along with the installed members of its family."""
    preferred: Mapping[str, str] = MappingProxyType({})
    """Versions to keep where they still fit."""
    previous_build: Build | None = None
    upgraded: frozenset[str] = frozenset()
    near: Demand | None = None
    """A demand that was lifted: its package stays as close to it as it can."""
    scope: frozenset[str] | None = None
    """If given, requirements on any other package are not followed."""
    budget: int = DEFAULT_BUDGET
    """How many dead ends the search may meet."""
    progress: Progress = SILENT
