"""The hardware and the knowledge as incompatibilities, so that they explain themselves like any other conflict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from accelres.accelerators.torch.builds import meets_hint, misfit_of
from accelres.knowledge.companions import Companion, companions, is_foreign, label_backend, label_mismatch, mismatch
from accelres.knowledge.fit import wanted_family
from accelres.knowledge.rules import Bound
from accelres.knowledge.wording import statement
from accelres.model.build import Build, runtime_of
from accelres.model.demand import BackendHint
from accelres.resolve.domain import Choice, Domain, FixedDomain
from accelres.resolve.facts import Fact
from accelres.resolve.masks import bit, mask_of
from accelres.resolve.solver import ABSENT
from accelres.resolve.universe import Universe

Clause = tuple[list[tuple[str, int]], Fact]
Encoder = Callable[[], Iterable[Clause]]


def outside(mask: int) -> int:
    """Present, and not within the mask."""
    return ~mask & ~ABSENT


def hint_fact(hint: BackendHint) -> Fact:
    wanted = "PyPI's own builds" if hint.backend == "pypi" else f"the {hint.backend} build"
    return Fact("limit", "torch", text=f"{hint.place} asks for {wanted} of torch", place=hint.place)


class Known:
    """A rule never adds a package, so each is encoded only once all the packages that it names have been met."""

    def __init__(self, universe: Universe) -> None:
        self._universe, self._problem = universe, universe.problem
        self._tables: dict[str, dict[Companion, int]] = {}
        self._stated: dict[str, int] = {}
        self._overridden = {demand.name for demand in self._problem.overrides}

    def encoders(self) -> Iterator[tuple[tuple[str, ...], Encoder]]:
        yield ("torch",), self._hardware
        for package in dict.fromkeys(bound.package for bound in self._problem.torch_bounds):
            yield (package,), partial(self._code, package)
        for bound in self._problem.bounds:
            names = (*bound.when, bound.package, *(("torch",) if bound.backends else ()))
            yield names, partial(self._bound, bound)
        if self._problem.knowledge.enabled:
            for name in companions().names:
                yield (name, "torch"), partial(self._companion, name)

    def is_tied_to_backend(self, name: str) -> bool:
        knowledge = self._problem.knowledge
        return knowledge.enabled and (name in companions().names or knowledge.compiled(name) is not None)

    def backend_needs(self, domain: Domain, position: int, choice: Choice) -> Iterator[Clause]:
        """What a compiled companion asks of torch's backend, stated at once for every release built alike."""
        name, version = domain.name, choice.version
        yield from self._toolkit(domain, position, choice)
        if name not in companions().names or _is_built_elsewhere(choice):
            return
        if label_backend(domain.versions[position]):
            yield from self._backend_clauses(name, bit(position), partial(label_mismatch, name, version))
        elif not (domain.follows_torch or "+" in version or bit(position) & self._stated.get(name, 0)):
            table = self._table(domain)
            own = next((companion for companion, mask in table.items() if mask & bit(position)), None)
            mask = sum(mask for other, mask in table.items() if own and _backend_of(other) == _backend_of(own))
            if own is None and choice.files and choice.files[0].is_wheel:
                # Newer than the table, so its own wheel has to say.
                own, mask = self._universe.reader.companion(name, choice.files[0]), bit(position)
            self._stated[name] = self._stated.get(name, 0) | mask
            if own and _backend_of(own) != Companion():
                yield from self._backend_clauses(name, mask, partial(mismatch, name, own))

    def _toolkit(self, domain: Domain, position: int, choice: Choice) -> Iterator[Clause]:
        """What is compiled at install needs a torch of the toolkit's CUDA major."""
        compiled, toolkit = self._problem.knowledge.compiled(domain.name), self._problem.target.cuda_toolkit
        if compiled and compiled.needs_toolkit and toolkit and choice.is_source:
            major, builds = int(toolkit.partition(".")[0]), enumerate(self._universe.torch_builds())
            others = mask_of(i for i, b in builds if b.family == "cuda" and runtime_of(b.backend)[0] != major)
            text = f"needs a torch built for CUDA {major}, as the target's toolkit is {toolkit} (--cuda-toolkit)"
            fact = Fact("unusable", domain.name, bit(position), "torch", text=text, rule=compiled.id)
            if compiled.id not in self._problem.knowledge.ignored:
                yield [(domain.name, bit(position)), ("torch", others)], fact

    def _hardware(self) -> Iterator[Clause]:
        builds, problem = self._universe.torch_builds(), self._problem
        for reason, mask in _grouped(builds, lambda build: misfit_of(build, problem)).items():
            yield [("torch", mask)], Fact("unusable", "torch", mask, text=reason)
        for hint in problem.backend_hints:
            mask = mask_of(i for i, build in enumerate(builds) if not meets_hint(build, hint))
            yield [("torch", mask)], hint_fact(hint)

    def _code(self, package: str) -> Iterator[Clause]:
        domain = self._universe.domain(package)
        # The strictest first: it then takes the blame, and the looser ones add nothing.
        bounds = [(domain.matching_rule(b.specifier), b) for b in self._problem.torch_bounds if b.package == package]
        for mask, bound in sorted(bounds, key=lambda pair: pair[0].bit_count()):
            subject = f"{bound.place} uses {bound.what}, which" if bound.place.line else bound.what
            text = f"{subject} needs {package}{bound.specifier}"
            fact = Fact("limit", package, specifier=bound.specifier, text=text, rule=bound.rule, place=bound.place)
            yield [(package, outside(mask))], fact

    def _bound(self, bound: Bound) -> Iterator[Clause]:
        domain = self._universe.domain
        terms = [(name, domain(name).matching_rule(specifier)) for name, specifier in bound.when.items()]
        if not all(mask for _, mask in terms):
            return
        terms.append((bound.package, outside(domain(bound.package).matching_rule(bound.needs))))
        if bound.backends:
            builds = self._universe.torch_builds()
            terms.append(("torch", mask_of(i for i, build in enumerate(builds) if bound.holds_for(build.backend))))
        subject = next(iter(bound.when), bound.package)
        yield terms, Fact("rule", subject, other=bound.package, text=statement(bound), rule=bound.id)

    def _companion(self, name: str) -> Iterator[Clause]:
        domain, torch = self._universe.domain(name), self._universe.domain("torch")
        if isinstance(domain, FixedDomain) and _is_built_elsewhere(domain.choice):
            return
        yield from self._other_accelerator(domain)
        rule = f"{name}-torch"
        for companion, mask in self._table(domain).items():
            is_declared = companion.torch == companion.pin
            lifted = "torch" in self._overridden if is_declared else rule in self._problem.knowledge.ignored
            if companion.torch and not lifted:
                fact = Fact("dependency", name, mask, "torch", companion.torch)
                fitting = torch.matching_rule(companion.torch)
                yield [(name, mask), ("torch", outside(fitting))], fact if is_declared else _built_for(fact, rule)

    def _other_accelerator(self, domain: Domain) -> Iterator[Clause]:
        """A wheel for another kind of accelerator is out whichever torch is chosen, and says so in one line."""
        name, problem, rule = domain.name, self._problem, f"{domain.name}-backend"
        if domain.follows_torch or problem.kept or problem.any_accelerator or rule in problem.knowledge.ignored:
            return
        family = wanted_family(problem.target)
        sample = next((build for build in self._universe.torch_builds() if build.family == family), None)
        for companion, mask in self._table(domain).items():
            if sample and companion.family not in (None, family):
                yield (
                    [(name, mask)],
                    Fact("unusable", name, mask, text=mismatch(name, companion, sample) or "", rule=rule),
                )

    def _table(self, domain: Domain) -> dict[Companion, int]:
        """The candidates that the companion table describes, grouped by how they were built."""
        name, platform = domain.name, self._problem.target.platform
        if name not in self._tables:
            alike = self._tables[name] = {}
            for position, version in enumerate(domain.versions):
                is_described = ".dev" not in version and not ("+" in version and is_foreign(name, version))
                if is_described and (companion := companions().lookup(name, version, platform)):
                    # A label overrides all that the table says but the torch range.
                    companion = Companion(companion.torch, companion.pin) if "+" in version else companion
                    alike[companion] = alike.get(companion, 0) | bit(position)
        return self._tables[name]

    def _backend_clauses(self, name: str, mask: int, objection: Callable[[Build], str | None]) -> Iterator[Clause]:
        rule = f"{name}-backend"
        if rule not in self._problem.knowledge.ignored:
            for reason, builds in _grouped(self._universe.torch_builds(), objection).items():
                yield [(name, mask), ("torch", builds)], Fact("unusable", name, mask, "torch", text=reason, rule=rule)

    def stand_in_tritons(self) -> tuple[str, ...]:
        """The packages that answer for `triton` on this target."""
        knowledge, vendor = self._problem.knowledge, self._problem.target.vendor
        if not knowledge.enabled or "one-triton" in knowledge.ignored:
            return ()
        if vendor in ("amd", "intel"):
            kind = "rocm" if vendor == "amd" else "xpu"
            return f"pytorch-triton-{kind}", f"triton-{kind}"
        return ("pytorch-triton",) if self._problem.channel == "nightly" else ()


def _is_built_elsewhere(choice: Choice) -> bool:
    """On the spot or by a vendor, so that PyPI's wheel says nothing about it."""
    return choice.provided or (choice.direct is not None and not choice.files)


def _backend_of(companion: Companion) -> Companion:
    return companion._replace(torch="", pin=None)


def _built_for(fact: Fact, rule: str) -> Fact:
    return fact._replace(kind="built-for", rule=rule)


def _grouped(builds: list[Build], objection: Callable[[Build], str | None]) -> dict[str, int]:
    masks: dict[str, int] = {}
    for position, build in enumerate(builds):
        if reason := objection(build):
            masks[reason] = masks.get(reason, 0) | bit(position)
    return masks
