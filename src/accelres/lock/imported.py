"""Start a first lock from the pins that another tool chose."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.knowledge.vocabulary import TORCH
from accelres.lock.job import Job
from accelres.lockfile.files import TOOL_LOCKS, find_locks, read_pins
from accelres.lockfile.other_tools import parse_tool_pins
from accelres.lockfile.parts import locked_extras, locked_groups, locked_members
from accelres.model.build import backend_named
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock, LockedPackage
from accelres.support.names import names
from accelres.support.text import read_text
from accelres.support.versions import label_of, release_of


class Imported(NamedTuple):
    file: Path
    packages: tuple[LockedPackage, ...]
    failure: InputError | None = None

    def kept_by(self, job: Job) -> Job:
        """Have the job keep these pins. They name no build, since the other tool did not choose one for the target."""
        pins = (LockedPackage(package.name, release_of(package.version)) for package in self.packages)
        return job._replace(kept=Lock(job.chosen.target, None, tuple(pins)))

    def findings(self, lock: Lock) -> Iterator[Finding]:
        place = Place(self.file.as_posix())
        if self.failure:
            cause = f"its pins are not kept: {self.failure.message}"
            yield Finding("imported-pins", "warning", cause, "mend it, delete the new lock and lock again", place)
            return
        new = lock.pins
        old = {package.name: package.version for package in self.packages if package.name in new}
        moved = [name for name, version in old.items() if version not in (new[name], release_of(new[name]))]
        moved.sort(key=lambda name: name != TORCH)
        cause = f"kept {len(old) - len(moved)} of the {len(old)} pins that this lock needs"
        if moved:
            cause += "; these moved:" + "".join(f"\n{name} {old[name]} -> {new[name]}" for name in moved)
        fix = f"`accelres why {moved[0]}` explains a version" if moved else None
        if old:
            yield Finding("imported-pins", "note", cause, fix, place)


def imported_pins(job: Job) -> Imported | None:
    """Read the pins of a uv.lock or a poetry.lock, if this is the first lock of its folder."""
    file = _tool_lock(job)
    if file is None or job.settings.upgrade or (job.text or "").strip() or find_locks(job.path.parent):
        return None
    try:
        return Imported(file, parse_tool_pins(read_text(file), str(file), job.chosen.target, names(job.settings.extra)))
    except InputError as error:
        return Imported(file, (), error)


def with_pins_for_new_parts(job: Job) -> Job:
    """Have a group, an extra or a member that joins a lock start from the other tool's pins too."""
    old, settings = job.kept, job.settings
    if old is None or job.previous is None or settings.upgrade:
        return job
    locked = locked_groups(old), locked_extras(old), locked_members(old)
    wanted = names(settings.group), names(settings.extra), job.inputs.members
    file = _tool_lock(job) if any(set(now) - set(then) for now, then in zip(wanted, locked, strict=True)) else None
    if file is None:
        return job
    with suppress(InputError):  # The first lock reported it.
        pins, held = parse_tool_pins(read_text(file), str(file), job.chosen.target, wanted[1]), old.pins
        further = (LockedPackage(each.name, release_of(each.version)) for each in pins if each.name not in held)
        return job._replace(kept=old._replace(packages=(*old.packages, *further)))
    return job


def _tool_lock(job: Job) -> Path | None:
    folders = [*map(Path, job.inputs.projects), job.path.parent]
    return next((folder / name for folder in folders for name in TOOL_LOCKS if (folder / name).is_file()), None)


def with_foreign_pins(job: Job) -> Job:
    """Have the job keep the pins in its own file, if another tool wrote that."""
    if job.previous or not (job.text or "").strip():
        return job
    try:
        packages = read_pins(job.path, job.chosen.target)
    except InputError as error:
        message = f"{job.path} exists and is not a lock ({error.message})"
        raise InputError(message, "delete it, or name another file with -o", error.place) from None
    version = next((package.version for package in packages if package.name == TORCH), None)
    release, label = release_of(version or ""), label_of(version or "")
    build = job.knowledge.catalogue.pypi_build(release, job.chosen.target.platform) if version else None
    kept = Lock(
        job.chosen.target,
        build and build._replace(version=version or "", backend=backend_named(label) or build.backend),
        packages,
        hashed=False,
    )
    return job._replace(kept=kept)
