"""The one reading of the knowledge: rules and tables as typed constraints.

The resolver encodes these for its solver, and `findings` evaluates them on pins. A new kind of rule is read here once.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from accelres.knowledge.companions import Companion
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import Numbers, dotted
from accelres.knowledge.vocabulary import TORCH, TRITON, in_family, is_accelerator_requirement
from accelres.model.build import FAMILY_NAMES, Backend, Build, backend_named
from accelres.model.cause import Bound, Obstacle, Reason
from accelres.model.demand import TorchBound
from accelres.model.finding import Place
from accelres.model.lock import LearnedRule
from accelres.model.target import Target
from accelres.support.versions import has_label, label_of, matches

ONE_TRITON = "one-triton"
Features = Mapping[str, Place | None]
"""The features in use, each with where it was named."""


class WheelNeed(NamedTuple):
    """What a companion's wheel needs of torch's build, as the table or the wheel itself says."""

    rule: str
    companion: Companion

    @property
    def cuda(self) -> Numbers | None:
        return self.companion.cuda if self.companion.family == "cuda" else None

    def obstacle(self, build: Build) -> Obstacle | None:
        companion = self.companion
        if companion.family and companion.family != build.family:
            return Obstacle(Reason.OTHER_FAMILY, (FAMILY_NAMES[companion.family], FAMILY_NAMES[build.family]))
        if build.has_assumed_backend:
            return None
        if companion.libraries and (obstacle := self._missing_library(build.backend)):
            return obstacle
        if companion.family == "cuda" and companion.cuda and companion.match != "any":
            needed = companion.cuda[: 1 if companion.match == "major" else 2]
            if build.backend.version[: len(needed)] != needed:
                return Obstacle(Reason.OTHER_CUDA, (dotted(needed),))
        if None not in (companion.cxx11_abi, build.cxx11_abi) and companion.cxx11_abi != build.cxx11_abi:
            return Obstacle(Reason.OTHER_ABI, ("C++11" if companion.cxx11_abi else "pre-C++11",))
        return None

    def _missing_library(self, backend: Backend) -> Obstacle | None:
        if backend.family == "cpu":
            return None
        libraries, name = self.companion.libraries, FAMILY_NAMES[backend.family]
        own = [library for library in libraries if library.family == backend.family]
        if not own:
            kinds = " and ".join(dict.fromkeys(FAMILY_NAMES[library.family] for library in libraries))
            return Obstacle(Reason.NO_LIBRARY_FOR_FAMILY, (kinds, name))
        if backend.family == "rocm" and backend.major > max(own).major:
            return None  # Libraries are named for HIP's version, which differs from ROCm's after 7.
        shared = {"any": 0, "major": 1, "minor": 2}[self.companion.match]
        if all(library.version[:shared] != backend.version[:shared] for library in own):
            return Obstacle(Reason.NO_LIBRARY_FOR_VERSION, (name, dotted(backend.version[:shared])))
        return None


class LabelNeed(NamedTuple):
    """What a wheel with a label such as `+cu121` needs of torch's build."""

    rule: str
    backend: Backend
    is_exact: bool
    """Whether it needs that very backend, as torch's family does. Other wheels need only its CUDA major."""

    @property
    def cuda(self) -> Numbers | None:
        return self.backend.version if self.backend.family == "cuda" else None

    def obstacle(self, build: Build) -> Obstacle | None:
        if self.backend == build.backend:
            return None
        if self.is_exact or self.backend.family != build.family:
            return Obstacle(Reason.OTHER_LABEL, (self.backend, build.backend))
        alike = Companion(family=build.family, cuda=self.backend.version, match="major")
        return WheelNeed(self.rule, alike).obstacle(build)


class ToolkitNeed(NamedTuple):
    """A package that is compiled at install needs a torch with the same CUDA major as the toolkit."""

    rule: str
    toolkit: str

    @property
    def major(self) -> int:
        return int(self.toolkit.partition(".")[0])

    def obstacle(self, build: Build) -> Obstacle | None:
        differs = build.family == "cuda" and build.backend.major != self.major
        return Obstacle(Reason.OTHER_TOOLKIT, (self.major, self.toolkit)) if differs else None


