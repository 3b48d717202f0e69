"""Solving under a change."""

import pytest
from kit.memory import demands, pins, resolver

from accelres.model.cause import Bound
from accelres.resolve.change import ProblemChange
from accelres.resolve.resolver import Resolver

PACKAGES = {"app": {v: ["lib"] for v in "123"}, "lib": {v: [] for v in "123"}, "tool": {"1": []}}
(CAP,) = demands(["app<3"])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (ProblemChange(), {"app": "2", "lib": "2"}),
        (ProblemChange(loosening=[CAP]), {"app": "3", "lib": "2"}),
        (ProblemChange(loosening=[CAP], near=CAP), {"app": "2", "lib": "2"}),
        (ProblemChange(only=demands(["tool"])), {"tool": "1"}),
        (ProblemChange(requiring=demands(["tool"])), {"app": "2", "lib": "2", "tool": "1"}),
        (ProblemChange(constraining=demands(["lib<2", "tool"])), {"app": "2", "lib": "1"}),
        (ProblemChange(upgrading="lib"), {"app": "2", "lib": "3"}),
        (ProblemChange(preferring={"lib": "1", "app": "3"}), {"app": "2", "lib": "1"}),
        (ProblemChange(excluding=["lib"]), {"app": "2"}),
        (ProblemChange(bounds=(Bound("new", {}, "lib", ">=3", "so"),)), {"app": "2", "lib": "3"}),
        (ProblemChange(bounds=(Bound("new", {}, "lib", ">=3", "so"),), lifting=["new"]), {"app": "2", "lib": "2"}),
    ],
)
def test_a_change_alters_its_own_solve_and_no_other(change, expected):
    plain = resolver(PACKAGES, ["app<3"], preferred={"lib": "2"})
    assert pins(Resolver.solve_under(change, plain.universe).solution) == expected
    assert pins(plain.solve()) == {"app": "2", "lib": "2"}
