"""Make a lock of a solution: files, hashes and where each package comes from."""

from collections.abc import Iterator, Sequence

from accelres.index.client import PackageIndex
from accelres.knowledge.vocabulary import is_index_only
from accelres.lock.parts import parts_needing
from accelres.model.demand import MAIN, Demand, Part
from accelres.model.errors import RefusalError
from accelres.model.lock import Lock, LockedPackage, Via
from accelres.model.release import Direct, DistFile
from accelres.resolve.domain import Choice
from accelres.resolve.problem import Problem
from accelres.resolve.solution import Solution
from accelres.support.versions import has_label


def locked_packages(solution: Solution, problem: Problem) -> Iterator[LockedPackage]:
    asked: dict[str, list[Demand]] = {}
    for demand in problem.requirements:
        asked.setdefault(demand.name, []).append(demand)
    parts: dict[str, tuple[Part, ...]] = {}
    if any(demand.parts != (MAIN,) for demand in problem.requirements):
        parts = parts_needing(solution, problem.requirements)
    for name, choice in sorted(solution.choices.items()):
        edges, demands = solution.edges[name], asked.get(name, [])
        via = Via(
            files=tuple(sorted({demand.place.file for demand in demands if not demand.is_imported})),
            imports=tuple(demand.place.file for demand in demands if demand.is_imported),
            packages=tuple(sorted({edge.parent for edge in edges if edge.parent and edge.parent != name})),
            rules=tuple(sorted({edge.rule for edge in edges if edge.rule})),
        )
        direct, page = _binding(name, choice)
        yield LockedPackage(
            name=name,
            version=choice.version,
            files=_allowed_files(name, choice.version, choice.files, demands)[: 1 if direct else None],
            via=via,
            extras=tuple(
                sorted({extra for edge in edges for extra in edge.dependency.extras if extra in choice.metadata.extras})
            ),
            direct=direct,
            find_links=page,
            provided=choice.provided or _is_installed(name, choice, problem),
            compiled=choice.is_source and problem.knowledge.compiled(name) is not None,
            parts=parts.get(name, (MAIN,)),
            prebuilt=choice.prebuilt,
        )


def with_hashes(lock: Lock, index: PackageIndex, demands: Sequence[Demand]) -> Lock:
    """Fills in the hashes that no index published. Each costs a download, so only the best file is kept then."""
    packages = []
    for package in lock.packages:
        if package.files and not package.files[0].sha256:
            best = package.files[0]
            hashed = best._replace(sha256=index.sha256(best))
            files = (hashed, *(file for file in package.files[1:] if file.sha256))
            own = [demand for demand in demands if demand.name == package.name]
            package = package._replace(files=_allowed_files(package.name, package.version, files, own))
        packages.append(package._replace(files=tuple(file for file in package.files if file.sha256)))
    return lock._replace(packages=tuple(packages))


def _binding(name: str, choice: Choice) -> tuple[Direct | None, str | None]:
    """Returns the URL or page that binds a package. A wheel without a label needs its URL to differ from PyPI's."""
    if choice.page and choice.files and not has_label(choice.version) and not is_index_only(name):
        return Direct("archive", choice.files[0].url), None
    return choice.direct, choice.page


def _is_installed(name: str, choice: Choice, problem: Problem) -> bool:
    """Tells whether this very version is installed. In torch's family, an installed build is no separate candidate."""
    metadata = problem.installed.get(name)
    return metadata is not None and metadata.version == choice.version and choice.direct is None


def _allowed_files(name: str, version: str, files: tuple[DistFile, ...], demands: list[Demand]) -> tuple[DistFile, ...]:
    for demand in demands:
        if demand.hashes and files:
            files = tuple(file for file in files if file.sha256 in (None, *demand.hashes))
            if not files:
                message = f"no file of {name} {version} for this target has a hash that this line allows"
                raise RefusalError(message, "add the right hash, or remove the --hash options", demand.place)
    return files
