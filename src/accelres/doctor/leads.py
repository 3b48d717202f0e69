"""Offer a lead on an error that no rule knows, from the packages in its last frames and their release dates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from accelres.doctor.case import Case
from accelres.doctor.lookups import Lookups
from accelres.doctor.owners import package_of
from accelres.doctor.paste import Paste
from accelres.index.client import PackageIndex
from accelres.knowledge.vocabulary import in_family
from accelres.model.errors import NetworkError
from accelres.model.finding import Finding
from accelres.model.release import PRERELEASE, YANKED
from accelres.support.tracebacks import StackFrame, last_error
from accelres.support.versions import release_of
from accelres.verify.wording import unread_index

_MOST_PACKAGES = 3
_CRASH = r"terminate called after throwing|Segmentation fault|Aborted \(core dumped\)|Fatal Python error|CUDA_ERROR_\w+"
_UNKNOWN = "no rule knows this error"


def lead_findings(paste: Paste, case: Case, lookups: Lookups, explained: Sequence[Finding]) -> list[Finding]:
    """Return a lead on the paste's last error, unless one of the findings has `explained` an error."""
    chain, pins = last_error(paste.text.split("\n")), case.stack.pins
    errors = [error for error in chain.errors if not error.partition(":")[0].endswith("Warning")]
    errors = errors or re.findall(_CRASH, paste.text)[-1:]
    if not errors or any(finding.severity == "error" for finding in explained):
        return []
    place = paste.place(paste.text.count("\n", 0, paste.text.rfind(errors[0])) + 1)
    frames = [frame for frame in chain.frames if frame.top]
    if not frames:
        cause = f"{_UNKNOWN}, and the text shows no installed package raising it"
        fix = "look in your own code first; " * bool(chain.frames) + "if there is more of the traceback, give all of it"
        return [] if explained else [Finding("unknown-error", "warning", cause, fix, place)]
    pins, lookups = lookups.with_versions_here(frames, pins)
    packages = _innermost(frames, pins)
    if any(each.severity == "error" and each.change and each.change.package in packages for each in case.findings()):
        return []  # A broken rule about one of these packages is the likelier cause.
    pairs = _pairs(packages, frames[-1], pins)
    named = ", called by ".join(f"{name} {pins[name]}" if name in pins else name for name in packages)
    cause, notes = f"{_UNKNOWN}, so this is a lead and not a finding: it arose in {named}", []
    fix = "add `pip freeze` and --online, to compare the dates of the packages"
    if pairs and not lookups.is_online:
        fix = "add --online, to compare the dates of the packages"
    elif pairs:
        fix = "their dates point to no other release; check the call in your own code, and the packages' issues"
        try:
            with lookups.opened(case) as index:
                dated = next(_of_the_same_time(pairs, pins, index), None)
        except NetworkError as error:
            dated, fix, notes = None, "try again when the index answers", [unread_index(error)]
        if dated:
            cause += f"; {dated[0]}"
            fix = f'try {dated[1]}\nto prove it, run: accelres lock --test "{_command(chain.frames)}"'
    elif all(name in pins for name in packages):
        fix = f"check the call in your own code, and the issues of {packages[0]}"
    return [Finding("lead", "warning", cause, fix, place), *notes]


def _innermost(frames: Sequence[StackFrame], pins: Mapping[str, str]) -> list[str]:
    """Return the last few packages of the traceback, from the one that raised outwards."""
    return list(dict.fromkeys(package_of(frame.module, pins) for frame in reversed(frames)))[:_MOST_PACKAGES]


def _pairs(packages: Sequence[str], last: StackFrame, pins: Mapping[str, str]) -> list[tuple[str, str]]:
    """List callees with their callers. A package that the last frame only mentions may have handed it the bad value."""
    words = set(re.findall(r"[a-z0-9]+", last.text.rpartition("-packages")[2].lower()))
    mentioned = [(name, packages[0]) for name in pins if name in words and name not in packages]
    return [pair for pair in (*pairwise(packages), *mentioned) if all(name in pins for name in pair)]


def _of_the_same_time(
    pairs: Sequence[tuple[str, str]], pins: Mapping[str, str], index: PackageIndex
) -> Iterator[tuple[str, str]]:
    """Yield how two packages' dates differ, with the release of one that was current when the other came out."""
    for callee, caller in pairs:
        # Much else is built for the installed torch, so it is the other package that should move.
        moving, staying = (caller, callee) if in_family(callee) else (callee, caller)
        own, other = (index.listing(name).day_of(release_of(pins[name])) for name in (moving, staying))
        if not (own and other) or in_family(moving):
            continue
        listing = index.listing(moving)
        releases = zip(listing.versions, listing.flags, listing.dates, strict=True)
        then = next(
            (each for each, flags, day in releases if "" < day <= str(other) and not flags & (PRERELEASE | YANKED)),
            None,
        )
        if then and then != release_of(pins[moving]):
            dates = f"{moving} {pins[moving]} is of {own}, and {staying} {pins[staying]} of {other}"
            yield dates, f"{moving}=={then}, which was the newest when {staying} {pins[staying]} came out"


def _command(frames: Sequence[StackFrame]) -> str:
    scripts = (PurePosixPath(frame.path).name for frame in frames if frame.is_the_users)
    return next((f"python {name}" for name in scripts if re.fullmatch(r"[\w.-]+\.py", name)), "YOUR COMMAND")
