"""Every package met so far. It outlives a search, so that starting again costs no look-up."""

from __future__ import annotations

from accelres.accelerators.torch.builds import BuildDomain
from accelres.accelerators.torch.index import TorchIndex
from accelres.accelerators.torch.members import IndexOnlyDomain, MemberDomain
from accelres.knowledge.catalogue import catalogue
from accelres.model.build import Build, is_backend
from accelres.model.release import Dependency
from accelres.resolve.domain import Choice, Domain, FixedDomain, IndexDomain, names_prerelease
from accelres.resolve.masks import parse_version
from accelres.resolve.problem import Problem, Source, WheelReader
from accelres.support.versions import matches


class Universe:
    def __init__(self, problem: Problem, source: Source, reader: WheelReader) -> None:
        self.problem, self.source, self.reader = problem, source, reader
        self.torch_index = TorchIndex(problem, source)
        self.domains: dict[str, Domain] = {}
        self._asked: dict[str, list[str]] = {}
        for demand in problem.requirements:
            self._asked.setdefault(demand.name, []).append(demand.specifier)

    def domain(self, name: str) -> Domain:
        domain = self.domains.get(name)
        if domain is None:
            domain = self.domains[name] = self._create(name)
            if self._wants_prereleases(name):
                domain.opened |= domain.plain_prereleases
                domain.favoured |= domain.opened
            domain.opened |= self.preferred(domain)
        return domain

    def preferred(self, domain: Domain) -> int:
        """The candidates that have the version which the lock or the environment holds."""
        version = self.problem.preferred.get(domain.name)
        if version is None:
            return 0
        return domain.matching(f"=={version.partition('+')[0] if domain.name == 'torch' else version}")

    def is_on_default_index(self, name: str) -> bool:
        return name not in self.problem.direct and not self._is_kept(name) and not catalogue().index_only(name)

    def torch_builds(self) -> list[Build]:
        torch = self.domain("torch")
        if isinstance(torch, FixedDomain):
            return [torch.choice.build] if torch.choice.build else []
        return torch.builds if isinstance(torch, BuildDomain) else []

    def drop_stale(self) -> bool:
        """Forget the domains that a newly tried backend adds to; True if there were any."""
        stale = [name for name, old in self.domains.items() if isinstance(old, IndexOnlyDomain) and old.is_stale()]
        for name in stale:
            del self.domains[name]
        return bool(stale)

    def _create(self, name: str) -> Domain:
        problem = self.problem
        if self._is_kept(name):
            metadata = problem.installed[name]
            build = problem.kept if name == "torch" else None
            metadata = metadata._replace(dependencies=tuple(filter(self._binds_kept, metadata.dependencies)))
            return FixedDomain(name, Choice(metadata.version, metadata, provided=True, build=build))
        if name in problem.direct:
            return FixedDomain.of_direct(name, problem.direct[name], self._direct_build() if name == "torch" else None)
        if name == "torch":
            return BuildDomain(problem, self.source, self.torch_index, self.reader)
        if catalogue().index_only(name):
            return IndexOnlyDomain(name, problem, self.torch_index)
        if catalogue().in_family(name):
            return MemberDomain(name, problem, self.source, self.torch_index)
        return IndexDomain(name, self.source.listing(name), self.source, problem.installed.get(name))

    def _is_kept(self, name: str) -> bool:
        return self.problem.kept is not None and name in self.problem.installed and catalogue().in_family(name)

    def _binds_kept(self, need: Dependency) -> bool:
        """A vendor's torch often names a triton or a CUDA library that its image supplies in another way."""
        installed = self.problem.installed.get(need.name)
        is_met = installed is not None and matches(need.specifier, installed.version)
        return is_met or not catalogue().is_accelerator_requirement(need.name)

    def _direct_build(self) -> Build | None:
        """None for a torch that is built from source: only its version is known."""
        release = self.problem.direct["torch"]
        version, platform = release.metadata.version, self.problem.target.platform
        label = parse_version(version).local or ""
        if is_backend(label):
            return catalogue().index_build(version, label, platform)._replace(origin="direct")
        return (
            self.reader.torch_build(release.file, version, "direct") if release.file and release.file.is_wheel else None
        )

    def _wants_prereleases(self, name: str) -> bool:
        problem, asked = self.problem, self._asked.get(name)
        if (problem.pre or problem.channel == "nightly") and (asked is not None or catalogue().in_family(name)):
            return True
        return any(map(names_prerelease, asked or ()))