BuildNeed = WheelNeed | LabelNeed | ToolkitNeed


class StandIn(NamedTuple):
    """A rule that whichever of `packages` the framework brings satisfies a requirement on `name`."""

    rule: str
    name: str
    packages: tuple[str, ...]
    framework: str
    """The framework, whose own requirement on `name` is taken literally."""


class Constraints:
    """What the knowledge asks of the packages of one project. What depends on an unknown target is left out."""

    def __init__(
        self,
        knowledge: Knowledge,
        target: Target | None,
        features: Features = MappingProxyType({}),
        further: Iterable[Bound] = (),
    ) -> None:
        """Take the project's own bounds, from its code or learned, as `further`."""
        self.knowledge, self.target = knowledge, target
        self.features = {knowledge.feature(name).id: place for name, place in features.items()}
        self._further = tuple(further)

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """The bounds of the features, of the rules and of the project. Those that are errors are enforced."""
        found = (*self._of_features(), *self._of_rules(), *self._further)
        return tuple(bound for bound in found if bound.id not in self.knowledge.ignored)

    @cached_property
    def additions(self) -> tuple[Bound, ...]:
        """The bounds that add their package, though nothing requires it."""
        return tuple(bound for bound in self.bounds if bound.adds and not bound.lacks_feature)

    def has_table(self, name: str) -> bool:
        return self.knowledge.enabled and name in self.knowledge.companions.names

    def companion(self, name: str, version: str) -> Companion | None:
        """Return how a release was built, or None if the table does not describe it."""
        if not self.has_table(name) or ".dev" in version or is_foreign(name, version):
            return None
        found = self.knowledge.companions.lookup(name, version, self.target.platform if self.target else None)
        # A labelled wheel is another build, so only the table's torch range applies to it.
        return Companion(found.torch, found.pin) if found and has_label(version) else found

    def torch_range(self, name: str, companion: Companion) -> Bound | None:
        """Return the bound that a companion puts on torch. Ignoring the rule does not lift a range in the metadata."""
        rule, is_declared = range_rule(name), companion.torch == companion.pin
        if not companion.torch or (not is_declared and rule in self.knowledge.ignored):
            return None
        return Bound(rule, {name: ""}, TORCH, companion.torch, "", origin="declared" if is_declared else "built-for")

    def wheel_need(self, name: str, companion: Companion | None) -> WheelNeed | None:
        """Return what a companion's wheel needs of torch's build. Releases with the same needs give equal values."""
        rule, needs = backend_rule(name), companion.without_range() if companion else Companion()
        return WheelNeed(rule, needs) if needs != Companion() and self.knowledge.heeds(rule) else None

    def label_need(self, name: str, version: str) -> LabelNeed | None:
        rule, backend = backend_rule(name), label_backend(version)
        if backend and self.has_table(name) and self.knowledge.heeds(rule):
            return LabelNeed(rule, backend, in_family(name))
        return None

    def toolkit_need(self, name: str) -> ToolkitNeed | None:
        """Return what the target's CUDA toolkit demands of torch if this package is built from source."""
        compiled, toolkit = self.knowledge.compiled(name), self.target.cuda_toolkit if self.target else None
        if compiled and compiled.needs_toolkit and toolkit and self.knowledge.heeds(compiled.id):
            return ToolkitNeed(compiled.id, toolkit)
        return None

    def is_never_dated(self, name: str) -> bool:
        """Whether periods leave the package alone, because it should stay patched or follows torch's release."""
        knowledge = self.knowledge
        is_tied = name in knowledge.pinners or name in knowledge.companions.names or is_accelerator_requirement(name)
        is_listed = name in knowledge.period_lists.patched or name in knowledge.period_lists.tooling
        return is_tied or is_listed or knowledge.compiled(name) is not None

    def tritons(self, channel: str) -> StandIn | None:
        """Return the packages that stand in for `triton` on this target."""
        vendor = self.target.vendor if self.target else None
        kind = {"amd": "rocm", "intel": "xpu"}.get(vendor or "")
        packages = (f"pytorch-triton-{kind}", f"triton-{kind}") if kind else ("pytorch-triton",)
        is_needed = kind or channel == "nightly"
        return StandIn(ONE_TRITON, TRITON, packages, TORCH) if is_needed and self.knowledge.heeds(ONE_TRITON) else None

    def _of_features(self) -> Iterator[Bound]:
        for name, place in self.features.items():
            feature = self.knowledge.feature(name)
            if feature.torch:
                yield Bound(name, {}, TORCH, feature.torch, feature.reason, origin="feature", place=place)

    def _of_rules(self) -> Iterator[Bound]:
        for bound in self.knowledge.bounds:
            if holds_on(bound, self.target):
                is_wanted = bound.feature is None or bound.feature in self.features
                yield bound if is_wanted else self._without_feature(bound)

    def _without_feature(self, bound: Bound) -> Bound:
        feature = self.knowledge.features.get(bound.feature or "")
        if bound.adds or not (feature and feature.implied_by):
            return bound._replace(severity="warning", lacks_feature=True)
        beside = {} if feature.implied_by in (bound.package, *bound.when) else {feature.implied_by: ""}
        return bound._replace(severity="warning", when={**bound.when, **beside})


