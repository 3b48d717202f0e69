"""What a source package needs in order to be built, read without running it."""

from __future__ import annotations

import re
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from accelres.index.client import PackageIndex
from accelres.install.fetching import Artifact
from accelres.model.errors import InputError
from accelres.support.names import normalise
from accelres.support.text import decode, parse_toml, read_text

_FILES = ("pyproject.toml", "setup.py")
_PEP_517_DEFAULT = ("setuptools>=40.8",)


class BuildNeeds(NamedTuple):
    requires: tuple[Requirement, ...]
    imports_torch: bool

    @property
    def needs_torch(self) -> bool:
        return self.imports_torch or any(normalise(requirement.name) == "torch" for requirement in self.requires)


def read_build_needs(artifact: Artifact, index: PackageIndex) -> BuildNeeds:
    texts = _read(artifact, index)
    where = f"{artifact.package.name}'s pyproject.toml"
    try:
        system = parse_toml(texts.get("pyproject.toml", ""), where).get("build-system", {})
        requires = tuple(map(Requirement, system.get("requires", _PEP_517_DEFAULT)))
    except (AttributeError, TypeError, InvalidRequirement):
        raise InputError("`build-system.requires` is not a list of requirements", "tell its authors", where) from None
    imports_torch = re.search(r"(?m)^[ \t]*(?:import|from)[ \t]+torch\b", texts.get("setup.py", "")) is not None
    return BuildNeeds(requires, imports_torch)


def _read(artifact: Artifact, index: PackageIndex) -> dict[str, str]:
    if artifact.file is None:
        return {name: read_text(artifact.path / name) for name in _FILES if (artifact.path / name).is_file()}
    direct = artifact.package.direct
    inside = f"{direct.subdirectory}/" if direct and direct.subdirectory else ""
    archive = index.open_archive(artifact.file._replace(url=artifact.path.as_uri()))
    wanted = {f"{inside}{name}": name for name in _FILES}
    below_top = {member: member.removeprefix("./").partition("/")[2] for member in archive.names()}
    contents = archive.read_many(member for member, name in below_top.items() if name in wanted)
    return {wanted[below_top[member]]: decode(data) for member, data in contents.items()}
