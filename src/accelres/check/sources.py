"""Judge a file of requirements in each way that it gets installed: with each extra and group, and on each profile."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from accelres.check.conflicts import Needs
from accelres.check.context import CheckContext, same_file
from accelres.check.fault import Fault
from accelres.check.judging import Floating, Judge
from accelres.check.options import added_sources, option_risks
from accelres.check.scenario import LINUX, Hardware, allowed_pythons, scenarios
from accelres.check.sharing import Usage, with_safe_edits
from accelres.inputs.collector import MISTAKE
from accelres.inputs.reading import is_unread_project, read_each_choice, read_inputs
from accelres.inputs.settings import PYPROJECT, load_knowledge
from accelres.inputs.torch_hints import built_for
from accelres.knowledge.constraints import bound_of_use
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import known_packages
from accelres.knowledge.sources import backend_rules_of
from accelres.knowledge.vocabulary import TORCH, TRITON, is_gpu_package, rules_moot_on
from accelres.lockfile.files import read_pins
from accelres.lockfile.other_tools import allowed_python, parse_tool_pins
from accelres.model.build import backend_named
from accelres.model.demand import BackendHint, Demand, Inputs
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.project.targeting import choose_target
from accelres.support.versions import has_label

# What pip-compile, uv and Poetry leave in a file that lists every package.
_COMPILED = re.compile(r"--hash[= ]|(?m:^\s*# via\b)|\s# via\b")


def source_faults(file: str, text: str, context: CheckContext, judge: Judge, *, is_locked: bool) -> Iterator[Fault]:
    floating: Floating = "nothing" if is_locked else "listed" if _COMPILED.search(text) else "anything"
    own = context.settings._replace(sources=(file,), extra=(), group=())
    if not any(same_file(file, source) for source in _sources(context.settings, context)):
        own = own._replace(constraint=(), override=(), exclude=(), torch_backend="auto")
    base = context.project.sources.inputs(own)
    usages: list[Usage] = []
    for inputs in map(_with_required_projects, (base, *read_each_choice(file, own.constraint, own.override, own.root))):
        yield from (Fault(finding) for finding in inputs.findings if finding.rule == MISTAKE)
        usages += _usages(inputs, own, context, judge, floating)
        if inputs.backend_hints or _uses_torch(inputs, load_knowledge(own)):
            yield from option_risks(inputs, load_knowledge(own), context.option_lines)
    yield from with_safe_edits(usages, file)
    for demand in base.requirements:
        if is_unread_project(demand, base):
            cause = "only a build shows this project's requirements, so they were not checked"
            yield Fault(Finding("unchecked", "note", cause, "`accelres lock` builds it", demand.place))
    yield from _profile_faults(file, context, judge)


def pin_faults(file: str, context: CheckContext) -> Iterator[Fault]:
    """Judge the pins of a pylock.toml that another tool wrote."""
    packages = read_pins(file, Target(allowed_pythons("")[0], LINUX))
    pins = (Demand(package.name, f"=={package.version}", Place(file, 1)) for package in packages if package.version)
    usages = _usages(Inputs(tuple(pins)), context.settings._replace(torch_backend="auto"), context, Judge(), "nothing")
    yield from with_safe_edits(list(usages), file)


def tool_lock_faults(file: str, text: str, context: CheckContext) -> Iterator[Fault]:
    """Judge what a uv.lock or a poetry.lock installs on Linux, and on each profile's hardware."""
    lines = {line: number for number, line in enumerate(text.splitlines(), 1)}
    pythons, judge = Inputs(requires_python=allowed_python(text, file)), Judge()
    cases = [("", context.settings, Target(allowed_pythons(pythons.requires_python)[0], LINUX))]
    cases += [(name, settings, _targets(settings, saved, pythons)[0]) for name, settings, saved in context.profiles]
    for name, settings, target in cases:
        # `export uv` gives each profile an extra of its name.
        packages = parse_tool_pins(text, file, target, (*settings.extra, name.removeprefix("profile ")))
        pins = tuple(
            Demand(each.name, f"=={each.version}", Place(file, lines.get(f'name = "{each.name}"', 1)))
            for each in packages
        )
        is_of_pypi = any(each.name == TORCH and not (each.find_links or each.direct) for each in packages)
        backend = "pypi" if is_of_pypi and target.gpus and not any(has_label(pin.specifier) for pin in pins) else "auto"
        hardware = Hardware(name, (target,), backend) if name else None
        own = settings._replace(torch_backend="auto")
        for usage in _usages(pythons._replace(requirements=pins), own, context, judge, "nothing", hardware):
            yield from (Fault(fault.finding) for fault in usage.faults)


