"""Warnings that are obeyed where that costs little, and rules that an older release must not escape."""

import pytest
from kit.memory import MemoryIndex, pins, solve

from accelres.knowledge.database import Knowledge, inline_entries

PACKAGES = {"app": {"1": ["lib"], "2": ["lib"]}, "lib": {"1": [], "2": [], "3": []}, "driver": {"1": []}}
RULE = {"id": "app-lib", "when": {"app": ""}, "package": "lib", "needs": "<3", "reason": "a path breaks"}
WARNING = RULE | {"severity": "warning"}


def knowing(rule, **feature):
    feature |= {"id": "training", "reason": "it means training"}
    return Knowledge(inline_entries({"bound": [rule], "feature": [feature]}))


def test_a_warning_is_obeyed():
    assert pins(solve(PACKAGES, ["app"], knowing(WARNING))) == {"app": "2", "lib": "2"}


def test_the_users_own_range_outranks_it():
    assert pins(solve(PACKAGES, ["app", "lib>=3"], knowing(WARNING))) == {"app": "2", "lib": "3"}


@pytest.mark.parametrize(("lines", "version"), [(["app", "lib"], "3"), (["app"], "2")])
def test_it_sends_no_listed_package_back_by_over_a_year(lines, version):
    index = MemoryIndex(PACKAGES, dates={"lib 1": "2020-01-01", "lib 2": "2024-01-01", "lib 3": "2025-02-01"})
    assert pins(solve(index, lines, knowing(WARNING)))["lib"] == version


def test_it_causes_no_source_build():
    index = MemoryIndex(PACKAGES, flags={"lib 1": 0, "lib 2": 0})
    assert pins(solve(index, ["app"], knowing(WARNING)))["lib"] == "3"


@pytest.mark.parametrize(
    ("lines", "feature", "version"),
    [
        (["app", "driver"], {}, "3"),
        (["app"], {"implied-by": "driver"}, "3"),
        (["app", "driver"], {"implied-by": "driver"}, "2"),
    ],
)
def test_a_rule_for_a_feature_is_obeyed_unasked_only_beside_the_package_that_implies_it(lines, feature, version):
    assert pins(solve(PACKAGES, lines, knowing(RULE | {"feature": "training"}, **feature)))["lib"] == version


@pytest.mark.parametrize("lines", [["lib", "app"], ["app", "lib"]])
def test_a_cap_is_not_escaped_through_an_older_release(lines):
    assert pins(solve(PACKAGES, lines, knowing(RULE | {"when": {"app": ">=2"}}))) == {"app": "2", "lib": "2"}


def test_an_escape_that_the_user_forces_is_reported():
    solution = solve(PACKAGES, ["lib==3", "app"], knowing(RULE | {"when": {"app": ">=2"}}))
    assert pins(solution) == {"app": "1", "lib": "3"}
    assert [(finding.rule, finding.severity) for finding in solution.findings] == [("app-lib", "warning")]
