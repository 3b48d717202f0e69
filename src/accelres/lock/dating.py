"""Settle the day whose releases a lock prefers."""

from datetime import date
from pathlib import Path

from accelres.model.cutoff import fixed, strictest
from accelres.model.demand import Inputs
from accelres.model.settings import Settings
from accelres.project.code import Code
from accelres.project.lock_file import LockFile
from accelres.project.project import Project


def date_of(project: Project, file: LockFile, settings: Settings, inputs: Inputs) -> str | None:
    """Return the date that an option names or the lock recorded, or for a first lock that of an old project."""
    is_recorded = settings.origins.get("as_of") == "lock"
    if settings.resolution == "highest" or (settings.upgrade and is_recorded):
        return None
    if settings.as_of or (file.text or "").strip() or settings.upgrade or settings.no_rules:
        return settings.as_of
    if others := [project.lock_file(path) for path in project.lock_paths if path != file.path]:
        # A lock for one more machine should have the versions of those that exist.
        return others[0].settings.as_of
    code = Code.of(settings._replace(no_scan=False, scan=()), inputs)
    source = next(map(Path, (*inputs.projects, *code.found)), None)
    if source is None:
        return None
    from accelres.project.history import project_date  # Only a first lock reads the history.

    cutoff = fixed(strictest(settings.exclude_newer or inputs.exclude_newer) or "9")[:10]
    return project_date(source, date.fromisoformat(min(cutoff, date.today().isoformat())))
