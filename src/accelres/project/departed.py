"""Let a group or an extra leave the project though a lock still records it."""

from contextlib import suppress
from pathlib import Path

from accelres.inputs.project import read_project
from accelres.inputs.reading import declared_choices
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.support.names import names


def without_departed_parts(settings: Settings) -> Settings:
    """Forget the groups and extras that only the lock names, if the sources no longer declare them."""
    if "lock" not in (settings.origins.get("group"), settings.origins.get("extra")):
        return settings
    with suppress(InputError):  # Reading the inputs reports it.
        choices = [declared_choices(source, with_members=True) for source in settings.sources]
        extras, groups = ({name for each in kind for name in each} for kind in zip(((), ()), *choices, strict=True))
        if settings.origins.get("group") == "lock" and set(names(settings.group)) - groups:
            settings = settings._replace(group=tuple(name for name in names(settings.group) if name in groups))
        has_departed = settings.origins.get("extra") == "lock" and set(names(settings.extra)) - extras
        if has_departed and not any(map(_computes_extras, settings.sources)):
            settings = settings._replace(extra=tuple(name for name in names(settings.extra) if name in extras))
    return settings


def _computes_extras(source: str) -> bool:
    """Tell whether only a build could list the source's extras."""
    path = Path(source.partition("[")[0])
    is_project = path.is_dir() or path.name in ("pyproject.toml", "setup.py", "setup.cfg")
    return is_project and read_project(path if path.is_dir() else path.parent).extras is None
