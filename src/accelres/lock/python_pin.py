"""Have a lock follow `.python-version`, unless something else names its Python."""

from typing import Any

from accelres.environment.choosing import pinned_python
from accelres.environment.interpreter import python_series
from accelres.model.lock import OVERRULED_PYTHON
from accelres.model.settings import Settings
from accelres.project.lock_file import LockFile


def with_pinned_python(file: LockFile, settings: Settings) -> Settings:
    is_stated = settings.python_version or settings.python or settings.keep_torch or settings.auto_python == "asked"
    if is_stated or file.profile != file.declared_profile:
        return settings
    return settings._replace(python_version=file.new_python)


def overruled_pin(file: LockFile, python: str) -> dict[str, Any]:
    """Return the option by which a lock for another Python stays current until `.python-version` changes."""
    pin = pinned_python(file.settings.root) if file.follows_project else None
    return {OVERRULED_PYTHON: pin} if pin and python_series(pin) != python_series(python) else {}
