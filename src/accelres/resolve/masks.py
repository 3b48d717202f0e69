"""Specifiers as bit masks over a list of versions, found by bisection so that few versions are parsed."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from packaging.specifiers import Specifier
from packaging.version import Version

from accelres.support.versions import release_of

parse_version = cache(Version)


def bit(position: int) -> int:
    return 2 << position


def mask_of(positions: Iterable[int]) -> int:
    return sum(2 << position for position in positions)


def flag_mask(flags: Sequence[int], flag: int) -> int:
    """Returns the candidates that have a flag. Flags fit a byte, so the loop can run in C."""
    return int(bytes(flags).translate(_digits(flag))[::-1] + b"0", 2)


@cache
def _digits(flag: int) -> bytes:
    return bytes(ord("1" if value & flag else "0") for value in range(256))


def positions(mask: int) -> Iterator[int]:
    """Yields the positions in a mask, from the newest candidate to the oldest."""
    mask >>= 1
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def no_older_than(position: int) -> int:
    """Returns the mask of a candidate and of all the newer ones."""
    return (bit(position) << 1) - 2


def first(mask: int) -> int:
    mask >>= 1
    return (mask & -mask).bit_length() - 1


def last(mask: int) -> int:
    return mask.bit_length() - 2


class VersionMasks:
    """Matches specifiers against versions sorted newest first. Pre-releases match like any other version."""

    def __init__(self, versions: Sequence[str]) -> None:
        self._versions = versions
        self._known = {"": (2 << len(versions)) - 2}

    def matching(self, specifier: str) -> int:
        mask = self._known.get(specifier)
        if mask is None:
            mask = self._known[""]
            if "||" in specifier:
                mask = 0
                for alternative in specifier.split("||"):
                    mask |= self.matching(alternative.strip())
            elif "," in specifier:
                for clause in specifier.split(","):
                    mask &= self.matching(clause.strip())
            else:
                mask &= self._clause(specifier)
            self._known[specifier] = mask
        return mask

    def leading_to(self, specifier: str) -> int:
        """Returns the pre-releases of the releases that a specifier names."""
        mask = 0
        for clause in filter(None, specifier.split(",")):
            release = clause.strip("<>=!~ ").removesuffix(".*")
            if release.replace(".", "").isdecimal():
                mask |= self._at_least(f"{release}.dev0") & ~self._at_least(release)
        return mask

    def _clause(self, clause: str) -> int:
        text = clause.lstrip("<>=!~ ")
        operator = clause[: len(clause) - len(text)].strip()
        if operator == ">=":
            return self._at_least(text)
        if operator == "===":
            return mask_of(i for i, version in enumerate(self._versions) if version.lower() == text.lower())
        if operator in ("==", "!="):
            equal = self._prefixed(text[:-2], 0) if text.endswith(".*") else self._equal(text)
            return equal if operator == "==" else ~equal
        if operator == "~=":
            return self._at_least(text) & self._prefixed(text, 1)
        if operator == "<=":
            return ~self._at_least(text) | self._equal(text)
        if operator == "<" and text.replace(".", "").isdecimal():
            return ~self._at_least(f"{text}.dev0")
        # The rest have exceptions around pre-, post- and local versions, all next to the edge.
        contains = _specifier(clause).contains
        below = operator != ">"
        edge = bisect_left(self._versions, True, key=lambda v: contains(parse_version(v), True) == below)
        return -(2 << edge) if below else (2 << edge) - 2

    def _at_least(self, text: str) -> int:
        floor = parse_version(text)
        return (2 << bisect_left(self._versions, True, key=lambda v: parse_version(v) < floor)) - 2

    def _equal(self, text: str) -> int:
        wanted, mask = parse_version(text), 0
        for position in range(self._at_least(text).bit_length() - 2, -1, -1):
            version = self._versions[position]
            if parse_version(version if wanted.local else release_of(version)) != wanted:
                break
            mask |= bit(position)
        return mask

    def _prefixed(self, text: str, dropped: int) -> int:
        version = parse_version(text)
        *head, last = version.release[: len(version.release) - dropped]
        low, high = (f"{version.epoch}!{'.'.join(map(str, (*head, end)))}.dev0" for end in (last, last + 1))
        return self._at_least(low) & ~self._at_least(high)


_specifier = cache(Specifier)
