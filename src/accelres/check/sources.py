"""The ways in which one file of requirements gets installed: with each extra, each group and on each profile."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from accelres.check.context import CheckContext, same_file
from accelres.check.problem import Problem
from accelres.check.requirements import Floating, requirement_problems, uses_torch
from accelres.check.scenario import LINUX, Profile, allowed_pythons
from accelres.check.stack import Needs
from accelres.inputs.reading import declared_choices, default_sources, read_inputs, read_sources
from accelres.lock.formats.files import read_pins
from accelres.model.demand import BackendHint, Demand, Inputs, TorchBound
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.settings import Settings
from accelres.model.target import Target

# What pip-compile, uv and Poetry leave in a file that lists every package.
_COMPILED = re.compile(r"--hash[= ]|(?m:^\s*# via\b)|\s# via\b")


def source_problems(file: str, text: str, context: CheckContext, *, is_locked: bool) -> Iterator[Problem]:
    floating: Floating = "nothing" if is_locked else "listed" if _COMPILED.search(text) else "anything"
    own = context.settings._replace(sources=(file,), extra=(), group=())
    if not any(same_file(file, source) for source in _sources(context.settings)):
        own = own._replace(constraint=(), override=(), exclude=(), torch_backend="auto")
    base = _read(own)
    yield from _problems(base, own, context, floating)
    extras, groups = declared_choices(file)
    for choice in [*(own._replace(extra=(x,)) for x in extras), *(own._replace(group=(g,)) for g in groups)]:
        with_choice = _read(choice)
        for problem in _problems(with_choice, choice, context, floating):
            # An edit for the sake of one extra must not bind those who install without it.
            binds_others = problem.edit and problem.edit.demand in base.requirements
            yield problem._replace(edit=None) if binds_others else problem
    yield from _profile_problems(file, context)


def pin_problems(file: str, context: CheckContext) -> Iterator[Problem]:
    """A pylock.toml that another tool wrote."""
    packages = read_pins(file, Target(allowed_pythons("")[0], LINUX))
    pins = (Demand(package.name, f"=={package.version}", Place(file, 1)) for package in packages if package.version)
    yield from _problems(Inputs(tuple(pins)), context.settings._replace(torch_backend="auto"), context, "nothing")


def _problems(
    inputs: Inputs, settings: Settings, context: CheckContext, floating: Floating, profile: Profile | None = None
) -> Iterator[Problem]:
    knowledge = context.knowledge(settings)
    if is_backend(settings.torch_backend) and not (profile or inputs.backend_hints):
        hint = BackendHint(settings.torch_backend, Place("pyproject.toml"), settings.torch_channel)
        inputs = inputs._replace(backend_hints=(hint,))
    needs = _needs(inputs, settings, context) if uses_torch(inputs, knowledge) else Needs()
    yield from requirement_problems(inputs, knowledge, needs, floating, profile)


def _needs(inputs: Inputs, settings: Settings, context: CheckContext) -> Needs:
    """As in `lock`, the code of a project binds, and the code beside a plain file only warns."""
    code = context.code(settings, inputs.projects)
    folders = [] if inputs.projects or settings.scan else [str(Path(source).parent) for source in settings.sources]
    beside = context.code(settings, folders)
    features = [context.knowledge(settings).feature(name) for name in (*settings.feature, *code.features)]
    ranges = [TorchBound("torch", f.torch, f"feature {f.id}", Place("--feature"), f.id) for f in features if f.torch]
    return Needs(tuple(f.id for f in features), (*ranges, *code.bounds), beside.bounds if folders else ())


def _read(settings: Settings) -> Inputs:
    """With the static requirements of the local projects that are required, as in `-e .[train]`."""
    inputs = read_sources(settings)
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


def _sources(settings: Settings) -> tuple[str, ...]:
    with suppress(InputError):
        return settings.sources or default_sources()
    return ()


def _profile_problems(file: str, context: CheckContext) -> Iterator[Problem]:
    """A profile concerns the files that `accelres lock` would read for it, and the file that declares it."""
    for name, settings, saved in context.profiles:
        settings = settings._replace(sources=_sources(settings))
        if not settings.sources:
            continue
        inputs = _read(settings)
        if any(same_file(file, other) for other in ("pyproject.toml", *inputs.files)):
            profile = Profile(name, _targets(settings, saved, inputs), settings.torch_backend)
            for problem in _problems(inputs, settings, context, "nothing", profile):
                finding = problem.finding
                yield problem._replace(finding=finding._replace(place=finding.place or Place("pyproject.toml")))


def _targets(settings: Settings, saved: str | None, inputs: Inputs) -> tuple[Target, ...]:
    """Where `lock` would ask this machine, any Python that the project allows will do, on Linux."""
    from accelres.host.targeting import choose_target

    settings = settings._replace(python=None)
    fallbacks = (Target(python, LINUX) for python in allowed_pythons(inputs.requires_python))
    return tuple(dict.fromkeys(choose_target(settings, profile=saved, recorded=each).target for each in fallbacks))
