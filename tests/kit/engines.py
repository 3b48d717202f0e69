"""Both engines on one problem, each as the other's oracle, and the real stacks to try them on."""

import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from accelres.lock.drafting import start_of
from accelres.lock.job import job_of_text
from accelres.lock.session import session
from accelres.model.demand import Demand
from accelres.model.errors import ConflictError, GaveUpError
from accelres.model.finding import Place
from accelres.model.progress import SILENT
from accelres.project.project import Project
from accelres.resolve.by_resolvelib import ResolvelibResolver
from accelres.resolve.resolver import Resolver
from accelres.support.text import parse_toml

ENGINES = {"accelres": Resolver, "resolvelib": ResolvelibResolver}
STACKS = Path(__file__).parents[2] / "fixtures" / "stacks"
OPTIONS = {"gpu": ("h100",), "driver": "580.95.05", "torch_backend": "pypi", "python_platform": "x86_64-manylinux_2_31"}


class Answer(NamedTuple):
    verdict: str
    pins: dict
    seconds: float


def answer(engine, universe, **changes):
    """From a fresh start, so that one engine learns nothing from the other."""
    started, pins = time.process_time(), {}
    try:
        solution = engine(universe.of(universe.problem._replace(**changes))).solve()
        verdict, pins = "solved", {name: choice.version for name, choice in solution.choices.items()}
    except ConflictError:
        verdict = "conflict"
    except GaveUpError:
        verdict = "gave up"
    return Answer(verdict, pins, time.process_time() - started)


def accepts(engine, universe, pins):
    """Whether an engine arrives at exactly these pins when it is allowed no others."""
    held = tuple(Demand(name, f"=={version}", Place("the other engine")) for name, version in pins.items())
    return answer(engine, universe, constraints=(*universe.problem.constraints, *held), preferred=pins).pins == pins


def torch_stack(universe, pins):
    names = ("torch", *universe.problem.knowledge.companions.names)
    return {name: pins[name] for name in names if name in pins}


def real_stacks():
    """`{name: (date, python, requirements)}`."""
    stacks = {file.stem: ("2026-12-20", "3.12", file.read_text()) for file in sorted(STACKS.glob("*.in"))}
    hard = parse_toml((STACKS / "hard.toml").read_text(), "hard.toml")
    return stacks | {name: (day, python, lines.replace(" ", "\n")) for name, (day, python, lines) in hard.items()}


@contextmanager
def real_universe(stack, **options):
    day, python, requirements = stack
    job = job_of_text(Project.load(OPTIONS | {"exclude_newer": day, "python_version": python} | options), requirements)
    with session(job.inputs, job.chosen.target, job.settings, SILENT, start_of(job, None)) as opened:
        yield opened.resolver.universe
