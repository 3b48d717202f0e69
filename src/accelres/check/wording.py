"""Turn a proof of the resolver into one finding: the lines that conflict, why, and a way out."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelres.check.fault import Fault
from accelres.check.solving import Question, Selection
from accelres.check.versions import pinned_version
from accelres.knowledge.constraints import is_foreign, range_rule
from accelres.knowledge.cuda import GpuPackage, other_lines
from accelres.knowledge.findings import Stack, companion_findings, rule_findings
from accelres.knowledge.fit import fitting_builds, wanted_family
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH, is_gpu_package
from accelres.knowledge.wording import remedy, statement
from accelres.model.cause import Bound, Cause, Reason
from accelres.model.finding import Finding
from accelres.resolve.masks import first, positions
from accelres.resolve.resolver import NoSolutionError
from accelres.support.versions import matches, release_of


class Proof(NamedTuple):
    question: Question
    error: NoSolutionError
    blamed: Cause | None
    """The cause to blame, or None if torch's builds alone are at fault."""


def conflict_fault(proof: Proof, answer: Selection) -> Fault:
    """Word a proof as a fault. `answer` is what remains possible once every conflict is left out."""
    question, error, blamed = proof
    causes = [cause for cause in error.causes if cause.kind != "demand"]
    on_builds = [cause for cause in causes if cause.package == TORCH and cause.kind in ("unusable", "backend")]
    statements = [*_relations(question, error), *(reasoned(cause.bound) for cause in causes if cause.bound)]
    if blamed is None:
        finding = _misfit(question, error) if question.hardware else _unpublished(question)
    else:
        statements = [*_builds_on_offer(question, on_builds), *statements]
        rule = blamed.rule or range_rule(blamed.package)
        finding = Finding(rule, "error", "; ".join(dict.fromkeys(statements)), _fix(question, rule, blamed, answer))
    culprit = blamed.bound.package if blamed and blamed.bound else blamed.package if blamed else TORCH
    names = [
        name for cause in causes for name in (cause.package, cause.other, *(cause.bound.when if cause.bound else ()))
    ]
    demands = question.scenario.demands_on([culprit, *sorted(names, key=lambda name: name != TORCH)])
    if demands:
        verdict = "do not go together" if len(demands) > 1 else "cannot be met"
        verdict += f" on {question.hardware.name}" if question.hardware and blamed else ""
        finding = finding._replace(cause=f"{' and '.join(dict.fromkeys(map(str, demands)))} {verdict}: {finding.cause}")
    places = [demand.place for demand in demands] + [cause.place for cause in causes if cause.bound and cause.place]
    return Fault(finding._replace(place=next(iter(places), None)), tuple(places))


def never_released(question: Question) -> Fault | None:
    """Report a pin of torch that falls between two catalogued releases. A later pin may just be a new release."""
    demands, known = question.scenario.demands_on([TORCH]), list(question.knowledge.catalogue.releases)
    pin = pinned_version(demands) or ""
    release = release_of(pin)
    if TORCH not in question.versions or question.any_build_exists or is_foreign(TORCH, pin) or release in known:
        return None
    if not (re.fullmatch(r"\d+\.\d+\.\d+", release) and numbers(known[0]) < numbers(release) < numbers(known[-1])):
        return None
    older = [version for version in known if numbers(version) < numbers(release)]
    cause = f"{demands[0]} cannot be met: torch {release} was never released"
    finding = Finding("unpublished-build", "error", cause, f"use torch=={older[-1]}", demands[0].place)
    return Fault(finding, tuple(demand.place for demand in demands))


def reasoned(bound: Bound) -> str:
    return f"{statement(bound)}: {bound.reason}" if bound.origin == "rule" else statement(bound)


def _fix(question: Question, rule: str, blamed: Cause, answer: Selection) -> str:
    """Return the advice that `doctor` would give for the nearest pins."""
    if blamed.bound and blamed.kind == "use":
        return remedy([blamed.bound]) + (", or guard that use" if blamed.bound.origin == "code" else "")
    if not blamed.bound and is_gpu_package(blamed.package):
        return _gpu_fix(question, blamed)
    newest = {name: versions[0] for name, versions in question.versions.items()}
    stack = Stack({**newest, **answer.pins}, answer.build, question.target, tuple(question.features))
    findings = (*rule_findings(question.knowledge, stack), *companion_findings(question.knowledge, stack))
    otherwise = remedy([blamed.bound]) if blamed.bound else f"choose a torch and a {blamed.package} made for each other"
    return next((finding.fix for finding in findings if finding.rule == rule and finding.fix), otherwise)


def _gpu_fix(question: Question, blamed: Cause) -> str:
    package = GpuPackage(question.knowledge, blamed.package, question.scenario.gpu_extras(blamed.package))
    line = next(other_lines(question.knowledge, package, question.target), None) if question.hardware else None
    return f"use {line}" if line else f"let `accelres lock` choose the release of {blamed.package}"


