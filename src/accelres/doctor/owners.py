"""Name the package that a module belongs to, when its files are not at hand."""

from collections.abc import Container

from accelres.knowledge.modules import module_table
from accelres.support.names import normalise

_WITHOUT_WHEELS = {"whisper": ["openai-whisper"]}
"""The table of modules is read from wheels, so it lacks these."""


def package_of(module: str, listed: Container[str]) -> str:
    """Return the listed package whose name fits the module's, or else the likeliest name."""
    parts = module.split(".")
    table = module_table()
    known = table.packages_for(module) if table.provider(module) else _WITHOUT_WHEELS.get(parts[0], [])
    top = normalise(parts[0]).strip("-")
    # A namespace's members are named after their first levels, as `google.cloud.storage` is.
    longer = [normalise("-".join(parts[:length])) for length in (3, 2)]
    names = [*known, top, *longer, f"py{top}", f"python-{top}", f"{top}-python", f"{top}-core"]
    return next((name for name in names if name in listed), names[0])
