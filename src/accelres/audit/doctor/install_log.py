"""What pip's or uv's log shows was done to torch."""

from __future__ import annotations

from collections.abc import Iterator

from accelres.audit.doctor.case import Case, is_vendor_version
from accelres.audit.doctor.listing import NAME, VERSION
from accelres.audit.doctor.paste import Paste
from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.matching import parse_version
from accelres.model.build import family_of, is_backend
from accelres.model.finding import Finding
from accelres.support.names import normalise

_REMOVED = rf"(?:Found existing installation: torch |[Uu]ninstall(?:ing|ed) torch-)({VERSION})"
_REMOVED_BY_UV = rf"^- torch==({VERSION})"
_WANTED_BY = rf"Collecting (torch[=<>~!]\S*) \(from ({NAME})"
_LEFT_BROKEN = (
    rf"(?<!\S)({NAME}) ({VERSION}) (?:requires|has requirement) (({NAME})[=<>~!].*?), but you have \S+ ({VERSION})"
)
_BACKTRACKING = rf"pip is looking at multiple versions of ({NAME})"
_SDIST = rf"(?:Downloading|Using cached) (?:\S*/)?({NAME})-({VERSION})\.tar\.gz"
_ISOLATED_BUILD = r"pip-build-env|Getting requirements to build|The build backend returned an error|in get_requires_for"
_BUILD_FAILED = r"subprocess-exited-with-error|did not run successfully|Cannot find CUDA_HOME"


def install_findings(paste: Paste, case: Case) -> Iterator[Finding]:
    yield from _replaced(paste, case)
    yield from _backtracked(paste)
    yield from _without_torch(paste)
    for match, line in paste.matches(_LEFT_BROKEN):
        name, version, requirement, provider, installed = match.groups()
        if catalogue().in_family(normalise(provider)):
            cause = f"{name} {version} requires {requirement}, and {provider} is {installed}"
            yield Finding(f"{normalise(name)}-{provider}", "error", cause, f"use {requirement}", paste.place(line))


def _replaced(paste: Paste, case: Case) -> Iterator[Finding]:
    removed = next(paste.matches(_REMOVED_BY_UV if paste.is_uv_log else _REMOVED), None)
    new = case.stack.pins.get("torch")
    if removed is None or new is None or not (harm := _harm(removed[0][1], new)):
        return
    old, line = removed[0][1], removed[1]
    cause = f"this install replaced torch {old} with {new}, {harm}"
    if wanted := next(paste.matches(_WANTED_BY), None):
        cause += f", because {wanted[0][2]} requires {wanted[0][1]}" if wanted[0][2] != "torch" else ""
    if is_vendor_version(old):
        restore = "start again from the image, since no index has that build"
    else:
        restore = f'put it back: accelres pip install --allow-torch-change "torch=={old}"'
    fix = f"{restore}\nthen install with `accelres pip install`, which keeps torch or says who wants another"
    yield Finding("torch-replaced", "error", cause, fix, paste.place(line))


def _harm(old: str, new: str) -> str | None:
    """Why the change is not a plain upgrade."""
    before, after = parse_version(old), parse_version(new)
    if before is None or after is None or before == after:
        return None
    old_label, new_label = before.local or "", after.local or ""
    if is_vendor_version(old):
        return "losing the vendor's build and breaking what was compiled against it"
    if is_backend(old_label) and family_of(old_label) in ("rocm", "xpu") and not new_label:
        return f"PyPI's build, which cannot use a {old_label} GPU"
    if is_backend(old_label) and is_backend(new_label) and family_of(old_label) not in ("cpu", family_of(new_label)):
        return "a build for another kind of hardware"
    return "an older release" if after.release < before.release else None


def _backtracked(paste: Paste) -> Iterator[Finding]:
    searched = {normalise(match[1]) for match, _ in paste.matches(_BACKTRACKING)}
    failure = next((line for _, line in paste.matches(_BUILD_FAILED)), 0)
    sdists = [(match, line) for match, line in paste.matches(_SDIST) if line < failure]
    if sdists and normalise(sdists[-1][0][1]) in searched:
        match, line = sdists[-1]
        cause = (
            f"pip rejected every newer {match[1]} over a conflict and went back to {match[2]}, which is source only; "
            "its failed build hides that conflict"
        )
        fix = "do not mend the build: run the same command as `accelres pip install`, which names the conflict"
        yield Finding("backtracked", "error", cause, fix, paste.place(line))


def _without_torch(paste: Paste) -> Iterator[Finding]:
    for _, line in paste.matches(r"No module named 'torch'"):
        if any(paste.matches(_ISOLATED_BUILD)):
            cause = "the package imports torch to build itself, and an isolated build cannot see the installed one"
            fix = "no version change will help: add --no-build-isolation, or install it with `accelres pip install`"
        else:
            cause = "torch is not installed for the Python that ran this"
            fix = "activate the environment that has it, or run: accelres pip install torch"
        yield Finding("torch-missing", "error", cause, fix, paste.place(line))
