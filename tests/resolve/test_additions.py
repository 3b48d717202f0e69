"""Packages that a rule adds, because no metadata requires them."""

import pytest
from kit.memory import demands, pins, solve

from accelres.knowledge.database import Knowledge, inline_entries
from accelres.model.cause import Bound
from accelres.resolve.resolver import NoSolutionError

PACKAGES = {
    "app": {"1": [], "2": [], "3": [], "4": []},
    "tools": {"1": ["base"], "2": ["base"]},
    "base": {"1": [], "2": []},
    "other": {"1": []},
}
RULE = {"id": "app-tools", "when": {"app": ">=2,<4"}, "package": "tools", "needs": "<2", "reason": "it imports tools"}


def knowing(*additions, **options):
    feature = {"id": "export", "reason": "it means exporting"}
    return Knowledge(inline_entries({"addition": list(additions), "feature": [feature]}), **options)


def test_the_package_is_added_within_its_cap_with_what_it_requires():
    solution = solve(PACKAGES, ["app==3"], knowing(RULE))
    assert pins(solution) == {"app": "3", "tools": "1", "base": "2"}
    assert [(edge.parent, edge.rule) for edge in solution.edges["tools"]] == [("app", "app-tools")]
    assert not solution.departs_from_metadata


@pytest.mark.parametrize("line", ["app", "app==1"])
def test_a_release_outside_the_range_adds_nothing(line):
    assert set(pins(solve(PACKAGES, [line], knowing(RULE)))) == {"app"}


def test_a_release_that_was_only_tried_adds_nothing():
    packages = PACKAGES | {"app": {"1": [], "3": ["other>1"]}}
    assert pins(solve(packages, ["app"], knowing(RULE))) == {"app": "1"}


@pytest.mark.parametrize(
    ("lines", "added"), [(["app==3", "other"], True), (["other", "app==3"], True), (["app==3"], False)]
)
def test_every_package_of_the_condition_must_be_present(lines, added):
    rule = RULE | {"when": {"app": "", "other": ""}}
    assert ("tools" in pins(solve(PACKAGES, lines, knowing(rule)))) == added


@pytest.mark.parametrize(("features", "added"), [({"export": None}, True), ({}, False)])
def test_a_rule_for_a_feature_waits_for_it(features, added):
    solution = solve(PACKAGES, ["app==3"], knowing(RULE | {"feature": "export"}), features=features)
    assert ("tools" in pins(solution)) == added


def test_an_added_package_can_call_for_another():
    further = {"id": "base-other", "when": {"base": ""}, "package": "other", "reason": "it imports other"}
    assert "other" in pins(solve(PACKAGES, ["app==3"], knowing(further, RULE)))


@pytest.mark.parametrize(
    ("tools", "options"),
    [
        ({}, {}),
        ({"2": []}, {}),
        ({"1": ["absent"]}, {}),
        (PACKAGES["tools"], {"constraints": demands(["tools>=2"])}),
        (PACKAGES["tools"], {"exclusions": frozenset({"tools"})}),
    ],
    ids=["no source", "no release in range", "cannot be installed", "constrained away", "excluded"],
)
def test_what_cannot_be_added_is_neither_a_conflict_nor_a_reason_to_go_back(tools, options):
    solution = solve(PACKAGES | {"tools": tools}, ["app<4"], knowing(RULE), **options)
    assert pins(solution) == {"app": "3"}
    assert not solution.departs_from_metadata


def test_the_cap_holds_for_a_package_that_the_user_names():
    with pytest.raises(NoSolutionError, match="app-tools"):
        solve(PACKAGES, ["app==3", "tools==2"], knowing(RULE))


@pytest.mark.parametrize("options", [{"ignore": ["app-tools"]}, {"enabled": False}])
def test_it_is_lifted_like_any_rule(options):
    assert pins(solve(PACKAGES, ["app==3"], knowing(RULE, **options))) == {"app": "3"}


def test_a_project_can_have_an_addition_of_its_own():
    own = Bound("own", {}, "other", "", "the tests import it", adds=True)
    assert set(pins(solve(PACKAGES, ["app"], bounds=(own,)))) == {"app", "other"}
