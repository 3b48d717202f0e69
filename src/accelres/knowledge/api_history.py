"""Which releases of torch and torchvision have a module, class, function, method, keyword or dtype.

A release is left out of an answer only where the name is certainly missing from it.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from operator import or_
from typing import NamedTuple

from accelres.knowledge.api_table import ANY_KEYWORD, ApiTable, Member
from accelres.knowledge.vocabulary import TORCH
from accelres.support.versions import series_of

PACKAGES = (TORCH, "torchvision")


class _Found(NamedTuple):
    """What a name may refer to in each release, and whether any release is known to define it."""

    members: tuple[Member, ...]
    known: bool


class ApiHistory:
    def __init__(self, package: str, table: ApiTable) -> None:
        self.package = package
        self.table = table
        self.releases = table.releases
        self._everywhere = (1 << len(self.releases)) - 1
        self._found = {package: _Found((Member(self._everywhere, True, package),), known=True)}

    def available(self, dotted: str, keyword: str | None = None) -> tuple[str, ...] | None:
        """Return the releases that have or may have the name and its keyword, or None if none is known to have it."""
        found = self._look_up(dotted, keyword)
        return self._versions(found.members) if found.known else None

    def certain(self, dotted: str, keyword: str | None = None) -> tuple[str, ...]:
        """Return the releases that have the name on every platform and in every build."""
        return self._versions(tuple(member for member in self._look_up(dotted, keyword).members if member.sure))

    def specifier(self, dotted: str, keyword: str | None = None) -> str | None:
        """Return the `available` releases as a range, which is empty if every release has the name."""
        available = self.available(dotted, keyword)
        return self.range_of(available) if available else None

    def range_of(self, available: tuple[str, ...]) -> str:
        """Return a specifier for exactly these releases. It is open at any end of the table that they reach."""
        if len(available) == len(self.releases):
            return ""
        present = set(map(series_of, available))
        first, last = self.releases.index(available[0]), self.releases.index(available[-1])
        clauses = [f">={available[0]}"] if first else []
        for series, group in groupby(self.releases[first:last], key=series_of):
            missing = [version for version in group if version not in available]
            clauses += [f"!={version}" for version in missing] if series in present else [f"!={series}.*"]
        return ",".join(clauses + [f"<{version}" for version in self.releases[last + 1 : last + 2]])

    def keywords(self, dotted: str) -> list[str]:
        """Return the keywords that a function, or a class's constructor, takes in any release."""
        callees = (*self._look_up(dotted).members, *self._look_up(f"{dotted}.__init__").members)
        groups = (words for callee in callees for _, words in self.table.keywords(callee.target))
        return sorted({word for words in groups for word in words} - {ANY_KEYWORD})

    def is_module(self, dotted: str) -> bool:
        """Whether any release has a module of this name."""
        return dotted.partition(".")[0] == self.package and ":" not in dotted and bool(self.table.record(dotted))

    def find(self, suffix: str) -> list[str]:
        """Return the full names that end in `suffix` (`Adam.__init__`), public and short ones first."""
        head = suffix.partition(".")[0]
        modules = (scope for scope in self.table.scopes_mentioning(head) if self.is_module(scope))
        names = [suffix] if head == self.package else [f"{module}.{suffix}" for module in modules]
        return sorted(filter(self.available, names), key=lambda name: (name.count("._"), name.count("."), name))

    def _versions(self, members: tuple[Member, ...]) -> tuple[str, ...]:
        releases = _union(members)
        return tuple(version for index, version in enumerate(self.releases) if releases >> index & 1)

    def _look_up(self, dotted: str, keyword: str | None = None) -> _Found:
        found = self._found[self.package] if dotted.partition(".")[0] == self.package else _Found((), known=False)
        path = self.package
        for name in dotted.split(".")[1:]:
            if not found.members:
                return _Found((), known=False)
            path = f"{path}.{name}"
            if path not in self._found:
                self._found[path] = self._step(found, name)
            found = self._found[path]
        if keyword is None:
            return found
        return _gather(item for function in found.members for item in self._keyword(function, keyword))

    def _step(self, owners: _Found, name: str) -> _Found:
        found = _gather(item for owner in owners.members for item in self._attribute(owner, name))
        from_object = _union(owners.members) & ~_union(found.members) if name == "__init__" else 0
        return found._replace(members=(*found.members, Member(from_object, False, ""))) if from_object else found

    def _attribute(self, owner: Member, name: str, seen: tuple[str, ...] = ()) -> Iterator[tuple[Member, bool]]:
        """Yield each meaning of `owner.name`, and whether the table lists it or merely cannot rule it out."""
        record = self.table.record(owner.target) if owner.target not in seen else None
        described = owner.releases & record.releases if record else 0
        yield Member(owner.releases & ~described, False, ""), False
        if not record:
            return
        own = record.members.get(name, [])
        for member in own:
            yield Member(member.releases & described, member.sure and owner.sure, member.target), True
        inherited = described & ~_union(tuple(member for member in own if member.sure))
        yield Member(inherited & record.open_in, False, ""), False
        bases = {base: releases & inherited for base, releases in record.bases.items() if releases & inherited}
        for base, releases in bases.items():
            # The order of several bases is not kept, so any one's constructor may be the one in force.
            contested = name == "__init__" and any(other != base and releases & bases[other] for other in bases)
            yield from self._attribute(
                Member(releases, owner.sure and not contested, base), name, (*seen, owner.target)
            )

    def _keyword(self, callee: Member, keyword: str) -> Iterator[tuple[Member, bool]]:
        undescribed = callee.releases
        if ":" not in callee.target:
            # A module cannot be called; where it shares its name with a function, that one answers.
            undescribed = 0 if callee.target else undescribed
        elif record := self.table.record(callee.target):
            as_class = callee._replace(releases=callee.releases & record.releases)
            for constructor in _gather(self._attribute(as_class, "__init__")).members:
                undescribed &= ~constructor.releases
                yield from self._keyword(constructor, keyword)
        for releases, keywords in self.table.keywords(callee.target):
            undescribed &= ~releases
            if keyword in keywords or ANY_KEYWORD in keywords:
                listed = keyword in keywords
                yield Member(releases & callee.releases, callee.sure and listed, ""), listed
        yield Member(undescribed, False, ""), False


def _gather(items: Iterator[tuple[Member, bool]]) -> _Found:
    kept = [(member, listed) for member, listed in items if member.releases]
    return _Found(tuple(dict.fromkeys(member for member, _ in kept)), any(listed for _, listed in kept))


def _union(members: tuple[Member, ...]) -> int:
    return reduce(or_, (member.releases for member in members), 0)
