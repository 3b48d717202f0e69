"""Turn inputs into a lock, for every command that resolves."""

from collections.abc import Iterator, Sequence

from accelres.knowledge.fit import wanted_family
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.held import Held
from accelres.lock.packages import locked_packages, with_hashes
from accelres.lock.periods import without_dates
from accelres.lock.problem import Start
from accelres.lock.pythons import python_findings
from accelres.lock.remarks import remarks
from accelres.lock.session import Session, catalogue_lacks, session
from accelres.lock.solved import Solved
from accelres.model.demand import Inputs
from accelres.model.finding import Finding
from accelres.model.lock import REVISIONS, Binding, Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.change import NO_CHANGE, ProblemChange
from accelres.resolve.solution import Solution
from accelres.support.untrusted import without_credentials


def solve(
    inputs: Inputs,
    target: Target,
    settings: Settings,
    progress: Progress,
    start: Start,
    *,
    hashes: bool = True,
    change: ProblemChange = NO_CHANGE,
) -> Solved:
    findings: list[Finding] = []
    if settings.torch_backend == "cpu" and wanted_family(target) != "cpu":
        cause = f"--torch-backend cpu: torch will not use the {target.gpus[0]}"
        findings.append(Finding("cpu-build", "warning", cause, "say --gpu none if that is what you mean"))
        target = Target(target.python, target.platform)
    with session(inputs, target, settings, progress, start, change) as opened:
        solution, problem = opened.solve(), opened.prepared.problem
        held = Held(opened.resolver, solution)
        known = _known_builds(solution, start.previous)
        from_catalogue = any(choice.from_catalogue and name not in known for name, choice in solution.choices.items())
        named_index = None if settings.is_from_variable("index_url") else settings.index_url
        extra, bindings = _extra_indexes(settings, inputs, solution)
        lock = Lock(
            target,
            solution.build,
            tuple(_with_files_of(known.get(each.name), each) for each in locked_packages(solution, problem)),
            options={REVISIONS: opened.prepared.revisions} if opened.prepared.revisions else {},
            rules=held.rules(),
            periods=held.periods(),
            learned=tuple(start.learned),
            index_url=without_credentials(named_index or inputs.index_url or "") or None,
            extra_index_urls=extra,
            bindings=bindings,
            find_links=_public((*_for_everyone(settings, "find_links"), *inputs.find_links)),
            no_index=inputs.no_index,
            hashed=hashes and not from_catalogue,
            from_catalogue=from_catalogue,
            no_deps=solution.departs_from_metadata,
        )
        findings += [*opened.prepared.findings, *_catalogue_findings(opened, solution, lock), *solution.findings]
        findings += [*held.warnings(), *remarks(lock, opened.prepared, opened.resolver.universe, held)]
        findings += _yanked(opened, solution)
        findings += python_findings(opened.resolver, opened.packages, opened.index_for)
        findings += without_dates(opened.resolver, start.previous)
        if lock.hashed:
            lock = with_hashes(lock, opened.packages, problem.requirements)
        sizes = [package.files[0].size or 0 for package in lock.packages if package.files and not package.provided]
        return Solved(
            lock,
            (*opened.packages.warnings, *findings),
            held.rows(),
            _torch_source(opened, solution),
            sum(sizes) or None,
            opened.index_failure,
            wheel_costs=opened.wheel_costs,
        )


def _known_builds(solution: Solution, previous: Lock | None) -> dict[str, LockedPackage]:
    """Find the builds that the catalogue stood in for, and whose hashes the previous lock has."""
    packages = previous.packages if previous and previous.hashed else ()
    choices = ((package, solution.choices.get(package.name)) for package in packages if package.files)
    return {old.name: old for old, new in choices if new and new.from_catalogue and new.version == old.version}


def _with_files_of(old: LockedPackage | None, new: LockedPackage) -> LockedPackage:
    return new._replace(files=old.files, direct=old.direct, find_links=old.find_links) if old else new


def _yanked(opened: Session, solution: Solution) -> Iterator[Finding]:
    for name, choice in solution.choices.items():
        may_be = choice.files and not (choice.page or choice.direct) and opened.resolver.universe.domain(name).yanked
        if may_be and (warning := opened.packages.yank_warning(name, choice.version)):
            yield warning


def _public(urls: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(without_credentials, urls)))


def _for_everyone(settings: Settings, name: str) -> tuple[str, ...]:
    """Return an option's places, unless a variable names them. Those are this machine's, and may hold a token."""
    return () if settings.is_from_variable(name) else getattr(settings, name)


def _extra_indexes(
    settings: Settings, inputs: Inputs, solution: Solution
) -> tuple[tuple[str, ...], tuple[Binding, ...]]:
    """Return the extra indexes that a lock names, and the packages that are bound to them."""
    bound: dict[str, list[str]] = {}
    for name, url in sorted(inputs.package_indexes.items()):
        if name in solution.choices and url not in inputs.find_links:
            bound.setdefault(without_credentials(url), []).append(name)
    shared = _public((*_for_everyone(settings, "extra_index_url"), *inputs.extra_index_urls))
    extra = _public((*shared, *bound))
    return extra, tuple(Binding(extra.index(url), tuple(names), url not in shared) for url, names in bound.items())


def _catalogue_findings(opened: Session, solution: Solution, lock: Lock) -> Iterator[Finding]:
    failure = opened.index_failure
    if failure is None:
        return
    for name, choice in solution.choices.items():
        if choice.incomplete:
            raise catalogue_lacks(failure, f"{name} {choice.version}")
    if lock.from_catalogue:
        cause = f"{failure.message}; torch's build comes from the bundled catalogue, so the lock has no hashes"
        yield Finding("catalogue", "warning", cause, "lock again where the PyTorch index can be reached")
    elif any(choice.from_catalogue for choice in solution.choices.values()):
        yield Finding("catalogue", "note", f"{failure.message}; torch stays as it is locked")
    else:
        cause = f"{failure.message}; the bundled catalogue was used to rule out its builds"
        yield Finding("catalogue", "note", cause)


def _torch_source(opened: Session, solution: Solution) -> str | None:
    torch = solution.choices.get(TORCH)
    if torch is None or torch.provided:
        return None
    if torch.page:
        return torch.page.removesuffix("/torch/")
    return torch.direct.location if torch.direct else opened.packages.listing(TORCH).location
