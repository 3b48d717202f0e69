"""Model the site-packages folder that installing the packages would make."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from packaging.utils import canonicalize_name

from accelres.knowledge.vocabulary import TORCH
from accelres.model.target import Target
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.program import Program

ROOT = "/site-packages/"
"""The folder that `__file__` names in the analysed code."""


class Site:
    def __init__(
        self,
        distributions: Iterable[Distribution],
        target: Target,
        elsewhere: Collection[str] = (),
        *,
        is_installed: bool = False,
        is_partial: bool = False,
        program: Program | None = None,
    ) -> None:
        self._is_partial = is_partial
        self.program = program or Program()
        self.is_installed = is_installed
        """Whether this is a real environment, which may also use PYTHONPATH, loose files and system libraries."""
        self.distributions = {distribution.name: distribution for distribution in distributions}
        self.target = target
        self.elsewhere = elsewhere
        """The packages that the lock expects the environment to provide."""
        self.pins = {name: distribution.version for name, distribution in self.distributions.items()}
        self._by_top: dict[str, list[Distribution]] = {}
        for distribution in self.distributions.values():
            for name in distribution.modules:
                if "." not in name:
                    self._by_top.setdefault(name, []).append(distribution)

    def replacing(self, distribution: Distribution) -> Site:
        distributions = (self.distributions | {distribution.name: distribution}).values()
        return Site(distributions, self.target, self.elsewhere, is_installed=self.is_installed, program=self.program)

    def owners(self, top: str) -> list[Distribution]:
        return self._by_top.get(top, [])

    def find(self, name: str) -> list[tuple[Distribution, str]]:
        """Return each file that is this module, or else each folder (with an empty path) that is part of it."""
        found = [(owner, owner.modules[name]) for owner in self.owners(name.partition(".")[0]) if name in owner.modules]
        return [(owner, path) for owner, path in found if path] or found

    def holder(self, path: str) -> Distribution | None:
        return next((owner for owner in self.owners(path.partition("/")[0]) if path in owner.paths), None)

    @cached_property
    def top_levels(self) -> dict[str, list[str]]:
        return {top: [owner.name for owner in owners] for top, owners in self._by_top.items()}

    @cached_property
    def unread(self) -> list[str]:
        return [name for name, distribution in self.distributions.items() if not distribution.paths]

    @cached_property
    def is_whole(self) -> bool:
        """Whether all files are known, so that a module that no package has is surely absent."""
        sources = any(distribution.needs_build for distribution in self.distributions.values())
        return not (self.is_installed or sources or self.elsewhere or set(self.unread) - {TORCH})

    def leaves(self) -> list[str]:
        """Return the packages that no other requires, which the user must have asked for."""
        lines = (line for each in self.distributions.values() for line in each.requirements if "extra" not in line)
        required = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines}
        return [name for name in self.distributions if name not in required]

    def may_supply(self, top: str) -> bool:
        """Tell whether the name of some unread package suggests that it holds this module."""
        plain = top.lower().replace("_", "")
        names = (name.replace("-", "") for name in (*self.unread, *self.elsewhere))
        return self._is_partial or any(plain in name or name in plain for name in names)
