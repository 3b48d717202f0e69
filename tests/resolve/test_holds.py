"""A hold gives the reason that decides it, and a warning only where a package went far back to fit."""

import pytest
from kit.memory import MemoryIndex, pins, random_case, resolver

from accelres.lock.held import Held
from accelres.model.cause import Bound
from accelres.resolve.explain import explain_steps
from accelres.resolve.holds import Holds
from accelres.resolve.resolver import NoSolutionError


def reasons(name, index, lines, **options):
    engine = resolver(index, lines, **options)
    solution = engine.solve()
    return explain_steps(Holds(engine.graph, solution.positions).of(name), engine.graph.domains)


def warnings(index, lines):
    engine = resolver(index, lines)
    solution = engine.solve()
    return pins(solution), [finding.cause for finding in Held(engine, solution).warnings()]


def test_the_path_leads_from_the_next_release_to_the_users_line():
    packages = {"app": {"1": [], "2": ["mid>=2"], "3": ["mid>=2"]}, "mid": {"1": [], "2": ["lib>=2"]}}
    assert reasons("app", packages | {"lib": {"1": [], "2": []}}, ["app", "lib==1"]) == [
        "app 2 to 3 need mid>=2",
        "mid 2 needs lib>=2",
        "requirements.in:2 asks for lib==1",
    ]


def test_older_releases_of_what_holds_it_are_no_part_of_the_reason():
    packages = {"app": {"1": []}, "core": {str(n): [] for n in range(1, 6)}}
    packages["vision"] = {str(n): [f"core=={n}"] for n in range(1, 6)}
    rule = Bound("app-vision", {"app": ""}, "vision", "<4", "because")
    assert reasons("core", packages, ["app", "vision", "core"], bounds=(rule,)) == [
        "vision 3 needs core==3",
        "app needs vision<4 [app-vision]",
    ]


def test_a_release_that_the_users_range_excludes_needs_no_other_reason():
    packages = {"app": {"1": [], "2": ["lib==9"], "3": []}, "lib": {"1": []}}
    assert reasons("app", packages, ["app<2"]) == ["requirements.in:1 asks for app<2"]
    assert reasons("app", packages, ["app<3"])[0].startswith("app 2 needs lib==9")


def test_a_kept_pin_that_nothing_forbids_has_no_hold():
    assert reasons("app", {"app": {"1": [], "2": []}}, ["app"], preferred={"app": "1"}) == []


def test_every_package_below_its_newest_release_has_a_reason():
    held = 0
    for seed in range(400):
        packages, lines, rules = random_case(seed)
        engine = resolver(packages, lines, bounds=rules)
        try:
            solution = engine.solve()
        except NoSolutionError:
            continue
        holds = Holds(engine.graph, solution.positions)
        for name in filter(holds.newer, solution.choices):
            held += 1
            assert explain_steps(holds.of(name), engine.graph.domains), (seed, name)
    assert held > 100


def test_what_forces_a_package_years_back_is_named():
    packages = {"server": {"2": ["lib==2"]}, "tuner": {"1": [], "9": ["lib==1"]}, "lib": {"1": [], "2": []}}
    index = MemoryIndex(packages, dates={"tuner 1": "2024-08-01", "tuner 9": "2026-12-01"})
    assert warnings(index, ["server", "tuner"])[1] == [
        "tuner 1 is over a year behind 9:\ntuner 9 needs lib==1\nserver 2 needs lib==2"
    ]


@pytest.mark.parametrize("lines", [["app", "lib"], ["lib", "app"]])
def test_a_capped_package_is_neither_warned_of_nor_freed_by_lowering_another(lines):
    packages = {"app": {"1": [], "2": ["helper"]}, "helper": {"1": ["lib<2"]}, "lib": {"1": [], "2": []}}
    dates = {"app 1": "2026-11-01", "app 2": "2026-12-01", "lib 1": "2024-01-01", "lib 2": "2026-12-01"}
    assert warnings(MemoryIndex(packages, dates=dates), lines) == ({"app": "2", "helper": "1", "lib": "1"}, [])
