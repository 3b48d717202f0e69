"""The search on a bench that only computes: which locks pass is a function of their pins."""

import pytest

from accelres.model.lock import Lock, LockedPackage
from accelres.model.target import Platform, Target
from accelres.trial.failure import RunFailure
from accelres.trial.search import Attempt, DatedRelease, Move, OutOfRunsError, VersionSearch

FLAT = [str(number) for number in range(1, 41)]
SERIES = [f"{major}.{minor}.{patch}" for major in (1, 2) for minor in range(5) for patch in range(4)]
CONFIRMATIONS = 2


def failure(message, line=1, package=None):
    frame = f'  File "/env/site-packages/{package}/__init__.py", line 3, in f\n' if package else ""
    opening = f'Traceback (most recent call last):\n  File "probe.py", line {line}, in <module>\n'
    return RunFailure.read(1, f"{opening}{frame}ValueError: {message}\n")


class Bench:
    def __init__(self, versions, outcome, pins=None, days=None, budget=40):
        self.versions, self.outcome, self.days, self.budget = versions, outcome, days or {}, budget
        self.pins = {name: each[-1] for name, each in versions.items()} | (pins or {})
        self.tried = set()

    def attempt(self, move):
        pins = {**self.pins, **move.wishes, **move.versions}
        if len(self.tried | {str(pins)}) > self.budget:
            raise OutOfRunsError
        self.tried.add(str(pins))
        lock = Lock(Target("3.12", Platform("linux", "x86_64")), None, tuple(map(LockedPackage, pins, pins.values())))
        failed = self.outcome({name: self.versions[name].index(version) for name, version in pins.items()})
        frames = tuple(frame.module for frame in failed.frames if frame.module) if failed else ()
        return Attempt(lock, failed, frames, frames)

    def releases(self, name):
        return [DatedRelease(each, self.days.get((name, each), "")) for each in reversed(self.versions[name])]

    def addition(self, attempt):
        return None

    def may_move_unsuspected(self, name):
        return True

    def cure(self):
        self.search = VersionSearch(self, self.attempt(Move()))
        found = self.search.find()
        return found and dict(found.move.versions)


@pytest.mark.parametrize("versions", [FLAT, SERIES], ids=["flat", "series"])
@pytest.mark.parametrize("last_good", range(39))
def test_one_break_among_forty_releases_takes_at_most_fourteen_runs(versions, last_good):
    bench = Bench(
        {"base": versions, "calm": FLAT}, lambda at: failure("gone", 1, "base") if at["base"] > last_good else None
    )
    assert bench.cure() == {"base": versions[last_good]}
    assert len(bench.tried) + CONFIRMATIONS <= 14


@pytest.mark.parametrize("culprit", ["p0", "p7", "p19"])
def test_a_culprit_in_no_frame_is_the_only_package_that_moves(culprit):
    bench = Bench({f"p{i}": FLAT for i in range(20)}, lambda at: failure("wrong") if at[culprit] > 11 else None)
    assert bench.cure() == {culprit: "12"}


def test_a_package_that_only_drags_the_culprit_along_is_not_blamed():
    class Dragging(Bench):
        def attempt(self, move):
            wanted = {**self.pins, **move.wishes, **move.versions}
            return super().attempt(move.to("culprit", min(wanted["aside"], wanted["culprit"], key=int)))

    bench = Dragging({"aside": FLAT, "culprit": FLAT}, lambda at: failure("wrong") if at["culprit"] > 11 else None)
    assert bench.cure() == {"culprit": "12"}


def test_a_package_that_moved_only_for_the_sake_of_a_guess_that_was_too_old_is_put_back():
    def outcome(at):
        if at["base"] > 37:
            return failure("gone", 1, "base")
        return failure("too new", 1, "lower") if at["base"] < 37 and at["lower"] > 30 else None

    assert Bench({"base": FLAT, "lower": FLAT}, outcome).cure() == {"base": "38"}


def test_a_break_at_a_major_release_takes_three_runs():
    bench = Bench({"base": SERIES}, lambda at: failure("gone", 1, "base") if at["base"] >= 20 else None)
    assert bench.cure() == {"base": "1.4.3"}
    assert len(bench.tried) == 3


def test_a_break_behind_another_is_found_too():
    def outcome(at):
        return failure("a", 1, "left") if at["left"] > 8 else failure("b", 2, "right") if at["right"] > 30 else None

    assert Bench({"left": FLAT, "right": FLAT, "calm": FLAT}, outcome).cure() == {"left": "9", "right": "31"}


def test_a_narrow_window_is_found_between_a_break_and_releases_that_are_too_old():
    def outcome(at):
        return failure("new", 2, "base") if at["base"] > 21 else failure("old", 1, "base") if at["base"] < 20 else None

    assert Bench({"base": FLAT}, outcome).cure() == {"base": "22"}


def test_a_package_that_is_too_old_is_raised_no_further_than_it_must():
    bench = Bench({"base": FLAT}, lambda at: failure("early", 1, "base") if at["base"] < 24 else None, {"base": "10"})
    assert bench.cure() == {"base": "25"}


def test_a_failure_under_every_version_has_no_cure():
    assert Bench({"base": FLAT, "calm": FLAT}, lambda at: failure("always", 1, "base")).cure() is None


def test_when_the_runs_are_used_up_the_last_lock_that_passed_is_kept():
    bench = Bench({"base": FLAT}, lambda at: failure("gone", 1, "base") if at["base"] > 20 else None, budget=5)
    assert int(bench.cure()["base"]) <= 21
    assert not bench.search.is_complete
