"""Everything that ties versions together, in one shape: rules, companions, the code, backends and hardware."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from accelres.check.candidates import Candidate, is_vendor_version, known_versions
from accelres.check.scenario import LINUX, Scenario
from accelres.knowledge.companions import Companion
from accelres.knowledge.constraints import label_backend
from accelres.knowledge.publishers import own_build_line
from accelres.knowledge.vocabulary import in_family
from accelres.knowledge.wording import remedy, statement
from accelres.model.build import Build
from accelres.model.cause import Bound
from accelres.model.demand import TorchBound
from accelres.model.finding import Place
from accelres.support.versions import matches

Domains = Mapping[str, Sequence[Candidate]]
Choice = Mapping[str, Candidate]


class Words(NamedTuple):
    statement: str
    fix: str


class Limit(NamedTuple):
    rule: str
    scope: tuple[str, ...]
    """The package to blame comes first."""
    allows: Callable[[Choice], bool]
    describe: Callable[[Domains], Words]
    enforced: bool = True
    """Otherwise breaking it is only a warning."""
    declared: bool = False
    """Whether installers know of it too."""
    place: Place | None = None


def bound_limit(steps: Sequence[Bound], features: Sequence[str]) -> Limit:
    """The steps of one rule that name the same packages."""
    first = steps[0]
    wanted = first.feature is None or first.feature in features

    def breaks(step: Bound, choice: Choice) -> bool:
        applies = all(matches(specifier, choice[name].version) for name, specifier in step.when.items())
        return applies and not matches(step.needs, choice[step.package].version)

    def describe(domains: Domains) -> Words:
        newest = {name: domains[name][-1] for name in (first.package, *first.when)}
        broken = [step for step in steps if breaks(step, newest)] or steps
        fix = remedy(broken)
        return Words(
            f"{statement(broken[-1])}: {first.reason}",
            fix if wanted else f"if you need that, lock with --feature {first.feature} (or {fix})",
        )

    return Limit(
        first.id,
        (first.package, *first.when),
        lambda choice: not any(breaks(step, choice) for step in steps),
        describe,
        enforced=wanted and first.severity == "error",
    )


def triton_limit(steps: Sequence[Bound], features: Sequence[str], scenario: Scenario) -> Limit:
    """A rule on triton where no line names it, so that torch brings the one that it pins."""
    on_triton = bound_limit(steps, features)
    scope = tuple(dict.fromkeys(("torch", *steps[0].when)))

    @cache
    def brought(torch: Candidate) -> Candidate | None:
        build = torch.build or catalogue().pypi_build(torch.version, scenario.platform)
        requires = catalogue().index_requirements(torch.version, build.backend, scenario.platform) or ()
        pin = re.search(r"(?m)^triton[=~]=([\d.]+)", "\n".join(requires))
        return Candidate(pin[1]) if pin and not is_vendor_version(torch.version) else None

    def allows(choice: Choice) -> bool:
        triton = brought(choice["torch"])
        return triton is None or on_triton.allows({**choice, "triton": triton})

    def describe(domains: Domains) -> Words:
        newest = {name: domains[name][-1] for name in scope}
        bringing = [(torch, triton) for torch in domains["torch"] if (triton := brought(torch))]
        torch, triton = next((pair for pair in bringing if not allows(newest | {"torch": pair[0]})), bringing[-1])
        words = on_triton.describe({**domains, "triton": [triton]})
        return Words(f"torch {torch.version} brings triton {triton.version} on Linux, and {words.statement}", words.fix)

    return on_triton._replace(scope=scope, allows=allows, describe=describe)


def need_limit(need: TorchBound, *, enforced: bool) -> Limit:
    """What a feature or a line of code needs."""
    where = f" ({need.place})" if need.place.line else ""
    way_out = ", or guard that use" if need.place.line else ""
    words = Words(
        f"{need.what}{where} needs {need.package}{need.specifier}", f"use {need.package}{need.specifier}{way_out}"
    )
    return Limit(
        need.rule,
        (need.package,),
        lambda choice: matches(need.specifier, choice[need.package].version),
        lambda domains: words,
        enforced,
        place=need.place,
    )


def companion_limits(name: str, scenario: Scenario) -> Iterator[Limit]:
    @cache
    def built(version: str) -> Companion:
        return companions().lookup(name, version, scenario.platform) or Companion()

    def in_range(choice: Choice) -> bool:
        return matches(built(choice[name].version).torch, choice["torch"].version)

    def in_declared_range(choice: Choice) -> bool:
        return matches(built(choice[name].version).pin or "", choice["torch"].version)

    @cache
    def fault(version: str, build: Build | None) -> str | None:
        """The index has a family member for each backend, so only its label can be wrong."""
        if build is None or label_backend(version):
            return build and label_mismatch(name, version, build)
        elsewhere = in_family(name) or scenario.other_indexes or "+" in version
        return (
            None
            if elsewhere or not (scenario.profile or scenario.platform == LINUX)
            else (mismatch(name, built(version), build))
        )

    def backend_words(domains: Domains) -> Words:
        pairs = ((own, torch) for own in reversed(domains[name]) for torch in reversed(domains["torch"]))
        for own, torch in pairs:
            if in_range({name: own, "torch": torch}) and (reason := fault(own.version, torch.build)):
                line = own_build_line(name, own.version, torch.build, scenario.target) if scenario.target else None
                fix = f"use the publisher's build:\n{line}" if line else f"choose a torch and a {name} of one backend"
                return Words(f"{name} {own.version} {reason}, and torch would be {torch.build}", fix)
        return range_words(domains)

    def range_words(domains: Domains) -> Words:
        return _range_words(name, [(own.version, built(own.version)) for own in domains[name]], domains["torch"])

    scope = (name, "torch")
    if "torch" not in scenario.overridden:
        yield Limit(f"{name}-torch", scope, in_declared_range, range_words, declared=True)
        yield Limit(f"{name}-torch", scope, in_range, range_words)
    yield Limit(
        f"{name}-backend",
        scope,
        lambda choice: (
            ("torch" in scenario.overridden or in_range(choice))
            and not fault(choice[name].version, choice["torch"].build)
        ),
        backend_words,
    )


def span(versions: Sequence[str]) -> str:
    return versions[0] if versions[0] == versions[-1] else f"{versions[0]} to {versions[-1]}"


def _range_words(name: str, releases: Sequence[tuple[str, Companion]], torches: Sequence[Candidate]) -> Words:
    newest = releases[-1][1]
    ranges = {companion.torch for _, companion in releases}
    subject = f"{name} {span([version for version, _ in releases])}"
    if len(ranges) == 1:
        claim = f"{subject} {'needs' if newest.torch == newest.pin else 'was built for'} torch{newest.torch}"
    else:
        served = [version for version in known_versions("torch") if any(matches(each, version) for each in ranges)]
        claim = f"{subject} run only on {f'some of torch {span(served)}' if served else 'a torch before 1.13'}"
    matching = (companions().built_for(name, torch.version) for torch in reversed(torches))
    others = next(filter(None, matching), None)
    return Words(claim, f"use {f'{name}=={others[-1]}, or ' if others else ''}torch{newest.torch}")
