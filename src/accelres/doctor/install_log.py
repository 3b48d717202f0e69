"""Explain what a log of pip or uv shows was done to torch."""

import re
from collections.abc import Iterator
from itertools import combinations, filterfalse

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion

from accelres.doctor.case import Case, is_vendor_version
from accelres.doctor.listing import NAME, VERSION
from accelres.doctor.paste import Paste
from accelres.knowledge.catalogue import Catalogue
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.build import Build, backend_of_label
from accelres.model.finding import Finding, VersionChange
from accelres.support.names import normalise
from accelres.support.versions import has_label, parse_version, release_of

_REMOVED = rf"(?:Found existing installation: torch |[Uu]ninstall(?:ing|ed) torch-)({VERSION})"
_REMOVED_BY_UV = rf"^- torch==({VERSION})"
_JUST_INSTALLED = r"(?:Successfully installed|^\+) (.*)"
_WANTED_BY = rf"Collecting torch([=<>~!]\S*) \(from ({NAME})"
_CONFLICT = r"^The conflict is caused by:((?:\n.+){1,200})"
_CONFLICTING = rf"(?m)^(The user requested|{NAME} {VERSION} depends on) (?:\(constraint\) )?torch([=<>~!][^\s;]+)"
_NOT_FOUND = rf"(?:satisfies the requirement|No matching distribution found for) torch==({VERSION})"
_LEFT_BROKEN = (
    rf"(?<!\S)({NAME}) ({VERSION}) (?:requires|has requirement) (({NAME})[=<>~!].*?), but you have \S+ ({VERSION})"
)
_NO_DISTRIBUTION = rf"No matching distribution found for (({NAME})\S*)"
_LINES_OF_A_REFUSAL = 8
_ASK_THE_SOLVER = "the same command as `accelres pip install` says why each release is unusable"
_BACKTRACKING = rf"pip is looking at multiple versions of ({NAME})"
_SDIST = rf"(?:Downloading|Using cached) (?:\S*/)?({NAME})-({VERSION})\.tar\.gz"
_ISOLATED_BUILD = r"pip-build-env|Getting requirements to build|The build backend returned an error|in get_requires_for"
_BUILD_FAILED = r"subprocess-exited-with-error|did not run successfully|Cannot find CUDA_HOME"
_FIND_A_WHEEL = (
    "use a release or a Python that has a wheel; `accelres lock --python-version auto` looks for that Python"
)


def install_findings(paste: Paste, case: Case) -> Iterator[Finding]:
    yield from _replaced(paste, case)
    yield from _backtracked(paste)
    yield from _without_torch(paste)
    yield from _conflict(paste, case.knowledge.catalogue)
    yield from _not_found(paste, case.knowledge.catalogue)
    yield from _no_distribution(paste)
    for match, line in paste.matches(_LEFT_BROKEN):
        name, version, requirement, provider, installed = match.groups()
        if in_family(normalise(provider)):
            cause = f"{name} {version} requires {requirement}, and {provider} is {installed}"
            rule, change = (
                f"{normalise(name)}-{provider}",
                VersionChange(provider, requirement[len(provider) :].partition(";")[0]),
            )
            yield Finding(rule, "error", cause, f"use {requirement}", paste.place(line), change)


def _replaced(paste: Paste, case: Case) -> Iterator[Finding]:
    removed = next(paste.matches(_REMOVED_BY_UV if paste.is_uv_log else _REMOVED), None)
    new = case.torch
    if removed is None or new is None:
        return
    old, line = removed[0][1], removed[1]
    harm, reason = _harm(old, new, case.stack.build), next(_reasons(paste, case, old), None)
    if not harm and reason and has_label(old) and not has_label(new):
        harm = "PyPI's build in place of the one that was chosen"
    if not harm:
        return
    cause = f"this install replaced torch {old} with {new}, {harm}" + (f", because {reason}" if reason else "")
    if is_vendor_version(old):
        restore = "start again from the image, since no index has that build"
    else:
        restore = f'put it back: accelres pip install --allow-torch-change "torch=={old}"'
    fix = f"{restore}\nthen install with `accelres pip install`, which keeps torch or says who wants another"
    yield Finding("torch-replaced", "error", cause, fix, paste.place(line))


def _reasons(paste: Paste, case: Case, old: str) -> Iterator[str]:
    """Yield the requirements that ruled out the old torch.

    pip names only the first package that asked for torch, which need not be the one that ruled it out.
    """
    for match, _ in paste.matches(_WANTED_BY):
        if match[2] != TORCH and _excludes(match[1], old):
            yield f"{match[2]} requires torch{match[1]}"
    installed = " ".join(match[1] for match, _ in paste.matches(_JUST_INSTALLED))
    # Members of torch's family are chosen to fit torch, so they are never the reason for its change.
    for name in filterfalse(in_family, case.knowledge.companions.names):
        version = case.stack.pins.get(name)
        companion = case.knowledge.companions.lookup(name, version, None) if version else None
        is_new = re.search(rf"\b{name.replace('-', '[-_]')}(?:-|==)\d", installed)
        if is_new and companion and companion.pin and _excludes(companion.pin, old):
            yield f"{name} {version} requires torch{companion.pin}"


