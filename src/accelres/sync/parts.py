"""The dependency groups and extras that a project declares."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.inputs.project import read_pyproject
from accelres.inputs.reading import declared_choices
from accelres.model.demand import DEV
from accelres.model.errors import InputError
from accelres.support.names import names, suggestion


class PartNames(NamedTuple):
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    def require(self, wanted: PartNames) -> None:
        """Raise InputError if any of the wanted names is not among these."""
        for kind, own, others in (("group", self.groups, wanted.groups), ("extra", self.extras, wanted.extras)):
            if name := next((name for name in others if name not in own), None):
                hint = suggestion(name, own, f"choose from {', '.join(own)}" if own else "leave out the option")
                raise InputError(f"the project has no {kind} `{name}`", hint)


NO_PARTS = PartNames()


def declared_parts(sources: Sequence[str]) -> PartNames:
    choices = [declared_choices(source) for source in sources]
    return PartNames(
        tuple(group for _, groups in choices for group in groups),
        tuple(extra for extras, _ in choices for extra in extras),
    )


def default_groups(groups: Collection[str], root: Path) -> tuple[str, ...]:
    """Return those of the groups that uv installs unasked: `tool.uv.default-groups`, or else dev."""
    stated = read_pyproject(root).get("tool", "uv", "default-groups")
    if stated.value == "all":
        return tuple(groups)
    return tuple(name for name in (names(tuple(stated.texts())) if stated.exists else [DEV]) if name in groups)
