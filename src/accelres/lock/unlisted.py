"""Add to a solution the packages that the code imports and nothing provides, where that does no harm."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from accelres.index.client import PackageIndex
from accelres.inputs.reading import read_each_choice
from accelres.knowledge.modules import module_table
from accelres.knowledge.vocabulary import in_family, is_accelerator_requirement
from accelres.lock.pythons import avoidable_builds
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import (
    BadMetadataError,
    ConflictError,
    GaveUpError,
    InputError,
    NeedsBuildError,
    NetworkError,
)
from accelres.model.finding import Finding, Place
from accelres.model.lock import UNLISTED, Lock, LockedPackage
from accelres.project.code import Code
from accelres.resolve.amending import STALE_DAYS, since
from accelres.resolve.masks import bit
from accelres.resolve.resolver import Resolver
from accelres.scan.imports import Import
from accelres.support.names import some_of, with_parents
from accelres.support.versions import matches
from accelres.verify.imports.stdlib import is_standard

_OF_THE_RUNNER = ("pip", "__builtin__", "google.colab", "test")
"""These come with an installer, with Python itself or with a notebook service, so no lock should hold them."""


class Lacking:
    """Finds the imports that no package of a solution provides."""

    def __init__(self, resolver: Resolver, inputs: Inputs, index: PackageIndex) -> None:
        self._problem, self._choices = resolver.problem, resolver.solution.choices
        self._inputs, self._index = inputs, index
        self._table = module_table(self._problem.knowledge)
        # What the user left out, or listed for other machines only, is absent on purpose.
        self._settled = {*self._choices, *self._problem.exclusions, *(each.name for each in inputs.requirements)}
        self._settled.update(inputs.left_out)

    def of(self, code: Code) -> list[Import]:
        imports = code.imports
        found = imports.lacking(self._module)
        found = [each for each in found if self._table.provider(each.module) or each.module not in imports.own_names]
        return [each for each in found if not (self._is_optional(each.module) or each.module in self._unlisted_modules)]

    def _module(self, name: str) -> str | None:
        top = name.partition(".")[0]
        if is_standard(top, self._problem.target.python_release) or set(with_parents(name)) & {*_OF_THE_RUNNER}:
            return None
        provider, module = self._table.provider(name), self._table.known_part(name) or top
        if provider and provider.specifier and provider.name in self._choices:
            return None if matches(provider.specifier, self._choices[provider.name].version) else module
        return module if self._settled.isdisjoint(self._table.packages_for(module)) else None

    def _is_optional(self, module: str) -> bool:
        return not self._optional.isdisjoint(self._table.packages_for(module))

    @cached_property
    def _optional(self) -> set[str]:
        """The packages that the project offers in an extra or a group that was not chosen."""
        names: set[str] = set()
        for project in self._inputs.projects:
            with suppress(InputError):
                names.update(each.name for choice in read_each_choice(project, (), ()) for each in choice.requirements)
        return names - self._choices.keys()

    @cached_property
    def _unlisted_modules(self) -> set[str]:
        """The modules of the chosen packages that the table does not have, read from their file lists."""
        from accelres.verify.files.distribution import in_parallel  # Most locks lack nothing.
        from accelres.verify.files.locked import LockedFiles

        files = LockedFiles(self._index, None)

        def modules(name: str) -> Iterable[str]:
            choice = self._choices[name]
            package = LockedPackage(name, choice.version, choice.files, direct=choice.direct, provided=choice.provided)
            # Offline, a file list that is not cached must not stop a lock whose metadata is.
            with suppress(NetworkError if self._index.config.offline else BadMetadataError, InputError):
                distribution = files.distribution(package)
                found = distribution.modules
                distribution.save()
                return found
            return ()

        known = self._table.packages
        others = [name for name in self._choices if not (name in known or is_accelerator_requirement(name))]
        others = [name for name in others if not in_family(name)]
        return set().union(*in_parallel(modules, others, "listing modules", self._problem.progress))


def complete(
    resolver: Resolver,
    solve_with: Callable[[Sequence[Demand]], Resolver] | None,
    code: Code,
    inputs: Inputs,
    index: PackageIndex,
    previous: Lock | None,
) -> tuple[Resolver, list[Finding]]:
    """Add what the code lacks. `solve_with` solves under further requirements. Without it, nothing is added."""
    table = module_table(resolver.problem.knowledge)
    lacking = Lacking(resolver, inputs, index).of(code) if code.files else []
    wanted = {} if code.files else {each.name: each for each in _added_before(previous)}
    for module, place in lacking:
        if provider := table.provider(module):
            wanted.setdefault(provider.name, Demand(provider.name, provider.specifier, place, is_imported=True))
    best, refused = resolver, dict.fromkeys(wanted, "a current lock that was made without the code is kept as it is")
    if solve_with and wanted:
        best, refused = _with_as_many_as_fit(resolver, list(wanted.values()), solve_with)
    added = tuple(demand for name, demand in wanted.items() if name not in refused)
    unknown = Lacking(best, inputs, index).of(code) if added and lacking else lacking
    findings = [_not_added(wanted[name], why) for name, why in refused.items() if name not in best.solution.choices]
    findings += _unknown([each for each in unknown if not table.provider(each.module)])
    is_new = [demand for demand in added if not previous or demand.name not in previous.pins]
    return best, [*_added(is_new), *findings]


def _added_before(previous: Lock | None) -> Iterator[Demand]:
    """Yield the lock's earlier additions, for an image that holds the requirements and the lock but not the code."""
    for package in previous.packages if previous else ():
        yield from (Demand(package.name, "", Place(file), is_imported=True) for file in package.via.imports)


