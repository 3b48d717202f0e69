"""The candidates for one package, in order of preference."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from accelres.model.build import Build
from accelres.model.cause import Obstacle, Reason
from accelres.model.release import (
    HAS_WHEEL,
    HIDDEN,
    NEAR_WHEEL,
    PRERELEASE,
    YANKED,
    Direct,
    DirectRelease,
    DistFile,
    Listing,
    Metadata,
)
from accelres.resolve.masks import VersionMasks, bit, flag_mask, mask_of, parse_version, positions
from accelres.resolve.problem import Source
from accelres.support.versions import matches


class Choice(NamedTuple):
    """A candidate with its metadata and files."""

    version: str
    metadata: Metadata
    files: tuple[DistFile, ...] = ()
    direct: Direct | None = None
    page: str | None = None
    """Its page on its framework's own index, if it comes from there."""
    provided: bool = False
    build: Build | None = None
    from_catalogue: bool = False
    incomplete: bool = False
    """Whether it comes from the catalogue, which lacks its requirements."""
    prebuilt: str | None = None
    """The value of `--prebuilt` that allowed its file."""

    @property
    def is_source(self) -> bool:
        return not (self.provided or self.from_catalogue or (self.files and self.files[0].is_wheel))


class UnavailableError(Exception):
    """These candidates turned out not to exist or not to fit."""

    def __init__(self, mask: int, obstacle: Obstacle, rule: str | None = None) -> None:
        self.mask, self.obstacle, self.rule = mask, obstacle, rule


class StaleDomainError(Exception):
    """Something was learnt that the encoded problem contradicts, so the search must start again."""


class Domain:
    """Holds a package's candidates. Pre-releases, yanked files and sdists behind wheels are gated until asked for."""

    leader: str | None = None
    """The framework whose build decides where a candidate comes from."""
    leads = False
    """Whether this is a framework's own package."""
    builds: Sequence[Build] = ()
    """For a framework's own package, the build of each candidate."""
    too_new: Mapping[str, Obstacle] = MappingProxyType({})
    """Releases whose wheels need a newer system. Those with an sdist are gated, and the others are no candidates."""

    def __init__(self, name: str, versions: Sequence[str], flags: Sequence[int], dates: Sequence[str]) -> None:
        self.name, self.versions, self.flags, self.dates = name, versions, flags, dates
        self.everything = (2 << len(versions)) - 2
        self.prereleases = flag_mask(flags, PRERELEASE)
        self.yanked = flag_mask(flags, YANKED)
        self.wheels = flag_mask(flags, HAS_WHEEL)
        self.sdists = self._shadowed_sdists(flags)
        self.hidden = flag_mask(flags, HIDDEN)
        self.ordinary = self.everything & ~(self.prereleases | self.yanked | self.sdists | self.hidden)
        self.opened = 0
        self.was_missed = False
        """Whether a requirement fitted no candidate at all."""
        self.favoured = self.ordinary
        """The candidates that are tried before the rest."""
        self._masks = VersionMasks(versions)

    @property
    def plain_prereleases(self) -> int:
        """Returns the pre-releases that are gated for no other reason."""
        return self.prereleases & ~(self.yanked | self.sdists | self.hidden)

    def matching(self, specifier: str) -> int:
        return self._masks.matching(specifier)

    def matching_rule(self, specifier: str) -> int:
        """Returns the candidates in a rule's range, where a pre-release may count as the release that it leads to."""
        doubtful = self._masks.leading_to(specifier) if self.prereleases else 0
        admitted = mask_of(i for i in positions(doubtful) if matches(specifier, self.versions[i]))
        return self.matching(specifier) & ~doubtful | admitted

    def opened_by(self, specifier: str) -> int:
        """Returns the gated candidates that a requirement asks for, by naming them or by fitting nothing else."""
        mask = self.matching(specifier)
        self.was_missed |= not mask
        if not mask & ~self.ordinary:
            return 0
        if mask & self.ordinary:
            return mask & self.plain_prereleases if names_prerelease(specifier) else 0
        pinned = "==" in specifier and "*" not in specifier
        return mask if pinned else self.last_resort(mask)

    def last_resort(self, mask: int) -> int:
        mask &= ~self.yanked
        mask = mask & ~self.prereleases or mask
        return mask & ~self.sdists or mask

    def gates(self) -> dict[Obstacle, int]:
        """Returns the gated candidates, grouped by the reason."""
        gates = {
            Obstacle(Reason.YANKED): self.yanked,
            Obstacle(Reason.HIDDEN): self.hidden,
            Obstacle(Reason.PRERELEASE): self.prereleases & ~self.yanked,
        }
        for position in positions(self.sdists & ~self.prereleases & ~self.yanked):
            obstacle = self.too_new.get(self.versions[position], Obstacle(Reason.NO_WHEEL))
            gates[obstacle] = gates.get(obstacle, 0) | bit(position)
        return gates

    def label(self, position: int) -> str:
        return self.versions[position]

    def unusable(self) -> Mapping[str, str]:
        """Returns the releases that are not candidates at all, each with the reason."""
        return {}

    def choose(self, position: int, beside: Build | None) -> Choice:
        """Looks up a candidate. `beside` is the build of the leader, if there is one."""
        raise NotImplementedError

    def prefetch(self, position: int) -> None:
        """Starts fetching a candidate that may be chosen soon."""

    def _shadowed_sdists(self, flags: Sequence[int]) -> int:
        usable = self.wheels & ~self.prereleases & ~self.yanked
        if not usable:
            return 0
        older_than_a_wheel = -(usable & -usable)
        return self.everything & ~self.wheels & (older_than_a_wheel | flag_mask(flags, NEAR_WHEEL))