def holds_on(bound: Bound, target: Target | None) -> bool:
    if target is None:
        return not (bound.platforms or bound.python or bound.glibc)
    platform = target.platform
    if bound.platforms and platform.system not in bound.platforms and platform.key not in bound.platforms:
        return False
    if bound.glibc and not (platform.system == "linux" and matches(bound.glibc, dotted(platform.effective_version))):
        return False
    return not bound.python or matches(bound.python, target.python_full_version)


def is_broken(bound: Bound, pins: Mapping[str, str], backend: Backend | None) -> bool:
    is_present = bound.package in pins and are_present(bound.when, pins)
    return is_present and not matches(bound.needs, pins[bound.package]) and bound.holds_for(backend)


def is_missing(addition: Bound, pins: Mapping[str, str]) -> bool:
    is_served = addition.package in pins or is_any_present(addition.unless, pins)
    return not is_served and are_present(addition.when, pins)


def are_present(ranges: Mapping[str, str], pins: Mapping[str, str]) -> bool:
    return all(name in pins and matches(specifier, pins[name]) for name, specifier in ranges.items())


def is_any_present(ranges: Mapping[str, str], pins: Mapping[str, str]) -> bool:
    return any(name in pins and matches(specifier, pins[name]) for name, specifier in ranges.items())


def bound_of_use(use: TorchBound) -> Bound:
    return Bound(use.rule, {}, use.package, use.specifier, use.what, origin="code", place=use.place)


def bound_of_learned(rule: LearnedRule) -> Bound:
    when = {rule.package: rule.versions} if rule.package else {}
    return Bound(rule.id, when, rule.provider, rule.needs, rule.reason, adds=rule.adds)


def range_rule(name: str) -> str:
    """Return the id under which a companion's range of torch is reported and lifted."""
    return f"{name}-torch"


def backend_rule(name: str) -> str:
    """Return the id under which a companion's need of torch's build is reported and lifted."""
    return f"{name}-backend"


def label_backend(version: str) -> Backend | None:
    """Return the backend that a companion's label names. vllm writes ROCm 7.2.1 as `rocm721`."""
    label = label_of(version)
    if label and (short := re.fullmatch(r"rocm(1\d|\d)(\d)\d?", label)):
        return Backend("rocm", (int(short[1]), int(short[2])))
    return backend_named(label)


def is_foreign(name: str, version: str) -> bool:
    """Whether the table cannot describe the release, since it was built by someone else or for a private torch."""
    backend = label_backend(version)
    if backend is None:
        return has_label(version)
    return backend.family != "cuda" and not in_family(name)