def _with_as_many_as_fit(
    first: Resolver, demands: Sequence[Demand], solve_with: Callable[[Sequence[Demand]], Resolver]
) -> tuple[Resolver, dict[str, str]]:
    """Try all the demands at once, and halve any group that does harm. Return why each one that is left out is."""
    best, refused = first, {}
    accepted: list[Demand] = []
    # What is locked already goes first, and then torch, so that nothing else can crowd them out.
    groups = [sorted(demands, key=lambda each: (each.name not in first.problem.preferred, not in_family(each.name)))]
    while groups:
        group = groups.pop()
        try:
            tried = solve_with([*accepted, *group])
            harm = _harm(best, tried)
        except (ConflictError, GaveUpError, BadMetadataError, NeedsBuildError):
            harm = "no release of it was found that fits the requirements and the target"
        if harm is None:
            best, accepted = tried, [*accepted, *group]
        elif len(group) == 1:
            refused[group[0].name] = harm
        else:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return best, refused


def _harm(before: Resolver, after: Resolver) -> str | None:
    """Say what the second solution costs that an addition may not: a compile, a locked pin, or a much older release."""
    pure = module_table(after.problem.knowledge).pure.difference(avoidable_builds(after))
    for name, choice in sorted(after.solution.choices.items(), key=lambda each: not in_family(each[0])):
        old = before.solution.choices.get(name)
        if choice.is_source and not (name in pure or (old and old.is_source)):
            return f"{name} {choice.version} would be built from source"
        if old is None or old.version == choice.version:
            continue
        if old.version == before.problem.preferred.get(name) or _is_far_back(after, name, old.version):
            return f"it would move {name} from {old.version} to {choice.version}"
    return None


def _is_far_back(resolver: Resolver, name: str, earlier: str) -> bool:
    """Tell whether the chosen release is much older than both the earlier choice and the project's date."""
    domain = resolver.universe.domain(name)
    day = domain.dates[domain.versions.index(earlier)] if earlier in domain.versions else ""
    recent = since(domain, min(day, resolver.problem.as_of or day), STALE_DAYS)
    return not recent & bit(resolver.solution.positions[name])


def _added(demands: Sequence[Demand]) -> Iterator[Finding]:
    if demands:
        cause = f"added what the code imports and no file lists: {some_of([f'{d} ({d.place})' for d in demands])}"
        yield Finding(UNLISTED, "note", cause, f"list in the requirements: {', '.join(map(str, demands))}")


def _not_added(demand: Demand, why: str) -> Finding:
    cause = f"the code imports {demand}, which no file lists; it is not added, since {why}"
    return Finding(UNLISTED, "warning", cause, f"if you run this code, list {demand} in the requirements", demand.place)


def _unknown(imports: Sequence[Import]) -> Iterator[Finding]:
    if imports:
        cause = f"no locked package is known to provide {some_of([f'{module} ({at})' for module, at in imports])}"
        fix = "list the package that does, or mark the import `# accelres: ignore`"
        yield Finding("unknown-import", "warning", cause, fix)
