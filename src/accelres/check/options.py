"""Installer options that let the wrong torch in."""

import re
from collections.abc import Callable, Iterator, Sequence

from accelres.check.fault import Fault
from accelres.check.versions import pinned_version
from accelres.inputs.lines import Line
from accelres.inputs.torch_hints import torch_index
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.demand import Inputs
from accelres.model.finding import Finding, Place
from accelres.support.versions import has_label

LinesOf = Callable[[str], Sequence[Line]]

_EXTRA_INDEX = re.compile(r"--extra-index[\w-]*[\s=]+['\"]?([^\s'\"]+)")
_ADDED_SOURCE = re.compile(r"--extra-index|--find-links|-f")
_PRE = re.compile(r"(?:^|\s)--pre(?:\s|$)|^prerelease\s*=\s*['\"]allow")


def option_risks(inputs: Inputs, knowledge: Knowledge, lines_of: LinesOf) -> Iterator[Fault]:
    if not (inputs.pre or inputs.backend_hints):
        return
    torch = [demand for demand in (*inputs.requirements, *inputs.constraints) if demand.name == TORCH]
    is_bound = any(demand.direct or has_label(pinned_version([demand]) or "") for demand in torch)
    for file in inputs.files:
        for text, place in lines_of(file):
            if inputs.pre and _PRE.search(text):
                yield _global_pre(place)
            extra = _EXTRA_INDEX.search(text) if text.startswith("-") and not is_bound else None
            if extra and (index := torch_index(extra[1])):
                version = pinned_version(torch)
                exists = version and (not index.backend or knowledge.catalogue.may_exist(version, index.backend))
                pin = f"torch=={version if exists else 'VERSION'}+{index.backend or 'BACKEND'}"
                cause = (
                    "--extra-index-url only adds to the default index, so the highest torch of either wins, "
                    "whatever it was built for"
                )
                finding = Finding("extra-index-url", "warning", cause, f"pin the label too: {pin}", place)
                yield Fault(finding, tuple(demand.place for demand in torch))


def added_sources(inputs: Inputs, lines_of: LinesOf) -> frozenset[Place]:
    """The lines that name an index beside the default one, rather than in its place."""
    files = {hint.place.file for hint in inputs.backend_hints}.intersection(inputs.files)
    lines = (line for file in files for line in lines_of(file))
    return frozenset(place for text, place in lines if _ADDED_SOURCE.match(text))


def _global_pre(place: Place) -> Fault:
    cause = "--pre lets in pre-releases of every dependency, not only of the packages named here"
    fix = "delete it, and name the pre-release where you need one: torch>=2.9.0.dev0"
    return Fault(Finding("global-pre", "warning", cause, fix, place))
