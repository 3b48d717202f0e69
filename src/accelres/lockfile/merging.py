"""Read a lock that holds a merge conflict, so that the next solve keeps the pins of both sides."""

import re

from accelres.lockfile.files import parse_lock
from accelres.model.errors import InputError
from accelres.model.lock import MEMBERS, Lock, LockedPackage
from accelres.support.versions import version_or_none

_HUNK = r"(?ms)^<{7}(?: [^\n]*)?\n(.*?)(?:^\|{7}(?: [^\n]*)?\n(.*?))?^={7}[ \t\r]*\n(.*?)^>{7}(?: [^\n]*)?(?:\n|\Z)"
_OURS, _THEIRS = 1, 3
_JOINED = ("group", "extra", MEMBERS)


def has_conflict(text: str) -> bool:
    return "<<<<<<<" in text and re.search(_HUNK, text) is not None


def merged_lock(text: str, file: str) -> Lock:
    """Join the two sides. Of two pins for one package the newer is kept, and of two settings, ours."""
    ours, theirs = (_side(text, file, side) for side in (_OURS, _THEIRS))
    options = {**theirs.options, **ours.options}
    for key in options.keys() & _JOINED:
        options[key] = tuple(dict.fromkeys((*ours.options.get(key, ()), *theirs.options.get(key, ()))))
    packages = {package.name: package for package in ours.packages}
    for package in theirs.packages:
        if package.name not in packages or _is_newer(package, packages[package.name]):
            packages[package.name] = package
    versions = {package.version for package in packages.values()}
    builds = [lock.build for lock in (ours, theirs) if lock.build]
    return ours._replace(
        build=next((build for build in builds if build.version in versions), next(iter(builds), None)),
        packages=tuple(packages[name] for name in sorted(packages)),
        options=options,
        inputs_digest="",
        rules=tuple(dict.fromkeys((*ours.rules, *theirs.rules))),
        learned=tuple(dict.fromkeys((*ours.learned, *theirs.learned))),
        tested=None,
    )


def _side(text: str, file: str, side: int) -> Lock:
    try:
        return parse_lock(re.sub(_HUNK, lambda hunk: hunk[side], text), file)
    except InputError as error:
        message = f"one side of the merge conflict cannot be read: {error.message}"
        raise InputError(message, f"take the other, as with `git checkout --ours {file}`, and lock", file) from None


def _is_newer(one: LockedPackage, other: LockedPackage) -> bool:
    first, second = version_or_none(one.version), version_or_none(other.version)
    return first is not None and second is not None and first > second
