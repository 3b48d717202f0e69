"""Security floors outrank a period, and dated packages give way to them."""

import pytest
from kit.memory import MemoryIndex, pins, solve

from accelres.knowledge.database import Knowledge, inline_entries
from accelres.model.cause import Bound

SDIST_ONLY = 0
CAPPING = {"app": ["middle"], "middle 2": ["parser<3"], "middle": ["parser"]}


def locked(lines, needs=None, floors=(["<3"],), roles=(), flags=None, indirect=False, **options):
    """Releases 1 to 5 of each package came out in January of 2022 to 2026."""
    needs, names = needs or {"app": ["parser"]}, ("app", "middle", "parser")
    packages = {name: {str(n): needs.get(f"{name} {n}", needs.get(name, [])) for n in range(1, 6)} for name in names}
    days = {f"{name} {n}": f"{2021 + n}-01-10" for name in names for n in range(1, 6)}
    rules = {
        "floor": [
            {"id": f"f{at}", "package": "parser", "affects": affects, "indirect": indirect, "reason": "so"}
            for at, affects in enumerate(floors)
        ],
        "period": [
            {"id": role, "role": role, "packages": [name], "reason": "so"} for name, role in dict(roles).items()
        ],
    }
    knowledge = Knowledge(inline_entries(rules))
    return pins(solve(MemoryIndex(packages, flags, days), lines, knowledge, today="2026-06-01", **options))


@pytest.mark.parametrize(
    ("floors", "version"),
    [
        ([["<3"]], "3"),
        ([["<3"], ["<4"]], "4"),
        ([["<3"], [">=3,<5"]], "5"),
        ([[">=2,<4"]], "4"),
        ([[">=3,<5"]], "2"),
        ([[">=2"]], "2"),
        ([[">=2"], ["<3"]], "3"),
    ],
)
def test_a_dated_package_goes_forward_to_the_first_clear_release_and_never_back(floors, version):
    assert locked(["app==2"], floors=floors)["parser"] == version


def test_an_undated_package_stays_the_newest():
    assert locked(["app"])["parser"] == "5"


def test_under_a_cap_it_meets_the_floors_that_it_can():
    assert locked(["app==2"], {"app": ["parser<4"]}, [["<3"], ["<5"]])["parser"] == "3"


def test_a_floor_causes_no_source_build():
    assert locked(["app==2"], flags={"parser 3": SDIST_ONLY})["parser"] == "4"


def test_a_lock_and_a_rule_outrank_a_floor():
    assert locked(["app==2"], preferred={"parser": "2"})["parser"] == "2"
    assert locked(["app==2"], bounds=(Bound("old-api", {}, "parser", "<3", "so"),))["parser"] == "2"


def test_an_indirect_floor_leaves_a_package_that_the_project_requires():
    assert [locked(lines, indirect=True)["parser"] for lines in (["app==2"], ["app==2", "parser"])] == ["3", "2"]


def test_a_dated_package_gives_way_no_further_than_it_must():
    assert locked(["app==2"], CAPPING) == {"app": "2", "middle": "3", "parser": "3"}


@pytest.mark.parametrize(("role", "versions"), [("patched", ("3", "5")), ("tooling", ("2", "2"))])
def test_it_gives_way_to_a_patched_package_and_not_to_a_tool(role, versions):
    chosen = locked(["app==2"], CAPPING, floors=(), roles={"parser": role})
    assert (chosen["middle"], chosen["parser"]) == versions


def test_a_foundation_and_a_locked_package_do_not_give_way():
    assert locked(["app==2"], CAPPING, roles={"middle": "foundation"})["parser"] == "2"
    assert locked(["app==2"], CAPPING, preferred={"middle": "2"})["parser"] == "2"


def test_a_listed_package_gives_way_by_a_year_at_most():
    far = CAPPING | {"middle 3": ["parser<3"]}
    assert locked(["app==2"], far)["middle"] == "4"
    assert locked(["app==2", "middle"], far)["middle"] == "2"
    assert locked(["app==2", "middle"], CAPPING)["middle"] == "3"


def test_giving_way_brings_in_no_source_build():
    flags = {f"middle {n}": SDIST_ONLY for n in (3, 4, 5)}
    assert locked(["app==2"], CAPPING, flags=flags) == {"app": "2", "middle": "2", "parser": "2"}