def _excludes(specifier: str, version: str) -> bool:
    """Tell whether an installer would reject the version. For an installer, a vendor's `2.1.0a0` is below `2.1.0`."""
    try:
        return not SpecifierSet(specifier).contains(version, prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return False


def _harm(old: str, new: str, build: Build | None) -> str | None:
    """Say what harm the change of torch did, or return None if it was a plain upgrade."""
    before, after = parse_version(old), parse_version(new)
    if before is None or after is None or before == after:
        return None
    was, now = backend_of_label(old), backend_of_label(new)
    if was and was.family != "cpu" and not after.local and build and build.family == "cpu":
        return "PyPI's build, which has no GPU support on this platform"
    if is_vendor_version(old):
        return "losing the vendor's build and breaking what was compiled against it"
    if was and was.family in ("rocm", "xpu") and not after.local:
        return f"PyPI's build, which cannot use a {was.family} GPU"
    if was and now and was.family not in ("cpu", now.family):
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
    elif sdists and not any(paste.matches(r"No module named 'torch'")):
        match, line = sdists[-1]
        cause = f"a build failed after pip took the source of {match[1]} {match[2]}, as it does where no wheel fits"
        yield Finding("source-build", "warning", cause, _FIND_A_WHEEL, paste.place(line))


def unexplained_build(paste: Paste) -> list[Finding]:
    """Report a failed build in a log that shows neither its package nor its cause."""
    cause = "a package failed to build from source, which an installer tries only where no wheel fits"
    lines = [line for _, line in paste.matches(f"{_BUILD_FAILED}|The build backend returned an error")]
    return [Finding("source-build", "warning", cause, _FIND_A_WHEEL, paste.place(line)) for line in lines[:1]]


def _conflict(paste: Paste, catalogue: Catalogue) -> Iterator[Finding]:
    """Pick two requirements that no torch meets together from the many that pip lists."""
    for match, line in paste.matches(_CONFLICT):
        for one, other in combinations(re.findall(_CONFLICTING, match[1]), 2):
            tried = {*catalogue.releases, *re.findall(VERSION, f"{one[1]} {other[1]}")}
            alternatives = one[0].split()[0] == other[0].split()[0] != "The"
            if not alternatives and all(_excludes(one[1], each) or _excludes(other[1], each) for each in tried):
                cause = "no torch meets both: " + ", and ".join(f"{who} torch{what}" for who, what in (one, other))
                fix = "loosen one of them, or run the same command as `accelres pip install`, which says what fits"
                yield Finding("torch-conflict", "error", cause.replace("The user", "you"), fix, paste.place(line))
                break


def _not_found(paste: Paste, catalogue: Catalogue) -> Iterator[Finding]:
    """Explain why a labelled torch was not found. An unlabelled one has too many possible reasons to name one."""
    for match, line in paste.matches(_NOT_FOUND):
        release, backend = release_of(match[1]), backend_of_label(match[1])
        if not backend or release not in catalogue.releases:
            continue
        published = catalogue.index_backends(release, None)
        if backend in published:
            cause = f"torch {match[1]} is only on the PyTorch index, and only for some Pythons and platforms"
            fix = f'run: accelres pip install "torch=={match[1]}"'
        elif catalogue.is_complete(release):
            cause = f"torch {release} was never published for {backend}, only for {', '.join(map(str, published))}"
            fix = f'run: accelres pip install "torch=={release}"'
        else:
            continue
        yield Finding("torch-not-found", "error", cause, fix, paste.place(line))


def _no_distribution(paste: Paste) -> Iterator[Finding]:
    """Explain pip's refusal of a package from the versions that it saw. torch's labels are `_not_found`'s."""
    for match, line in paste.matches(_NO_DISTRIBUTION):
        wanted, above = match[1], paste.before(line, _LINES_OF_A_REFUSAL)
        if normalise(match[2]) == TORCH:
            continue
        if re.search(r"Retrying \(Retry|Could not fetch URL", above):
            cause, fix = f"pip found no {wanted} because it could not reach an index", "check the network and the index"
        elif offered := re.search(r"\(from versions: (?:.*, )?(\d[^,)]*)\)", above):
            cause = f"{wanted} has no file for this Python and platform; the newest release with one is {offered[1]}"
            fix = f"loosen the requirement, or use a Python that it was built for\n{_ASK_THE_SOLVER}"
        else:
            cause = f"the index has no file of {wanted} for this Python and platform, or does not have that package"
            fix = f"use a Python and platform that it has wheels for, or build it from source\n{_ASK_THE_SOLVER}"
        yield Finding("no-distribution", "error", cause, fix, paste.place(line))


def _without_torch(paste: Paste) -> Iterator[Finding]:
    for _, line in paste.matches(r"No module named 'torch'"):
        if any(paste.matches(_ISOLATED_BUILD)):
            cause = "the package imports torch to build itself, and an isolated build cannot see the installed one"
            fix = "no version change will help: add --no-build-isolation, or install it with `accelres pip install`"
        else:
            cause = "torch is not installed for the Python that ran this"
            fix = "activate the environment that has it, or run: accelres pip install torch"
        yield Finding("torch-missing", "error", cause, fix, paste.place(line))
