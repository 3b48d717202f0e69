"""Plan the least change that mends an environment. Nothing is changed here."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from accelres.doctor.case import Case
from accelres.doctor.files import missing_files
from accelres.doctor.releases import Releases
from accelres.doctor.twins import stood_in_for, surplus_twins
from accelres.index.client import PackageIndex
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.install.wrapper.command import Planned, plan_request
from accelres.install.wrapper.request import Request
from accelres.install.wrapper.solve import CONSENT_HINT
from accelres.knowledge.constraints import backend_rule, bound_of_learned, range_rule
from accelres.knowledge.fit import fitting_builds_of
from accelres.knowledge.vocabulary import TORCH, in_family, is_accelerator_requirement, is_triton
from accelres.model.build import CPU
from accelres.model.cause import Bound
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import ConflictError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import LearnedRule
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.resolve.change import ProblemChange
from accelres.support.names import some_of
from accelres.support.versions import has_label, matches, parse_version, release_of
from accelres.verify.command import installed_breaks
from accelres.verify.edges import Bisector
from accelres.verify.files.locked import LockedFiles
from accelres.verify.report import Break
from accelres.verify.wording import finding_of

_MOST_READINGS = 8
_MOST_UNDONE = 6
_INSTALLED = Place("the environment")
_CANNOT_MOVE = Place("the environment, which has its only copy")


class _More(NamedTuple):
    """What one solve needs besides what the user wants."""

    leftovers: frozenset[str] = frozenset()
    leaving: frozenset[str] = frozenset()
    constraints: tuple[Demand, ...] = ()
    preferring: Mapping[str, str] = MappingProxyType({})

    def and_torch(self, specifier: str) -> "_More":
        return self._replace(constraints=(*self.constraints, Demand(TORCH, specifier, _INSTALLED)))


_NO_MORE = _More()


@dataclass
class Planner:
    """Solves around the environment, reads the code that would result, and solves again around each break."""

    environment: Environment
    case: Case
    settings: Settings
    options: InstallOptions
    index: PackageIndex
    progress: Progress
    bounds: list[Bound] = field(default_factory=list)
    """What must hold, beyond the packages' requirements and the error-level rules."""
    breaks: list[Finding] = field(default_factory=list)
    """What reading the code has found so far."""

    def __post_init__(self) -> None:
        environment = self.environment
        self._fixed = {
            name
            for name, package in environment.packages.items()
            if (package.direct and package.direct.kind != "archive")
            or not environment.owns(package)
            or (environment.is_vendor_torch and (in_family(name) or is_triton(name)))
        }
        twins = surplus_twins(environment, self.case.knowledge).items()
        self._surplus = {name: kept for name, kept in twins if self._fixed.isdisjoint((name, kept))}
        self._again = {*missing_files(environment), *self._surplus.values()} - self._fixed - self._surplus.keys()
        # A package whose version cannot be read can take no part in a solve.
        staying = {
            name: package
            for name, package in environment.packages.items()
            if name not in self._surplus and parse_version(package.version)
        }
        self._staying = environment._replace(packages=staying)
        self._wanted = _roots(self._staying)
        self._is_misfit = False
        self._kept: list[str] = []
        self._hold(name for name in self._again & staying.keys() if not self._is_published(name))

    def plan(self, errors: Sequence[Finding], *, read_code: bool) -> Planned | None:
        """Return the change that mends these errors and the breaks in the code, or None if there is none to make."""
        rules = {finding.rule for finding in errors}
        self._is_misfit = "torch-fit" in rules
        companions = (name for name in self._staying.packages if in_family(name) and name not in self._fixed)
        self._again |= {name for name in companions if rules & {backend_rule(name), range_rule(name)}}
        planned = self._solve() if errors or self.bounds else None
        for _ in range(_MOST_READINGS if read_code else 0):
            if not self._learn(planned):
                break
            planned = self._solve()
        return planned if planned and (planned.plan.install or planned.plan.remove) else None

    def _solve(self) -> Planned:
        """Solve, and undo each upgrade of a release that was chosen, or without which fewer packages change."""
        self._kept = []
        best, tried = self._solve_whole(), set[str]()
        while len(tried) < _MOST_UNDONE:
            upgrades = {name: self._was_chosen(name, new) for name, new in _upgrades(best) if name not in tried}
            if not upgrades:
                break
            name = max(upgrades, key=upgrades.__getitem__)
            tried.add(name)
            self._kept.append(name)
            with suppress(RefusalError):
                other = self._solve_whole()
                is_better = upgrades[name] or len(other.plan.install) < len(best.plan.install)
                if is_better and other.plan.torch == best.plan.torch and _sources(other) <= _sources(best):
                    best = other
                    continue
            self._kept.pop()
        # The examination that follows repeats what the rules say, and `why` answers only for a lock.
        news = [each for each in best.findings if each.place != _INSTALLED and each.rule != "held-back"]
        return best._replace(findings=news)

    def _was_chosen(self, name: str, newer: str) -> bool:
        """Tell whether someone asked for the installed release, as they must have if the `newer` one was out by then.

        That counts for nothing against another package's stated requirement, which pip would obey.
        """
        package, environment = self._staying.packages[name], self._staying
        needs = (need for each in environment.packages.values() for need in environment.needs_of(each))
        if any(need.name == name and not matches(need.specifier, package.version) for need in needs):
            return False
        released = self.index.listing(name).day_of(release_of(newer))
        return released is not None and released < date.fromtimestamp(Path(package.path).stat().st_mtime)

    def _solve_whole(self) -> Planned:
        """Solve for what the user wants, and then fit in the leftovers, which only a replaced release required.

        Those never move what the user wants. One that cannot be fitted in is removed.
        """
        planned = self._solve_published()
        pins = planned.plan.pins
        settled = sorted(pins.keys() & {*self._wanted, TORCH})
        held = tuple(Demand(name, f"=={release_of(pins[name])}", _INSTALLED) for name in settled)
        more = _More(preferring=pins)
        while dropped := self._unlocked(planned) - self._wanted - more.leftovers:
            stranded = {name for name in dropped - self._fixed if self._is_stranded(name, planned.plan.pins)}
            more = more._replace(leftovers=more.leftovers | dropped)
            try:
                planned = self._solve_published(more._replace(constraints=held))
            except RefusalError:
                more = more._replace(leftovers=more.leftovers - stranded, leaving=more.leaving | stranded)
                planned = self._solve_published(more)
        gone = sorted(self._surplus.keys() | (more.leaving - planned.lock.pins.keys()))
        remove = (*planned.plan.remove, *(self.environment.packages[name] for name in gone))
        return planned._replace(plan=planned.plan._replace(remove=remove))

    def _solve_published(self, more: _More = _NO_MORE) -> Planned:
        """Solve until the answer replaces no package that no index could put back."""
        while True:
            planned = self._solve_once(more)
            replaced = (change.package.name for change in planned.plan.install if change.replaces)
            if not (private := {name for name in replaced if name not in self._fixed and not self._is_published(name)}):
                return planned
            self._hold(private)

    def _unlocked(self, planned: Planned) -> set[str]:
        """Return the installed packages that would stay, though the solve did not look at them."""
        return (planned.plan.pins.keys() & self._staying.packages.keys()) - planned.lock.pins.keys()

    def _is_stranded(self, name: str, pins: Mapping[str, str]) -> bool:
        """Tell whether these versions break a requirement of the package, and an index could put it back."""
        needs = self._staying.needs_of(self._staying.packages[name])
        is_broken = any(need.name in pins and not matches(need.specifier, pins[need.name]) for need in needs)
        return is_broken and self._is_published(name)

    def _hold(self, names: Iterable[str]) -> None:
        self._fixed.update(names)
        self._again -= self._fixed

    def _solve_once(self, more: _More) -> Planned:
        may_move = TORCH in self._staying.packages and TORCH not in self._fixed
        if self._is_misfit:
            return self._refit(more, may_move=may_move)
        absent = stood_in_for(self._staying, self.case.knowledge)
        try:
            return self._request(self.settings._replace(allow_torch_change=False), absent, more)
        except RefusalError as refusal:
            hints = (refusal.hint or "").splitlines()
            if may_move and self.settings.allow_torch_change and CONSENT_HINT in hints:
                # Another torch brings its own libraries.
                others = [name for name in absent if not is_accelerator_requirement(name)]
                stays_on_cpu = not self.case.has_gpu and self.case.stack.backend == CPU
                settings = self.settings._replace(torch_backend="cpu") if stays_on_cpu else self.settings
                return self._request(settings, others, more)
            if may_move and CONSENT_HINT in hints:
                hint = CONSENT_HINT
            elif self._fixed:
                hint = f"--fix leaves {some_of(sorted(self._fixed))} alone; change one of the above by hand"
            else:
                hint = "uninstall one of the packages above, or give it an environment of its own"
            raise ConflictError(refusal.message, hint) from None

    def _refit(self, more: _More, *, may_move: bool) -> Planned:
        """Plan with the same release of torch, in a build that fits the hardware."""
        torch, target = self.environment.torch, self.case.stack.target
        assert torch and target
        misfit = f"torch {torch} does not fit {target.hardware}"
        if not may_move:
            raise ConflictError(f"{misfit}, and no index could put it back", "take an image that is made for this GPU")
        if not self.settings.allow_torch_change:
            raise ConflictError(misfit, CONSENT_HINT)
        builds = fitting_builds_of(self.case.knowledge, torch.release, target)
        if not builds:
            return self._request(self.settings, (), more.and_torch(f"!={torch.release}"))
        settings = self.settings._replace(torch_backend=str(builds[0].backend))
        return self._request(settings, (), more.and_torch(f"=={torch.release}"))

    def _request(self, settings: Settings, absent: Iterable[str], more: _More) -> Planned:
        installed = {name: package for name, package in self._staying.packages.items() if name not in more.leaving}
        held = {*self._fixed, *self._kept} & installed.keys()
        pins = (Demand(name, f"=={installed[name].version}", _CANNOT_MOVE) for name in held)
        inputs = Inputs(
            requirements=tuple(Demand(name, "", _INSTALLED) for name in sorted({*self._wanted, *more.leftovers})),
            constraints=(*sorted(pins), *more.constraints),
            exclusions=tuple(sorted({*absent, *self._surplus, *self.case.stack.excluded} - installed.keys())),
        )
        versions = {name: package.version for name, package in installed.items()}
        change = ProblemChange(bounds=tuple(self.bounds), preferring={**versions, **more.preferring})
        options = self.options._replace(reinstall=sorted(self._again))
        torch = self.environment.torch
        # The companions of PyPI's torch are on PyPI too, and the PyTorch index may be out of reach.
        is_from_pypi = torch and TORCH not in self._fixed and not has_label(torch.version)
        typed = Settings(torch_backend="pypi") if is_from_pypi else Settings()
        request = Request(inputs, settings, options, typed, change=change)
        return plan_request(request, self._staying._replace(packages=installed), self.case.knowledge, self.progress)

    def _is_published(self, name: str) -> bool:
        """Tell whether an index has the installed release, so that replacing it loses nothing."""
        package = self._staying.packages[name]
        if in_family(name) or is_accelerator_requirement(name):
            return True  # These may come from the PyTorch index.
        # A label on a file that the user named marks a build of their own.
        version = parse_version(package.version if package.direct else release_of(package.version))
        return version in map(parse_version, self.index.listing(name).versions)

    def _learn(self, planned: Planned | None) -> bool:
        """Read the code as the plan would leave it, and tell whether that gave anything new to solve around."""
        knowledge, installed = self.case.knowledge, self._staying.packages
        arriving = [change.package for change in planned.plan.install] if planned else []
        files = LockedFiles(self.index, planned.lock.build if planned else None)
        changed = {package.name for package in arriving}
        kept = [each for name, each in installed.items() if name not in changed and _stays(name, planned)]
        new = files.distributions(arriving, self.progress)
        site, faults = installed_breaks(
            self.environment.interpreter, kept, new, knowledge, self.settings, self.progress
        )
        bisector, before = Bisector(site, knowledge, files, self.progress), (len(self.bounds), len(self._again))
        for fault in _one_for_each_pair(faults):
            if fault.kind in ("symbol", "library") and knowledge.compiled(fault.importer):
                self._again |= {fault.importer} - self._fixed
            elif rule := self._addition_for(fault, site.pins) or bisector.rule_for(fault):
                self._add(bound_of_learned(rule))
            if changed.isdisjoint((fault.importer, fault.provider)):
                self.breaks.append(finding_of(fault, site.pins)._replace(fix=None))
        return before != (len(self.bounds), len(self._again))

    def _addition_for(self, fault: Break, pins: Mapping[str, str]) -> LearnedRule | None:
        if fault.kind not in ("package", "stdlib"):
            return None
        return Releases(self.index, self.case.knowledge, pins, self.progress).addition(fault.missing, fault.importer)

    def _add(self, bound: Bound) -> None:
        if bound not in self.bounds and bound.package not in self.case.stack.excluded:
            self.bounds.append(bound)


def _roots(environment: Environment) -> set[str]:
    """Return what nothing else requires, which is what the user wants. Members of a cycle count too."""
    installed = environment.packages
    roots = installed.keys() - {need.name for package in installed.values() for need in environment.needs_of(package)}
    return roots | (installed.keys() - environment.closure(roots))


def _upgrades(planned: Planned) -> Iterator[tuple[str, str]]:
    """Yield the name and the new version of each package that would rise."""
    for change in planned.plan.install:
        old, new = parse_version(change.replaces or ""), parse_version(change.package.version)
        if old and new and new > old and not in_family(change.package.name):
            yield change.package.name, change.package.version


def _sources(planned: Planned) -> set[str]:
    return {change.package.name for change in planned.plan.install if change.package.is_source}


def _stays(name: str, planned: Planned | None) -> bool:
    return planned is None or name in planned.plan.pins


def _one_for_each_pair(faults: Collection[Break]) -> Iterable[Break]:
    """Keep one error between any two packages. The release that mends it usually mends the rest."""
    pairs: dict[tuple[str, str], Break] = {}
    for fault in faults:
        if fault.is_error:
            pairs.setdefault((fault.importer, fault.provider or fault.missing), fault)
    return pairs.values()
