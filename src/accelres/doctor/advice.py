"""Prepare findings for the user: each appears once, the worst come first, and fixes get the command to type."""

from collections.abc import Iterable

from accelres.doctor.case import Case
from accelres.knowledge.constraints import backend_rule, range_rule
from accelres.knowledge.fit import fitting_builds, fitting_builds_of
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.finding import Finding, VersionChange
from accelres.model.target import Target
from accelres.support.versions import has_label, label_of, matches, release_of

_SEVERITIES = ("error", "warning", "note")


def prescribe(findings: Iterable[Finding], case: Case) -> list[Finding]:
    ranges = set(map(range_rule, (*case.stack.pins, *case.knowledge.companions.names)))
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)):
        once_per_rule = finding.rule in case.knowledge.entries or finding.rule in ranges
        if finding.rule not in case.knowledge.ignored:
            distinct.setdefault((finding.rule, "" if once_per_rule else finding.cause), finding)
    return [finding._replace(fix=_with_command(finding, case)) for finding in distinct.values()]


def _with_command(finding: Finding, case: Case) -> str | None:
    target, change = case.stack.target, finding.change or _relabelling(finding, case)
    if finding.rule == "torch-fit" and target:
        return switch_to_fitting(case, target) or finding.fix
    if change is None:
        return finding.fix
    lines, consent = [str(finding.fix)], ""
    if change.package == TORCH:
        if case.vendor_torch:
            lines.append("this torch is a vendor's build: take a newer image, or give it up for an official wheel")
        if target and case.has_gpu:
            builds = [
                each for each in fitting_builds(case.knowledge, target) if matches(change.specifier, each.release)
            ]
            oldest = next((build for build in builds if build.release == builds[-1].release), None)
            lines += [f"the oldest in that range to fit this hardware is {oldest}"] if oldest else []
        if case.vendor_torch or "<" in change.specifier or "==" in change.specifier:
            consent = "--allow-torch-change "
    return "\n".join([*lines, f'run: accelres pip install {consent}"{change}"'])


def _relabelling(finding: Finding, case: Case) -> VersionChange | None:
    """Return the change for a member of torch's family that has the right version but the wrong build label."""
    name = next((name for name in case.stack.pins if backend_rule(name) == finding.rule), "")
    version = case.stack.pins.get(name, "")
    release, label = release_of(version), label_of(version)
    from_index = name not in case.not_from_index and not case.vendor_torch and has_label(case.torch or "")
    if in_family(name) and from_index and label not in ("", str(case.stack.backend)):
        return VersionChange(name, f"=={release}+{case.stack.backend}")
    return None


def switch_to_fitting(case: Case, target: Target) -> str | None:
    """Advise a torch that fits the target. Another build of the same release is best, as the rest can then stay."""
    release = release_of(case.torch or "")
    builds = (release and fitting_builds_of(case.knowledge, release, target)) or fitting_builds(case.knowledge, target)
    if not builds:
        return None
    options = f"--allow-torch-change --torch-backend {builds[0].backend}"
    return f'torch {builds[0]} fits\nrun: accelres pip install {options} "torch=={builds[0].release}"'