def _usages(
    inputs: Inputs,
    settings: Settings,
    context: CheckContext,
    judge: Judge,
    floating: Floating,
    hardware: Hardware | None = None,
) -> Iterator[Usage]:
    knowledge = load_knowledge(settings)
    if moot := rules_moot_on(inputs.indexes):
        knowledge = knowledge.lifting(moot)
    if settings.prebuilt:
        knowledge = knowledge.lifting(backend_rules_of(knowledge, settings.prebuilt))
    if (backend := backend_named(settings.torch_backend)) and (hardware or not inputs.backend_hints):
        hint = BackendHint(backend, Place("pyproject.toml"), settings.torch_channel)
        inputs = inputs._replace(backend_hints=(*inputs.backend_hints, hint))
    needs = _needs(inputs, settings, context) if _uses_torch(inputs, knowledge) else Needs({})
    judged = _packages_of(knowledge).judged

    def of_interest(demands: Iterable[Demand]) -> tuple[Demand, ...]:
        return tuple(
            demand
            for demand in demands
            if demand.name in judged or is_gpu_package(demand.name) or built_for(demand).backend
        )

    inputs = inputs._replace(
        requirements=of_interest(inputs.requirements),
        constraints=of_interest(inputs.constraints),
        overrides=of_interest(inputs.overrides),
    )
    for scenario in scenarios(inputs, hardware, added_sources(inputs, context.option_lines)):
        yield Usage(scenario, judge.faults(scenario, knowledge, needs, floating, context.silencer))


class _Packages(NamedTuple):
    judged: frozenset[str]
    """The packages that the knowledge speaks of. No other line can have a part in a finding."""
    using_torch: frozenset[str]


@cache
def _packages_of(knowledge: Knowledge) -> _Packages:
    users = {name for bound in knowledge.bounds if bound.package == TORCH for name in bound.when}
    users |= {*knowledge.pinners, *knowledge.companions.names}
    return _Packages(known_packages(knowledge) | users | {TRITON}, frozenset(users))


def _uses_torch(inputs: Inputs, knowledge: Knowledge) -> bool:
    users = _packages_of(knowledge).using_torch
    return any(demand.name in users or TORCH in demand.name for demand in inputs.requirements)


def _needs(inputs: Inputs, settings: Settings, context: CheckContext) -> Needs:
    """Find what the code needs. As in `lock`, a project's code binds, and the code around a plain file gives way."""
    found, knowledge = context.project.sources.code(settings, inputs), load_knowledge(settings)
    code, beside = found.needs(knowledge), found.wishes(knowledge).bounds
    bounds = [*map(bound_of_use, code.bounds), *(bound_of_use(use)._replace(severity="warning") for use in beside)]
    bounds = [bound for bound in bounds if bound.id not in settings.ignore_rule]
    return Needs(dict.fromkeys((*settings.feature, *code.features), Place("--feature")), tuple(bounds))


def _with_required_projects(inputs: Inputs) -> Inputs:
    """Add the static requirements of the local projects that are required, as in `-e .[train]`."""
    for demand in inputs.requirements:
        if demand.direct and demand.direct.kind == "directory" and not demand.marker:
            folder = Path(demand.direct.location, demand.direct.subdirectory or "").as_posix()
            with suppress(InputError):
                own = read_inputs([folder], extras=demand.extras)
                inputs = inputs._replace(
                    requirements=tuple(dict.fromkeys((*inputs.requirements, *own.requirements))),
                    projects=tuple(dict.fromkeys((*inputs.projects, *own.projects))),
                )
    return inputs


def _sources(settings: Settings, context: CheckContext) -> tuple[str, ...]:
    with suppress(InputError):
        return settings.sources or context.project.sources.default
    return ()


def _profile_faults(file: str, context: CheckContext, judge: Judge) -> Iterator[Fault]:
    """Judge the file on each profile that `accelres lock` would read it for, or that it declares."""
    for name, settings, saved in context.profiles:
        settings = settings._replace(sources=_sources(settings, context))
        if not settings.sources:
            continue
        inputs = _with_required_projects(context.project.sources.inputs(settings))
        if any(same_file(file, other) for other in (str(settings.root / PYPROJECT), *inputs.files)):
            hardware = Hardware(name, _targets(settings, saved, inputs), settings.torch_backend)
            usages = _usages(inputs, settings, context, judge, "nothing", hardware)
            for fault in (fault for usage in usages for fault in usage.faults):
                finding = fault.finding
                yield fault._replace(finding=finding._replace(place=finding.place or Place("pyproject.toml")))


def _targets(settings: Settings, saved: str | None, inputs: Inputs) -> tuple[Target, ...]:
    """List a profile's targets. What it leaves open is taken to be Linux, with any Python that the project allows."""
    settings = settings._replace(python=None)
    fallbacks = (Target(python, LINUX) for python in allowed_pythons(inputs.requires_python))
    return tuple(dict.fromkeys(choose_target(settings, profile=saved, recorded=each).target for each in fallbacks))
