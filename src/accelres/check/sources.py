"""The ways in which one file of requirements gets installed: with each extra, each group and on each profile."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from accelres.check.conflicts import Needs
from accelres.check.context import CheckContext, same_file
from accelres.check.fault import Fault
from accelres.check.requirements import Floating, requirement_faults, uses_torch
from accelres.check.scenario import LINUX, Hardware, allowed_pythons
from accelres.inputs.reading import declared_choices, default_sources, read_inputs, read_sources
from accelres.knowledge.constraints import bound_of_use
from accelres.lock.formats.files import read_pins
from accelres.model.build import backend_named
from accelres.model.demand import BackendHint, Demand, Inputs
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.settings import Settings
from accelres.model.target import Target

# What pip-compile, uv and Poetry leave in a file that lists every package.
_COMPILED = re.compile(r"--hash[= ]|(?m:^\s*# via\b)|\s# via\b")


def source_faults(file: str, text: str, context: CheckContext, *, is_locked: bool) -> Iterator[Fault]:
    floating: Floating = "nothing" if is_locked else "listed" if _COMPILED.search(text) else "anything"
    own = context.settings._replace(sources=(file,), extra=(), group=())
    if not any(same_file(file, source) for source in _sources(context.settings)):
        own = own._replace(constraint=(), override=(), exclude=(), torch_backend="auto")
    base = _read(own)
    yield from _faults(base, own, context, floating)
    extras, groups = declared_choices(file)
    for choice in [*(own._replace(extra=(x,)) for x in extras), *(own._replace(group=(g,)) for g in groups)]:
        with_choice = _read(choice)
        for fault in _faults(with_choice, choice, context, floating):
            # An edit for the sake of one extra must not bind those who install without it.
            binds_others = fault.edit and fault.edit.demand in base.requirements
            yield fault._replace(edit=None) if binds_others else fault
    yield from _profile_faults(file, context)


def pin_faults(file: str, context: CheckContext) -> Iterator[Fault]:
    """A pylock.toml that another tool wrote."""
    packages = read_pins(file, Target(allowed_pythons("")[0], LINUX))
    pins = (Demand(package.name, f"=={package.version}", Place(file, 1)) for package in packages if package.version)
    yield from _faults(Inputs(tuple(pins)), context.settings._replace(torch_backend="auto"), context, "nothing")


def _faults(
    inputs: Inputs, settings: Settings, context: CheckContext, floating: Floating, hardware: Hardware | None = None
) -> Iterator[Fault]:
    knowledge = context.knowledge(settings)
    if (backend := backend_named(settings.torch_backend)) and (hardware or not inputs.backend_hints):
        hint = BackendHint(backend, Place("pyproject.toml"), settings.torch_channel)
        inputs = inputs._replace(backend_hints=(*inputs.backend_hints, hint))
    needs = _needs(inputs, settings, context) if uses_torch(inputs, knowledge) else Needs({})
    yield from requirement_faults(inputs, knowledge, needs, floating, hardware)


def _needs(inputs: Inputs, settings: Settings, context: CheckContext) -> Needs:
    """As in `lock`, the code of a project binds, and the code beside a plain file only warns."""
    code = context.code(settings, inputs.projects)
    folders = [] if inputs.projects or settings.scan else [str(Path(source).parent) for source in settings.sources]
    beside = context.code(settings, folders).bounds if folders else ()
    bounds = [*map(bound_of_use, code.bounds), *(bound_of_use(use)._replace(severity="warning") for use in beside)]
    return Needs(dict.fromkeys((*settings.feature, *code.features), Place("--feature")), tuple(bounds))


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


def _profile_faults(file: str, context: CheckContext) -> Iterator[Fault]:
    """A profile concerns the files that `accelres lock` would read for it, and the file that declares it."""
    for name, settings, saved in context.profiles:
        settings = settings._replace(sources=_sources(settings))
        if not settings.sources:
            continue
        inputs = _read(settings)
        if any(same_file(file, other) for other in ("pyproject.toml", *inputs.files)):
            hardware = Hardware(name, _targets(settings, saved, inputs), settings.torch_backend)
            for fault in _faults(inputs, settings, context, "nothing", hardware):
                finding = fault.finding
                yield fault._replace(finding=finding._replace(place=finding.place or Place("pyproject.toml")))


def _targets(settings: Settings, saved: str | None, inputs: Inputs) -> tuple[Target, ...]:
    """Where `lock` would ask this machine, any Python that the project allows will do, on Linux."""
    from accelres.host.targeting import choose_target

    settings = settings._replace(python=None)
    fallbacks = (Target(python, LINUX) for python in allowed_pythons(inputs.requires_python))
    return tuple(dict.fromkeys(choose_target(settings, profile=saved, recorded=each).target for each in fallbacks))
