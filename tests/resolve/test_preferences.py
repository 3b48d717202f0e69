"""A further preference is one entry in the list, and its place there is its rank."""

import pytest
from kit.engines import ENGINES
from kit.memory import MemoryIndex, pins, solve

from accelres.knowledge.database import Knowledge
from accelres.model.cause import Bound
from accelres.model.finding import Finding
from accelres.resolve import order, preferences
from accelres.resolve.period import within
from accelres.resolve.preferences import Preference

PACKAGES = {"app": {v: ["lib"] for v in "1234"}, "lib": {v: [] for v in "1234"}}
INDEX = MemoryIndex(PACKAGES, dates={f"{name} {v}": f"202{v}-01-10" for name in PACKAGES for v in "1234"})
EARLY = Preference(narrow=lambda order, domain, usable: usable & within(domain, "2024-01-03"))


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def solved(request):
    def solved(lines, **options):
        return solve(INDEX, lines, Knowledge(()), engine=request.param, today="2024-01-10", **options)

    return solved


@pytest.fixture
def insert(monkeypatch):
    def insert(new, *, above):
        entries = list(preferences.PREFERENCES)
        entries.insert([each.narrow for each in entries].index(above), new)
        monkeypatch.setattr(preferences, "PREFERENCES", tuple(entries))

    return insert


def test_an_entry_that_narrows_yields_to_requirements_pins_and_the_period(solved, insert):
    assert pins(solved(["app"])) == {"app": "4", "lib": "4"}
    insert(EARLY, above=order.newest)
    assert pins(solved(["app"])) == {"app": "3", "lib": "3"}
    assert pins(solved(["app>=4"])) == {"app": "4", "lib": "3"}
    assert pins(solved(["app"], preferred={"lib": "4"})) == {"app": "3", "lib": "4"}
    assert pins(solved(["app==1"])) == {"app": "1", "lib": "1"}


def test_an_entry_that_revises_outranks_the_period_and_causes_no_conflict(solved, insert):
    floor = Bound("floor", {}, "lib", ">=2", "patched")

    def report(draft):
        return [] if floor in draft.universe.enforced else [Finding("floor", "warning", "lib is not patched")]

    entry = Preference(revise=lambda draft: draft.try_bound(floor, (), lambda new: True), report=report)
    insert(entry, above=order.of_the_period)
    raised, pinned = solved(["app==1"]), solved(["app==1", "lib==1"])
    assert (pins(raised), raised.findings) == ({"app": "1", "lib": "2"}, [])
    assert (pins(pinned), [each.cause for each in pinned.findings]) == (
        {"app": "1", "lib": "1"},
        ["lib is not patched"],
    )


def test_an_outcome_that_is_not_acceptable_leaves_no_trace(solved, insert):
    def revise(draft):
        assert not draft.try_bound(Bound("cap", {}, "lib", "<2", "so"), (), lambda new: False)
        assert draft.try_bound(Bound("other", {}, "app", "<4", "so"), (), lambda new: True)

    insert(Preference(revise=revise), above=order.newest)
    assert pins(solved(["app"])) == {"app": "3", "lib": "4"}
