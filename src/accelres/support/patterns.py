"""Regular expressions that cost nothing at start-up."""

import re
from typing import cast


class _Deferred:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        found = self.__dict__[name] = getattr(re.compile(self._source, self._flags), name)
        return found


def deferred(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but compiled when one of its methods is first called. Most runs never need most patterns."""
    return cast("re.Pattern[str]", _Deferred(source, flags))
