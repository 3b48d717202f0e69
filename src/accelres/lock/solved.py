"""The outcome of one solve."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from accelres.model.errors import NetworkError
from accelres.model.finding import Finding
from accelres.model.lock import Lock


class Solved(NamedTuple):
    """A lock, and what the summary says about it."""

    lock: Lock
    findings: tuple[Finding, ...] = ()
    holds: Mapping[str, list[str]] = MappingProxyType({})
    """What keeps torch, the packages that pin it, and any that are far behind, from a newer release."""
    source: str | None = None
    """The index or page that torch comes from."""
    download_size: int | None = None
    """The total size of the files whose size is known."""
    index_failure: NetworkError | None = None
    """Why the PyTorch index could not be read."""
    wheel_costs: Sequence[str] = ()
    """The packages that are older than they would be, for the sake of prebuilt wheels."""

    @property
    def error(self) -> Finding | None:
        """The first finding that forbids writing the lock."""
        return next((finding for finding in self.findings if finding.severity == "error"), None)

    def with_findings(self, *findings: Finding) -> "Solved":
        return self._replace(findings=(*self.findings, *findings))
