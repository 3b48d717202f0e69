"""The requirements that are installed together. Markers can split one file into several such sets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from accelres.inputs.evaluate import applies
from accelres.model.demand import BackendHint, Demand, Inputs
from accelres.model.finding import Place
from accelres.model.target import Platform, Target
from accelres.support.versions import matches

LINUX = Platform("linux", "x86_64")
_PLATFORMS = (
    *(LINUX, Platform("macos", "aarch64"), Platform("windows", "x86_64")),
    *(Platform("linux", "aarch64"), Platform("macos", "x86_64")),
)
_PYTHONS = tuple(f"3.{minor}" for minor in (12, 11, 10, 13, 14, 15, 9, 8))


class Profile(NamedTuple):
    """Hardware that `[tool.accelres]` declares."""

    name: str
    targets: tuple[Target, ...]
    """Alike but for Python, where the profile names none."""
    torch_backend: str = "auto"


class Scenario(NamedTuple):
    demands: Mapping[str, tuple[Demand, ...]]
    """Requirements, then constraints; or the overrides that replace them."""
    required: frozenset[str]
    overridden: frozenset[str]
    hints: tuple[BackendHint, ...]
    platform: Platform
    profile: Profile | None
    other_indexes: bool
    """Whether a package may come from somewhere else than PyPI or the PyTorch index."""
    added_sources: frozenset[Place] = frozenset()
    """The lines that offer an index beside the default one."""

    @property
    def target(self) -> Target | None:
        return self.profile.targets[0] if self.profile else None

    def demands_on(self, names: Iterable[str]) -> list[Demand]:
        return [demand for name in names for demand in self.demands.get(name, ())]


def allowed_pythons(requires_python: str) -> tuple[str, ...]:
    """The most usual first. A range may start at a patch release, so both ends of a minor are tried."""
    allowed = (python for python in _PYTHONS if any(matches(requires_python, f"{python}.{n}") for n in (0, 99)))
    return tuple(allowed) or _PYTHONS[:1]


def scenarios(inputs: Inputs, profile: Profile | None = None) -> Iterator[Scenario]:
    """One for each distinct set of lines that some machine would install."""
    lines: list[Demand | BackendHint] = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
    markers = {line.marker for line in (*lines, *inputs.backend_hints) if line.marker}
    pythons = allowed_pythons(inputs.requires_python)
    machines = profile.targets if profile else [Target(python, p) for p in _PLATFORMS for python in pythons]
    alike: dict[frozenset[str], list[Target]] = {}
    for machine in machines:
        alike.setdefault(frozenset(marker for marker in markers if applies(marker, machine)), []).append(machine)
    for holding, targets in alike.items():
        yield _scenario(inputs, holding, targets[0].platform, profile and profile._replace(targets=tuple(targets)))


def _scenario(inputs: Inputs, holding: frozenset[str], platform: Platform, profile: Profile | None) -> Scenario:
    def by_name(demands: Iterable[Demand]) -> dict[str, tuple[Demand, ...]]:
        named: dict[str, tuple[Demand, ...]] = {}
        for demand in demands:
            if demand.name and demand.name not in inputs.exclusions and (not demand.marker or demand.marker in holding):
                named[demand.name] = (*named.get(demand.name, ()), demand)
        return named

    overrides = by_name(inputs.overrides)
    return Scenario(
        demands=by_name((*inputs.requirements, *inputs.constraints)) | overrides,
        required=frozenset(by_name(inputs.requirements)),
        overridden=frozenset(overrides),
        hints=tuple(hint for hint in inputs.backend_hints if not hint.marker or hint.marker in holding),
        platform=platform,
        profile=profile,
        other_indexes=bool(inputs.extra_index_urls or inputs.find_links or inputs.package_indexes),
    )
