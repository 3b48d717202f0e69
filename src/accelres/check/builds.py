"""Whether the torch build that a file asks for is one build, exists, and fits the declared hardware."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from accelres.check.candidates import Candidate, is_vendor_version, known_versions
from accelres.check.limits import Domains, Limit, Words, span
from accelres.check.problem import Problem
from accelres.check.scenario import Profile, Scenario
from accelres.inputs.torch_hints import built_for
from accelres.knowledge.fit import fit, fitting_builds
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import in_family
from accelres.model.demand import BackendHint, Demand
from accelres.model.finding import Finding


def mixed_backends(scenario: Scenario) -> Problem | None:
    """A label decides among several indexes, as long as one of them has it."""
    labels = [hint for hint in scenario.hints if _labelled(hint, scenario)]
    indexes = [hint for hint in scenario.hints if hint not in labels]
    clashes = [(one, other) for one, other in combinations(labels or indexes, 2) if not _agree(one, other)]
    members = (label for label in labels if _is_member(_labelled(label, scenario)))
    clashes += [(indexes[0], label) for label in members if indexes and not any(_agree(label, i) for i in indexes)]
    if not clashes:
        return None
    one, other = clashes[0]
    named = [str(_labelled(hint, scenario) or "the index") for hint in (one, other)]
    cause = f"{named[1]} is for {other.backend}, but {named[0]} ({one.place}) is for {one.backend}"
    fix = "use one backend for torch and everything compiled against it"
    return Problem(Finding("mixed-backends", "error", cause, fix, other.place), (one.place,))


def wanted_backends(scenario: Scenario) -> tuple[str, ...] | None:
    """Those that the labels, the indexes and the profile leave; None if nothing is said."""
    hints = [hint for hint in scenario.hints if _labelled(hint, scenario)] or scenario.hints
    named = [hint.backend for hint in hints]
    if scenario.profile and is_backend(scenario.profile.torch_backend):
        named.append(scenario.profile.torch_backend)
    if not named:
        return None
    options = dict.fromkeys((*catalogue().backends, *(backend for backend in named if not _is_major(backend))))
    return tuple(option for option in options if all(_covers(backend, option) for backend in named))


def published_limit(backends: Sequence[str] | None) -> Limit:
    def describe(domains: Domains) -> Words:
        releases = list(dict.fromkeys(torch.version.partition("+")[0] for torch in domains["torch"]))
        if not backends or _never_released(releases[-1]):
            older = [version for version in known_versions("torch") if numbers(version) < numbers(releases[-1])]
            return Words(f"torch {releases[-1]} was never released", f"use torch=={older[-1]}")
        name = " or ".join(backends)
        others = ", ".join(catalogue().index_backends(releases[-1], None))
        own = sorted({version for backend in backends for version in catalogue().versions_of(backend)}, key=numbers)
        if own and any(allows(torch.version) for torch in domains["torch"]):
            return Words(f"{name} has only torch {span(own)}", f"use torch<={own[-1]}, or another backend")
        has = f", which has torch {span(own)}" if own else ""
        ways = [f"torch=={own[-1]}" if own else "", f"a backend of {releases[-1]}: {others}" if others else ""]
        fix = ", or ".join(filter(None, ways)) or "another backend"
        return Words(f"torch {span(releases)} was never published for {name}{has}", f"use {fix}")

    def allows(version: str) -> bool:
        return not _never_released(version) and (not backends or any(may_exist(version, b) for b in backends))

    return Limit(
        "unpublished-build", ("torch",), lambda choice: allows(choice["torch"].version), describe, declared=True
    )


def profile_limit(profile: Profile) -> Limit:
    target = profile.targets[0]

    def misfit(torch: Candidate) -> str | None:
        if torch.build:
            return fit(torch.build, target).misfit
        if torch.version.partition("+")[0] in catalogue().releases and not is_vendor_version(torch.version):
            python = f" and Python {target.python}" if len(profile.targets) == 1 else ""
            return f"has no such wheel for {target.platform}{python}"
        return None

    def describe(domains: Domains) -> Words:
        fitting = [build for each in profile.targets for build in fitting_builds(each)]
        versions = sorted({build.release for build in fitting}, key=numbers)
        subject = f"{profile.name} ({target.hardware})"
        failing = [torch for torch in domains["torch"] if misfit(torch)]
        if not versions:
            return Words(f"no published torch fits {subject}", "correct the profile, or use your vendor's torch")
        fix = f"use a build that fits, from torch {span(versions)}; `accelres detect` lists them"
        if len(failing) < len(domains["torch"]):
            return Words(f"{subject} runs only some of torch {span(versions)}", fix)
        own_family = [torch for torch in failing if torch.build and torch.build.family == fitting[0].family]
        nearest = (own_family or failing)[-1]
        return Words(f"no build fits {subject}: torch {nearest.build or nearest.version} {misfit(nearest)}", fix)

    return Limit("torch-fit", ("torch",), lambda choice: not misfit(choice["torch"]), describe)


def build_limits(scenario: Scenario, backends: Sequence[str] | None) -> Iterator[Limit]:
    from_elsewhere = scenario.other_indexes or any(demand.direct for demand in scenario.demands_on(["torch"]))
    if not from_elsewhere and all(hint.channel == "stable" for hint in scenario.hints):
        if backends and not scenario.profile and all(hint.place in scenario.added_sources for hint in scenario.hints):
            yield published_limit(None)
            yield _falling_back(published_limit(backends))
        else:
            yield published_limit(backends)
    if scenario.profile:
        yield profile_limit(scenario.profile)


def _falling_back(limit: Limit) -> Limit:
    """For an index that is only added, with no label to bind torch to it."""

    def describe(domains: Domains) -> Words:
        words = limit.describe(domains)
        return words._replace(statement=f"{words.statement}, so an installer takes PyPI's build instead")

    return limit._replace(describe=describe, enforced=False)


def _never_released(version: str) -> bool:
    release, known = version.partition("+")[0], known_versions("torch")
    plain = release.replace(".", "").isdigit() and release.count(".") == 2 and not is_vendor_version(version)
    # A later patch of the newest series may simply be newer than the catalogue.
    return plain and release not in known and numbers(known[0]) < numbers(release) < numbers(known[-1])


def may_exist(version: str, backend: str) -> bool:
    """No whole index page was seen for recent releases, so the catalogue gives them the benefit of the doubt."""
    known, release = catalogue(), version.partition("+")[0]
    if release not in known.releases or backend in known.index_backends(release, None):
        return True
    if known.is_complete(release):
        return False
    series = [numbers(each)[:2] for each in known.versions_of(backend)]
    if not series:
        relatives = (other.version for other in known.backends if other.family == backend.family)
        return backend.version > max(relatives)
    *_, previous, newest = known.releases
    carried_on = release == newest and backend in known.index_backends(previous, None)
    return carried_on or series[0] <= numbers(release)[:2] <= series[-1]


def _labelled(hint: BackendHint, scenario: Scenario) -> Demand | None:
    """The requirement whose label gave the hint; None if an index did."""
    same_line = (demand for demands in scenario.demands.values() for demand in demands if demand.place == hint.place)
    return next((d for d in same_line if (label := built_for(d).backend) and _covers(hint.backend, label)), None)


def _is_member(demand: Demand | None) -> bool:
    return demand is not None and in_family(demand.name)


def _is_major(backend: str) -> bool:
    """`cu12`, as extensions write it."""
    return backend.startswith("cu1") and len(backend) == len("cu12")


def _covers(wanted: str, backend: str) -> bool:
    return wanted == backend or (_is_major(wanted) and backend.startswith(wanted))


def _agree(one: BackendHint, other: BackendHint) -> bool:
    return _covers(one.backend, other.backend) or _covers(other.backend, one.backend)
