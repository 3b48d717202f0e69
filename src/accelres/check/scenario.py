"""The requirements that are installed together. Markers can split one file into several such sets."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from accelres.inputs.evaluate import applies
from accelres.knowledge.vocabulary import is_gpu_package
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


class Hardware(NamedTuple):
    """What `[tool.accelres]`, or one of its profiles, declares."""

    name: str
    targets: tuple[Target, ...]
    """Its targets, which differ only in their Python. There are several if the profile names no Python."""
    torch_backend: str


class Scenario(NamedTuple):
    demands: Mapping[str, tuple[Demand, ...]]
    """For each package, its requirements and then its constraints, or the overrides that replace them."""
    required: frozenset[str]
    overridden: frozenset[str]
    hints: tuple[BackendHint, ...]
    targets: tuple[Target, ...]
    """The machines of one platform that install these lines. It is enough that one of them can."""
    hardware: Hardware | None
    other_indexes: bool
    """Whether a package may come from somewhere else than PyPI or the PyTorch index."""
    falls_back: bool = False
    """Whether the hints only add an index, so that an installer takes PyPI's torch where that index has none."""

    @property
    def lines(self) -> list[Demand]:
        return self.demands_on(sorted(self.demands))

    def gpu_extras(self, name: str) -> tuple[str, ...]:
        """Return the extras asked of a GPU package. The extras of other packages do not matter to the knowledge."""
        lines = self.demands.get(name, ()) if is_gpu_package(name) else ()
        return tuple(dict.fromkeys(extra for demand in lines for extra in demand.extras))

    def demands_on(self, names: Iterable[str]) -> list[Demand]:
        return [demand for name in dict.fromkeys(names) for demand in self.demands.get(name, ())]


def allowed_pythons(requires_python: str) -> tuple[str, ...]:
    """Return the Pythons in a range, the most usual first. A minor counts if its first or last patch is allowed."""
    allowed = (python for python in _PYTHONS if any(matches(requires_python, f"{python}.{n}") for n in (0, 99)))
    return tuple(allowed) or _PYTHONS[:1]


def scenarios(inputs: Inputs, hardware: Hardware | None, added: Set[Place]) -> Iterator[Scenario]:
    """Yield a scenario for each distinct set of lines that a machine would install. `added` are the extra indexes."""
    lines: list[Demand | BackendHint] = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
    markers = {line.marker for line in (*lines, *inputs.backend_hints) if line.marker}
    pythons = allowed_pythons(inputs.requires_python)
    machines = hardware.targets if hardware else [Target(python, p) for p in _PLATFORMS for python in pythons]
    meant = [each for each in machines if any(applies(marker, each) for marker in inputs.environments)]
    alike: dict[frozenset[str], list[Target]] = {}
    for machine in meant or machines:
        alike.setdefault(frozenset(marker for marker in markers if applies(marker, machine)), []).append(machine)
    for holding, targets in alike.items():
        overrides = _by_name(inputs.overrides, inputs, holding)
        hints = tuple(hint for hint in inputs.backend_hints if not hint.marker or hint.marker in holding)
        yield Scenario(
            demands=_by_name((*inputs.requirements, *inputs.constraints), inputs, holding) | overrides,
            required=frozenset(_by_name(inputs.requirements, inputs, holding)),
            overridden=frozenset(overrides),
            hints=hints,
            targets=tuple(target for target in targets if target.platform == targets[0].platform),
            hardware=hardware,
            other_indexes=bool(inputs.extra_index_urls or inputs.find_links or inputs.package_indexes),
            falls_back=not hardware and all(hint.place in added for hint in hints),
        )


def _by_name(demands: Iterable[Demand], inputs: Inputs, holding: frozenset[str]) -> dict[str, tuple[Demand, ...]]:
    named: dict[str, tuple[Demand, ...]] = {}
    for demand in demands:
        if demand.name and demand.name not in inputs.exclusions and (not demand.marker or demand.marker in holding):
            named[demand.name] = (*named.get(demand.name, ()), demand)
    return named
