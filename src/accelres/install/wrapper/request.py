"""Describe an installer's command line, and what it allows to happen to the installed torch."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from accelres.inputs.torch_hints import built_for
from accelres.install.installer import InstallOptions
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build, backend_named
from accelres.model.demand import BackendHint, Inputs
from accelres.model.finding import Place
from accelres.model.settings import Settings
from accelres.resolve.change import NO_CHANGE, ProblemChange
from accelres.support.versions import has_label, matches

COMMAND_LINE = Place("the command line")
Consent = Literal["nothing", "reinstall", "rise", "any change"]


class Request(NamedTuple):
    """An installer's command line."""

    inputs: Inputs
    settings: Settings
    options: InstallOptions
    typed: Settings
    """These settings come from the command line alone."""
    upgrade: bool = False
    """This upgrades the packages that are asked for."""
    eager: bool = False
    """This also upgrades all that they need."""
    no_deps: bool = False
    with_torchs_needs: bool = False
    """This gives torch its requirements in spite of `no_deps`."""
    change: ProblemChange = NO_CHANGE
    """This holds what a repair asks for and no command line can say."""


def consent_given(request: Request, torch: Build) -> Consent:
    """Work out what may happen to torch. Only the command line gives consent: no file, variable or setting does."""
    inputs, settings, typed = request.inputs, request.settings, request.typed
    upgrade, reinstall = request.upgrade, request.options.reinstall
    if typed.keep_torch:
        return "nothing"
    if settings.allow_torch_change and (upgrade or is_another_build(torch, settings, inputs.backend_hints)):
        return "any change"
    named = [each for each in inputs.requirements if each.name == TORCH and each.place == COMMAND_LINE]
    if any(each.direct or not _allows(each.specifier, torch.version) for each in named):
        return "any change"
    if named and is_another_build(torch, typed, typed_hints(inputs)):
        return "any change"
    if TORCH in settings.upgrade_package:
        bounds = (each for each in inputs.constraints if each.name == TORCH and each.place == COMMAND_LINE)
        return "rise" if all(_allows(each.specifier, torch.version) for each in bounds) else "any change"
    if named and upgrade:
        return "rise"
    return "reinstall" if TORCH in reinstall or (named and ":all:" in reinstall) else "nothing"


def typed_hints(inputs: Inputs) -> list[BackendHint]:
    return [hint for hint in inputs.backend_hints if hint.place == COMMAND_LINE]


def is_another_build(torch: Build, settings: Settings, hints: Sequence[BackendHint]) -> bool:
    if settings.torch_backend == "pypi":
        return has_label(torch.version)
    asked = filter(None, [*(hint.backend for hint in hints), backend_named(settings.torch_backend)])
    wants_nightly = "nightly" in (settings.torch_channel, *(hint.channel for hint in hints))
    # `rocm6.2` is met by `rocm6.2.4`, as `cu12` is by `cu126`.
    differs = any(not str(torch.backend).startswith(str(backend)) for backend in asked)
    return differs or (wants_nightly and ".dev" not in torch.version)


def other_indexes(inputs: Inputs, torch: Build) -> list[BackendHint]:
    """Find index lines for another build. Unlike a labelled pin or wheel, they leave an installed torch satisfied."""
    pinned = {
        each.place
        for each in (*inputs.requirements, *inputs.constraints)
        if built_for(each).backend or (each.name == TORCH and each in inputs.constraints)
    }
    return [
        hint
        for hint in inputs.backend_hints
        if hint.place not in pinned and is_another_build(torch, Settings(), [hint])
    ]


def _allows(specifier: str, version: str) -> bool:
    return matches(specifier, version) or specifier.lstrip("=") == version
