"""The PyTorch index as the resolver sees it: asked only on need, with the catalogue standing in if it is down."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from accelres.inputs.evaluate import evaluate_metadata
from accelres.knowledge.fit import backends_for
from accelres.knowledge.vocabulary import TORCH, TRITON, in_family, is_accelerator_requirement, is_index_only, is_triton
from accelres.model.build import CPU, Backend, Build, backend_of_label
from accelres.model.errors import UnreachableError
from accelres.model.release import HAS_WHEEL, Dependency, DistFile, Listing, Metadata
from accelres.resolve.domain import Choice
from accelres.resolve.masks import VersionMasks, parse_version, positions
from accelres.resolve.problem import Problem, Source
from accelres.support.versions import release_of


class TorchPages(Protocol):
    def torch_page(self, name: str, backend: Backend) -> str: ...
    def torch_page_exists(self, backend: Backend) -> bool: ...
    def torch_versions(self) -> Sequence[str]: ...
    def torch_listing(self, name: str, backend: Backend) -> Listing: ...


class TorchIndex:
    def __init__(self, problem: Problem, source: Source, pages: TorchPages) -> None:
        self._problem, self._source, self.pages = problem, source, pages
        self.catalogue = problem.knowledge.catalogue
        self.failure: UnreachableError | None = None
        """Why the catalogue is standing in."""
        self.backends_tried: dict[Backend, None] = {}
        self.catalogued_pins: dict[str, set[str]] = {}
        """The index-only packages that catalogued builds name."""
        self.discovered: dict[Backend, set[str]] = {}
        """The backends that the catalogue lacks, each with its releases."""
        self.elsewhere: set[str] = set()
        """The index-only packages of which a build needs a release that this index lacks."""
        self.own_tritons: dict[str, tuple[Backend, int]] = {}
        """The releases of `triton` that some build needs and the default index lacks, each with its place here."""

    @cached_property
    def backends(self) -> tuple[Backend, ...]:
        """The backends that are worth looking for, best first."""
        problem = self._problem
        if problem.pypi_only:
            return ()
        hints = [hint.backend for hint in problem.backend_hints]
        named = tuple(dict.fromkeys(backend for backend in hints if not backend.is_major_only))
        if problem.any_accelerator and not named:
            every = sorted((*self.catalogue.backends, *self.discovered), reverse=True)
            return tuple(backend for backend in every if backend.without_minor() in hints)
        early = self.catalogue.early_backends if problem.target.vendor == "nvidia" else ()
        return named or (*backends_for(problem.knowledge, problem.target, self.discovered), *early)

    def discover_backends(self) -> None:
        """Learns of later backends from the labels on the page that merges them all."""
        for version in self.pages.torch_versions():
            backend = backend_of_label(version)
            if backend and backend not in self.catalogue.backends and self.catalogue.is_newer(version):
                self.discovered.setdefault(backend, set()).add(release_of(version))
        vars(self).pop("backends", None)

    @cached_property
    def _answers(self) -> bool:
        """Whether any backend has a page. A mirror may hold only a few, while a blocking proxy refuses them all."""
        return any(map(self.pages.torch_page_exists, dict.fromkeys((CPU, *self.backends, *self.catalogue.backends))))

    def page(self, name: str, backend: Backend) -> Listing | None:
        """Returns a package's page for a backend, or None if the index cannot be reached."""
        if self.failure is None:
            try:
                if self.pages.torch_page_exists(backend):
                    return self.pages.torch_listing(name, backend)
                if self._problem.channel != "stable" or backend not in self.catalogue.backends or self._answers:
                    return self.pages.torch_listing(name, backend)
                url = self.pages.torch_page(TORCH, backend)
                self.failure = UnreachableError(f"{url} is refused or missing", "check the proxy or the mirror")
            except UnreachableError as error:
                self.failure = error
        if self._problem.channel != "stable":
            raise self.failure
        return None

    def releases(self, name: str, backend: Backend) -> dict[str, int] | None:
        """Returns the position on the page of each release (without its label) that has a wheel and is not too new.

        An sdist will do for an index-only package, since `rocm` is published in no other way.
        """
        page = self.page(name, backend)
        if page is None:
            return None
        keeps_label = is_index_only(name)
        found: dict[str, int] = {}
        for position, version in enumerate(page.versions):
            if keeps_label or (page.flags[position] & HAS_WHEEL and self.is_in_time(name, version)):
                found.setdefault(version if keeps_label else release_of(version), position)
        return found

    def is_in_time(self, name: str, version: str) -> bool:
        """Tells whether a wheel's release predates the cutoff, since the index's upload times are missing or late."""
        cutoff = self._problem.cutoff
        if cutoff is None:
            return True
        release = release_of(version)
        if release in self._source.listing(name).versions:
            return True
        date = self.catalogue.release_date(name, version)
        if date is None:
            # Nothing dates it, so it is later than all that the catalogue knows.
            return cutoff >= max(known.date for known in self.catalogue.releases.values())
        return date <= cutoff

    def choose(self, name: str, backend: Backend, position: int) -> Choice:
        page = self.pages.torch_listing(name, backend)
        version, files = page.versions[position], page.files(position)
        files = tuple(file for file in files if file.is_wheel) or files
        metadata = self._source.metadata(name, version, files[0])
        return Choice(version, metadata, files, page=self.pages.torch_page(name, backend))

    def find_own_triton(self, torch: Metadata, backend: Backend) -> None:
        """Records the tritons that only this index has, such as a nightly's and the first ones for aarch64."""
        need = next((need for need in torch.dependencies if need.name == TRITON), None)
        if need is None or TRITON in self._problem.exclusions:
            return
        self._source.prefetch(need for need in torch.dependencies if not in_family(need.name))
        if not _wheels_within(self._source.listing(TRITON), need.specifier) and (page := self.page(TRITON, backend)):
            for position in _wheels_within(page, need.specifier):
                self.own_tritons.setdefault(page.versions[position], (backend, position))

    def find_missing(self, torch: Metadata, backend: Backend) -> None:
        """Records the index-only requirements that must be looked for on the user's own indexes."""
        for need in torch.dependencies:
            page = self.page(need.name, backend) if is_index_only(need.name) else None
            if page and not VersionMasks(page.versions).matching(need.specifier):
                self.elsewhere.add(need.name)

    def catalogued_torch(self, build: Build) -> Choice:
        """Describes a build offline: PyPI's wheel gives the common requirements, and the catalogue the backend's."""
        known, target = self.catalogue, self._problem.target
        lines = known.index_requirements(build.release, build.backend, target.platform)
        own = evaluate_metadata(TORCH, build.version, lines or (), (), "", target).dependencies
        unnamed = [need for need in own if is_index_only(need.name) and _exact_version(need) is None]
        own = tuple(need for need in own if need not in unnamed)
        for need in own:
            if is_index_only(need.name):
                self.catalogued_pins.setdefault(need.name, set()).add(str(_exact_version(need)))
        choice = self.catalogued(TORCH, build.version, build.backend)
        common = tuple(need for need in choice.metadata.dependencies if not is_accelerator_requirement(need.name))
        return choice._replace(
            metadata=choice.metadata._replace(dependencies=common + own),
            build=build,
            incomplete=choice.incomplete or lines is None or bool(unnamed),
        )

    def catalogued(self, name: str, version: str, backend: Backend) -> Choice:
        """Describes a wheel that cannot be read, using the requirements of the same release on PyPI."""
        twin = TRITON if is_triton(name) else name
        file = self._pypi_wheel(twin, version)
        metadata = self._source.metadata(twin, release_of(version), file) if file else None
        return Choice(
            version,
            (metadata or Metadata(name, version, (), {}))._replace(name=name, version=version),
            page=self.pages.torch_page(name, backend),
            from_catalogue=True,
            incomplete=metadata is None,
        )

    def _pypi_wheel(self, name: str, version: str) -> DistFile | None:
        listing = self._source.listing(name)
        release = str(parse_version(release_of(version)))
        if release not in listing.versions:
            return None
        return next((file for file in listing.files(listing.versions.index(release)) if file.is_wheel), None)


def _wheels_within(listing: Listing, specifier: str) -> list[int]:
    within = positions(VersionMasks(listing.versions).matching(specifier))
    return [position for position in within if listing.flags[position] & HAS_WHEEL]


def _exact_version(dependency: Dependency) -> str | None:
    specifier = dependency.specifier
    exact = specifier.startswith("==") and not any(sign in specifier for sign in ",*")
    return specifier.lstrip("=") if exact else None
