"""`export pylock`: join the locks of several machines into one PEP 751 file, with an extra for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.export.parts import extra_for, taken
from accelres.install.artifacts import Fetcher
from accelres.install.command import named_mirrors, open_locked_index, with_sources_of
from accelres.lockfile.parts import locked_extras, locked_groups
from accelres.lockfile.pylock import Table, render_tables, source_table
from accelres.lockfile.safety import comment
from accelres.model.demand import DEV
from accelres.model.errors import InputError
from accelres.model.lock import Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.project.lock_file import LockFile
from accelres.project.parts import PartNames, as_asked, profile_of_group
from accelres.project.recording import recorded_profile
from accelres.support.names import names


class _Machine(NamedTuple):
    """What one lock adds to the file."""

    lock: Lock
    """It has the packages of every part that is offered, each with the file that fits the target."""
    conditions: Mapping[str, Sequence[str]]
    """For a package that is not always installed, the markers of the parts that need it."""
    offered: PartNames
    default_groups: tuple[str, ...]


def joined_pylock(files: Sequence[LockFile], settings: Settings, folder: Path, progress: Progress) -> str:
    """Write the file. Every entry asks for its machine's extra, so that with none of them nothing is installed."""
    machines = {extra: _machine(file, settings, progress) for extra, file in _by_extra(files).items()}
    for extra, machine in machines.items():
        if clashes := sorted((machines.keys() - {extra}) & set(machine.offered.extras)):
            raise InputError(f"`{clashes[0]}` is both a profile and an extra of the project", "rename one of them")
    offered = [machine.offered for machine in machines.values()]
    targets = [machine.lock.target.markers() for machine in machines.values()]
    pythons = sorted(machine.lock.target.python_release[:2] for machine in machines.values())
    keys = ("sys_platform", "platform_machine", "python_version")
    document: Table = {
        "lock-version": "1.0",
        "environments": _distinct(" and ".join(f"{key} == '{each[key]}'" for key in keys) for each in targets),
        "requires-python": f">={pythons[0][0]}.{pythons[0][1]},<{pythons[-1][0]}.{pythons[-1][1] + 1}",
        "extras": _distinct([*filter(None, machines), *(extra for each in offered for extra in each.extras)]),
        "dependency-groups": _distinct(group for each in offered for group in each.groups),
        "default-groups": _distinct(group for each in machines.values() for group in each.default_groups),
        "created-by": "accelres",
    }
    heading = "".join(f"# {comment(line)}\n" for line in _heading(machines))
    return heading + render_tables({key: value for key, value in document.items() if value}, _entries(machines, folder))


def _by_extra(files: Sequence[LockFile]) -> dict[str, LockFile]:
    """Name each lock's extra. A project's only lock needs none, unless it is a profile's."""
    is_one = len({(file.lock.target, tuple(file.lock.pins.items())) for file in files}) == 1
    if is_one and not any(recorded_profile(file.lock) for file in files):
        return {"": files[0]}
    extras = {extra_for(file.path, recorded_profile(file.lock), file.lock): file for file in files}
    if len(extras) < len(files):
        listed = ", ".join(str(file.path) for file in files)
        raise InputError(f"two of these locks would become the same extra: {listed}", "name the ones to export")
    return dict(sorted(extras.items()))


def _machine(file: LockFile, settings: Settings, progress: Progress) -> _Machine:
    lock, own = file.lock, file.settings
    left_out = {*names(own.no_group), *([DEV] if own.no_dev else [])}
    offered = PartNames(
        tuple(group for group in locked_groups(lock) if group not in left_out and not profile_of_group(group)),
        tuple(extra for extra in locked_extras(lock) if extra not in names(own.no_extra)),
    )
    choices = {f"'{name}' in extras": PartNames(extras=(name,)) for name in offered.extras}
    choices |= {f"'{name}' in dependency_groups": PartNames(groups=(name,)) for name in offered.groups}
    bare = own._replace(no_default_groups=True)
    always = taken(lock, bare).pins
    conditions: dict[str, list[str]] = {}
    for marker, further in choices.items():
        for name in taken(lock, bare, further).pins.keys() - always.keys():
            conditions.setdefault(name, []).append(marker)
    lock = lock._replace(packages=tuple(each for each in lock.packages if each.name in {*always, *conditions}))
    unasked = as_asked(own, [lock]).no_group
    default_groups = tuple(group for group in offered.groups if group not in unasked)
    return _Machine(_located(lock, with_sources_of(file, settings), progress), conditions, offered, default_groups)


def _located(lock: Lock, settings: Settings, progress: Progress) -> Lock:
    """Find each package's file again, since a `requirements.lock` has only its hash."""
    packages: list[LockedPackage] = [package for package in lock.packages if package.provided]
    with open_locked_index(lock, settings, progress) as index:
        fetcher = Fetcher(lock, index, lock.target, Path(), named_mirrors(settings))
        for package, file, _ in fetcher.locate([each for each in lock.packages if not each.provided], progress):
            files = (file._replace(sha256=file.sha256 or index.sha256(file)),) if file else ()
            packages.append(package._replace(files=files))
    return lock._replace(packages=tuple(packages))


def _entries(machines: Mapping[str, _Machine], folder: Path) -> list[Table]:
    """List each file once, under a marker for all the machines and parts that take it."""
    tables: dict[tuple[str, str], Table] = {}
    takers: dict[tuple[str, str], dict[tuple[str, ...], list[str]]] = {}
    for extra, machine in machines.items():
        for package in (each for each in machine.lock.packages if not each.provided):
            table = source_table(package, machine.lock, folder)
            key = (package.name, repr(table))
            tables[key] = table
            takers.setdefault(key, {}).setdefault(tuple(machine.conditions.get(package.name, ())), []).append(extra)
    markers = {key: {"marker": marker} for key in tables if (marker := _marker(takers[key]))}
    return [tables[key] | markers.get(key, {}) for key in sorted(tables)]


def _marker(takers: Mapping[tuple[str, ...], Sequence[str]]) -> str:
    def either(markers: Sequence[str]) -> str:
        return f"({' or '.join(markers)})" if len(markers) > 1 else "".join(markers)

    return " or ".join(
        " and ".join(filter(None, (either([f"'{extra}' in extras" for extra in extras if extra]), either(parts))))
        for parts, extras in takers.items()
    )


def _heading(machines: Mapping[str, _Machine]) -> Iterator[str]:
    yield "Exported by accelres." + ("" if "" in machines else " Name one of these extras; none installs nothing.")
    for extra, (lock, *_) in machines.items():
        torch = f"torch {lock.build} for " if lock.build else ""
        target = f"{torch}{lock.target.hardware}; Python {lock.target.python}; {lock.target.platform}"
        yield f"{extra}: {target}" if extra else target


def _distinct(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(words))
