"""One PEP 508 requirement, split into strings.

A solve reads tens of thousands of these, nearly all plain, so a pattern takes the plain ones and `packaging`,
which is slow to import, is loaded only for the rest.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from accelres.support.names import NAME, normalise

_RELEASE = r"[0-9]{1,18}(?:\.[0-9]{1,18})*"
_SUFFIXES = r"(?:(?:a|b|rc)[0-9]{1,18})?(?:\.post[0-9]{1,18})?(?:\.dev[0-9]{1,18})?"
_CLAUSE = (
    rf"(?:[<>]=? *{_RELEASE}{_SUFFIXES}"
    rf"|[=!]= *{_RELEASE}(?:\.\*|{_SUFFIXES}(?:\+[a-z0-9]{{1,64}}(?:\.[a-z0-9]{{1,64}})*)?)"
    rf"|~= *[0-9]{{1,18}}\.{_RELEASE}{_SUFFIXES})"
)
_PLAIN_SPECIFIER = rf"{_CLAUSE}(?: *, *{_CLAUSE})*"
_NAME_AND_EXTRAS = rf"({NAME})[ \t]*(?:\[[ \t]*({NAME}(?:[ \t]*,[ \t]*{NAME})*)[ \t]*\])?"

# Slips that old releases were published with, and that installers have long put up with.
_MENDS = (
    (r"['\"]", ""),
    (r"(?<=[0-9*])\s*(?=[<>]|[=!~]=)", ","),
    (r"!=~([0-9.]+)", r"!=\1.*"),
    (r"(?<=[0-9])\*", ".*"),
    (r"([<>]=?\s*[0-9.]+?)(?:\.\*)+", r"\1"),
    (r">dev", ">0.0.0dev"),
    (r"(?<=[0-9])((?:a|b|rc|post|dev)[0-9]+)\.0\b", r"\1"),
    (r",\s*$", ""),
)


class Parts(NamedTuple):
    """Name and extras are normalised. The marker is not validated yet."""

    name: str
    extras: tuple[str, ...]
    specifier: str
    url: str | None
    marker: str | None


def is_name(text: str) -> bool:
    return re.fullmatch(NAME, text) is not None


def split_extras(text: str) -> tuple[str, ...]:
    return tuple(sorted({normalise(extra.strip()) for extra in text.split(",") if extra.strip()}))


@lru_cache(maxsize=8192)
def clean_specifier(text: str, lenient: bool = False) -> str:
    """The specifier without spaces, in the order written. ValueError if it is not one."""
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1].strip()
    if not text or re.fullmatch(_PLAIN_SPECIFIER, text):
        return text.replace(" ", "")
    try:
        return _validated(text)
    except ValueError:
        if not lenient:
            raise
    for slip, mend in _MENDS:
        text = re.sub(slip, mend, text)
    return _validated(text)


def _validated(text: str) -> str:
    from packaging.specifiers import Specifier
    from packaging.version import Version

    clauses = []
    for clause in filter(None, map(str.strip, text.split(","))):
        try:
            specifier = Specifier(clause)
            if specifier.operator != "===" or not specifier.version:
                Version(specifier.version.removesuffix(".*"))
        except ValueError:
            raise ValueError(f"{clause!r} is not a version range") from None
        clauses.append(str(specifier).lower())
    return ",".join(clauses)


@lru_cache(maxsize=32768)
def split_requirement(line: str, lenient: bool = False) -> Parts:
    """ValueError says what is wrong. `lenient` is for published metadata, which its reader cannot correct."""
    line = line.strip()
    head = re.match(_NAME_AND_EXTRAS, line)
    if not head:
        raise ValueError("it does not start with a package name")
    name, extras = normalise(head[1]), split_extras(head[2]) if head[2] else ()
    rest = line[head.end() :].lstrip().removeprefix("[]").lstrip()
    if rest.startswith("@"):
        url, marker = split_marker(rest[1:].lstrip())
        if not url:
            raise ValueError("no URL follows the `@`")
        return Parts(name, extras, "", url, marker)
    if rest.startswith("["):
        raise ValueError("its extras are not a list of names in brackets")
    specifier, _, marker = rest.partition(";")
    return Parts(name, extras, clean_specifier(specifier, lenient), None, marker.strip() or None)


def split_marker(text: str) -> tuple[str, str | None]:
    """A URL or path, and the marker after it. A `;` inside a URL has no space beside it."""
    separator = re.search(r"(?<=\s);|;(?=\s|$|(?:python|sys|platform|os)_\w+\s*[<>=!])", text)
    if not separator:
        return text.strip(), None
    return text[: separator.start()].strip(), text[separator.end() :].strip() or None
