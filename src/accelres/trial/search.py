"""The search for the nearest lock that passes. It installs and runs nothing itself: a `Bench` does.

First it looks for any change that passes, guided by the failure. Then it shrinks that change to the fewest packages,
and moves each of them back as far as it passes.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain, zip_longest
from types import MappingProxyType
from typing import NamedTuple, Protocol

from packaging.version import Version

from accelres.model.lock import LearnedRule, Lock
from accelres.support.versions import release_of
from accelres.trial.failure import RunFailure

_STRIDES = (3, 12, 48, 192)
"""How many releases to go back when no date suggests one."""
_DAYS_BACK = (180, 540, 1100)
_MOST_SUSPECTS = 3


class DatedRelease(NamedTuple):
    version: str
    day: str
    """The day of its upload, or empty if the index has no dates."""


class Move(NamedTuple):
    """A difference from the first lock."""

    versions: Mapping[str, str] = MappingProxyType({})
    """Each package goes to this version, or further in the same direction."""
    additions: tuple[LearnedRule, ...] = ()
    wishes: Mapping[str, str] = MappingProxyType({})
    """Versions to take only where they fit."""

    def to(self, name: str, version: str) -> "Move":
        return self._replace(versions={**self.versions, name: version})

    def only(self, names: Sequence[str]) -> "Move":
        versions = {name: version for name, version in self.versions.items() if name in names}
        return Move(versions, tuple(rule for rule in self.additions if rule.provider in names))


class Attempt(NamedTuple):
    lock: Lock
    failure: RunFailure | None
    suspects: tuple[str, ...] = ()
    """The packages that the error names, then those in its frames from the innermost."""
    callers: tuple[str, ...] = ()
    """The packages in the frames below the user's code, from the innermost."""


class OutOfRunsError(Exception):
    pass


class Bench(Protocol):
    def attempt(self, move: Move) -> Attempt | None:
        """Runs the lock that makes a move, once. Returns None if there is no such lock. Raises OutOfRunsError."""

    def releases(self, name: str) -> Sequence[DatedRelease]:
        """Returns the releases that may be tried, newest first."""

    def addition(self, attempt: Attempt) -> LearnedRule | None: ...
    def may_move_unsuspected(self, name: str) -> bool: ...


class Blame(NamedTuple):
    """Why a package had to move."""

    name: str
    version: str
    move: Move
    """The nearest move that still fails."""
    attempt: Attempt


class Cure(NamedTuple):
    move: Move
    blames: tuple[Blame, ...]


