"""Causes worded in a few lines, with versions folded into ranges."""

from collections.abc import Iterable, Mapping, Sequence

from accelres.knowledge.wording import statement
from accelres.model.cause import NO_FITTING_WHEEL, Cause
from accelres.resolve.domain import Domain, FixedDomain
from accelres.resolve.masks import VersionMasks, first, parse_version, positions
from accelres.support.versions import has_label

DEMANDS = ("demand", "constraint")
OWN_WISHES = (*DEMANDS, "backend", "use")
"""The kinds of cause that the user can take back."""
_MOST_LINES = 12
_PLURAL_VERBS = {"has": "have", "is": "are", "does": "do"}


def explain(causes: Iterable[Cause], domains: Mapping[str, Domain]) -> list[str]:
    """Words the causes: the user's own lines first, then outwards from the packages that they name."""
    groups: dict[tuple[object, ...], list[Cause]] = {}
    for cause in causes:
        if cause.kind != "family":
            groups.setdefault(likeness(cause), []).append(cause)
    depth = _depths([group[0] for group in groups.values()])
    ordered = sorted(groups.values(), key=lambda group: _place_in_story(group[0], depth, domains))
    if len(ordered) > _MOST_LINES // 2:
        ordered = [group for group in ordered if group[0].kind != "gated" or group[0].reason in NO_FITTING_WHEEL]
    wanted = _demanded((group[0] for group in ordered), domains)
    lines = list(dict.fromkeys(_word(group, domains, wanted) for group in ordered))
    lines += _kept(ordered, domains)
    if len(lines) > _MOST_LINES:
        hidden = len(lines) - _MOST_LINES + 1
        lines[_MOST_LINES - 4 : -3] = [f"... {hidden} more steps ..."]
    return lines


def explain_steps(steps: Iterable[Sequence[Cause]], domains: Mapping[str, Domain]) -> list[str]:
    """Words the steps in the order given, without repeating a line."""
    return list(dict.fromkeys(line for step in steps for line in explain(step, domains)))


def narrowed(causes: Sequence[Cause], domains: Mapping[str, Domain]) -> list[Cause]:
    """Limits each cause to the releases that the demands among the causes admit."""
    wanted = _demanded(causes, domains)
    return [cause._replace(mask=cause.mask & wanted.get(cause.package, -1) or cause.mask) for cause in causes]


def restrictive(causes: Iterable[Cause]) -> list[Cause]:
    """Drops the causes that a proof needs but a reader does not: that a package is asked for, or a release gated."""
    return [cause for cause in causes if cause.kind != "gated" and (cause.kind not in DEMANDS or cause.specifier)]


def newest_unusable(domain: Domain, specifier: str) -> str | None:
    """Returns the newest release within the specifier that is no candidate at all."""
    versions = sorted(domain.unusable(), key=parse_version, reverse=True)
    mask = VersionMasks(versions).matching(specifier)
    return versions[first(mask)] if mask else None


