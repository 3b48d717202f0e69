"""The site-packages that installing the packages would make."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from accelres.model.target import Target
from accelres.verify.distribution import Distribution
from accelres.verify.memo import lazy

ROOT = "/site-packages/"
"""Where the analysed code is told that it lies."""


class Site:
    def __init__(
        self,
        distributions: Iterable[Distribution],
        target: Target,
        elsewhere: Collection[str] = (),
        *,
        is_installed: bool = False,
    ) -> None:
        self.is_installed = is_installed
        """An environment, which may also draw on PYTHONPATH, on loose files and on the system's libraries."""
        self.distributions = {distribution.name: distribution for distribution in distributions}
        self.target = target
        self.elsewhere = elsewhere
        """Packages that are expected from the environment."""
        self.pins = {name: distribution.version for name, distribution in self.distributions.items()}
        self._by_top: dict[str, list[Distribution]] = {}
        for distribution in self.distributions.values():
            for name in distribution.modules:
                if "." not in name:
                    self._by_top.setdefault(name, []).append(distribution)

    def replacing(self, distribution: Distribution) -> Site:
        return Site((self.distributions | {distribution.name: distribution}).values(), self.target, self.elsewhere)

    def owners(self, top: str) -> list[Distribution]:
        return self._by_top.get(top, [])

    def find(self, name: str) -> list[tuple[Distribution, str]]:
        """Each file that is this module, or else each folder (with an empty path) that is part of it."""
        found = [(owner, owner.modules[name]) for owner in self.owners(name.partition(".")[0]) if name in owner.modules]
        return [(owner, path) for owner, path in found if path] or found

    def holder(self, path: str) -> Distribution | None:
        return next((owner for owner in self.owners(path.partition("/")[0]) if path in owner.paths), None)

    @lazy
    def top_levels(self) -> dict[str, list[str]]:
        return {top: [owner.name for owner in owners] for top, owners in self._by_top.items()}

    @lazy
    def unread(self) -> list[str]:
        return [name for name, distribution in self.distributions.items() if not distribution.paths]

    @lazy
    def is_whole(self) -> bool:
        """Whether a module that no package has is surely not there."""
        sources = any(distribution.is_source for distribution in self.distributions.values())
        return not (self.is_installed or sources or self.elsewhere or set(self.unread) - {"torch"})

    def may_supply(self, top: str) -> bool:
        """Whether a package whose files are not known is, by its name, the likely home of this module."""
        plain = top.lower().replace("_", "")
        names = (name.replace("-", "") for name in (*self.unread, *self.elsewhere))
        return any(plain in name or name in plain for name in names)
