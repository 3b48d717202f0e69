"""Each engine is the other's oracle: they agree on whether there is a solution, and each accepts the other's."""

import os
import random
from unittest import mock

import pytest
from kit import torch_index
from kit.engines import ENGINES, accepts, answer, real_stacks, real_universe, torch_stack
from kit.index import Wheel, serve
from kit.memory import has_solution, is_valid, random_case, resolver

OURS, THEIRS = ENGINES.values()
TORCHES = ("2.2.1", "2.4.1", "2.6.0", "2.8.0")
HARDWARE = [
    {"gpu": ("none",)},
    {"gpu": ("v100",), "driver": "535.104.05"},
    {"gpu": ("h100",), "driver": "580.95.05"},
    {"gpu": ("b200",), "driver": "580.95.05"},
    {"gpu": ("mi300x",)},
]


def agreed(universe, label):
    ours, theirs = answer(OURS, universe), answer(THEIRS, universe)
    assert ours.verdict == theirs.verdict != "gave up", label
    if ours.verdict == "solved":
        assert accepts(THEIRS, universe, ours.pins), label
        assert accepts(OURS, universe, theirs.pins), label
    return ours, theirs


@pytest.mark.parametrize("first_seed", [0, 200])
def test_on_random_indexes_with_cycles_extras_and_rules(first_seed):
    solved = 0
    for seed in range(first_seed, first_seed + 200):
        packages, lines, rules = case = random_case(seed)
        _, theirs = agreed(resolver(packages, lines, bounds=rules).universe, seed)
        assert is_valid(theirs.pins, *case) if theirs.verdict == "solved" else not has_solution(*case), seed
        solved += theirs.verdict == "solved"
    assert 40 < solved < 190


def torch_line(draw):
    operator = draw.choice(["", "", ">=", "<=", "==", "!="])
    return draw.choice(["torchvision", "numpy", "torch" + (operator and operator + draw.choice(TORCHES))])


def random_libraries(seed):
    """Three libraries whose releases want torch, its family and each other."""
    draw = random.Random(seed)
    names = [f"lib{seed}-{number}" for number in range(3)]

    def needs(name):
        others = [f"{other}{draw.choice(['', '>=2', '<3'])}" for other in names if other != name]
        return [torch_line(draw), *draw.sample(others, draw.randint(0, 1))]

    wheels = [Wheel(name, str(version), needs(name)) for name in names for version in (1, 2, 3)]
    lines = [*(f"{name}>={draw.randint(1, 3)}" for name in names), torch_line(draw), "torch"]
    rule = f"""format = 1
[[bound]]
id = "ours"
when = {{ {draw.choice(names)} = ">={draw.randint(1, 3)}" }}
package = "torch"
needs = "{draw.choice([">=", "<"])}{draw.choice(TORCHES[1:])}"
reason = "a team's own rule"
"""
    return wheels, "\n".join(lines), rule, draw.choice(HARDWARE)


def test_on_random_indexes_with_torch_builds_and_rules(project):
    cases = {seed: random_libraries(seed) for seed in range(30)}
    plain = [Wheel("numpy", "1.26.4"), Wheel("numpy", "2.2.6"), Wheel("setuptools", "80.0"), Wheel("packaging", "25.0")]
    libraries = [wheel for wheels, *_ in cases.values() for wheel in wheels]
    builds = torch_index.folders(versions=TORCHES, pythons=("3.12",), dependencies=False)
    verdicts, backends = [], set()
    with serve({"simple": plain + libraries}) as index, torch_index.serve_torch(builds) as torch:
        project.use_index(f"{index.url}/simple")
        with mock.patch.dict(os.environ, project.env | {"ACCELRES_TORCH_INDEX_URL": f"{torch.url}/whl"}, clear=True):
            for seed, (_, lines, rule, hardware) in cases.items():
                options = {"driver": None, "torch_backend": "auto", "rules": (str(project.write("team.toml", rule)),)}
                with real_universe((None, "3.12", lines), **options | hardware) as universe:
                    ours, _ = agreed(universe, seed)
                verdicts.append(ours.verdict)
                backends.add(ours.pins.get("torch", "").partition("+")[2])
    assert 5 < verdicts.count("solved") < 27 and len(backends) > 3


@pytest.mark.live
@pytest.mark.parametrize("name", ["vllm", "sft", "conflict", "tune-on-2-1", "vision-mismatch"])
def test_on_real_stacks_they_choose_the_same_torch_and_companions(project, name):
    with mock.patch.dict(os.environ, project.env, clear=True), real_universe(real_stacks()[name]) as universe:
        ours, theirs = agreed(universe, name)
        assert torch_stack(universe, ours.pins) == torch_stack(universe, theirs.pins)
