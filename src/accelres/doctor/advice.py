"""Turn findings into a prescription: each once, worst first, with the command to type."""

from __future__ import annotations

import re
from collections.abc import Iterable

from accelres.doctor.case import Case
from accelres.knowledge.fit import fitting_builds, fitting_builds_of
from accelres.knowledge.vocabulary import in_family
from accelres.model.finding import Finding
from accelres.model.target import Target
from accelres.support.versions import matches

_SEVERITIES = ("error", "warning", "note")
# Advice that a version change would follow opens with the requirement to meet: "use numpy<2, or ...".
_REQUIREMENT = re.compile(r"use ([\w.-]+)((?:[<>=!~]=?[\w.*+!]+,(?! ))*[<>=!~]=?[\w.*+!]+)")
_COMMAND = re.compile(r"\bpip (?:un)?install\b")


def prescribe(findings: Iterable[Finding], case: Case) -> list[Finding]:
    knowledge = case.knowledge
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)):
        once_per_rule = finding.rule in knowledge.entries or finding.rule.endswith("-torch")
        if finding.rule not in knowledge.ignored:
            distinct.setdefault((finding.rule, "" if once_per_rule else finding.cause), finding)
    return [finding._replace(fix=_with_command(finding, case)) for finding in distinct.values()]


def _with_command(finding: Finding, case: Case) -> str | None:
    if finding.rule == "torch-fit" and case.stack.target:
        return switch_to_fitting(case, case.stack.target) or finding.fix
    if command := _reinstall_for_backend(finding, case):
        return f"{finding.fix}\nrun: {command}"
    wanted = _REQUIREMENT.match(finding.fix or "")
    if wanted is None or _COMMAND.search(finding.fix or ""):
        return finding.fix
    name, specifier = wanted.groups()
    if name != "torch":
        return f'{finding.fix}\nrun: accelres pip install "{name}{specifier}"'
    lines = [str(finding.fix)]
    if case.vendor_torch:
        lines.append("this torch is a vendor's build: take a newer image, or give it up for an official wheel")
    if case.stack.target and case.has_gpu:
        builds = [
            build for build in fitting_builds(case.knowledge, case.stack.target) if matches(specifier, build.release)
        ]
        oldest = next((build for build in builds if build.release == builds[-1].release), None)
        lines += [f"the oldest in that range to fit this hardware is {oldest}"] if oldest else []
    consent = "--allow-torch-change " if case.vendor_torch or "<" in specifier or "==" in specifier else ""
    return "\n".join([*lines, f'run: accelres pip install {consent}"torch{specifier}"'])


def _reinstall_for_backend(finding: Finding, case: Case) -> str | None:
    """For a member of torch's family that has the right version and the wrong label."""
    name, backend = finding.rule.removesuffix("-backend"), case.stack.backend
    release, _, label = case.stack.pins.get(name, "").partition("+")
    from_index = name not in case.not_from_index and not case.vendor_torch and "+" in case.stack.pins.get("torch", "")
    if name != finding.rule and in_family(name) and from_index and label not in ("", str(backend)):
        return f'accelres pip install "{name}=={release}+{backend}"'
    return None


def switch_to_fitting(case: Case, target: Target) -> str | None:
    """The same release for another backend if there is one, since everything else can then stay."""
    release = case.stack.pins.get("torch", "").partition("+")[0]
    builds = (release and fitting_builds_of(case.knowledge, release, target)) or fitting_builds(case.knowledge, target)
    if not builds:
        return None
    options = f"--allow-torch-change --torch-backend {builds[0].backend}"
    return f'torch {builds[0]} fits\nrun: accelres pip install {options} "torch=={builds[0].release}"'
