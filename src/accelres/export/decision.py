"""What uv must be told in order to reach a lock's torch, and to avoid the traps that the lock avoided."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from accelres.knowledge.constraints import are_present, bound_of_learned, holds_on
from accelres.knowledge.cuda import CUDNN_FLOOR, cudnn_cap, cudnn_wheels
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TRITON, in_family, is_gpu_package, is_triton
from accelres.model.lock import UNLISTED, Lock, LockedPackage
from accelres.support.versions import matches, release_of

_OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">=", "==": "!=", "!=": "=="}


class Constraint(NamedTuple):
    name: str
    specifier: str
    rule: str = ""

    def __str__(self) -> str:
        return self.name + self.specifier


class UvSource(NamedTuple):
    kind: str
    """`index`, or `url` for a single wheel."""
    url: str


class Decision(NamedTuple):
    lock: Lock
    constraints: tuple[Constraint, ...]
    sources: Mapping[str, UvSource]
    replaced: tuple[str, ...]
    """Packages for which a twin stands in, as another triton does for `triton`."""
    additions: tuple[Constraint, ...] = ()
    """Packages that only a rule brings into the lock. They must be required, since a constraint installs nothing."""
    pins: tuple[Constraint, ...] = ()
    """The versions of all other packages, if uv is to keep them too."""


def decide(lock: Lock, knowledge: Knowledge) -> Decision:
    sources = {package.name: source for package in lock.packages if (source := _source(package, lock))}
    pins = [
        # A label is kept, since an index holds files of other backends too. A prebuilt wheel's metadata may lack it.
        Constraint(package.name, f"=={release_of(package.version) if package.prebuilt else package.version}")
        for package in lock.packages
        if package.name in sources or (not package.direct and _goes_with_torch(package, knowledge))
    ]
    pinned = {pin.name for pin in pins}
    dated = [each for each in _from_periods(lock) if each.name not in pinned]
    pinned |= {each.name for each in dated}
    ruled = (*_from_rules(lock, knowledge), *_dormant_caps(lock, knowledge, pinned))
    from_rules = sorted({each for each in ruled if each.name not in pinned})
    replaced, additions = tuple(_replaced(lock, knowledge)), tuple(_additions(lock, knowledge))
    return Decision(lock, (*pins, *from_rules, *dated), sources, replaced, additions)


def with_pins(decision: Decision) -> Decision:
    exact = {each.name for each in decision.constraints if each.specifier.startswith("==")}
    free = (package for package in decision.lock.packages if not (package.direct or package.name in exact))
    return decision._replace(pins=tuple(Constraint(package.name, f"=={package.version}") for package in free))


def _replaced(lock: Lock, knowledge: Knowledge) -> Iterator[str]:
    """Yield the packages that a twin stands in for. A lock does not say which was required, so all are named."""
    pins = lock.pins if lock.no_deps else {}
    if TRITON not in pins and any(map(is_triton, pins)):
        yield TRITON
    for overlap in knowledge.overlaps:
        yield from overlap.answered_for(pins)


def _goes_with_torch(package: LockedPackage, knowledge: Knowledge) -> bool:
    is_compiled = package.name in knowledge.companions.names or package.compiled
    return in_family(package.name) or is_compiled or is_gpu_package(package.name)


def _source(package: LockedPackage, lock: Lock) -> UvSource | None:
    if package.prebuilt and package.direct:
        return UvSource("url", package.direct.location)
    if package.find_links:
        return UvSource("index", _index_of(package.find_links))
    from_torch_index = lock.build is not None and lock.build.origin == "index" and in_family(package.name)
    if not (from_torch_index and package.direct and package.direct.kind == "archive" and not package.direct.is_local):
        return None
    # A wheel without a label is locked by its address.
    wheel = package.direct.location
    indexes = (_index_of(other.find_links) for other in lock.packages if other.find_links)
    return next((UvSource("index", url) for url in indexes if wheel.startswith(f"{url}/")), UvSource("url", wheel))


def _index_of(project_page: str) -> str:
    return project_page.rstrip("/").rpartition("/")[0]


def _from_rules(lock: Lock, knowledge: Knowledge) -> Iterator[Constraint]:
    pins = lock.pins
    backend = lock.build.backend if lock.build else None
    for bound in knowledge.bounds:
        if bound.id in lock.rules and holds_on(bound, lock.target) and bound.holds_for(backend):
            yield from _upholding(bound.id, bound.when, bound.package, bound.needs, pins)
    for overlap in knowledge.overlaps:
        if overlap.keep == "equal" and overlap.id in lock.rules:
            yield from (Constraint(name, f"=={pins[name]}", overlap.id) for name in overlap.packages if name in pins)
    if CUDNN_FLOOR in lock.rules and (cap := cudnn_cap(knowledge, lock.target)):
        yield from (Constraint(name, cap[0], CUDNN_FLOOR) for name in cudnn_wheels(knowledge) if name in pins)
    for rule in lock.learned:
        yield from _upholding(rule.method, bound_of_learned(rule).when, rule.provider, rule.needs, pins)
    for extra in knowledge.extra_bounds:
        if extra.id in lock.rules and extra.package in pins and extra.beside in pins:
            yield from (Constraint(name, f"=={pins[name]}", extra.id) for name in (extra.package, extra.beside))


def _dormant_caps(lock: Lock, knowledge: Knowledge, pinned: Collection[str]) -> Iterator[Constraint]:
    """Yield the caps that follow from the exported pins. The lock met them by chance, but uv may choose otherwise."""
    backend = lock.build.backend if lock.build else None
    for bound in knowledge.bounds:
        is_enforced = bound.severity == "error" and not bound.feature
        is_settled = sum(name not in pinned for name in (*bound.when, bound.package)) == 1
        if is_enforced and is_settled and holds_on(bound, lock.target) and bound.holds_for(backend):
            upheld = _upholding(bound.id, bound.when, bound.package, bound.needs, lock.pins)
            yield from (each for each in upheld if "<" in each.specifier or "!=" in each.specifier)


def _additions(lock: Lock, knowledge: Knowledge) -> Iterator[Constraint]:
    bounds = (*knowledge.bounds, *map(bound_of_learned, lock.learned))
    for package in lock.packages:
        via = package.via
        if via.imports:
            yield Constraint(package.name, "", UNLISTED)
        if via.files or via.imports or not via.rules:
            continue
        adding = [bound for bound in bounds if bound.id in via.rules and are_present(bound.when, lock.pins)]
        importers = {name for bound in adding for name in bound.when}
        if adding and importers.issuperset(via.packages):
            needs = dict.fromkeys(clause for bound in adding for clause in bound.needs.split(",") if clause)
            yield Constraint(package.name, ",".join(needs), adding[0].id)
        elif not adding and all(map(is_gpu_package, via.packages)):
            # A GPU package may add a CUDA library without a bound.
            yield Constraint(package.name, f"=={package.version}", via.rules[0])


def _from_periods(lock: Lock) -> Iterator[Constraint]:
    """Pin what a period chose. Under a mere cap, uv might take an older release so that another can be newer."""
    pins = lock.pins
    for period in lock.periods:
        names = (name for name in period.packages if name in pins)
        yield from (Constraint(name, f"=={release_of(pins[name])}", f"period of {period.pin}") for name in names)


def _upholding(
    rule: str, when: Mapping[str, str], package: str, needs: str, pins: Mapping[str, str]
) -> Iterator[Constraint]:
    """Keep a rule as the lock does, by meeting it or by avoiding its condition. uv has no conditional rules."""
    if not all(name in pins for name in (*when, package)):
        return
    unmet = [name for name, specifier in when.items() if not matches(specifier, pins[name])]
    if not unmet and needs and matches(needs, pins[package]):
        yield Constraint(package, needs, rule)
    elif unmet and not matches(needs, pins[package]):
        yield Constraint(unmet[0], _clear_of(when[unmet[0]], pins[unmet[0]]), rule)


def _clear_of(specifier: str, version: str) -> str:
    """Return a range that holds the version and does not overlap the specifier."""
    for clause in sorted(SpecifierSet(specifier), key=str):
        if clause.operator in _OPPOSITE and not matches(str(clause), version):
            return _OPPOSITE[clause.operator] + clause.version
    return f"=={version}"
