"""Turn a scenario into a problem for the resolver, with the bundled tables in place of both indexes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from accelres.accelerators.cuda import cuda_runtime
from accelres.accelerators.torch.framework import Torch
from accelres.check.scenario import LINUX, Hardware, Scenario
from accelres.knowledge.constraints import Constraints, Features, backend_rule, is_foreign, range_rule
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH, TRITON, in_family
from accelres.model.build import Backend, Build, Origin, backend_of_label
from accelres.model.cause import Bound
from accelres.model.demand import BackendHint, Demand
from accelres.model.finding import Place
from accelres.model.release import HAS_WHEEL, Dependency, DistFile, Listing, Metadata
from accelres.model.target import Target
from accelres.resolve.masks import positions
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import Resolver
from accelres.resolve.universe import Universe
from accelres.support.versions import has_label, release_of

Versions = Mapping[str, Sequence[str]]
"""The versions of each package, newest first."""


@dataclass(frozen=True)
class Selection:
    pins: Mapping[str, str]
    build: Build | None
    possible: Versions
    """What the resolver could not rule out before it made any choice."""


@dataclass(frozen=True)
class Question:
    """Whether some choice among `versions` works. It also serves as `Source`, `TorchPages` and `WheelReader`."""

    scenario: Scenario
    target: Target
    knowledge: Knowledge
    versions: Versions
    features: Features = field(default_factory=dict)
    bounds: tuple[Bound, ...] = ()
    hints: tuple[BackendHint, ...] = ()
    hardware: Hardware | None = None
    any_build_exists: bool = False
    """Whether torch may come from an index that the catalogue does not describe."""

    def solve(self) -> Selection:
        """Choose versions that work together, or raise NoSolutionError."""
        runtime = cuda_runtime if self.hints or self.hardware else None
        resolver = Resolver(Universe(self._problem(), self, [lambda universe: Torch(universe, self, self)], runtime))
        solution, graph = resolver.solve(), resolver.graph
        possible = {
            name: list(dict.fromkeys(graph.domains[name].versions[i] for i in positions(graph.solver.at_root(name))))
            for name in self.versions
        }
        return Selection({name: choice.version for name, choice in solution.choices.items()}, solution.build, possible)

    def triton_of(self, torch: str) -> str | None:
        """Return the version of triton that a torch brings, unless a line names one."""
        if TRITON in self.scenario.required | self.scenario.overridden or is_foreign(TORCH, torch):
            return None
        catalogue, platform = self.knowledge.catalogue, self.target.platform
        backend = backend_of_label(torch) or catalogue.pypi_build(torch, platform).backend
        pin = re.search(
            r"(?m)^triton[=~]=([\d.]+)", "\n".join(catalogue.index_requirements(torch, backend, platform) or ())
        )
        return pin[1] if pin else None

    def listing(self, name: str) -> Listing:
        return _listing(name, self._tritons if name == TRITON and name not in self.versions else self._releases(name))

    def torch_listing(self, name: str, backend: Backend) -> Listing:
        releases = (release for release in self._releases(name) if name != TORCH or self._exists(release, backend))
        return _listing(name, [f"{release}+{backend}" for release in releases if not has_label(release)])

    def metadata(self, name: str, version: str, file: DistFile) -> Metadata:
        """Make up metadata from the tables, which know only a companion's need of torch and torch's need of triton."""
        if name != TORCH:
            companion = Constraints(self.knowledge, self.target).companion(name, version)
            return Metadata(
                name, version, (Dependency(TORCH, companion.pin),) if companion and companion.pin else (), {}
            )
        catalogue, triton = self.knowledge.catalogue, self._tritons and self.triton_of(version)
        lacks_wheel = (
            self.hardware and version in catalogue.releases and not catalogue.has_pypi_wheel(version, self.target)
        )
        needs = (Dependency(TRITON, f"=={triton}"),) if triton else ()
        return Metadata(name, version, needs, {}, "<0" if lacks_wheel else "")

    def torch_page(self, name: str, backend: Backend) -> str:
        return f"{backend}/{name}"

    def torch_page_exists(self, backend: Backend) -> bool:
        return True

    def torch_versions(self) -> tuple[str, ...]:
        return ()

    def torch_build(self, file: DistFile, version: str, origin: Origin) -> Build | None:
        return self.knowledge.catalogue.pypi_build(version, self.target.platform) if origin == "direct" else None

    def companion(self, name: str, file: DistFile) -> None:
        """There is no wheel to read."""

    def prefetch(self, dependencies: Iterable[Dependency], until: str | None = None) -> None:
        """There is nothing to wait for."""

    def prefetch_metadata(self, name: str, version: str, file: DistFile) -> None:
        """There is nothing to wait for."""

    def _problem(self) -> Problem:
        demands = tuple(
            Demand(name, self._specifier(name), Place(name), self.scenario.gpu_extras(name)) for name in self.versions
        )
        any_backend = self.hints or (self.hardware and self.hardware.torch_backend != "pypi")
        return Problem(
            self.target if self.hardware else Target(self.target.python, self.target.platform),
            self.knowledge.lifting(self._undecidable_rules()),
            demands,
            overrides=tuple(demand for demand in demands if demand.name == TORCH and TORCH in self.scenario.overridden),
            features=self.features,
            bounds=self.bounds,
            backend_hints=self.hints,
            pypi_only=None if any_backend else Place("pyproject.toml"),
            any_accelerator=not self.hardware,
        )

    def _undecidable_rules(self) -> Iterable[str]:
        """Yield the rules that cannot be judged from the file alone.

        A companion is held to torch's build only if that is known, and if it must be PyPI's wheel or has a label.
        """
        yield from (overlap.id for overlap in self.knowledge.overlaps)  # Each is a finding of its own.
        is_pypi_wheel = not self.scenario.other_indexes and (self.hardware or self.target.platform == LINUX)
        for name, versions in self.versions.items():
            if not ((self.hints or self.hardware) and (is_pypi_wheel or has_label(versions[0]))):
                yield backend_rule(name)
            if TORCH in self.scenario.overridden:
                yield range_rule(name)

    def _releases(self, name: str) -> Sequence[str]:
        """Return a package's versions. Those of torch's family lose their label, which the resolver gets as a hint."""
        versions = self.versions.get(name, ())
        return [release_of(each) if in_family(name) and backend_of_label(each) else each for each in versions]

    def _specifier(self, name: str) -> str:
        """Return the range to demand. torch's family needs one, as the resolver adds releases beyond the listing."""
        releases = self._releases(name)
        ranges = (demand.specifier for demand in self.scenario.demands_on([name]) if demand.specifier)
        return f"=={releases[0]}" if len(releases) == 1 else ",".join(ranges) if in_family(name) else ""

    def _exists(self, release: str, backend: Backend) -> bool:
        catalogue = self.knowledge.catalogue
        if self.hardware and release in catalogue.releases:
            return catalogue.has_wheel(release, backend, self.target)
        return self.any_build_exists or catalogue.may_exist(release, backend)

    @cached_property
    def _tritons(self) -> list[str]:
        """The versions of triton that torch can bring. It is empty if no rule about triton applies."""
        rules = (bound for bound in self.knowledge.bounds if bound.package == TRITON)
        if not any(self.versions.keys() >= bound.when.keys() for bound in rules):
            return []
        releases = self._releases(TORCH)
        backends = self.knowledge.catalogue.backends if self.hints or self.hardware else ()
        torches = (*releases, *(f"{release}+{backend}" for release in releases for backend in backends))
        return sorted(set(filter(None, map(self.triton_of, torches))), key=numbers, reverse=True)


def _listing(name: str, versions: Sequence[str]) -> Listing:
    files = (DistFile(f"{name}.whl", ""),)
    return Listing(versions, [HAS_WHEEL] * len(versions), [""] * len(versions), lambda position: files, dict)
