"""The door to the network. httpx and ssl are imported only when something goes through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from accelres.index.http.addresses import Addresses
from accelres.index.once import Once
from accelres.model.errors import UnreachableError

if TYPE_CHECKING:
    from accelres.index.http.replies import Reply
    from accelres.index.http.transport import Transport

T = TypeVar("T")


class DamagedReplyError(Exception):
    """Raised while consuming a reply, to have the request made again."""


class Network:
    def __init__(self, *, offline: bool) -> None:
        self.offline = offline
        self.addresses = Addresses()
        self._transport: Once[Transport] = Once()

    def request(
        self,
        url: str,
        consume: Callable[[Reply], T],
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        optional: bool = False,
    ) -> T:
        """What `consume` makes of the reply; it runs again on each retry. An `optional` host is given up quickly."""
        if self.offline:
            raise UnreachableError(f"{url} is not in the cache", "run once without --offline")
        return self._transport.get("", self._connect).request(url, consume, headers or {}, method, optional)

    def close(self) -> None:
        for transport in tuple(self._transport.done.values()):
            transport.close()

    def _connect(self) -> Transport:
        from accelres.index.http.transport import Transport

        return Transport(self.addresses)
