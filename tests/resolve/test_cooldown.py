"""A release settles before it is taken, unless something outranks the wait."""

from datetime import date, timedelta

import pytest
from kit.engines import ENGINES
from kit.memory import MemoryIndex, pins, solve

from accelres.model.release import HAS_WHEEL, DistFile
from accelres.resolve.problem import Cooldown


def ago(days):
    return str(date(2025, 6, 30) - timedelta(days=days))


WEEK = Cooldown(7, ago(7))


class IndexWithSdists(MemoryIndex):
    def listing(self, name):
        listing = super().listing(name)
        sdist = (DistFile(f"{name}.tar.gz", ""),)
        return listing._replace(files=lambda i: listing.files(i) if listing.flags[i] & HAS_WHEEL else sdist)


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def solved(request):
    def solved(ages, lines, needs=None, flags=None, cooldown=WEEK, **options):
        packages = {}
        for release in ages:
            name, version = release.split()
            packages.setdefault(name, {})[version] = (needs or {}).get(release, [])
        dates = {release: "" if days is None else ago(days) for release, days in ages.items()}
        return solve(IndexWithSdists(packages, flags, dates), lines, engine=request.param, cooldown=cooldown, **options)

    return solved


@pytest.mark.parametrize(
    ("ages", "version"),
    [
        pytest.param({"1": 100, "2": 6}, "1", id="new"),
        pytest.param({"1": 100, "2": 7}, "2", id="a week old"),
        pytest.param({"1": 3, "2": 2}, "2", id="nothing has settled"),
        pytest.param({"1": None, "2": None}, "2", id="no dates"),
        pytest.param({"1.0.0": 100, "1.0.1": 2}, "1.0.0", id="a new patch of an old release"),
        pytest.param({"1.0.0": 100, "2.0.0": 8, "2.0.1": 6}, "1.0.0", id="its fix is waiting"),
        pytest.param({"1.0": 100, "2.0": 20, "2.0.post1": 2}, "1.0", id="its fix came late"),
        pytest.param({"1.0.0": 100, "2.0.0": 9, "2.0.1": 8, "2.0.2": 6}, "1.0.0", id="fixed twice"),
        pytest.param({"1.0.0": 100, "1.0.1": 8, "1.0.2": 6}, "1.0.0", id="a patch that was mended at once"),
        pytest.param({"1.0.0": 100, "1.0.1": 20, "1.0.2": 2}, "1.0.1", id="a patch that stood"),
        pytest.param({"2.0.0": 8, "2.0.1": 6}, "2.0.1", id="nothing but the fix is left"),
        pytest.param({"1.0.0": 100, "2.0.0": 8, "2.1.0": 6}, "2.0.0", id="a new series is no fix"),
        pytest.param({"1.0.0": 99} | {f"1.1.{n}": 60 - n for n in range(60)}, "1.1.53", id="daily patches"),
    ],
)
def test_the_release_that_is_taken(solved, ages, version):
    assert pins(solved({f"lib {each}": days for each, days in ages.items()}, ["lib"])) == {"lib": version}


BOTH = {"app 1": 100, "app 2": 2, "lib 1": 100, "lib 2": 2}


def test_one_note_names_what_waits_and_nothing_that_is_held_anyway(solved):
    (note,) = solved(BOTH, ["app", "lib"]).findings
    assert (note.severity, note.cause) == ("note", "not taken until 7 days old, or with --cooldown 0: app 2, lib 2")
    assert solved(BOTH, ["app"], {"app 1": ["lib<2"]}).findings[0].cause.endswith(": app 2")
    assert solved(BOTH, ["app<2"]).findings == solved(BOTH, ["app"], preferred={"app": "1"}).findings == []


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("app>=2", {}),
        ("app", {"upgraded": frozenset({"app"})}),
        ("app", {"preferred": {"app": "2"}}),
        ("app", {"cooldown": WEEK._replace(exempt=frozenset({"app"}))}),
        ("app", {"earlier": {"app": "2"}}),
    ],
)
def test_it_is_lifted_for_one_package(solved, line, options):
    assert pins(solved(BOTH, [line, "lib"], **options)) == {"app": "2", "lib": "1"}


def test_a_release_that_needs_a_new_one_is_not_given_up(solved):
    ages = {"lib 1": 100, "lib 2": 2, "app 1": 100, "app 2": 10}
    assert pins(solved(ages, ["app"], {"app 2": ["lib>=2"]})) == {"app": "2", "lib": "2"}


def test_it_causes_no_build_from_source(solved):
    assert pins(solved(BOTH, ["app"], flags={"app 1": 0})) == {"app": "2"}
    needs = {"app 1": ["lib<2"], "app 2": ["lib"]}
    assert pins(solved(BOTH, ["app"], needs, flags={"lib 1": 0})) == {"app": "2", "lib": "2"}
    assert pins(solved(BOTH, ["app", "lib"], flags={"lib 1": 0, "lib 2": 0})) == {"app": "1", "lib": "1"}
