"""How far the period of an old pin reaches, and what outranks it."""

import pytest
from kit.memory import MemoryIndex, demands, has_solution, is_valid, pins, random_case, solve

from accelres.knowledge.database import Knowledge, inline_entries
from accelres.model.cause import Bound
from accelres.resolve.resolver import NoSolutionError

TODAY = "2026-06-01"
SDIST_ONLY = 0
NEEDS = {
    "app": ["middle", "certs", 'optional; extra == "x"'],
    "middle": ["deep"],
    "base": ["deep"],
    "plugin": ["base", "own"],
    "addon": ["middle"],
    "bar": ['middle; extra == "x"'],
}
ROLES = {"foundation": "base", "patched": "certs", "utility": "bar"}
KNOWLEDGE = Knowledge(
    inline_entries(
        {"period": [{"id": role, "role": role, "packages": [name], "reason": "so"} for role, name in ROLES.items()]}
    )
)


def yearly(changed=(), flags=None, dates=()):
    """Releases 1 to 4 of each package came out in January of 2023 to 2026."""
    names = {*NEEDS, "deep", "certs", "optional", "own", "unrelated", "native"}
    packages = {name: {str(number): NEEDS.get(name, []) for number in range(1, 5)} for name in names}
    for release, needs in dict(changed).items():
        name, version = release.split()
        packages[name][version] = needs
    days = {f"{name} {number}": f"{2022 + number}-01-10" for name in names for number in range(1, 5)}
    return MemoryIndex(packages, flags, days | dict(dates))


def locked(lines, index=None, today=TODAY, **options):
    return pins(solve(index or yearly(), lines, KNOWLEDGE, today=today, **options))


@pytest.mark.parametrize("pin", ["app==2", "app<3", "app<=2", "app==2.*", "app~=2.0"])
def test_a_pin_or_a_cap_dates_what_the_release_requires(pin):
    assert locked([pin, "unrelated"]) == {"app": "2", "middle": "2", "deep": "2", "certs": "4", "unrelated": "4"}


def test_a_pin_in_a_constraint_counts_only_once_its_package_is_needed():
    assert locked(["app"], constraints=demands(["app==2"]))["deep"] == "2"
    assert locked(["middle"], constraints=demands(["app==2"]))["deep"] == "4"


def test_what_an_extra_names_is_dated_if_it_is_there_anyway():
    assert locked(["optional", "app==2"])["optional"] == "2"


@pytest.mark.parametrize("lines", [["app"], ["app>=2"], ["app<9"], ["bar==2", "middle"]])
def test_a_floor_an_idle_cap_or_a_utility_dates_nothing(lines):
    assert locked(lines)["middle"] == "4"


def test_a_recent_pin_dates_nothing():
    index = yearly(dates={"app 3": "2026-01-01", "middle 4": "2026-02-01"})
    assert locked(["app==3"], index, today="2026-03-01")["middle"] == "4"
    assert locked(["app==3"], index, today="2026-06-01")["middle"] == "3"


@pytest.mark.parametrize(("day", "version"), [("2024-01-10", "3"), ("2024-01-11", "2")])
def test_the_period_ends_on_the_day_of_the_release(day, version):
    assert locked(["app==2"], yearly(dates={"middle 3": day}))["middle"] == version


def test_an_index_without_dates_has_no_period():
    assert locked(["app==2"], MemoryIndex(yearly().packages))["deep"] == "4"


@pytest.mark.parametrize("lines", [["base==2", "plugin"], ["plugin", "base==2"]])
def test_an_old_foundation_dates_what_builds_on_it(lines):
    assert locked(lines) == {"base": "2", "deep": "2", "plugin": "2", "own": "2"}


@pytest.mark.parametrize(("day", "version"), [("2024-02-09", "3"), ("2024-02-10", "2")])
def test_what_builds_on_a_foundation_gets_a_month_to_catch_up(day, version):
    found = locked(["base==2", "plugin"], yearly(dates={"plugin 3": day, "deep 3": day}))
    assert (found["plugin"], found["deep"]) == (version, "2")


def test_any_other_library_leaves_its_dependents_new():
    assert locked(["middle==2", "addon"])["addon"] == "4"


