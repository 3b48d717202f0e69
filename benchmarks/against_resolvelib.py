"""Why the solver is not resolvelib: both on seeded random indexes against brute force, and on a hidden conflict."""

from __future__ import annotations

import sys
import time
from functools import cache
from pathlib import Path

import resolvelib
from packaging.requirements import Requirement
from packaging.version import Version

from accelres.model.errors import ConflictError

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from kit.memory import has_solution, is_valid, pins, random_case, solve

CASES, ROUNDS = 5000, 20_000
parse = cache(Requirement)


class Provider(resolvelib.AbstractProvider):
    """Newest first, and the packages behind the last conflict first, as pip does."""

    def __init__(self, packages):
        self.packages = packages

    def identify(self, requirement_or_candidate):
        return getattr(requirement_or_candidate, "name", None) or requirement_or_candidate[0]

    def get_preference(self, identifier, resolutions, candidates, information, backtrack_causes):
        involved = {name for cause in backtrack_causes for name in (cause.requirement.name, (cause.parent or [""])[0])}
        return identifier not in involved, identifier

    def find_matches(self, identifier, requirements, incompatibilities):
        wanted, barred = list(requirements[identifier]), set(incompatibilities[identifier])
        candidates = ((identifier, version) for version in sorted(self.packages[identifier], key=Version, reverse=True))
        return [each for each in candidates if each not in barred and all(each[1] in r.specifier for r in wanted)]

    def is_satisfied_by(self, requirement, candidate):
        return candidate[1] in requirement.specifier

    def get_dependencies(self, candidate):
        return [parse(line) for line in self.packages[candidate[0]][candidate[1]]]


def with_resolvelib(packages, lines):
    try:
        result = resolvelib.Resolver(Provider(packages), resolvelib.BaseReporter()).resolve(map(parse, lines), ROUNDS)
    except resolvelib.ResolutionImpossible:
        return None
    return dict(result.mapping.values())


def with_accelres(packages, lines):
    try:
        return pins(solve(packages, lines))
    except ConflictError:
        return None


def hidden_conflict(depth=6, releases=8):
    """Every release of a chain of packages leads to the same impossible requirement at its end."""
    chain = {f"p{n}": {str(v): [f"p{n + 1}"] for v in range(1, releases + 1)} for n in range(depth)}
    return chain | {f"p{depth}": {"1": ["base>=2"]}, "base": {"1": [], "2": []}}, ["p0", "base==1"]


def main() -> None:
    cases = [random_case(seed, plain=True)[:2] for seed in range(CASES)]
    solvable = [case for case in cases if has_solution(*case, ())]
    print(f"resolvelib {resolvelib.__version__}; {len(solvable)} of {CASES} random cases have a solution")
    for name, solver in {"resolvelib": with_resolvelib, "accelres": with_accelres}.items():
        missed = invalid = crashed = 0
        for case in solvable:
            try:
                chosen = solver(*case)
            except (resolvelib.ResolutionTooDeep, RecursionError):
                crashed += 1
                continue
            missed += chosen is None
            invalid += chosen is not None and not is_valid(chosen, *case, ())
        start = time.perf_counter()
        try:
            verdict = "proved" if solver(*hidden_conflict()) is None else "missed"
        except resolvelib.ResolutionTooDeep:
            verdict = f"gave up after {ROUNDS} rounds on"
        took = time.perf_counter() - start
        print(f"{name}: {missed} wrongly called impossible, {invalid} invalid, {crashed} crashed or gave up")
        print(f"{name}: {verdict} the hidden conflict in {took:.3f} s")


if __name__ == "__main__":
    main()
