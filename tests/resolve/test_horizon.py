"""Beside an old pin, releases that the knowledge has seen are preferred."""

from datetime import date, timedelta

import pytest
from kit.engines import ENGINES
from kit.memory import MemoryIndex, pins, solve

from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import bundled_tables


def day(days_after_the_knowledge):
    return str(date.fromisoformat(bundled_tables().date) + timedelta(days=days_after_the_knowledge))


DAYS = {"old 1": -300, "old 2": -100, "app 1": -10, "app 2": 20, "app 3": 50, "lib 1": -5, "lib 2": 10, "lib 3": 60}
DAYS |= {"certifi 1": -50, "certifi 2": 50}
PACKAGES = {
    "old": {"1": [], "2": []},
    "app": {version: ["lib", "certifi"] for version in "123"},
    "lib": {version: [] for version in "123"},
    "certifi": {"1": [], "2": []},
}
INDEX = MemoryIndex(PACKAGES, dates={release: day(days) for release, days in DAYS.items()})
RULES = [
    {"id": "patched", "kind": "period", "role": "patched", "packages": ["certifi"], "reason": "so"},
    {"id": "rule", "kind": "bound", "when": {"old": "<1"}, "package": "lib", "needs": "<1", "reason": "so"},
]


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def solved(request):
    def solved(lines, age=200, **options):
        solution = solve(INDEX, lines, Knowledge(RULES), engine=request.param, today=day(age), **options)
        return " ".join(pins(solution)[name] for name in ("app", "lib", "certifi")), solution.findings

    return solved


def test_an_old_pin_keeps_all_but_the_patched_to_what_was_seen(solved):
    versions, (note,) = solved(["old==1", "app"])
    assert versions == "1 1 2"
    assert note.cause.endswith(f"prefers those up to {day(0)}")


def test_without_an_old_pin_the_lock_is_new_and_names_what_the_rules_have_not_seen(solved):
    versions, (note,) = solved(["old", "app"])
    assert versions == "3 3 2"
    assert note.cause.endswith("have not seen the locked lib")


def test_knowledge_of_the_last_three_months_is_not_remarked_on(solved):
    assert solved(["old==1", "app"], age=70) == ("1 1 2", [])


def test_a_later_release_that_is_required_moves_the_horizon_to_its_day(solved):
    assert solved(["old==1", "app==2"], age=70)[0] == "2 2 2"


def test_kept_pins_and_upgrades_outrank_it(solved):
    newest = {"old": "1", "app": "3", "lib": "3", "certifi": "2"}
    assert solved(["old==1", "app"], preferred=newest, earlier=newest) == ("3 3 2", [])
    assert solved(["old==1", "app"], earlier=newest)[0] == "3 3 2"
    assert solved(["old==1", "app"], upgraded=frozenset({"lib"}))[0] == "1 3 2"