def test_the_earlier_of_two_periods_wins():
    assert locked(["base==3", "app==2"])["deep"] == "2"


def test_a_package_that_has_to_leave_stays_near():
    assert locked(["app==2", "deep>=3"])["deep"] == "3"
    rule = Bound("floor", {"app": ""}, "deep", ">=3", "it calls something new")
    assert locked(["app==2"], bounds=(rule,))["deep"] == "3"


def test_it_does_not_go_years_back_to_stay_inside():
    index = yearly(dates={"deep 1": "2020-01-10"})
    assert locked(["app==2", "deep!=2"], index)["deep"] == "3"


@pytest.mark.parametrize(("lines", "version"), [(["app==1"], "1"), (["app==2"], "3"), (["app==1", "deep>=2"], "3")])
def test_of_a_series_it_takes_the_newest(lines, version):
    series = {"id": "series", "role": "series", "packages": ["deep"], "versions": ">=2,<4", "reason": "so"}
    knowledge = Knowledge(inline_entries({"period": [series]}))
    assert pins(solve(yearly(), lines, knowledge, today=TODAY))["deep"] == version


def test_it_takes_no_release_that_lacks_a_wheel():
    assert locked(["app==2"], yearly(flags={"deep 1": SDIST_ONLY, "deep 2": SDIST_ONLY}))["deep"] == "3"


def test_it_takes_no_release_that_requires_a_build():
    index = yearly({"middle 2": ["native"]}, {f"native {number}": SDIST_ONLY for number in range(1, 5)})
    found = locked(["app==2"], index)
    assert (found["middle"], "native" in found) == ("3", False)


def test_an_upgraded_package_leaves_it():
    found = locked(["app==2"], upgraded=frozenset({"deep"}))
    assert (found["middle"], found["deep"]) == ("2", "4")


@pytest.mark.parametrize("seed", range(300))
def test_it_never_changes_whether_there_is_a_solution(seed):
    packages, lines, rules = random_case(seed)
    dates = {f"{name} {version}": f"202{version}-01-10" for name in packages for version in packages[name]}
    try:
        found = locked(lines, MemoryIndex(packages, dates=dates), bounds=rules)
    except NoSolutionError:
        assert not has_solution(packages, lines, rules)
    else:
        assert is_valid(found, packages, lines, rules)


def test_the_projects_date_reaches_everything_but_what_stays_patched():
    assert locked(["app", "unrelated>=3"], as_of="2024-06-01") == {
        **dict.fromkeys(("app", "middle", "deep"), "2"),
        "unrelated": "3",
        "certs": "4",
    }


def test_the_earlier_of_a_pins_period_and_the_projects_date_holds():
    assert locked(["app==1", "own"], as_of="2024-06-01").items() >= {"deep": "1", "own": "2"}.items()
    assert locked(["app==4"], as_of="2024-06-01")["deep"] == "2"


def test_the_projects_date_takes_a_later_wheel_before_an_sdist():
    assert locked(["native"], yearly(flags={"native 2": SDIST_ONLY, "native 1": SDIST_ONLY}), as_of="2024-06-01") == {
        "native": "3"
    }


def test_a_late_upload_with_a_low_number_is_not_the_next_release():
    index = yearly({"native 0": []}, {"native 2": SDIST_ONLY, "native 1": SDIST_ONLY}, {"native 0": "2026-03-01"})
    assert locked(["native"], index, as_of="2024-06-01") == {"native": "3"}


def test_a_listed_package_that_stays_new_does_not_push_a_foundation_from_the_date():
    index = yearly({"base 1": ["certs<4"], "base 2": ["certs<4"]})
    assert locked(["certs", "base"], index, as_of="2024-06-01") == {"base": "2", "certs": "3"}


def test_only_what_is_released_together_with_a_pin_may_be_a_day_later():
    packages = {"app": {"1": ["app-core", "lib"]}, "app-core": {"1": [], "2": []}, "lib": {"1": [], "2": []}}
    dates = {f"{name} {v}": f"2025-03-0{v}" for name in packages for v in "12"}
    assert locked(["app==1"], MemoryIndex(packages, dates=dates)) == {"app": "1", "app-core": "2", "lib": "1"}
