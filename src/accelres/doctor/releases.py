"""Read a package's releases on the index, to find the one in which something came or went."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from accelres.doctor.definitions import Definitions
from accelres.doctor.missing import Missing
from accelres.doctor.owners import package_of
from accelres.index.client import PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.model.errors import BadMetadataError
from accelres.model.lock import LearnedRule, Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.support.versions import release_of
from accelres.verify.edges import find_gap, look_up
from accelres.verify.files.distribution import Distribution, in_parallel
from accelres.verify.files.locked import LockedFiles
from accelres.verify.files.site import Site
from accelres.verify.imports.stdlib import is_standard
from accelres.verify.packages import deep_analysis
from accelres.verify.providers import addition_for
from accelres.verify.report import Gap

_MOST_SEARCHED = 8
_IMPORTED = re.compile(r"(?m)^[ \t]*(?:from (\w+)[\w.]* import|import (\w+))")


class History(NamedTuple):
    """The package that should have a missing thing, and which of its releases lack it."""

    provider: str
    gap: Gap | None
    """The releases that lack it. This is None if the installed release has it or, when that is unknown, all do."""


class Releases:
    def __init__(self, index: PackageIndex, knowledge: Knowledge, pins: Mapping[str, str], progress: Progress) -> None:
        self._index = index
        self._knowledge = knowledge
        self._pins = pins
        self._progress = progress
        self._files = LockedFiles(index, None)
        self._definitions = Definitions()

    def history(self, missing: Missing) -> History | None:
        """Find the releases that lack the thing, or return None if no package holds its module, class or function."""
        for release in self._candidates(missing):
            with suppress(BadMetadataError):
                if (has := self._has(release, missing)) is not None:
                    return History(release.name, self._gap(release, missing, has))
        return None

    def wanting(self, importer: str, missing: Missing, *, downwards: bool = True) -> Gap | None:
        """Return the importer's releases, around the installed one, in which the failing file mentions the name."""
        file, word = missing.caller.file if missing.caller else "", _spelling(missing)

        def mentions(release: Distribution) -> bool:
            return file in release.paths and word.search(release.outline(file).source) is not None

        current = self._current(importer) if importer in self._pins else None
        if not (current and self._passes(importer, mentions, current.version)):
            return None
        is_free = partial(self._passes, importer, lambda release: bool(release.paths) and not mentions(release))
        return find_gap(self._files.versions(importer), current.version, is_free, downwards=downwards)

    def addition(self, module: str, importer: str | None) -> LearnedRule | None:
        packages = tuple(LockedPackage(name, version) for name, version in self._pins.items())
        lock = Lock(self._index.target, None, packages)
        return addition_for(module, [importer] if importer else [], lock, self._index, self._knowledge)

    def _gap(self, current: Distribution, missing: Missing, has: bool) -> Gap | None:
        name, lacking = current.name, current.version
        versions, offers = self._files.versions(name), partial(self._passes, name, partial(self._has, missing=missing))
        if has and name not in self._pins:
            # The installed version is not known, so it must be older than those that have it.
            having = find_gap(versions, lacking, lambda version: not offers(version))
            return Gap(None, (having.older,), having.within[0]) if having.older else None
        return None if has else find_gap(versions, lacking, offers)

    def _passes(self, name: str, check: Callable[[Distribution], bool | None], version: str) -> bool:
        self._progress.status(f"reading {name} {version}")
        release = self._files.release(name, version)
        try:
            return bool(check(release))
        except BadMetadataError:
            return False
        finally:
            release.save()

    def _has(self, release: Distribution, missing: Missing) -> bool | None:
        if missing.kind == "keyword":
            return self._definitions.takes_keyword(release, missing.holder, missing.name)
        if missing.kind == "member":
            return self._definitions.has_member(release, missing.holder, missing.name)
        if missing.top not in release.modules:
            return None
        if missing.kind == "module" or str(missing) in release.modules:
            return str(missing) in release.modules
        # Its dependencies are not read, so the site is partial and their names never count as missing.
        site = Site([release], self._index.target, is_installed=True, is_partial=True)
        with deep_analysis(site):
            has = look_up(site, self._knowledge, str(missing))
        return _is_mentioned(release, missing) if has is None else has

    def _current(self, name: str) -> Distribution | None:
        """Return the installed release, or the newest one if the paste gives no version."""
        versions = self._files.versions(name)
        final = (version for version in versions if not re.search(r"a|b|rc|dev", version))
        version = release_of(self._pins.get(name, "")) or next(final, None)
        return self._files.release(name, version) if versions and version else None

    def _candidates(self, missing: Missing) -> Iterator[Distribution]:
        if missing.is_in_module:
            names = [package_of(missing.holder, self._pins)]
        else:
            tops = [missing.top, *self._imported_by_caller(missing), missing.caller.top if missing.caller else ""]
            names = [package_of(top, self._pins) for top in tops if top]
            names = [name for name in dict.fromkeys(names) if name in self._pins or not self._pins]
        yield from filter(None, map(self._current, names[:_MOST_SEARCHED]))
        if not missing.is_in_module:
            others = [name for name in self._pins if name not in names[:_MOST_SEARCHED]]
            word = missing.holder.partition(".")[0]
            found = in_parallel(lambda name: self._exporter(name, word), others, "opening wheels", self._progress)
            yield from list(filter(None, found))[:_MOST_SEARCHED]

    def _imported_by_caller(self, missing: Missing) -> list[str]:
        """Return the top-level modules that the calling file imports, starting with any that name the callee."""
        caller = missing.caller
        importer = self._current(package_of(caller.top, self._pins)) if caller and caller.top else None
        source = caller.text if caller else ""
        with suppress(BadMetadataError):
            if caller and importer and caller.file in importer.paths:
                source = importer.outline(caller.file).source
        word = missing.holder.partition(".")[0]
        statements = sorted(
            _IMPORTED.finditer(source), key=lambda at: word not in source[at.end() :].split("import")[0]
        )
        tops = dict.fromkeys(match[1] or match[2] for match in statements)
        return [top for top in tops if not is_standard(top, self._index.target.python_release[:2])]

    def _exporter(self, name: str, word: str) -> Distribution | None:
        """Return the package's installed release if its top-level module mentions the word."""
        release = self._current(name)
        with suppress(BadMetadataError):
            paths = [release.modules[entry] for entry in release.entries] if release else []
            sources = release.read([path for path in paths if path.endswith(".py")]) if release and paths else {}
            if any(re.search(rf"\b{re.escape(word)}\b".encode(), source) for source in sources.values()):
                return release
        return None


def _spelling(missing: Missing) -> re.Pattern[str]:
    """Match a use of the name. If the failing line qualifies it, so must a match: `tensor` alone is in any release."""
    name, qualified = re.escape(missing.name), f"{missing.holder.rpartition('.')[2]}.{missing.name}"
    if missing.kind == "name" and missing.caller and qualified in missing.caller.text:
        return re.compile(rf"\b(?:{re.escape(qualified)}|import\b.*\b{name})\b")
    return re.compile(rf"\b{name}\b")


def _is_mentioned(release: Distribution, missing: Missing) -> bool:
    """Tell whether the source or the stub of a module that makes names at run time contains this name."""
    path = release.modules.get(missing.holder, "")
    texts = (release.outline(each).source for each in (path, f"{path}i") if each in release.paths and ".py" in each)
    return any(re.search(rf"\b{re.escape(missing.name)}\b", text) for text in texts)