class IndexDomain(Domain):
    """Holds an index's releases, and the installed one."""

    def __init__(self, name: str, listing: Listing, source: Source, installed: Metadata | None) -> None:
        self.listing, self._source, self._installed = listing, source, installed
        versions, flags, dates = listing.versions, listing.flags, listing.dates
        self._installed_at, self._inserted = len(versions), False
        if installed:
            own = parse_version(installed.version)
            at = self._installed_at = bisect_left(versions, True, key=lambda version: parse_version(version) <= own)
            self._inserted = at == len(versions) or parse_version(versions[at]) != own
            rest = at + (not self._inserted)
            versions = [*versions[:at], str(own), *versions[rest:]]
            flags = [*flags[:at], HAS_WHEEL | PRERELEASE * own.is_prerelease, *flags[rest:]]
            dates = [*dates[:at], "", *dates[at:]] if self._inserted else dates
        super().__init__(name, versions, flags, dates)

    def unusable(self) -> Mapping[str, str]:
        return self.listing.unusable()

    def choose(self, position: int, beside: Build | None) -> Choice:
        if self._installed and position == self._installed_at:
            return Choice(self._installed.version, self._installed, provided=True)
        version, files = self.versions[position], self.files(position)
        return Choice(version, self._source.metadata(self.name, version, files[0]), files)

    def prefetch(self, position: int) -> None:
        if position != self._installed_at:
            self._source.prefetch_metadata(self.name, self.versions[position], self.files(position)[0])

    def files(self, position: int) -> tuple[DistFile, ...]:
        return self.listing.files(position - (self._inserted and position > self._installed_at))


class FixedDomain(Domain):
    """Holds one candidate: a path or URL that the user named, or an installed package that is kept."""

    def __init__(self, name: str, choice: Choice) -> None:
        super().__init__(name, [str(parse_version(choice.version))], [HAS_WHEEL], [""])
        self.choice = choice
        self.builds = [choice.build] if choice.build else []

    @classmethod
    def of_direct(cls, name: str, release: DirectRelease, build: Build | None) -> "FixedDomain":
        files = (release.file,) if release.file else ()
        return cls(name, Choice(release.metadata.version, release.metadata, files, release.direct, build=build))

    def matching(self, specifier: str) -> int:
        # A vendor's `2.1.0a0+git` stands for 2.1.0, though an installer would not agree.
        return super().matching(specifier) or (self.matching_rule(specifier) if self.choice.provided else 0)

    def matching_rule(self, specifier: str) -> int:
        return self.everything if matches(specifier, self.versions[0]) else 0

    def choose(self, position: int, beside: Build | None) -> Choice:
        return self.choice


def names_prerelease(specifier: str) -> bool:
    """Tells whether a floor or a pin is itself a pre-release. A cap such as `<2.0a0` asks for none."""
    if not any(letter in specifier for letter in "abcd"):
        return False
    clauses = specifier.replace("||", ",").split(",")
    named = (clause for clause in clauses if not clause.lstrip().startswith(("<", "!", "===")))
    return any(parse_version(clause.strip("=>~ ").removesuffix(".*")).is_prerelease for clause in named)
