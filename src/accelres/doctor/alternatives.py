"""Add the ways out of a missing name that no release of its provider gives: the importer's releases, and twins."""

from accelres.doctor.api_errors import DISTRIBUTED
from accelres.doctor.case import Case
from accelres.doctor.lookups import Lookups
from accelres.doctor.missing import Missing
from accelres.doctor.owners import package_of
from accelres.model.finding import Finding, VersionChange


def with_importers_releases(finding: Finding, missing: Missing, case: Case, lookups: Lookups) -> Finding:
    """Offer another release of the package that wants a name of torch's."""
    caller = missing.caller
    is_of_the_build = finding.severity == "error" and str(missing).startswith(DISTRIBUTED)
    if not (finding.change or is_of_the_build) or not (caller and caller.top) or caller.top == missing.top:
        return finding
    wanting = lookups.wanting(missing, case)
    if wanting and wanting.gap.nearest:
        change = VersionChange(wanting.importer, wanting.gap.nearest)
        fix = f"use {change}, which does not name it there"
        if finding.change:
            return finding._replace(fix=f"{finding.fix}\nor {fix}")
        return finding._replace(fix=f"{fix}\nor {finding.fix}", change=change)
    if finding.change:
        return finding
    importer = package_of(caller.module, case.stack.pins)
    how = "" if wanting else "; with `pip freeze`, `accelres doctor --online` looks for one"
    return finding._replace(fix=f"{finding.fix}\nanother release of {importer} may do without it{how}")


def with_twins(finding: Finding, missing: Missing, case: Case) -> Finding:
    """Point to a fuller twin of the provider, such as OpenCV's contrib build, where no release is known to help."""
    pins = case.stack.pins
    provider = package_of(missing.holder, pins) if missing.is_in_module and missing.holder else None
    overlap = next((each for each in case.knowledge.overlaps if each.fuller and provider in each.packages), None)
    if overlap is None:
        return finding
    present = [name for name in overlap.packages if name in pins]
    fuller = next((name for name in present if name in overlap.fuller), None)
    if fuller and (lesser := [name for name in present if name not in overlap.fuller]):
        cause = f"{missing} is missing, and {lesser[0]} writes over the files of {fuller}, which holds more"
        return Finding(overlap.id, "error", cause, f"uninstall both, and reinstall {fuller}", finding.place)
    if fuller or finding.change:
        return finding
    fuller = overlap.fuller[-1]
    cause = f"{missing} is missing; {fuller} holds more than the plain builds, and any of them overwrites it"
    fix = f"if the name is one of its own, uninstall all of these and reinstall only it: {', '.join(overlap.packages)}"
    return finding._replace(cause=cause, fix=f"{fix}\notherwise use a release that has the name")
