"""Which changes of torch need the user's consent."""

from __future__ import annotations

from packaging.version import Version

from accelres.model.build import Build


def torch_change(old: Build, new: Build) -> str | None:
    """What going from `old` to `new` would do, if that needs `--allow-torch-change`. A rise does not."""
    before, after = Version(old.release), Version(new.release)
    if after < before:
        return f"lower torch from {old} to {new}"
    if new.family != old.family:
        return f"move torch to another kind of accelerator, from {old} to {new}"
    if after == before and new.backend != old.backend:
        return f"switch torch's backend from {old} to {new}"
    return None
