"""Enforces further bounds on a solution: warning-level rules, and rules that it escaped through an older release."""

from collections.abc import Callable, Iterator, Sequence

from accelres.knowledge.constraints import is_broken
from accelres.knowledge.wording import statement
from accelres.model.cause import Bound
from accelres.model.finding import Finding
from accelres.resolve.amending import STALE_DAYS, since
from accelres.resolve.draft import Draft
from accelres.resolve.masks import bit, last
from accelres.resolve.search import Assumption
from accelres.resolve.solution import Solution
from accelres.resolve.universe import Universe


def undo_escapes(draft: Draft) -> None:
    """Extends each escaped rule to the older releases too, wherever a solution remains."""
    _enforce_each(draft, escaped_rules, limits=())


def obey_warnings(draft: Draft) -> None:
    """Obeys each warning if the frameworks can stay as they are and no requested package goes back over a year."""
    limits: list[Assumption] = []
    for name, position in draft.solution.positions.items():
        if name in draft.universe.frameworks:
            limits.append((name, bit(position)))
        elif any(edge.parent is None for edge in draft.solution.edges[name]):
            domain = draft.universe.domain(name)
            limits.append((name, since(domain, domain.dates[position], STALE_DAYS)))
    _enforce_each(draft, lambda draft: broken_warnings(draft.universe, draft.solution), limits)


def _enforce_each(draft: Draft, broken: Callable[[Draft], Iterator[Bound]], limits: Sequence[Assumption]) -> None:
    """Tries each broken bound once, looking again after each try. A warning is not worth a source build."""
    tried: list[Bound] = []

    def is_acceptable(new: Solution) -> bool:
        return tried[-1].severity == "error" or sources(new) <= sources(draft.solution)

    while bound := next((each for each in broken(draft) if each not in tried), None):
        tried.append(bound)
        draft.try_bound(_without_escape(bound), limits, is_acceptable)


def sources(solution: Solution) -> set[str]:
    """Returns the packages that would be built from source."""
    return {name for name, choice in solution.choices.items() if choice.is_source}


def broken_warnings(universe: Universe, solution: Solution) -> Iterator[Bound]:
    """Yields the warning-level bounds that a solution breaks, except those about features that the project lacks."""
    pins = {name: choice.version for name, choice in solution.choices.items()}
    backend = solution.build.backend if solution.build else None
    for bound in universe.known.bounds:
        if bound.severity == "warning" and not bound.lacks_feature and is_broken(bound, pins, backend):
            yield bound


def escaped_rules(draft: Draft) -> Iterator[Bound]:
    """Yields the caps that a package escaped by going back to a release older than any that they cover.

    Such a release is seldom better, because a rule's range ends where its author stopped looking.
    """
    graph, solution, order = draft.graph, draft.solution, draft.order
    for name in dict.fromkeys(subject(bound) for bound in graph.universe.enforced if _is_cap(bound)):
        if name not in solution.positions:
            continue
        domain, chosen = graph.domains[name], solution.positions[name]
        unruled, caps = domain.favoured | bit(chosen), {}
        for known in graph.solver.active(name):
            bound = known.cause.bound if known.cause else None
            if bound and subject(bound) == name and _is_cap(bound) and last(known.terms[name]) < chosen:
                caps[known.terms[name]] = bound
            else:
                unruled &= ~known.terms[name]
        if caps:
            wanted = bit(order.best(domain, unruled))
            yield from (bound for mask, bound in caps.items() if mask & wanted)


def _without_escape(bound: Bound) -> Bound:
    """Returns the bound as an error. A cap is extended to the older releases of its subject."""
    bound = bound._replace(severity="error")
    if not _is_cap(bound):
        return bound
    name = subject(bound)
    clauses = [clause for clause in bound.when[name].split(",") if not clause.startswith(">")]
    ceiling = (clause if "*" in clause else clause.replace("==", "<=") for clause in clauses)
    return bound._replace(when={**bound.when, name: ",".join(ceiling)})


def report_escapes(draft: Draft) -> list[Finding]:
    """Warns once of each package that still escapes a rule."""
    by_package = {subject(bound): bound for bound in escaped_rules(draft)}
    return [_escape_finding(bound, draft.solution) for bound in by_package.values()]


def _escape_finding(bound: Bound, solution: Solution) -> Finding:
    name = subject(bound)
    cause = (
        f"{name} went back to {solution.choices[name].version} because {statement(bound)}; "
        "so old a release is not known to work any better"
    )
    return Finding(bound.id, "warning", cause, f"allow {bound.package}{bound.needs}, or pin {name} if it does work")


def subject(bound: Bound) -> str:
    """Returns the package that the rule is about."""
    return next(iter(bound.when), "")


def _is_cap(bound: Bound) -> bool:
    return bool(bound.when) and "<" in bound.needs
