"""Find the package that supplies a missing module. Only one that the knowledge or metadata names is looked up."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from packaging.version import Version

from accelres.index.client import PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.modules import module_table
from accelres.model.errors import BadMetadataError, NeedsBuildError
from accelres.model.lock import LearnedRule, Lock
from accelres.model.release import PRERELEASE, Metadata
from accelres.support.names import normalise
from accelres.support.versions import matches
from accelres.verify.files.locked import LockedFiles

_MOST_OPENED = 12
_OTHER_RELEASES = (1, -1, 4, -4, 16, -16)
"""These releases of the importer are read too, given by their distance from the locked one."""


def addition_for(
    module: str | None,
    importers: Sequence[str],
    lock: Lock,
    index: PackageIndex,
    knowledge: Knowledge,
    words: Collection[str] = (),
) -> LearnedRule | None:
    """Return the addition that supplies `module`, or else a package that the error's `words` ask for.

    `importers` are the packages that may have wanted it, the likeliest first.
    """
    named: dict[str, LearnedRule] = {}
    for rule in _named(module, importers, lock, index, knowledge):
        named.setdefault(rule.provider, rule)
    absent = [rule for name, rule in named.items() if name not in lock.pins or rule.needs]
    files = LockedFiles(index, lock.build)
    if module:
        top = normalise(module.partition(".")[0])
        known = module_table(knowledge).provider(module)
        likeliest = known and known.name
        absent.sort(key=lambda rule: (rule.provider != likeliest, -SequenceMatcher(None, top, rule.provider).ratio()))
        for rule in absent[:_MOST_OPENED]:
            if _holds(rule, module, files, index):
                return rule._replace(reason=f"it imports {module}, and {rule.reason}")
    asked = set(map(normalise, words)) - lock.pins.keys()
    return next((rule for rule in absent if rule.provider in asked and rule.package in importers), None)


def _named(
    module: str | None, importers: Sequence[str], lock: Lock, index: PackageIndex, knowledge: Knowledge
) -> Iterator[LearnedRule]:
    """Yield an addition for each package that a release of a locked package may require, or that the table has."""
    pins = lock.pins
    importers = [name for name in importers if name in pins]

    def addition(owner: str, name: str, needs: str, evidence: str) -> LearnedRule:
        importer = next(iter(importers), owner)
        versions = f"=={Version(pins[importer]).public}" if importer in pins else ""
        return LearnedRule(
            importer if versions else "", versions, provider=name, needs=needs, reason=evidence, adds=True
        )

    if module and (known := module_table(knowledge).provider(module)):
        yield addition("", known.name, known.specifier, f"{known} is known to provide it")
    indexed = {each.name for each in lock.packages if not each.direct}
    for name in filter(indexed.__contains__, dict.fromkeys([*importers, *pins])):
        for metadata in _releases(name, pins[name], index, (0, *_OTHER_RELEASES) if name in importers else (0,)):
            for extra, needs_of_extra in {"": metadata.dependencies, **metadata.extras}.items():
                for need in needs_of_extra:
                    if need.direct is None and need.name not in pins:
                        source = f"{name}[{extra}]" if extra else name
                        yield addition(name, need.name, need.specifier, f"{source} {metadata.version} requires {need}")


def _releases(name: str, version: str, index: PackageIndex, distances: Sequence[int]) -> Iterator[Metadata]:
    listing, release = index.listing(name), Version(version).public
    if release in listing.versions:
        locked, last = listing.versions.index(release), len(listing.versions) - 1
        for position in dict.fromkeys(min(max(locked - distance, 0), last) for distance in distances):
            with suppress(BadMetadataError, NeedsBuildError):
                yield index.metadata(name, listing.versions[position], listing.files(position)[0])


def _holds(rule: LearnedRule, module: str, files: LockedFiles, index: PackageIndex) -> bool:
    listing = index.listing(rule.provider)
    releases = sorted(zip(listing.versions, listing.flags, strict=True), key=lambda each: each[1] & PRERELEASE)
    version = next((version for version, _ in releases if matches(rule.needs, version)), None)
    with suppress(BadMetadataError):
        return version is not None and module in files.release(rule.provider, version).modules
    return False
