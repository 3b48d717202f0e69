"""Amends a solution for the sake of twins and of the shared runtime, within limits on how far a package may move."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from functools import partial

from accelres.knowledge.constraints import StandIn
from accelres.model.cause import Bound
from accelres.resolve.domain import Domain
from accelres.resolve.draft import Draft
from accelres.resolve.framework import Amendment, Pick, Picks, bound_clauses
from accelres.resolve.masks import bit, mask_of, no_older_than, parse_version
from accelres.resolve.search import Assumption
from accelres.resolve.solution import Solution
from accelres.resolve.solver import ABSENT
from accelres.resolve.universe import Universe

STALE_DAYS = 365


def keep_one_twin(draft: Draft) -> None:
    _amend(draft, partial(_replacements, draft.universe))


def align_twins(draft: Draft) -> None:
    _amend(draft, partial(_alignments, draft.universe))


def share_the_runtime(draft: Draft) -> None:
    """Moves the packages that use the runtime to builds that agree on it."""
    if runtime := draft.universe.runtime(draft.solution.choices):
        _amend(draft, runtime.wishes)


def supply_the_runtime(draft: Draft) -> None:
    """Adds the libraries that the final versions load without requiring them, if the runtime is in use."""
    if runtime := draft.universe.runtime(()):
        _amend(draft, runtime.supplies)


def _amend(draft: Draft, propose: Callable[[Picks], Iterable[Amendment]]) -> None:
    for amendment in list(propose(_picks_of(draft.solution))):
        solution, universe = draft.solution, draft.universe
        if _is_met(amendment, solution):
            # Its clauses must still bind later searches, and they explain what is held.
            universe.amendments.append(amendment)
            draft.graph.state(amendment.clauses)
            continue
        limits, is_acceptable = _limits_of(amendment, solution, universe), partial(_costs_nothing, solution)
        if draft.try_amendment(amendment, limits, is_acceptable):
            continue
        if builds := _confirmed_builds(solution, universe):
            draft.try_amendment(amendment, [*limits, *builds], is_acceptable)


def _picks_of(solution: Solution) -> Picks:
    return {
        name: Pick(
            position=solution.positions[name],
            extras=frozenset(extra for edge in edges for extra in edge.dependency.extras),
            is_asked_for=any(edge.parent is None for edge in edges),
        )
        for name, edges in solution.edges.items()
    }


def _replacements(universe: Universe, picks: Picks) -> Iterator[Amendment]:
    """Proposes that one twin replace the others, which would overwrite its files."""
    for overlap in universe.problem.knowledge.overlaps:
        present = [name for name in overlap.packages if name in picks]
        staying = [name for name in present if name in overlap.fuller]
        if not staying and overlap.keep in ("last", "named"):
            named = [name for name in present if picks[name].is_asked_for and overlap.keep == "named"]
            staying = (named or present)[-1:]
        if 0 < len(staying) < len(present):
            kept = staying[-1]
            stand_ins = tuple(StandIn(overlap.id, name, (kept,), kept) for name in present if name not in staying)
            yield Amendment(stand_ins=stand_ins, free=tuple(present))


def _alignments(universe: Universe, picks: Picks) -> Iterator[Amendment]:
    """Proposes that twins which all stay go back to the oldest version among them."""
    for overlap in universe.problem.knowledge.overlaps:
        present = tuple(name for name in overlap.packages if name in picks and overlap.keep == "equal")
        versions = {name: universe.domain(name).versions[picks[name].position] for name in present}
        if len(set(versions.values())) > 1:
            oldest = min(present, key=lambda name: parse_version(versions[name]))
            pin = f"=={versions[oldest]}"
            bounds = (
                Bound(overlap.id, when={one: ""}, package=name, needs=pin, reason=overlap.reason)
                for one, name in _pairs(oldest, present)
            )
            clauses = tuple(clause for bound in bounds for clause in bound_clauses(bound, universe.domain))
            yield Amendment(clauses, kept=present, free=present)


def _is_met(amendment: Amendment, solution: Solution) -> bool:
    values = {name: bit(position) for name, position in solution.positions.items()}
    broken = (all(values.get(name, ABSENT) & mask for name, mask in clause.terms) for clause in amendment.clauses)
    return not (amendment.additions or amendment.stand_ins or any(broken))


def _limits_of(amendment: Amendment, solution: Solution, universe: Universe) -> list[Assumption]:
    """Holds what is installed, locked or pins a framework, and lets a requested package go back by a year."""
    limits: list[Assumption] = []
    picks = _picks_of(solution)
    for name, pick in picks.items():
        domain, chosen = universe.domain(name), bit(pick.position)
        is_free = name in amendment.free
        is_locked = chosen & universe.preferred(domain) and (domain.leads or not is_free)
        if amendment.additions or solution.choices[name].provided or (is_locked and not amendment.stand_ins):
            limits.append((name, chosen))
        elif name in universe.problem.knowledge.pinners:
            limits.append((name, no_older_than(pick.position)))
        elif not (is_free or domain.leader) and (pick.is_asked_for or domain.leads or name in amendment.kept):
            limits.append((name, since(domain, domain.dates[pick.position], STALE_DAYS)))
        elif name in amendment.kept:
            limits.append((name, domain.everything))
    # A package that only another one needs may go away with a change of that one.
    return [
        (name, mask if picks[name].is_asked_for or name in amendment.kept else mask | ABSENT) for name, mask in limits
    ]


def _costs_nothing(old: Solution, new: Solution) -> bool:
    """Tells whether no further package is built from source or known only from the catalogue."""

    def doubtful(solution: Solution) -> set[str]:
        return {name for name, choice in solution.choices.items() if choice.is_source or choice.from_catalogue}

    return doubtful(new) <= doubtful(old)


def _confirmed_builds(solution: Solution, universe: Universe) -> list[Assumption]:
    """Returns limits that keep each framework off its own index, unless it already comes from there."""
    leaders = (universe.domain(name) for name in universe.frameworks if name in solution.choices)
    return [
        (domain.name, mask_of(position for position, build in enumerate(domain.builds) if build.origin != "index"))
        for domain in leaders
        if domain.builds and not solution.choices[domain.name].page
    ]


def since(domain: Domain, start: str, days: int) -> int:
    """Returns the candidates from at most `days` before a day, and those without a date. With no day, that is all."""
    if not start:
        return domain.everything
    first_day = (date.fromisoformat(start) - timedelta(days=days)).isoformat()
    return mask_of(i for i, day in enumerate(domain.dates) if not "" < day < first_day)


def _pairs(oldest: str, present: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Pairs each twin with another one, whose presence triggers the pin on it."""
    other = next(name for name in present if name != oldest)
    return ((other if name == oldest else oldest, name) for name in present)
