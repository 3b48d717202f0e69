"""Facts worded in a few lines, with versions folded into ranges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from accelres.accelerators.torch.builds import BuildDomain
from accelres.resolve.domain import Domain, FixedDomain
from accelres.resolve.facts import Fact
from accelres.resolve.masks import VersionMasks, first, parse_version, positions

_MOST_LINES = 12
_PLURAL_VERBS = {"has": "have", "is": "are", "does": "do"}


def explain(facts: Iterable[Fact], domains: Mapping[str, Domain]) -> list[str]:
    """The user's own lines first, then outwards from the packages that they name."""
    groups: dict[tuple[object, ...], list[Fact]] = {}
    for fact in facts:
        if fact.kind != "family":
            groups.setdefault(_likeness(fact), []).append(fact)
    depth = _depths([group[0] for group in groups.values()])
    ordered = sorted(groups.values(), key=lambda group: _place_in_story(group[0], depth))
    if len(ordered) > _MOST_LINES // 2:
        ordered = [group for group in ordered if group[0].kind != "gated" or "wheel" in group[0].text]
    wanted = _demanded((group[0] for group in ordered), domains)
    lines = list(dict.fromkeys(_word(group, domains, wanted) for group in ordered))
    lines += _kept(ordered, domains)
    if len(lines) > _MOST_LINES:
        hidden = len(lines) - _MOST_LINES + 1
        lines[_MOST_LINES - 4 : -3] = [f"... {hidden} more steps ..."]
    return lines


def narrowed(facts: Sequence[Fact], domains: Mapping[str, Domain]) -> list[Fact]:
    """Each fact speaks only of the releases that the demands among them leave in question."""
    wanted = _demanded(facts, domains)
    return [fact._replace(mask=fact.mask & wanted.get(fact.package, -1) or fact.mask) for fact in facts]


def fold(domain: Domain, mask: int) -> str:
    """`1.0`, `1.0 to 1.4`, or `0.9, 1.2 to 1.4`. Gated candidates and other builds do not break a run."""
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


def _demanded(facts: Iterable[Fact], domains: Mapping[str, Domain]) -> dict[str, int]:
    wanted: dict[str, int] = {}
    for fact in facts:
        if fact.kind == "demand" and fact.other in domains:
            wanted[fact.other] = wanted.get(fact.other, -1) & domains[fact.other].matching(fact.specifier)
    return wanted


def _likeness(fact: Fact) -> tuple[object, ...]:
    if fact.kind in ("dependency", "built-for"):
        return fact.kind, fact.package, fact.other, fact.text
    return fact._replace(mask=0, demand=None)


def _depths(facts: Sequence[Fact]) -> dict[str, int]:
    depth = {fact.other: 0 for fact in facts if fact.kind == "demand"}
    for level in range(len(facts)):
        reached = {fact.other for fact in facts if depth.get(fact.package) == level} - depth.keys()
        depth |= dict.fromkeys(reached, level + 1)
    return depth


def _place_in_story(fact: Fact, depth: Mapping[str, int]) -> tuple[object, ...]:
    if fact.kind in ("demand", "limit"):
        return 0, fact.kind, str(fact.place and fact.place.file), (fact.place and fact.place.line) or 0
    newest_first = first(fact.mask) if fact.mask else -1
    return 1, fact.package == "torch", depth.get(fact.package, len(depth)), fact.package, newest_first


def _word(group: list[Fact], domains: Mapping[str, Domain], wanted: Mapping[str, int]) -> str:
    fact = group[0]
    if fact.kind == "demand":
        return f"{fact.place} {fact.text} {fact.demand}{_nothing_matches(fact, domains)}"
    tag = f" [{fact.rule}]" if fact.rule else ""
    if fact.kind in ("limit", "rule"):
        return fact.text + (tag if fact.kind == "rule" else "")
    domain, mask = domains[fact.package], 0
    for member in group:
        mask |= member.mask
    several = len({domain.versions[position] for position in positions(mask & domain.everything)}) > 1
    if fact.kind in ("unusable", "gated"):
        verb, _, rest = fact.text.partition(" ")
        rest = rest.replace("a pre-release", "pre-releases") if several else rest
        text = f"{_PLURAL_VERBS.get(verb, verb.removesuffix('s'))} {rest}" if several else fact.text
        return f"{fact.package} {fold(domain, mask)}{_backends(domain, mask)} {text}{tag}"
    subject = f"{fact.package}[{fact.text}]" if fact.text else fact.package
    if fact.kind == "built-for" and not fact.text:
        verb = "were built for" if several else "was built for"
    else:
        verb = "need" if several else "needs"
    return f"{subject} {fold(domain, mask)} {verb} {_needs(group, domain, domains, wanted.get(fact.other, 0))}{tag}"


def _backends(domain: Domain, mask: int) -> str:
    """Which of torch's builds are meant, unless it is all of each release."""
    if not isinstance(domain, BuildDomain) or mask.bit_count() == 1:
        return ""
    releases = {domain.versions[position] for position in positions(mask)}
    if sum(version in releases for version in domain.versions) == mask.bit_count():
        return ""
    builds = [domain.builds[position] for position in positions(mask)]
    if all(build.origin == "pypi" for build in builds):
        return " from PyPI"
    return f" for {', '.join(sorted({build.backend for build in builds}))}"


def _needs(group: list[Fact], domain: Domain, domains: Mapping[str, Domain], wanted: int) -> str:
    newest = min(group, key=lambda fact: first(fact.mask))
    specifiers = {fact.specifier for fact in group}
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


def _requirement(fact: Fact) -> str:
    """Floor first, and without a long list of single exclusions."""
    clauses = sorted(fact.specifier.split(","), key=lambda clause: not clause.startswith(">"))
    bounds = [clause for clause in clauses if not clause.startswith("!=")]
    return fact.other + ",".join(clauses if len(clauses) - len(bounds) < 3 else [*bounds, "!=..."])


def _nothing_matches(fact: Fact, domains: Mapping[str, Domain]) -> str:
    """Why a requirement fits no candidate at all, if that is so."""
    domain = domains.get(fact.other)
    if domain is None or isinstance(domain, FixedDomain) or domain.matching(fact.specifier):
        return ""
    unusable = domain.unusable()
    versions = sorted(unusable, key=parse_version, reverse=True)
    if mask := VersionMasks(versions).matching(fact.specifier):
        version = versions[first(mask)]
        return f", but {domain.name} {version} {unusable[version]}"
    if not domain.versions:
        return f", but {'no release of it suits the target' if unusable else 'no index has it'}"
    newest = domain.versions[first(domain.ordinary or domain.everything)]
    if "+" in fact.specifier and isinstance(domain, BuildDomain):
        backend = fact.specifier.rpartition("+")[2]
        last = next((build.version for build in domain.builds if build.backend == backend), None)
        return ", but that build does not exist" + (f" (the newest for {backend} is {last})" if last else "")
    return f", but there is no such release (the newest is {newest})"


def _kept(groups: list[list[Fact]], domains: Mapping[str, Domain]) -> list[str]:
    """A package that can only be one version is part of the reason, though no fact says so."""
    lines = []
    for name in dict.fromkeys(name for group in groups for name in (group[0].package, group[0].other)):
        domain = domains.get(name)
        if isinstance(domain, FixedDomain) and domain.choice.provided:
            lines.append(f"the installed {name} {domain.choice.build or domain.choice.version} is kept")
        elif isinstance(domain, FixedDomain) and domain.choice.direct:
            lines.append(f"{domain.choice.direct.location} is {name} {domain.choice.version}")
    return lines
