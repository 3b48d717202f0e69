"""The versions worth trying for a package, found without an index.

Torch and its companions have tables. For any other package, the versions that specifiers mention cut the line of
versions into stretches within which every specifier gives one answer, so one version stands for each stretch.
"""

import re
from collections.abc import Iterable, Sequence

from packaging.version import Version

from accelres.inputs.torch_hints import exact_version
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import dotted, numbers
from accelres.knowledge.vocabulary import TORCH
from accelres.model.demand import Demand
from accelres.support.versions import has_label, matches, parse_version

JUST_ABOVE = ".0.0.0.0.1"
"""The suffix of a made-up version that stands for those just after a real one."""
_CLAUSE = re.compile(r"(~=|[=!<>]=*)\s*(\d[\w.]*?)(\.\*)?(?:\+[\w.]+)?\s*(?:,|$)")


def pinned_version(demands: Iterable[Demand]) -> str | None:
    """Return the one version that the lines pin, with its label if any has one. torch `2.5` means `2.5.0`."""
    pins = (
        re.sub(r"^\d+\.\d+(?=\+|$)", r"\g<0>.0", pin) if demand.name == TORCH else pin
        for demand in demands
        if parse_version(pin := exact_version(demand))
    )
    return max(pins, key=has_label, default=None)


def known_versions(knowledge: Knowledge, name: str) -> list[str]:
    """Return the final releases that are not yanked, newest first. A package without a table has none."""
    table = knowledge.catalogue.releases if name == TORCH else knowledge.companions.versions(name)
    final = (version for version in reversed(list(table)) if not re.search(r"\d(a|b|rc|\.dev)\d", version))
    return [version for version in final if not knowledge.companions.is_yanked(name, version)]


def allowed_versions(known: list[str], demands: Sequence[Demand], ranges: Iterable[str], *, future: bool) -> list[str]:
    """Return the versions to try, newest first.

    Unknown ones count only if no known one is allowed, or with `future`.
    """

    def allowed(versions: Iterable[str]) -> list[str]:
        return [version for version in versions if all(matches(demand.specifier, version) for demand in demands)]

    if pin := pinned_version(demands):
        return allowed([pin])
    listed = allowed(known)
    if listed and not future:
        return listed
    stretches = allowed(_stretches([*ranges, *(demand.specifier for demand in demands)]))
    return [version for version in stretches if not listed or Version(version) > Version(known[0])] + listed


def _stretches(specifiers: Iterable[str]) -> list[str]:
    edges = [Version("0"), Version("99999")]
    for operator, version, wildcard in (clause for text in specifiers for clause in _CLAUSE.findall(text)):
        parsed, series = parse_version(version), numbers(version)[: -1 if operator == "~=" else None]
        if parsed:
            edges.append(Version(parsed.base_version) if parsed.is_prerelease else parsed)
        if series and (wildcard or operator == "~="):
            edges.append(Version(dotted((*series[:-1], series[-1] + 1))))
    above = (Version(edge.base_version + JUST_ABOVE) for edge in edges)
    return list(map(str, sorted({*edges, *above}, reverse=True)))
