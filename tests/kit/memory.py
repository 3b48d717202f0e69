"""An index in memory, random problems over it, and a brute-force judge of them."""

import functools
import itertools
import random

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelres.inputs.evaluate import evaluate_metadata
from accelres.knowledge.database import Knowledge
from accelres.model.cause import Bound
from accelres.model.demand import Demand
from accelres.model.finding import Place
from accelres.model.release import HAS_WHEEL, NO_RELEASES, PRERELEASE, DistFile, Listing
from accelres.model.target import Platform, Target
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import Resolver
from accelres.resolve.universe import Universe

TARGET = Target("3.12", Platform.parse("linux"))


class MemoryIndex:
    """`{name: {version: [requirement lines]}}`. `flags` and `dates` are keyed by "name version"."""

    def __init__(self, packages, flags=None, dates=None):
        self.packages, self.flags, self.dates = packages, flags or {}, dates or {}

    def listing(self, name):
        if name not in self.packages:
            return NO_RELEASES
        versions = sorted(self.packages[name], key=Version, reverse=True)
        flags = [self.flags.get(f"{name} {v}", HAS_WHEEL) | PRERELEASE * Version(v).is_prerelease for v in versions]
        dates = [self.dates.get(f"{name} {version}", "") for version in versions]
        return Listing(versions, flags, dates, lambda i: (DistFile(f"{name}-{versions[i]}.whl", ""),), dict)

    def metadata(self, name, version, file):
        return evaluate_metadata(name, version, self.packages[name][version], ["x", "vllm"], "", TARGET)

    def prefetch(self, dependencies, until=None):
        pass

    def prefetch_metadata(self, name, version, file):
        pass


def demands(lines):
    parsed = enumerate(map(Requirement, lines), 1)
    return tuple(Demand(r.name, str(r.specifier), Place("requirements.in", n), tuple(r.extras)) for n, r in parsed)


def resolver(index, lines, knowledge=None, engine=Resolver, **options):
    index = index if isinstance(index, MemoryIndex) else MemoryIndex(index)
    problem = Problem(TARGET, knowledge or Knowledge(enabled=False), demands(lines), **options)
    return engine(Universe(problem, index))


def solve(index, lines, knowledge=None, **options):
    return resolver(index, lines, knowledge, **options).solve()


def pins(solution):
    return {name: choice.version for name, choice in solution.choices.items()}


def random_case(seed, *, plain=False):
    """Packages, requirements and rules. `plain` leaves out extras and rules."""
    draw = random.Random(seed)
    names = [f"p{number}" for number in range(draw.randint(3, 6))]

    def bounded():
        operator = draw.choice(["", "", ">=", "<", "<=", "==", "!="])
        return operator and f"{operator}{draw.randint(1, 3)}"

    def line(name):
        return name + ("[x]" if not plain and draw.random() < 0.2 else "") + bounded()

    def requirements(name):
        others = draw.sample([other for other in names if other != name], draw.randint(0, 2))
        return [line(other) + ('; extra == "x"' if not plain and draw.random() < 0.2 else "") for other in others]

    packages = {name: {str(v): requirements(name) for v in range(1, draw.randint(2, 3) + 1)} for name in names}
    pairs = [draw.sample(names, 2) for _ in range(0 if plain else draw.randint(0, 2))]
    rules = tuple(Bound(f"r{n}", {a: bounded()}, b, bounded() or ">=2", "because") for n, (a, b) in enumerate(pairs))
    return packages, [line(name) for name in draw.sample(names, draw.randint(1, 3))], rules


def is_valid(chosen, packages, lines, rules):
    queue, seen = list(map(_parsed, lines)), set()
    for wanted in queue:
        if wanted.name not in chosen or chosen[wanted.name] not in wanted.specifier:
            return False
        for extra in {"", *wanted.extras}:
            if (wanted.name, extra) not in seen:
                seen.add((wanted.name, extra))
                further = map(_parsed, packages[wanted.name][chosen[wanted.name]])
                queue += [each for each in further if bool(each.marker) == bool(extra)]
    return not any(
        all(name in chosen and chosen[name] in SpecifierSet(within) for name, within in rule.when.items())
        and rule.package in chosen
        and chosen[rule.package] not in SpecifierSet(rule.needs)
        for rule in rules
    )


def has_solution(packages, lines, rules):
    for versions in itertools.product(*([None, *releases] for releases in packages.values())):
        chosen = {name: version for name, version in zip(packages, versions, strict=True) if version}
        if is_valid(chosen, packages, lines, rules):
            return True
    return False


_parsed = functools.cache(Requirement)
