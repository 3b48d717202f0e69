"""Turn inputs and settings into the resolver's problem, reading the paths, URLs and code that they name."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from types import MappingProxyType
from typing import NamedTuple

from accelres.index.client import PackageIndex
from accelres.inputs.evaluate import applies, evaluate_metadata
from accelres.inputs.reading import is_unread_project
from accelres.inputs.torch_hints import exact_version
from accelres.knowledge.constraints import ONE_TRITON, bound_of_learned, bound_of_use
from accelres.knowledge.database import Knowledge
from accelres.knowledge.forks import doubting, is_fork
from accelres.knowledge.vocabulary import TORCH, TRITON, in_family, is_triton, rules_moot_on
from accelres.lock.cooldown import cooldown_of
from accelres.model.build import CPU, Build, backend_named, backend_of_label
from accelres.model.demand import BackendHint, Demand, Inputs
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import AS_OF, REVISIONS, LearnedRule, Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import DirectRelease, Installed, Metadata
from accelres.model.settings import PYTORCH_INDEX, Settings
from accelres.model.target import Target
from accelres.project.code import Code
from accelres.resolve.problem import DEFAULT_BUDGET, Problem
from accelres.scan.command import ScanResult
from accelres.support.names import names
from accelres.support.versions import has_label, matches, parse_version


class Start(NamedTuple):
    """What a solve starts from, besides the inputs."""

    knowledge: Knowledge
    previous: Lock | None = None
    installed: Mapping[str, Installed] = MappingProxyType({})
    """The installed packages, which are preferred where they fit and then locked as provided."""
    kept: Build | None = None
    """The installed torch, to be held exactly."""
    learned: Sequence[LearnedRule] = ()
    ambient: bool = False
    """Whether the installer's own extra indexes count."""
    code: Code | None = None
    """The project's code. Without it, only the code that is named counts, and no import adds a package."""
    code_only_warns: bool = False
    """Whether the imports, and the code that was not named, must leave the solution as it is."""


class Prepared(NamedTuple):
    problem: Problem
    wishes: ScanResult
    """What the code around a requirements file needs. Whatever of it the lock does not meet is a warning."""
    findings: list[Finding]
    revisions: dict[str, str]
    inputs: Inputs
    start: Start


def with_named_torch_index(settings: Settings, inputs: Inputs, target: Target) -> Settings:
    """Take the torch channel and mirror that the input names, unless an option names another."""
    for hint in inputs.backend_hints:
        if applies(hint.marker, target):
            if settings.torch_channel == "stable":
                settings = settings._replace(torch_channel=hint.channel)
            if hint.mirror and settings.torch_index_url == PYTORCH_INDEX:
                settings = settings._replace(torch_index_url=hint.mirror)
    return settings


def prepare(inputs: Inputs, settings: Settings, index: PackageIndex, progress: Progress, start: Start) -> Prepared:
    previous, target, knowledge = start.previous, index.target, start.knowledge
    if any(is_unread_project(demand, inputs) for demand in inputs.requirements):
        from accelres.index.direct import with_built_requirements

        inputs = with_built_requirements(inputs, index)
    if not matches(inputs.requires_python, target.python_full_version):
        message = f"the project requires Python {inputs.requires_python}, but the target has {target.python}"
        raise RefusalError(message, "name one that fits with --python-version")
    upgraded = frozenset(names(settings.upgrade_package))
    # A date reaches every pin, also those that only follow from another.
    loses_date = previous is not None and AS_OF in previous.options and settings.resolution == "highest"
    locked = () if previous is None or settings.upgrade or loses_date else previous.packages
    lifted = previous.periods if previous and settings.resolution == "highest" else ()
    released = upgraded.union(*(period.packages for period in lifted))
    held = {package.name: package for package in locked if package.name not in released}
    demands, constraints, overrides = (
        tuple(demand for demand in group if applies(demand.marker, target))
        for group in (inputs.requirements, inputs.constraints, inputs.overrides)
    )
    releases: dict[str, DirectRelease] = {}
    revisions: dict[str, str] = {}
    if any(demand.direct for demand in (*demands, *constraints, *overrides)):
        from accelres.lock.direct import DirectPackages

        directs = DirectPackages(index, progress, held, previous.options.get(REVISIONS, {}) if previous else {})
        demands, constraints, overrides = directs.read(demands, constraints, overrides)
        releases, revisions = directs.releases, directs.revisions()

    if releases or any(has_label(demand.specifier) for demand in demands):
        knowledge = _doubting_forks(knowledge, (*demands, *constraints, *overrides), releases)

    if settings.advisories:
        from accelres.index.advisories.database import Advisories

        advisories = Advisories(settings.advisories, index, settings.ignore_vuln)
        knowledge = knowledge.with_floors(lambda name: [] if name in releases else advisories.floors(name))

    if moot := rules_moot_on((settings.index_url, *settings.extra_index_url, *inputs.indexes)):
        knowledge = knowledge.lifting(moot)

    code = (start.code or Code.named_by(settings, inputs)) if knowledge.enabled or settings.scan else Code()
    needs, wishes = code.needs(start.knowledge, progress), code.wishes(start.knowledge, progress)
    granted = ScanResult() if start.code_only_warns else _met_by(held, wishes, knowledge)
    features = {knowledge.feature(name).id: Place(f"--feature {name}") for name in settings.feature}
    features = {**granted.features, **needs.features, **features}
    in_environment = _evaluated(start.installed, target)
    preferred = {name: metadata.version for name, metadata in in_environment.items() if name not in upgraded}
    preferred |= {name: package.version for name, package in held.items()}
    earlier = {name: metadata.version for name, metadata in in_environment.items()} | (
        previous.pins if previous else {}
    )
    hints = _backend_hints(inputs, settings, target, _of_labelled_extensions(demands, releases, knowledge))
    cutoff, today = (index.config.exclude_newer or "")[:10] or None, date.today().isoformat()
    problem = Problem(
        target,
        knowledge,
        demands,
        constraints,
        overrides,
        frozenset(
            (
                *inputs.exclusions,
                *names(settings.exclude),
                *_supplied_by_vendor(start, demands, knowledge),
                *_answered_by_twin(start, demands, knowledge),
            )
        ),
        features,
        (*map(bound_of_use, (*needs.bounds, *granted.bounds)), *map(bound_of_learned, start.learned)),
        hints,
        pypi_only=Place("--torch-backend pypi") if settings.torch_backend == "pypi" else None,
        any_accelerator=not target.gpus and (settings.torch_backend != "auto" or (bool(hints) and not settings.gpu)),
        channel=settings.torch_channel,
        pre=settings.pre or inputs.pre,
        cutoff=(index.config.time_limit(TORCH) or "")[:10] or None,
        today=min(cutoff or today, today) if settings.resolution == "period" and knowledge.enabled else None,
        as_of=settings.as_of if settings.resolution == "period" else None,
        cooldown=cooldown_of(settings, index.config),
        direct=releases,
        installed=in_environment,
        kept=start.kept,
        preferred={name: version for name, version in preferred.items() if parse_version(version)},
        earlier={name: version for name, version in earlier.items() if parse_version(version)},
        previous_build=previous.build if previous else None,
        upgraded=upgraded,
        prebuilt=settings.prebuilt,
        budget=_budget(),
        progress=progress,
    )
    return Prepared(problem, wishes, [*inputs.findings, *needs.findings], revisions, inputs, start)


