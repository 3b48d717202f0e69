"""Find the wheels of a source that install and run on the target."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.version import Version

from accelres.index.cache import Once
from accelres.index.client import PackageIndex
from accelres.index.hosts import HostedFile
from accelres.index.pages.selection import Selector, admits_python, version_in
from accelres.knowledge.fit import preference
from accelres.knowledge.sources import WheelBuild, WheelSource, backend_in, with_minor
from accelres.knowledge.tables import numbers
from accelres.model.build import Build
from accelres.model.cause import Obstacle
from accelres.model.cutoff import Cutoff
from accelres.model.errors import NetworkError
from accelres.model.finding import Finding
from accelres.model.release import DistFile
from accelres.resolve.problem import Problem
from accelres.support.memory import affordable_workers
from accelres.support.parallel import in_threads
from accelres.support.versions import has_label, matches, release_of, series_of, version_or_none

_WORKERS = 12


class Wheel(NamedTuple):
    name: str
    version: str
    """The version, with the label from its file's name."""
    file: DistFile
    built: WheelBuild
    source: WheelSource
    page: str
    misfit: Obstacle | None = None
    """Why it would not run on the target, though its tags say that it installs."""

    @property
    def release(self) -> str:
        return release_of(self.version)

    def is_wanted(self, problem: Problem) -> bool:
        return all(matches(specifier, self.version) for specifier in specifiers_on(self.name, problem))


def specifiers_on(name: str, problem: Problem) -> list[str]:
    return [demand.specifier for demand in (*problem.requirements, *problem.constraints) if demand.name == name]


