"""The versions worth trying for a package, found without an index.

Torch and its companions have tables. For any other package, the versions that specifiers mention cut the line of
versions into stretches within which every specifier gives one answer, so one version stands for each stretch.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.version import Version

from accelres.check.scenario import Scenario
from accelres.inputs.torch_hints import exact_version
from accelres.knowledge.tables import dotted, numbers
from accelres.model.build import Build
from accelres.model.demand import Demand
from accelres.support.versions import matches, parse_version

_CLAUSE = re.compile(r"(~=|[=!<>]=*)\s*(\d[\w.]*?)(\.\*)?(?:\+[\w.]+)?\s*(?:,|$)")
_FAR_FUTURE = "99999"


class Candidate(NamedTuple):
    version: str
    build: Build | None = None
    """For torch, where a backend or hardware is known."""
    just_above: str | None = None
    """Set on a version that is made up to stand for those after a real one."""


def pinned_version(demands: Iterable[Demand]) -> str | None:
    """The one version that the lines name, with its label if any has one."""
    return max(filter(parse_version, map(exact_version, demands)), key=lambda pin: "+" in pin, default=None)


def candidates(name: str, demands: Sequence[Demand], specifiers: Iterable[str], *, future: bool) -> list[Candidate]:
    """Oldest first. Releases that no table knows are tried only if no known one is allowed, or with `future`."""

    def allowed(found: Iterable[Candidate]) -> list[Candidate]:
        return [each for each in found if all(matches(demand.specifier, each.version) for demand in demands)]

    table = known_versions(name)
    if pin := pinned_version(demands):
        return allowed([Candidate(as_catalogued(pin) if name == "torch" else pin)])
    known = allowed(Candidate(version) for version in table if not companions().is_yanked(name, version))
    if known and not future:
        return known
    stretches = allowed(_stretches([*specifiers, *(demand.specifier for demand in demands)]))
    beyond = [each for each in stretches if not known or Version(each.version) > Version(table[-1])]
    return known + beyond


def known_versions(name: str) -> tuple[str, ...]:
    """Final releases, oldest first; empty for a package without a table."""
    if name == "torch":
        return tuple(catalogue().releases)
    return tuple(version for version in companions().versions(name) if not re.search(r"\d(a|b|rc|\.dev)\d", version))


def with_builds(versions: list[Candidate], scenario: Scenario, backends: Sequence[str] | None) -> list[Candidate]:
    """Each torch once for every build that is in question; a version without any stays as it is."""
    expanded = []
    for candidate in versions:
        builds = _builds(candidate.version, scenario, backends)
        expanded += [candidate._replace(build=build) for build in builds] or [candidate]
    return expanded


def _builds(version: str, scenario: Scenario, backends: Sequence[str] | None) -> list[Build]:
    known, profile = catalogue(), scenario.profile
    if profile and version.partition("+")[0] in known.releases and not is_vendor_version(version):
        builds = list(dict.fromkeys(build for target in profile.targets for build in known.builds(version, target)))
        if profile.torch_backend == "pypi":
            builds = [build for build in builds if build.origin == "pypi"]
        return [build for build in builds if backends is None or build.backend in backends]
    published = [backend for backend in backends or () if backend in known.index_backends(version, None)]
    return [known.index_build(version, backend, scenario.platform) for backend in published or backends or ()]


def is_vendor_version(version: str) -> bool:
    label = version.partition("+")[2]
    return bool(label) and not re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", label)


def as_catalogued(pin: str) -> str:
    """`2.5` is the release `2.5.0`."""
    release, plus, label = pin.partition("+")
    return f"{dotted((*numbers(release), 0, 0)[:3])}{plus}{label}" if re.fullmatch(r"\d+(\.\d+)?", release) else pin


def _stretches(specifiers: Iterable[str]) -> list[Candidate]:
    edges = {Version("0"): "0", Version(_FAR_FUTURE): _FAR_FUTURE}
    for operator, version, wildcard in (clause for text in specifiers for clause in _CLAUSE.findall(text)):
        parsed, series = parse_version(version), numbers(version)[: -1 if operator == "~=" else None]
        if parsed:
            edge = parsed.base_version if parsed.is_prerelease else version
            edges.setdefault(Version(edge), edge)
        if series and (wildcard or operator == "~="):
            following = dotted((*series[:-1], series[-1] + 1))
            edges.setdefault(Version(following), following)
    found = [Candidate(edge) for edge in edges.values()]
    found += [Candidate(dotted((*numbers(edge), 0, 0, 0, 0, 1)), just_above=edge) for edge in edges.values()]
    return sorted(found, key=lambda candidate: Version(candidate.version))
