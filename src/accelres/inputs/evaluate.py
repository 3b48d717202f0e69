"""Parse PEP 508 requirements, and evaluate them and their markers for one target.

`packaging.requirements` and `packaging.markers` are slow to import, so a pattern splits each requirement, and markers
are imported only when one is met. benchmarks/against_libraries.py measures the difference.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from accelres.inputs.locations import UrlError, locate
from accelres.model.errors import InputError
from accelres.model.release import Dependency, Metadata
from accelres.model.target import Platform, Target
from accelres.support.names import NAME, normalise, split_extras

if TYPE_CHECKING:
    from packaging.markers import Marker

_NAME_AND_EXTRAS = rf"({NAME})[ \t]*(?:\[[ \t]*({NAME}(?:[ \t]*,[ \t]*{NAME})*)[ \t]*\])?"

# Slips that old releases were published with, and that installers have long put up with.
_SLIP_CORRECTIONS = (
    (r"['\"]", ""),
    (r"(?<=[0-9*])\s*(?=[<>]|[=!~]=)", ","),
    (r"!=~([0-9.]+)", r"!=\1.*"),
    (r"(?<=[0-9])\*", ".*"),
    (r"([<>]=?\s*[0-9.]+?)(?:\.\*)+", r"\1"),
    (r">dev", ">0.0.0dev"),
    (r"(?<=[0-9])((?:a|b|rc|post|dev)[0-9]+)\.0\b", r"\1"),
    (r"(?<=[0-9])\.(?=\s*(?:,|$))", ""),
    (r",\s*$", ""),
)
_TRAILING_EXTRA = r"""(?:^|\sand\s+)extra\s*==\s*(["'])([\w.-]+)\1$"""
_EXTRA_TEST = r"""\bextra\s*([=!])=\s*["']([^"']*)["']"""
_QUOTED = r""""([^"]*)"|'([^']*)'"""
_VARIANT_TEST = r"""(?:"[^"]*"|'[^']*')\s*(not\s+)?in\s+variant_(?:namespaces|features|properties)\b"""
_VARIABLE = r"\$\{([A-Za-z0-9_]+)\}"
_ANY_TARGET = Target("3.12", Platform("linux", "x86_64"))


class Parts(NamedTuple):
    """The parts of a requirement. The name and extras are normalised; the marker is not validated yet."""

    name: str
    extras: tuple[str, ...]
    specifier: str
    url: str | None
    marker: str | None


@lru_cache(maxsize=8192)
def clean_specifier(text: str, lenient: bool = False) -> str:
    """Return the specifier without spaces, in the order written. Raise ValueError if it is not one."""
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1].strip()
    try:
        return _validated(text)
    except ValueError:
        if not lenient:
            raise
    for slip, mend in _SLIP_CORRECTIONS:
        text = re.sub(slip, mend, text)
    return _validated(text)


def _validated(text: str) -> str:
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
    """Split a requirement, or raise ValueError. `lenient` mends slips in metadata, which a user cannot correct."""
    line = line.strip()
    head = re.match(_NAME_AND_EXTRAS, line)
    if not head:
        raise ValueError("it does not start with a package name")
    name, extras = normalise(head[1]), split_extras(head[2]) if head[2] else ()
    rest = line[head.end() :].lstrip().removeprefix("[]").lstrip()
    if rest.startswith("@"):
        url, marker = split_marker(rest[1:].lstrip())
        if not url:
            raise UrlError("no URL follows the `@`")
        return Parts(name, extras, "", url, marker)
    if rest.startswith("["):
        raise ValueError("its extras are not a list of names in brackets")
    specifier, _, marker = rest.partition(";")
    return Parts(name, extras, clean_specifier(specifier, lenient), None, marker.strip() or None)


def split_marker(text: str) -> tuple[str, str | None]:
    """Split a URL or a path from its marker. A `;` that belongs to a URL has no space beside it."""
    separator = re.search(r"(?<=\s);|;(?=\s|$|(?:python|sys|platform|os)_\w+\s*[<>=!])", text)
    if not separator:
        return text.strip(), None
    return text[: separator.start()].strip(), text[separator.end() :].strip() or None


def plain_marker(marker: str | None) -> str:
    """Remove the spaces of a marker and unify its quotes, so that two spellings compare equal."""
    return "".join((marker or "").split()).replace('"', "'")


def applies(marker: str | None, target: Target) -> bool:
    """Whether a marker holds on the target. A malformed one raises ValueError; those in `Inputs` are sound."""
    return not marker or _holds(marker, "", target.python, target.platform)


def with_extras_decided(marker: str | None, chosen: Iterable[str]) -> str | None:
    """Replace each test of an extra in the marker by one that always holds, or one that never does."""
    extras = set(map(normalise, chosen))

    def constant(test: re.Match[str]) -> str:
        return "os_name != ''" if (normalise(test[2]) in extras) == (test[1] == "=") else "os_name == ''"

    return re.sub(_EXTRA_TEST, constant, marker) if marker else None


def check_marker(marker: str) -> None:
    """Raise ValueError unless the marker can be evaluated."""
    applies(marker, _ANY_TARGET)


def evaluate_metadata(
    name: str, version: str, requires_dist: Iterable[str], extras: Iterable[str], requires_python: str, target: Target
) -> Metadata:
    """Work out a release's dependencies on the target, for each extra. A malformed line raises ValueError."""
    name = normalise(name)
    sections: dict[str, list[Dependency]] = {"": [], **{normalise(extra.strip()): [] for extra in extras}}
    refers_to_itself = False
    for line in requires_dist:
        dependency, wanted_by = _evaluate_line(line, target.python, target.platform)
        refers_to_itself |= dependency.name == name
        for extra in wanted_by:
            sections.setdefault(extra, []).append(dependency)
    if refers_to_itself:
        sections = {extra: _spelled_out(name, version, extra, sections) for extra in sections}
    distinct = {extra: tuple(dict.fromkeys(dependencies)) for extra, dependencies in sections.items()}
    return Metadata(name, version, distinct.pop(""), distinct, clean_specifier(requires_python or "", True))


def expand_variables(text: str) -> str:
    """Replace each `${VAR}` in the text by its value in the environment."""

    def value(reference: re.Match[str]) -> str:
        if reference[1] not in os.environ:
            raise InputError(f"{text} needs the environment variable {reference[1]}", f"set {reference[1]}")
        return os.environ[reference[1]]

    return re.sub(_VARIABLE, value, text) if "${" in text else text


@lru_cache(maxsize=32768)
def _evaluate_line(line: str, python: str, platform: Platform) -> tuple[Dependency, tuple[str, ...]]:
    """Return the dependency and the extras that bring it in, where `""` stands for the package itself."""
    try:
        name, extras, specifier, url, marker = split_requirement(line, True)
        wanted_by = _wanted_by(marker, python, platform) if marker else ("",)
        if url:
            return Dependency(name, "", extras, locate(url).direct), wanted_by
    except ValueError as error:
        raise ValueError(f"invalid requirement {line[:200]!r}: {error}") from None
    return Dependency(name, specifier, extras), wanted_by


@lru_cache(maxsize=8192)
def _wanted_by(marker: str, python: str, platform: Platform) -> tuple[str, ...]:
    if "extra" not in marker:
        return ("",) if _holds(marker, "", python, platform) else ()
    if trailing := re.search(_TRAILING_EXTRA, marker):
        condition = marker[: trailing.start()]
        if "extra" not in condition and not re.search(r"\bor\b", condition):
            return (normalise(trailing[2]),) if not condition or _holds(condition, "", python, platform) else ()
    if _holds(marker, "", python, platform):
        return ("",)
    named = dict.fromkeys(normalise(double or single) for double, single in re.findall(_QUOTED, marker))
    return tuple(extra for extra in named if _holds(marker, extra, python, platform))


@lru_cache(maxsize=8192)
def _holds(marker: str, extra: str, python: str, platform: Platform) -> bool:
    try:
        plain = _without_variants(marker) if "variant_" in marker else marker
        return _parse_marker(plain).evaluate({**Target(python, platform).markers(), "extra": extra})
    except (ValueError, KeyError, SyntaxError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
        raise ValueError(f"its marker is malformed ({reason})") from None


def _without_variants(marker: str) -> str:
    """Decide the markers of PEP 825 for a wheel that is no variant: its sets are empty, and so is its label."""
    marker = re.sub(_VARIANT_TEST, lambda test: "os_name != ''" if test[1] else "os_name == ''", marker)
    # `platform_version` is the one variable that is empty on every target.
    return re.sub(r"(?<![\w'\"])variant_label\b", "platform_version", marker)


@lru_cache(maxsize=4096)
def _parse_marker(marker: str) -> Marker:
    from packaging.markers import Marker

    return Marker(marker)


def _spelled_out(name: str, version: str, extra: str, sections: Mapping[str, list[Dependency]]) -> list[Dependency]:
    found = []
    pending, seen = [extra], {extra}
    for section in pending:
        for dependency in sections.get(section, ()):
            if dependency.name != name:
                found.append(dependency)
                continue
            pending += [other for other in dependency.extras if other not in seen]
            seen.update(dependency.extras)
            if dependency.specifier and not SpecifierSet(dependency.specifier).contains(version, prereleases=True):
                found.append(Dependency(name, dependency.specifier))
    return found