def fold(domain: Domain, mask: int) -> str:
    """Words candidates as ranges, such as `0.9, 1.2 to 1.4`. Gated candidates and other builds do not break a range."""
    mask &= domain.everything
    if mask.bit_count() == 1:
        return domain.label(first(mask))
    inside = {domain.versions[position] for position in positions(mask)}
    relevant = dict.fromkeys(domain.versions[position] for position in positions(mask | domain.ordinary))
    runs: list[list[str]] = [[]]
    for version in reversed(relevant):
        if version in inside:
            runs[-1].append(version)
        elif runs[-1]:
            runs.append([])
    runs = [run for run in runs if run]
    if len(runs) > 3:
        return f"{runs[0][0]} to {runs[-1][-1]} ({len(inside)} of those releases)"
    return ", ".join(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def _demanded(causes: Iterable[Cause], domains: Mapping[str, Domain]) -> dict[str, int]:
    wanted: dict[str, int] = {}
    for cause in causes:
        if cause.kind in DEMANDS and cause.other in domains:
            wanted[cause.other] = wanted.get(cause.other, -1) & domains[cause.other].matching(cause.specifier)
    return wanted


def likeness(cause: Cause) -> tuple[object, ...]:
    if cause.kind in ("dependency", "built-for"):
        return cause.kind, cause.package, cause.other, cause.extra
    return *cause._replace(mask=0, demand=None, bound=None), cause.bound and statement(cause.bound)


def _depths(causes: Sequence[Cause]) -> dict[str, int]:
    depth = {cause.other: 0 for cause in causes if cause.kind in DEMANDS}
    for level in range(len(causes)):
        reached = {cause.other for cause in causes if depth.get(cause.package) == level} - depth.keys()
        depth |= dict.fromkeys(reached, level + 1)
    return depth


def _place_in_story(cause: Cause, depth: Mapping[str, int], domains: Mapping[str, Domain]) -> tuple[object, ...]:
    if cause.kind in OWN_WISHES:
        return (
            0,
            cause.kind not in DEMANDS,
            str(cause.place and cause.place.file),
            (cause.place and cause.place.line) or 0,
        )
    newest_first = first(cause.mask) if cause.mask else -1
    return 1, domains[cause.package].leads, depth.get(cause.package, len(depth)), cause.package, newest_first


def _word(group: list[Cause], domains: Mapping[str, Domain], wanted: Mapping[str, int]) -> str:
    cause = group[0]
    if cause.kind in DEMANDS:
        verb = "asks for" if cause.kind == "demand" else "constrains"
        return f"{cause.place} {verb} {cause.demand}{_nothing_matches(cause, domains)}"
    if cause.kind == "backend":
        builds = f"the {cause.backend} build" if cause.backend else "PyPI's own builds"
        return f"{cause.place} asks for {builds} of {cause.package}"
    tag = f" [{cause.rule}]" if cause.rule else ""
    if cause.bound:
        # With no other package in it, the statement alone does not hint at the cause.
        why = "" if cause.bound.when else f": {cause.bound.reason}"
        return statement(cause.bound) + (why + tag if cause.kind == "rule" else "")
    if cause.kind == "twins":
        return f"{cause.package} and {cause.other} overwrite one another{tag}"
    subject = f"{cause.package}[{cause.extra}]" if cause.extra else cause.package
    domain, mask = domains[cause.package], 0
    for member in group:
        mask |= member.mask
    several = len(cause.versions or {domain.versions[position] for position in positions(mask & domain.everything)}) > 1
    if cause.kind in ("unusable", "gated"):
        verb, _, rest = str(cause.obstacle).partition(" ")
        rest = rest.replace("a pre-release", "pre-releases") if several else rest
        text = f"{_PLURAL_VERBS.get(verb, verb.removesuffix('s'))} {rest}" if several else cause.obstacle
        if cause.versions:
            return f"{cause.package} {cause.versions[0]}{f' to {cause.versions[-1]}' * several} {text}"
        return f"{subject} {fold(domain, mask)}{_backends(domain, mask)} {text}{tag}"
    if cause.kind == "built-for" and not cause.extra:
        verb = "were built for" if several else "was built for"
    else:
        verb = "need" if several else "needs"
    return f"{subject} {fold(domain, mask)} {verb} {_needs(group, domain, domains, wanted.get(cause.other, 0))}{tag}"


def _backends(domain: Domain, mask: int) -> str:
    """Names the builds in the mask, unless it holds every build of its releases."""
    if not domain.builds or mask.bit_count() == 1:
        return ""
    releases = {domain.versions[position] for position in positions(mask)}
    if sum(version in releases for version in domain.versions) == mask.bit_count():
        return ""
    builds = [domain.builds[position] for position in positions(mask)]
    if all(build.origin == "pypi" for build in builds):
        return " from PyPI"
    return f" for {', '.join(sorted({str(build.backend) for build in builds}))}"


def _needs(group: list[Cause], domain: Domain, domains: Mapping[str, Domain], wanted: int) -> str:
    newest = min(group, key=lambda cause: first(cause.mask))
    specifiers = {cause.specifier for cause in group}
    other = domains.get(newest.other)
    if len(specifiers) == 1 or other is None:
        return f"{_requirement(newest)}{_nothing_matches(newest, domains)}"
    allowed = 0
    for specifier in specifiers:
        allowed |= other.matching(specifier)
    example = f"{domain.versions[first(newest.mask)]}: {_requirement(newest)}"
    # Folded, a range with a gap just where the user's pin is would seem to admit it.
    skips_wanted = not allowed & wanted and allowed & -allowed < wanted < allowed
    if isinstance(other, FixedDomain) or not allowed or skips_wanted:
        return f"another {newest.other} ({example})"
    return f"{newest.other} {fold(other, allowed & other.ordinary or allowed)} ({example})"


def _requirement(cause: Cause) -> str:
    """Words a requirement with its floor first, and shortens a long list of exclusions."""
    clauses = sorted(cause.specifier.split(","), key=lambda clause: not clause.startswith(">"))
    bounds = [clause for clause in clauses if not clause.startswith("!=")]
    return cause.other + ",".join(clauses if len(clauses) - len(bounds) < 3 else [*bounds, "!=..."])


def _nothing_matches(cause: Cause, domains: Mapping[str, Domain]) -> str:
    """Says why a requirement fits no candidate at all, if that is so."""
    domain = domains.get(cause.other)
    if domain is None or isinstance(domain, FixedDomain) or domain.matching(cause.specifier):
        return ""
    unusable = domain.unusable()
    if version := newest_unusable(domain, cause.specifier):
        return f", but {domain.name} {version} {domain.too_new.get(version) or unusable[version]}"
    if not domain.versions:
        return f", but {'no release of it suits the target' if unusable else 'no index has it'}"
    newest = domain.versions[first(domain.ordinary or domain.everything)]
    if has_label(cause.specifier) and domain.builds:
        backend = cause.specifier.rpartition("+")[2]
        last = next((build.version for build in domain.builds if str(build.backend) == backend), None)
        return ", but that build does not exist" + (f" (the newest for {backend} is {last})" if last else "")
    return f", but there is no such release (the newest is {newest})"


def _kept(groups: list[list[Cause]], domains: Mapping[str, Domain]) -> list[str]:
    """Names the packages that can have only one version, since they are part of the reason though no cause says so."""
    lines = []
    for name in dict.fromkeys(name for group in groups for name in (group[0].package, group[0].other)):
        domain = domains.get(name)
        if isinstance(domain, FixedDomain) and domain.choice.provided:
            lines.append(f"the installed {name} {domain.choice.build or domain.choice.version} is kept")
        elif isinstance(domain, FixedDomain) and domain.choice.direct:
            lines.append(f"{domain.choice.direct.location} is {name} {domain.choice.version}")
    return lines
