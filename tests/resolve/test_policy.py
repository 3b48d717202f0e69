import pytest
from kit.memory import MemoryIndex, demands, pins, solve

from accelres.knowledge.database import Knowledge
from accelres.lock.advice import hints
from accelres.model.cause import Bound
from accelres.model.errors import GaveUpError
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, YANKED
from accelres.resolve.resolver import NoSolutionError

LIB = {"lib": {"1": [], "2": [], "3a1": []}}


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        (["lib"], {}, "2"),
        (["lib<4a0"], {}, "2"),
        (["lib>=2a1"], {}, "3a1"),
        (["lib>2"], {}, "3a1"),
        (["lib>1", "lib!=2"], {}, "3a1"),
        (["lib"], {"pre": True}, "3a1"),
        (["app"], {"pre": True}, "2"),
        (["lib", "eager"], {}, "3a1"),
    ],
)
def test_when_a_pre_release_is_taken(lines, options, expected):
    packages = LIB | {"app": {"1": ["lib"]}, "eager": {"1": ["lib>=3a1"], "0.5": ["lib>=3a1"]}}
    assert pins(solve(packages, lines, **options))["lib"] == expected


def test_a_conflict_is_not_escaped_through_a_pre_release():
    with pytest.raises(NoSolutionError, match="pre-release that nothing asks for"):
        solve({"app": {"1": ["lib==1"], "2a1": []}} | LIB, ["app", "lib==2"])


@pytest.mark.parametrize(
    ("flags", "line", "expected"),
    [
        ({"lib 2": HAS_WHEEL | YANKED}, "lib", "1"),
        ({"lib 2": HAS_WHEEL | YANKED}, "lib==2", "2"),
        ({"lib 2": 0}, "lib", "2"),
        ({"lib 2": NEAR_WHEEL}, "lib", "1"),
        ({"lib 1": 0}, "lib==1.*", "1"),
    ],
)
def test_yanked_files_and_sdists(flags, line, expected):
    assert pins(solve(MemoryIndex(LIB, flags), [line])) == {"lib": expected}


def test_backtracking_never_reaches_an_sdist_behind_wheels():
    index = MemoryIndex({"app": {"1": [], "2": ["lib==1"]}} | LIB, {"app 1": 0})
    with pytest.raises(NoSolutionError, match="app 1 has no wheel"):
        solve(index, ["app", "lib==2"])


def test_a_cap_lowers_the_dependency_instead_of_walking_back_the_package():
    packages = LIB | {"audio": {"1": ["jit"], "2": ["jit"]}, "jit": {"1": ["lib"], "2": ["lib<2"]}}
    assert pins(solve(packages, ["lib", "audio"])) == {"lib": "1", "audio": "2", "jit": "2"}


def test_caps_on_packages_decided_long_ago_are_honoured_too():
    names = [f"p{number}" for number in range(150)]
    packages = {name: {"1": [], "2": []} for name in names} | {f"cap{n}": {"1": [], "2": [f"p{n}<2"]} for n in range(3)}
    chosen = pins(solve(packages, [*names, "cap0", "cap1", "cap2"]))
    assert {name for name, version in chosen.items() if version == "1"} == {"p0", "p1", "p2"}


def test_a_bound_never_adds_a_package():
    rule = Bound("app-lib", {"app": ""}, "lib", "<2", "because")
    packages = LIB | {"app": {"1": []}}
    assert pins(solve(packages, ["app"], bounds=(rule,))) == {"app": "1"}
    assert pins(solve(packages, ["lib", "app"], bounds=(rule,))) == {"app": "1", "lib": "1"}


def test_overrides_and_exclusions_depart_from_metadata():
    packages = LIB | {"app": {"1": ["lib==1"]}}
    overridden = solve(packages, ["app"], overrides=demands(["lib>=2"]))
    excluded = solve(packages, ["app"], exclusions=frozenset({"lib"}))
    assert (pins(overridden)["lib"], overridden.departs_from_metadata) == ("2", True)
    assert (pins(excluded), excluded.departs_from_metadata) == ({"app": "1"}, True)
    assert not solve(packages, ["app"], overrides=demands(["lib<2"])).departs_from_metadata


SERVER_AND_TUNER = MemoryIndex(
    LIB | {"server": {"1": ["lib==1"], "2": ["lib==2"]}, "tuner": {"1": [], "9": ["lib==1"]}},
    dates={"server 1": "2026-11-01", "server 2": "2026-12-01", "tuner 1": "2024-08-01", "tuner 9": "2026-12-01"},
)


@pytest.mark.parametrize("lines", [["server", "tuner"], ["tuner", "server"]])
def test_everything_asked_for_stays_recent(lines):
    solution = solve(SERVER_AND_TUNER, lines)
    assert (pins(solution), solution.findings) == ({"server": "1", "tuner": "9", "lib": "1"}, [])


def test_an_extras_bound_holds_where_it_can_and_warns_where_it_cannot():
    packages = {"trl": {"1": [], "2": ['vllm==1; extra == "vllm"']}, "vllm": {"1": [], "2": []}}
    assert pins(solve(packages, ["trl", "vllm"], Knowledge.load())) == {"trl": "2", "vllm": "1"}
    forced = solve(packages, ["trl", "vllm==2"], Knowledge.load())
    assert (pins(forced)["trl"], [finding.rule for finding in forced.findings]) == ("2", ["trl-vllm"])


def test_a_conflict_is_folded_and_offers_the_nearest_stack():
    packages = {"app": {f"1.{n}": [f"lib=={n + 2}"] for n in range(30)}, "lib": {str(n): [] for n in range(1, 40)}}
    with pytest.raises(NoSolutionError) as raised:
        solve(packages, ["app", "lib==1"])
    assert raised.value.message.splitlines()[1:] == [
        "- requirements.in:1 asks for app",
        "- requirements.in:2 asks for lib==1",
        "- app 1.0 to 1.29 need lib 2 to 31 (1.29: lib==31)",
    ]
    assert hints(raised.value, whole_stack=True) == ["loosen lib==1 (requirements.in:2): lib 2, app 1.0 would work"]


def test_a_range_is_not_folded_over_the_pin_that_it_skips():
    packages = {"app": {f"1.{n}": [f"lib=={2 * n}"] for n in range(1, 6)}, "lib": {str(n): [] for n in range(1, 12)}}
    with pytest.raises(NoSolutionError, match=r"app 1.1 to 1.5 need another lib \(1.5: lib==10\)"):
        solve(packages, ["app", "lib==5"])


def test_giving_up_is_not_reported_as_no_solution():
    packages = {"app": {str(n): ["lib==2"] for n in range(2, 30)} | {"1": []}} | LIB
    with pytest.raises(GaveUpError, match="may still exist") as raised:
        solve(packages, ["app", "lib==1"], budget=5)
    assert (raised.value.exit_code, "app" in raised.value.hint) == (3, True)
    assert pins(solve(packages, ["app", "lib==1"]))["app"] == "1"
