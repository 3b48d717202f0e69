"""What keeps a package from a newer release.

A proof goes through every case, back to the oldest releases. A reader wants one path through it: move the package to
its next release, name the clause that breaks, move the other package of that clause to mend it, and so on.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from accelres.model.cause import Cause
from accelres.resolve.domain import Domain
from accelres.resolve.explain import DEMANDS, likeness
from accelres.resolve.graph import Graph, Known
from accelres.resolve.masks import VersionMasks, bit, first, last, mask_of, parse_version, positions
from accelres.resolve.solver import ABSENT
from accelres.support.versions import release_of

Step = list[Cause]
"""Causes that differ only in the releases that they speak of, and so make one line."""

_FIRST_BLAMED = (*DEMANDS, "use", "unusable", "gated", "backend", "rule", "twins", "built-for", "dependency")


class _Link(NamedTuple):
    step: Step
    covered: int
    """The candidates that it rules out."""


class Holds:
    def __init__(self, graph: Graph, chosen: Mapping[str, int], proof: Iterable[Cause] = ()) -> None:
        """Takes the reasons from the graph's last search, or from `proof` if that search found no solution."""
        self._graph, self._solver, self._chosen, self._proof = graph, graph.solver, chosen, list(proof)

    def newer(self, name: str) -> int:
        domain = self._graph.universe.domain(name)
        return _above(domain, self._chosen[name]) & domain.favoured

    def of(self, name: str) -> Iterator[Step]:
        """Yields the steps that forbid the next release, then the first release left unexplained, and so on."""
        universe, newer = self._graph.universe, self.newer(name)
        domain = universe.domain(name)
        left, lost = universe.admitted(domain, newer), self.lost(name)
        if newer and not (left or lost):
            own = (known for known in self._solver.given(name) if known.cause and known.cause.kind in DEMANDS)
            yield from ([known.cause] for known in own if known.cause and known.terms[name] & newer)
        while left:
            position = self._next(name, left)
            if lost and _comes_before(lost, domain, position):
                yield [lost]
                lost = None
            path = list(self._path(name, position, left))
            if not path:
                return  # Nothing forbids that release, so a preference passed it over.
            yield from (link.step for link in path)
            left &= ~_same_releases(domain, path[0].covered)
        if lost:
            yield [lost]

    def against_newest(self, name: str) -> list[Cause]:
        newer = self.newer(name)
        return [cause for link in self._path(name, first(newer), newer) for cause in link.step] if newer else []

    def lost(self, name: str) -> Cause | None:
        """Returns a cause for the newer releases whose wheels need a newer system than the target's."""
        domain = self._graph.universe.domain(name)
        if not domain.too_new:
            return None
        versions = sorted(domain.too_new, key=parse_version, reverse=True)
        masks = VersionMasks(versions)
        wanted = masks.matching(f">{release_of(domain.versions[self._chosen[name]])}")
        for demand in self._graph.universe.lines_about(name):
            wanted &= masks.matching(demand.specifier)
        final = [versions[i] for i in positions(wanted) if not parse_version(versions[i]).is_prerelease][::-1]
        if not final:
            return None
        obstacle = domain.too_new[final[0]]
        alike = tuple(version for version in final if domain.too_new[version] == obstacle)
        return Cause("unusable", name, obstacle=obstacle, versions=alike)

    def is_capped(self, name: str) -> bool:
        """Tells whether another package forbids the next release, as opposed to that release's own needs."""
        cause = next((step[0] for step in self.of(name)), None)
        return cause is not None and (cause.package != name or cause.kind == "use")

    def _path(self, name: str, position: int, among: int) -> Iterator[_Link]:
        """Follows the clauses that break if a package moves to `position`. Any of `among` would do as well."""
        moved = {name: bit(position)}
        proved = {id(cause) for cause in self._proof}
        while True:
            if not self._proof:
                proved |= {id(cause) for cause in self._solver.why_not(name, among)}
            clauses = [known for known in self._solver.given(name) if self._is_broken(known, moved | {name: among})]
            telling = [known for known in clauses if id(known.cause) in proved]
            if not any(known.terms[name] & moved[name] for known in telling):
                # A kept pin is never tried against newer releases, so no proof speaks of them.
                telling = [known for known in clauses if self._binds(known, name, moved)]
            broken = [known for known in telling if known.terms[name] & moved[name]]
            if not broken:
                return
            blamed = min(broken, key=lambda known: _blame(known, name, among))
            alike = [known for known in telling if known is blamed or _is_alike(known, blamed, name)]
            yield _Link(self._step(name, among, alike), reduce(or_, (known.terms[name] for known in alike)))
            assert blamed.cause is not None
            others = (blamed.cause.other, blamed.cause.package, *blamed.terms)
            name = next((other for other in others if other in blamed.terms and other not in moved), "")
            if name not in self._graph.domains:
                return
            among = self._ways_to_mend(blamed, name)
            position = self._next(name, among)
            lost = self.lost(name) if name == blamed.cause.package and name in self._chosen else None
            if lost and (not among or _comes_before(lost, self._graph.domains[name], position)):
                yield _Link([lost], 0)
                return
            if not among:
                return
            moved[name] = bit(position)

    def _is_broken(self, known: Known, moved: Mapping[str, int]) -> bool:
        values = ((moved.get(name) or self._value(name), mask) for name, mask in known.terms.items())
        return known.cause is not None and known.cause.kind != "family" and all(value & mask for value, mask in values)

    def _value(self, name: str) -> int:
        if name in self._chosen:
            return bit(self._chosen[name])
        is_open = name not in self._graph.domains or name in self._solver.decided
        return self._solver.allowed[name] if is_open else ABSENT

    def _binds(self, known: Known, name: str, moved: Mapping[str, int]) -> bool:
        """Tells whether a clause really holds a package. A member's pin on its leader does not if both could move."""
        member = self._graph.domains.get(known.cause.package) if known.cause else None
        if member is None or member.leader != name or member.name in moved or member.name not in self._chosen:
            return True
        free = self.newer(member.name)
        for other in self._solver.active(member.name):
            free &= -1 if name in other.terms else ~other.terms[member.name]
        return not free

    def _ways_to_mend(self, known: Known, name: str) -> int:
        """Returns the candidates that mend a clause. The package that makes a demand may not go back to escape it."""
        domain = self._graph.domains[name]
        others = ~known.terms[name] & domain.everything
        if known.cause and known.cause.package == name:
            return others & self.newer(name) if name in self._chosen else 0
        return others & domain.favoured or others

    def _next(self, name: str, among: int) -> int:
        """Returns the first candidate of the next release after the chosen one, or else the newest."""
        domain = self._graph.domains[name]
        above = among & _above(domain, self._chosen[name]) if name in self._chosen else 0
        return first(among & _same_releases(domain, bit(last(above))) if above else among)

    def _step(self, name: str, among: int, clauses: list[Known]) -> Step:
        """Makes a step of the clauses, limiting each cause to the releases in question."""
        step = []
        for cause in (known.cause for known in clauses if known.cause):
            meant = among if cause.package == name or not cause.mask else self._value(cause.package)
            step.append(cause._replace(mask=cause.mask & meant or cause.mask))
        return step


def _blame(known: Known, name: str, among: int) -> tuple[bool, int, int]:
    """Ranks a clause for blame, lowest first: one that ends the path, then by kind, then by how much it rules out."""
    assert known.cause is not None
    return len(known.terms) > 1, _FIRST_BLAMED.index(known.cause.kind), -(known.terms[name] & among).bit_count()


def _is_alike(one: Known, other: Known, name: str) -> bool:
    assert one.cause is not None
    assert other.cause is not None
    return one.cause.package == name and likeness(one.cause) == likeness(other.cause)


def _comes_before(lost: Cause, domain: Domain, position: int) -> bool:
    return parse_version(lost.versions[0]) < parse_version(domain.versions[position])


def _above(domain: Domain, position: int) -> int:
    return bit(domain.versions.index(domain.versions[position])) - 2


def _same_releases(domain: Domain, mask: int) -> int:
    """Widens a mask to every build of its releases."""
    releases = {domain.versions[position] for position in positions(mask & domain.everything)}
    return mask_of(position for position, version in enumerate(domain.versions) if version in releases)