def _relations(question: Question, error: NoSolutionError) -> Iterator[str]:
    """Say what the proof's companions ask of torch, and torch of triton. Only the newest obstacle is named."""
    for name in question.versions:
        own = [cause for cause in error.causes if cause.package == name and not cause.bound]
        versions = error.graph.domains[name].versions
        ranges = [cause for cause in own if cause.kind in ("dependency", "built-for")]
        releases = _span([versions[i] for i in sorted({i for c in ranges for i in positions(c.mask)}, reverse=True)])
        if len({cause.specifier for cause in ranges}) > 1 and name != TORCH:
            known = question.knowledge.catalogue.releases
            served = _span([torch for torch in known if any(matches(cause.specifier, torch) for cause in ranges)])
            yield f"{name} {releases} run only on {f'some of torch {served}' if served else 'an older torch'}"
        elif ranges:
            verb = "needs" if ranges[0].kind == "dependency" else "was built for"
            yield f"{name} {releases} {verb} {' or '.join(sorted({c.other + c.specifier for c in ranges}))}"
        if name != TORCH and (obstacles := [cause for cause in own if cause.kind == "unusable"]):
            newest = min(obstacles, key=lambda cause: first(cause.mask))
            # Without a pin, the versions of a GPU package only stand for ranges.
            release = "" if is_gpu_package(name) and len(versions) > 1 else f" {versions[first(newest.mask)]}"
            yield f"{name}{release} {newest.obstacle}"


def _builds_on_offer(question: Question, causes: Sequence[Cause]) -> Iterator[str]:
    if question.hardware and any(cause.kind == "unusable" for cause in causes):
        yield f"{question.hardware.name} runs only some of torch {_span(_fitting(question))}"
    elif question.hints and causes:
        backend, own = _published(question)
        lacks_builds = own and any(cause.kind == "unusable" for cause in causes)
        yield f"{backend} has only torch {_span(own)}" if lacks_builds else f"torch would be the {backend} build"


def _unpublished(question: Question) -> Finding:
    releases = [release_of(version) for version in reversed(question.versions[TORCH])]
    backend, own = _published(question)
    others = ", ".join(map(str, question.knowledge.catalogue.index_backends(releases[-1], None)))
    ways = [f"torch=={own[-1]}" if own else "", f"a backend of {releases[-1]}: {others}" if others else ""]
    cause = f"torch {_span(releases)} was never published for {backend}"
    cause += f", which has torch {_span(own)}" if own else ""
    if set(own) & set(releases):
        cause = f"{backend} has only torch {_span(own)}"
    fix = f"use {', or '.join(filter(None, ways)) or 'another backend'}"
    if question.scenario.falls_back:
        return Finding("unpublished-build", "warning", f"{cause}, so an installer takes PyPI's build instead", fix)
    return Finding("unpublished-build", "error", cause, fix)


def _misfit(question: Question, error: NoSolutionError) -> Finding:
    assert question.hardware
    target, fitting = question.target, _fitting(question)
    subject = f"{question.hardware.name} ({target.hardware})"
    if not fitting:
        return Finding(
            "torch-fit",
            "error",
            f"no published torch fits {subject}",
            "correct the profile, or use your vendor's torch",
        )
    builds, unusable = error.graph.domains[TORCH].builds, (cause for cause in error.causes if cause.kind == "unusable")
    failing = {builds[position]: cause for cause in unusable for position in positions(cause.mask)}
    nearest = max(
        failing,
        key=lambda b: (b.family == wanted_family(target), numbers(b.release), b.origin == "index", b.backend),
        default=None,
    )
    why = f"torch {question.versions[TORCH][0]} has no such wheel for {target.platform} and Python {target.python}"
    if nearest and failing[nearest].reason not in (Reason.PYTHON, Reason.NOT_ON_TORCH_INDEX):
        why = f"torch {nearest} {failing[nearest].obstacle}"
    fix = f"use a build that fits, from torch {_span(fitting)}; `accelres detect` lists them"
    return Finding("torch-fit", "error", f"no build fits {subject}: {why}", fix)


def _published(question: Question) -> tuple[str, list[str]]:
    """Return the backend that is asked for, and its releases, oldest first."""
    catalogue = question.knowledge.catalogue
    asked = min((hint.backend for hint in question.hints), key=lambda backend: backend.is_major_only)
    own = {
        version for backend in filter(asked.covers, catalogue.backends) for version in catalogue.versions_of(backend)
    }
    return str(asked), sorted(own, key=numbers)


def _fitting(question: Question) -> list[str]:
    return sorted({build.release for build in fitting_builds(question.knowledge, question.target)}, key=numbers)


def _span(versions: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys((*versions[:1], *versions[-1:])))
