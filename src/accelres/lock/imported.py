"""A first lock starts from the pins that uv or Poetry chose."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from accelres.knowledge.vocabulary import TORCH
from accelres.lock.plan import Job
from accelres.lockfile.files import TOOL_LOCKS, find_locks
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock, LockedPackage
from accelres.support.names import names
from accelres.support.text import read_text


class Imported(NamedTuple):
    file: Path
    packages: tuple[LockedPackage, ...]
    failure: InputError | None = None

    def as_lock(self, job: Job) -> Lock:
        """It has no build, since the other tool did not choose torch for this hardware."""
        pins = (LockedPackage(package.name, package.version.partition("+")[0]) for package in self.packages)
        return Lock(job.chosen.target, None, tuple(pins))

    def findings(self, lock: Lock) -> Iterator[Finding]:
        place = Place(self.file.as_posix())
        if self.failure:
            cause = f"its pins are not kept: {self.failure.message}"
            yield Finding("imported-pins", "warning", cause, "mend it, delete the new lock and lock again", place)
            return
        new = lock.pins
        old = {package.name: package.version for package in self.packages if package.name in new}
        moved = [name for name, version in old.items() if version not in (new[name], new[name].partition("+")[0])]
        moved.sort(key=lambda name: name != TORCH)
        cause = f"kept {len(old) - len(moved)} of the {len(old)} pins that this lock needs"
        if moved:
            cause += "; these moved:" + "".join(f"\n{name} {old[name]} -> {new[name]}" for name in moved)
        fix = f"`accelres why {moved[0]}` explains a version" if moved else None
        if old:
            yield Finding("imported-pins", "note", cause, fix, place)


def imported_pins(job: Job) -> Imported | None:
    """None unless this is the first lock of its folder."""
    folders = [*map(Path, job.inputs.projects), job.path.parent]
    file = next((folder / name for folder in folders for name in TOOL_LOCKS if (folder / name).is_file()), None)
    if file is None or job.settings.upgrade or (job.text or "").strip() or find_locks(job.path.parent):
        return None
    from accelres.lockfile.other_tools import parse_tool_pins

    try:
        return Imported(file, parse_tool_pins(read_text(file), str(file), job.chosen.target, names(job.settings.extra)))
    except InputError as error:
        return Imported(file, (), error)