class Finder:
    def __init__(self, index: PackageIndex, sources: Sequence[WheelSource]) -> None:
        self._index, self._sources = index, sources
        self.packages = sorted({name for source in sources for name in source.packages})
        self._selector = Selector(index.target)
        self._listed: Once[list[HostedFile]] = Once()
        self.misfits: dict[str, Wheel] = {}
        """For each package, a wheel of a per-release source that would not run on the target."""
        self.for_others: dict[str, str] = {}
        """For each package, a file from a page that had wheels of it only for other Pythons or platforms."""

    def sources_of(self, name: str) -> list[WheelSource]:
        """Returns the sources that serve a package. None do if it is bound to an index or must be built."""
        takes_wheels, _ = self._index.config.formats(name)
        is_free = takes_wheels and name not in self._index.config.package_indexes
        return [source for source in self._sources if is_free and name in source.packages]

    def wheels(
        self, source: WheelSource, name: str, problem: Problem, builds: Sequence[Build], release: str = ""
    ) -> list[Wheel]:
        """Returns the wheels, best first. `builds` are torch's that fit, and `release` is for a per-release source."""
        self._index.progress.status(f"looking for prebuilt wheels of {name} {release}")
        pages = self._pages(source, name, builds, release)
        found = self._read(source, name, pages, refresh=False)
        locked = problem.preferred.get(name, "")
        is_expected = has_label(locked) and name not in problem.installed and release in ("", release_of(locked))
        if found and is_expected and all(wheel.version != locked for wheel in found):
            found = self._read(source, name, pages, refresh=True)
        found = [wheel for wheel in found if release in ("", wheel.release) and matches(source.versions, wheel.release)]
        misfits = {built: built.misfit(problem.knowledge, problem.target) for built in {wheel.built for wheel in found}}
        judged = [wheel._replace(misfit=misfits[wheel.built]) for wheel in found]
        if release and judged and all(misfits.values()):
            self.misfits.setdefault(name, judged[0])
        return sorted(judged, key=lambda wheel: self._rank(wheel, problem))

    def projects_beside(self, wheel: Wheel) -> list[str]:
        """Returns the projects on the index that holds this wheel, if the index lists them."""
        return self._index.hosts.folders(wheel.page.removesuffix(f"{wheel.name}/"))

    def beside(self, wheel: Wheel, name: str) -> list[Wheel]:
        """Returns another package's wheels on the index that holds this one, newest first, whatever their labels."""
        page = f"{wheel.page.removesuffix(f'{wheel.name}/')}{name}/"
        found = [
            wheel._replace(name=name, version=str(version), file=hosted.file, page=page)
            for hosted in self._index.hosts.files(page)
            if (version := version_or_none(version_in(hosted.file.filename, name))) and self._installs(hosted)
        ]
        return sorted(found, key=lambda each: Version(each.version), reverse=True)

    def silent_hosts(self) -> list[Finding]:
        """Warns of sources that listed nothing. Call it after the solve, once every page has been asked for."""
        is_mirrored = self._index.config.prebuilt_mirror
        fix = "the mirror must serve https://HOST/PATH as MIRROR/HOST/PATH" if is_mirrored else "check its address"
        return [
            Finding("prebuilt-source", "warning", f"a source of prebuilt wheels lists nothing at {url}", fix)
            for url in self._index.hosts.unanswered(source.home for source in self._sources if source.home)
        ]

    def _pages(self, source: WheelSource, name: str, builds: Sequence[Build], release: str) -> dict[str, WheelBuild]:
        """Returns each page that may have a fitting wheel, with what its address says. GitHub's list has no address."""

        def address(template: str, backend: str = "", torch: str = "") -> str:
            return template.format(name=name, version=release, backend=backend, torch=torch)

        if "{torch}" in source.page:
            names_backend = "{backend}" in source.page
            pairs = (WheelBuild(series_of(build.release), build.backend if names_backend else None) for build in builds)
            return {address(source.page, str(pair.backend), pair.torch or ""): pair for pair in pairs}
        if "{backend}" not in source.page:
            return {address(source.page): WheelBuild()}
        folders: Iterable[str] = source.backends or dict.fromkeys(str(build.backend) for build in builds)
        if source.variants:
            folders = self._index.hosts.folders(address(source.variants))
        kinds = {build.backend.without_minor() for build in builds}
        return {
            address(source.page, folder): WheelBuild(backend=backend)
            for folder in folders
            if (backend := backend_in(folder)) and backend.without_minor() in kinds
        }

    def _read(self, source: WheelSource, name: str, pages: dict[str, WheelBuild], *, refresh: bool) -> list[Wheel]:
        hosts = self._index.hosts

        def listed(page: str) -> list[HostedFile]:
            return self._listed.get(
                (page or source.repository, refresh),
                lambda: (
                    hosts.files(page, refresh=refresh)
                    if page
                    else hosts.release_assets(source.repository, refresh=refresh)
                ),
            )

        files = dict(zip(pages, in_threads(listed, pages, affordable_workers(_WORKERS) or 1), strict=True))
        found, unread, foreign, is_understood = [], [], [], False
        for page, of_page in pages.items():
            for hosted in files[page]:
                version = version_or_none(version_in(hosted.file.filename, name))
                labelled = source.read_label(str(version), of_page) if version else None
                is_understood |= labelled is not None
                if labelled is None:
                    unread += [hosted.file.url] if version else []
                elif not self._installs(hosted):
                    foreign.append(hosted.file.filename)
                elif self._is_in_time(source.same_version_as or name, str(version), hosted):
                    built = source.with_facts(name, str(version), labelled)
                    found += [Wheel(name, str(version), hosted.file, built, source, page)] if built else []
        if unread and not is_understood and (source.page or not source.is_per_release):
            message = f"no wheel of {name} from {source.id} has a label of a known form, such as {unread[0]}"
            raise NetworkError(message, f"upgrade accelres, correct the source, or pass --ignore-rule {source.id}")
        if foreign and not found:
            machine = self._index.target.platform.key.partition("_")[2]
            self.for_others.setdefault(name, max(foreign, key=lambda filename: machine in filename))
        return found

    def _installs(self, hosted: HostedFile) -> bool:
        python = self._index.target.python_full_version
        return self._selector.rank(hosted.file.filename) >= 0 and admits_python(hosted.requires_python, python)

    def _is_in_time(self, name: str, version: str, hosted: HostedFile) -> bool:
        limit = self._index.config.time_limit(name)
        if not limit or hosted.uploaded:
            return not limit or hosted.uploaded < Cutoff.parse(limit).text
        # An undated wheel is as old as its release, which the default index dates.
        in_time = self._index.listing(name).versions
        return not in_time or numbers(version) <= numbers(in_time[0])

    def _rank(self, wheel: Wheel, problem: Problem) -> tuple[object, ...]:
        built = wheel.built
        backend = preference(problem.knowledge, with_minor(built.backend), problem.target) if built.backend else ()
        newest_torch = [-part for part in numbers(built.torch or "")]
        # Where both labels of the ABI are on the same build, the one that tells the truth is taken.
        return newest_torch, backend, "false" in wheel.version, self._selector.rank(wheel.file.filename)
