"""A requirement as it was given to `add`, and the line that it becomes."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.inputs.declared import all_of
from accelres.inputs.evaluate import check_marker, plain_marker, split_requirement
from accelres.inputs.lines import Line, parse_line
from accelres.inputs.locations import is_project, relative_path
from accelres.inputs.project import read_project
from accelres.model.errors import InputError
from accelres.support.names import NAME, normalise
from accelres.support.untrusted import without_credentials


class NewRequirement(NamedTuple):
    spelling: str
    """The name as it was typed."""
    extras: tuple[str, ...] = ()
    specifier: str = ""
    marker: str | None = None
    url: str | None = None
    folder: str | None = None
    """A local project or file, as seen from the working directory."""
    editable: bool = False
    is_member: bool = False
    """Whether it names a member of the workspace, which no index supplies."""

    @classmethod
    def parse(cls, line: Line, base: Path, *, editable: bool = False) -> NewRequirement:
        """Parse a requirement, a path or a URL. A relative path starts at `base`."""
        demand = parse_line(line, (base,), editable=editable and not re.fullmatch(NAME, line.text))
        direct, name = demand.direct, demand.name
        typed = re.match(NAME, line.text.strip())
        new = cls(
            typed[0] if typed and normalise(typed[0]) == name else name, demand.extras, demand.specifier, demand.marker
        )
        if editable and not (direct and direct.kind == "directory"):
            raise InputError(f"{line.text} is not a folder, so it cannot be editable", "write its path, as in ./lib")
        if direct is None:
            return new
        if direct.kind == "directory":
            folder = Path(direct.location, direct.subdirectory or "")
            if not is_project(folder):
                raise InputError(f"{line.text} has no pyproject.toml, setup.py or setup.cfg", "check the path")
            name = name or read_project(folder).name
        if not name:
            raise InputError(f"{line.text} does not say which package it is", f"write 'NAME @ {line.text}'")
        new = new._replace(spelling=new.spelling or name)
        if direct.is_local and direct.kind != "git":
            return new._replace(
                folder=relative_path(Path(direct.location, direct.subdirectory or "")), editable=editable
            )
        named = line.text if re.match(rf"\s*{NAME}\s*(\[[^\]]*\]\s*)?@", line.text) else f"{name} @ {line.text}"
        return new._replace(url=split_requirement(named).url)

    @property
    def name(self) -> str:
        return normalise(self.spelling)

    @property
    def is_bare(self) -> bool:
        return not (self.specifier or self.url or self.folder)

    def without_login(self) -> NewRequirement:
        """Return the requirement without a user and password in its URL. An SSH user is no secret, and stays."""
        is_http = re.match(r"(?i)(git\+)?https?://", self.url or "")
        return self._replace(url=without_credentials(self.url)) if self.url and is_http else self

    def under(self, marker: str) -> NewRequirement:
        """Return the requirement for only those machines on which the marker holds."""
        try:
            check_marker(marker)
        except ValueError as error:
            hint = "write it like \"sys_platform == 'linux'\""
            raise InputError(f"--marker {marker!r} is not usable: {error}", hint) from None
        return self._replace(marker=all_of(self.marker, marker.strip() or None))

    def replaces(self, old: str) -> bool:
        """Whether this takes the place of `old`, a line for the same package. It does if their markers are equal."""
        with suppress(ValueError):
            return plain_marker(split_requirement(old).marker) == plain_marker(self.marker)
        return False

    def line(self, old: str | None = None) -> str:
        """Return the line to write. It keeps the extras of `old`, and its range too if none was given."""
        extras, specifier, url = self.extras, self.specifier, self.url
        if old:
            before = split_requirement(old)
            extras = tuple(sorted({*extras, *before.extras}))
            if self.is_bare and extras == before.extras:
                return old
            if self.is_bare:
                specifier, url = before.specifier, before.url
        head = f"{self.spelling}[{','.join(extras)}]" if extras else self.spelling
        return head + (f" @ {url}" if url else specifier) + (f" ; {self.marker}" if self.marker else "")