class VersionSearch:
    def __init__(self, bench: Bench, first: Attempt) -> None:
        self._bench, self._first, self._pins = bench, first, first.lock.pins
        self._seen = {first.failure.identity} if first.failure else set()
        self._suspects = list(first.suspects)
        self.furthest = first
        """The attempt that got furthest through the command."""
        self.is_complete = True
        """False if the runs were used up before the cure was as small as it can be."""

    def find(self) -> Cure | None:
        move = self.any_passing()
        return None if move is None else self._shrunk(move)

    def any_passing(self) -> Move | None:
        return self._cure(Move(), self._first)

    def _cure(self, base: Move, failed: Attempt) -> Move | None:
        for move in self._moves(base, failed):
            attempt = self._bench.attempt(move)
            if attempt and attempt.failure and self._is_too_old(base, move, failed, attempt):
                move, attempt = self._between(move, base, failed) or (move, attempt)
            if attempt is None:
                continue
            if move.wishes:
                move = Move(self._differences(attempt.lock), move.additions)
            if attempt.failure is None:
                return move
            self._suspects += attempt.suspects
            if self._is_another_break(failed, attempt) and (found := self._cure(move, attempt)):
                return found
        return None

    def _is_another_break(self, failed: Attempt, attempt: Attempt) -> bool:
        assert attempt.failure
        assert failed.failure
        movement = attempt.failure.movement_from(failed.failure)
        if movement == "same" or attempt.failure.identity in self._seen:
            return False
        # A move that only added a package or broke something earlier is followed up if that is just as easy to cure.
        if movement == "earlier" and not self._bench.addition(attempt):
            return False
        self._seen.add(attempt.failure.identity)
        if movement == "later":
            self.furthest = attempt
        return True

    def _moves(self, base: Move, failed: Attempt) -> Iterator[Move]:
        """Yields moves, the likeliest first: add a package, move one suspect, or take everything back in time."""
        if (addition := self._bench.addition(failed)) and addition not in base.additions:
            yield base._replace(additions=(*base.additions, addition))
        pins = failed.lock.pins
        suspects = [name for name in failed.suspects if name in self._pins and name in pins]
        guesses = [[base.to(name, each) for each in self._guesses(name, failed)] for name in suspects]
        guesses = list(filter(None, guesses))[:_MOST_SUSPECTS]
        # The first suspect is most often the culprit, so it gets a head start.
        opening = [guesses[0].pop(0) for _ in guesses[0][:2]] if guesses else []
        rounds = zip_longest(*guesses, self._earlier_times(base, failed))
        yield from chain(opening, (move for moves in rounds for move in moves if move is not None))

    def _guesses(self, name: str, failed: Attempt) -> list[str]:
        """Returns versions to try: of each caller's time, the previous major's last, the newest, then older ones."""
        now = Version(failed.lock.pins[name]).public
        releases = self._bench.releases(name)
        older = [each for each in releases if Version(each.version) < Version(now)]
        own_day = self._day(name, failed.lock)
        days = [day for caller in failed.callers if "" < (day := self._day(caller, failed.lock)) < own_day]
        guesses = [_current_on(day, older) for day in days[:2]]
        if not self._bench.may_move_unsuspected(name):
            # Each release of torch is gigabytes to fetch, so the series before this one is tried before any leap.
            series = Version(now).release[:2]
            guesses[:0] = [each.version for each in older if Version(each.version).release[:2] != series][:1]
        elif not guesses and len(Version(now).release) > 1:
            guesses = [each.version for each in older if Version(each.version).major != Version(now).major][:1]
        guesses += [each.version for each in releases[:1] if Version(each.version) > Version(now)]
        passed = max((i for i, each in enumerate(older, 1) if each.version in guesses), default=0)
        guesses += [older[min(stride, len(older)) - 1].version for stride in _STRIDES if older and stride > passed]
        return list(dict.fromkeys(filter(None, guesses)))

    def _earlier_times(self, base: Move, failed: Attempt) -> Iterator[Move]:
        """Yields moves that take all packages back at once, which finds a culprit that no frame shows."""
        pins = failed.lock.pins
        older = {
            name: [each for each in self._bench.releases(name) if Version(each.version) <= Version(version)]
            for name, version in pins.items()
            if name in self._pins and name not in base.versions and self._bench.may_move_unsuspected(name)
        }
        older = {name: releases for name, releases in older.items() if len(releases) > 1}
        newest = max((releases[0].day for releases in older.values()), default="")
        days = [day for caller in failed.callers[:2] if "" < (day := self._day(caller, failed.lock)) < newest]
        if newest:
            days += [(date.fromisoformat(newest) - timedelta(back)).isoformat() for back in _DAYS_BACK]
            wishes = [{name: _current_on(day, releases) for name, releases in older.items()} for day in days]
        else:
            wishes = [{name: r[min(stride, len(r) - 1)].version for name, r in older.items()} for stride in _STRIDES]
        yield from (base._replace(wishes=each) for each in wishes if each)

    def _is_too_old(self, base: Move, move: Move, failed: Attempt, attempt: Attempt) -> bool:
        """Tells whether one package went so far back that it breaks in a way of its own."""
        assert attempt.failure
        assert failed.failure
        moved, movement = _moved(base, move), attempt.failure.movement_from(failed.failure)
        is_own_fault = movement == "earlier" or (movement == "other" and moved in attempt.suspects[:1])
        return bool(moved) and is_own_fault and not self._bench.addition(attempt)

    def _between(self, move: Move, base: Move, failed: Attempt) -> tuple[Move, Attempt] | None:
        """Bisects between a release that is too old and one that has the break, for one that is neither."""
        name = _moved(base, move)
        assert name
        assert failed.failure
        versions = self._span(name, move.versions[name], failed.lock.pins[name])
        while len(versions) > 2:
            middle = _middle(versions)
            nearer = move.to(name, versions[middle])
            attempt = self._bench.attempt(nearer)
            if attempt is None:
                del versions[middle]
            elif attempt.failure and attempt.failure.movement_from(failed.failure) == "same":
                del versions[middle + 1 :]
            elif attempt.failure and self._is_too_old(base, nearer, failed, attempt):
                del versions[:middle]
            else:
                return nearer, attempt
        return None

    def _shrunk(self, move: Move) -> Cure:
        """Shrinks a passing move. If the runs are used up, it keeps the smallest that has passed so far."""
        self._best = move
        blames: dict[str, Blame] = {}
        self.is_complete = False
        with suppress(OutOfRunsError):
            self._drop_bystanders()
            self._follow_drag()
            for name in list(self._best.versions):
                if blame := self._move_back(name):
                    blames[name] = blame
            self.is_complete = True
        unproved = (name for name in self._best.versions if name not in blames)
        blames |= {name: Blame(name, self._pins[name], Move(), self._first) for name in unproved}
        return Cure(self._best, tuple(blames.values()))

    def _drop_bystanders(self) -> None:
        """Drops the packages that need not move, by repeatedly keeping the last of the shortest prefix that passes."""
        whole = self._best
        moved = [*(rule.provider for rule in whole.additions), *whole.versions]
        rest = [
            name for name in dict.fromkeys([*moved[: len(whole.additions)], *self._suspects, *moved]) if name in moved
        ]
        needed: list[str] = []
        while rest and not (needed and self._passes(whole.only(needed))):
            failing, passing, stride = 0, len(rest), 1
            while passing - failing > 1:
                length = min(failing + stride, (failing + passing) // 2)
                if self._passes(whole.only([*needed, *rest[:length]])):
                    passing = length
                else:
                    failing, stride = length, stride * 4
            needed.append(rest[passing - 1])
            del rest[passing - 1 :]

    def _follow_drag(self) -> None:
        """Replaces a package that helps only because its older release drags the real culprit along."""
        settled = set(self._suspects)
        while name := next((each for each in self._best.versions if each not in settled), None):
            settled.add(name)
            passing = self._bench.attempt(self._best)
            assert passing
            others = {other: version for other, version in self._differences(passing.lock).items() if other != name}
            without = Move(others, self._best.additions)
            attempt = self._bench.attempt(without) if others.keys() - self._best.versions.keys() else None
            if attempt and name not in self._differences(attempt.lock) and self._passes(without):
                self._drop_bystanders()

    def _move_back(self, name: str) -> Blame | None:
        """Bisects for the release nearest to the first lock's that still passes."""
        versions = self._span(name, self._best.versions[name], self._pins[name])
        nearest = self._best.only([other for other in _names(self._best) if other != name])
        while len(versions) > 2:
            middle = _middle(versions)
            move = self._best.to(name, versions[middle])
            if self._passes(move):
                del versions[:middle]
            elif self._bench.attempt(move):
                del versions[middle + 1 :]
                nearest = move
            else:
                del versions[middle]
        if self._passes(nearest):
            return None  # Only a release of another package, which has since moved back, needed this one to move.
        attempt = self._bench.attempt(nearest)
        return attempt and Blame(name, versions[-1], nearest, attempt)

    def _passes(self, move: Move) -> bool:
        attempt = self._bench.attempt(move)
        if attempt is None or attempt.failure:
            return False
        self._best = move
        return True

    def _span(self, name: str, start: str, end: str) -> list[str]:
        """Returns the releases from one version to another, both included."""
        low, high = sorted(Version(Version(each).public) for each in (start, end))
        inner = [each.version for each in self._bench.releases(name) if low < Version(each.version) < high]
        return [start, *(inner if Version(start) > Version(end) else reversed(inner)), end]

    def _differences(self, lock: Lock) -> dict[str, str]:
        shared = ((name, Version(version).public) for name, version in lock.pins.items() if name in self._pins)
        return {name: version for name, version in shared if version != Version(self._pins[name]).public}

    def _day(self, name: str, lock: Lock) -> str:
        version = release_of(lock.pins.get(name, ""))
        return next((each.day for each in self._bench.releases(name) if each.version == version), "") if version else ""


def _names(move: Move) -> list[str]:
    return [*move.versions, *(rule.provider for rule in move.additions)]


def _moved(base: Move, move: Move) -> str | None:
    return next((name for name, version in move.versions.items() if base.versions.get(name) != version), None)


def _current_on(day: str, releases: Sequence[DatedRelease]) -> str:
    """Returns the newest release that was out by that day, or else the oldest."""
    return next((each.version for each in releases if each.day <= day), releases[-1].version if releases else "")


def _middle(versions: Sequence[str]) -> int:
    """Returns an inner index to bisect at, preferring the edge of a major or minor release, where breaks come."""
    parts = [Version(version).release for version in versions]
    for depth in (1, 2):
        edges = [i for i in range(len(parts) - 1) if parts[i][:depth] != parts[i + 1][:depth]]
        if edges:
            return max(1, edges[len(edges) // 2])
    return len(versions) // 2
