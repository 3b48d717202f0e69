import random

import pytest
from kit.memory import has_solution, is_valid, pins, random_case, solve
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelres.resolve.masks import VersionMasks, positions
from accelres.resolve.resolver import NoSolutionError


def outcome(packages, lines, rules, **options):
    try:
        return pins(solve(packages, lines, bounds=rules, **options))
    except NoSolutionError:
        return None


@pytest.mark.parametrize("first_seed", range(0, 500, 250))
def test_locks_are_valid_and_no_solution_agrees_with_brute_force(first_seed):
    solvable = 0
    for seed in range(first_seed, first_seed + 250):
        case = random_case(seed)
        chosen = outcome(*case)
        assert is_valid(chosen, *case) if chosen is not None else not has_solution(*case), seed
        solvable += chosen is not None
    assert 50 < solvable < 230


def test_an_unrelated_package_changes_nothing_and_a_relock_keeps_every_pin():
    for seed in range(300):
        packages, lines, rules = random_case(seed)
        chosen = outcome(packages, lines, rules)
        if chosen is not None:
            assert outcome(packages | {"other": {"1": []}}, [*lines, "other"], rules) == chosen | {"other": "1"}, seed
            assert outcome(packages, lines[::-1], rules, preferred=chosen) == chosen, seed


def test_masks_agree_with_packaging():
    draw = random.Random(1)
    releases = ["0.9", "1", "1.0.1", "1.1", "1.1.0.1", "1.10", "2.0", "1!0.5"]
    endings = ["", "", "a1", "rc2", ".dev3", "a1.dev1", ".post1", ".post1.dev2"]
    public = [release + ending for release in releases for ending in endings]
    everything = {Version(version + label) for version in public for label in ("", "+cpu")}
    versions = [str(version) for version in sorted(everything, reverse=True)]
    clauses = [operator + version for operator in ("==", "!=", "<", "<=", ">", ">=") for version in public]
    clauses += [f"{operator}{release}.*" for operator in ("==", "!=") for release in releases]
    clauses += [f"~={version}" for version in public if len(Version(version).release) > 1]
    clauses += ["==1.1+cpu", "!=1.1+cpu", "===1.1"]
    masks = VersionMasks(versions)
    for specifier in [*clauses, *(",".join(draw.sample(clauses, 2)) for _ in range(100))]:
        expected = list(SpecifierSet(specifier).filter(versions, prereleases=True))
        assert [versions[i] for i in positions(masks.matching(specifier))] == expected, specifier