def _met_by(held: Mapping[str, LockedPackage], wishes: ScanResult, knowledge: Knowledge) -> ScanResult:
    """Keep the wishes of the code that no locked pin stands against."""

    def allows(package: str, specifier: str) -> bool:
        return package not in held or matches(specifier, held[package].version)

    return ScanResult(
        tuple(bound for bound in wishes.bounds if allows(bound.package, bound.specifier)),
        {name: place for name, place in wishes.features.items() if allows(TORCH, knowledge.feature(name).torch)},
    )


def _doubting_forks(
    knowledge: Knowledge, demands: Iterable[Demand], releases: Mapping[str, DirectRelease]
) -> Knowledge:
    forks = {demand.name for demand in demands if is_fork(demand.name, exact_version(demand))}
    forks |= {name for name, release in releases.items() if is_fork(name, release.metadata.version, release.direct)}
    return doubting(knowledge, forks)


def _supplied_by_vendor(start: Start, demands: Sequence[Demand], knowledge: Knowledge) -> tuple[str, ...]:
    """Exclude `triton` if a kept torch has a triton of its own, which it would overwrite."""
    tritons = set(filter(is_triton, start.installed)) if start.kept else set()
    is_wanted = TRITON in tritons or any(demand.name == TRITON for demand in demands)
    return (TRITON,) if tritons and knowledge.heeds(ONE_TRITON) and not is_wanted else ()


def _answered_by_twin(start: Start, demands: Sequence[Demand], knowledge: Knowledge) -> Iterator[str]:
    """List the packages that would overwrite an installed twin, except those that are asked for by name."""
    asked = {demand.name for demand in demands}
    for overlap in knowledge.overlaps if start.installed else ():
        yield from (name for name in overlap.answered_for(start.installed) if name not in asked)


def _of_labelled_extensions(
    demands: Sequence[Demand], releases: Mapping[str, DirectRelease], knowledge: Knowledge
) -> Iterator[BackendHint]:
    """Ask for a torch of the CUDA major that an extension's label names. Listed companions have finer rules."""
    for demand in demands:
        release = releases.get(demand.name) if demand.direct else None
        if release is None or in_family(demand.name) or demand.name in knowledge.companions.names:
            continue
        backend = backend_of_label(release.metadata.version)
        if backend and backend != CPU and any(need.name == TORCH for need in release.metadata.dependencies):
            yield BackendHint(backend.without_minor() if backend.family == "cuda" else backend, demand.place)


def _backend_hints(
    inputs: Inputs, settings: Settings, target: Target, further: Iterable[BackendHint]
) -> tuple[BackendHint, ...]:
    hints = [*(hint for hint in inputs.backend_hints if applies(hint.marker, target)), *further]
    if settings.torch_backend != "auto":
        # The option outranks an index line. A labelled pin still has to match, and says so if it cannot.
        backend = backend_named(settings.torch_backend)
        return (BackendHint(backend, Place(f"--torch-backend {backend}")),) if backend else ()
    if target.platform.system == "macos":
        # Files name a CUDA index for their Linux users; installers fall through to PyPI on a Mac.
        labelled = {demand.place for demand in inputs.requirements if in_family(demand.name)}
        return tuple(hint for hint in hints if hint.place in labelled)
    return tuple(hints)


def _evaluated(installed: Mapping[str, Installed], target: Target) -> dict[str, Metadata]:
    evaluated = {}
    for name, package in installed.items():
        try:
            if parse_version(package.version):
                evaluated[name] = evaluate_metadata(
                    name, package.version, package.requires_dist, package.extras, "", target
                )
        except ValueError:
            continue  # An installed package whose metadata is broken is as good as absent.
    return evaluated


def _budget() -> int:
    text = os.environ.get("ACCELRES_SEARCH_BUDGET", "").strip()
    if text and not text.isdecimal():
        raise InputError(f"ACCELRES_SEARCH_BUDGET is {text!r}", "set it to a whole number")
    return int(text) if text else DEFAULT_BUDGET
