"""The core metadata of a folder of source, where its files state it outright."""

from collections.abc import Iterable
from pathlib import Path

from accelres.index.metadata.core import CoreMetadata, parse_core_metadata
from accelres.inputs.declared import all_of
from accelres.inputs.lines import parse_line
from accelres.inputs.locations import has_file, requirement_url
from accelres.inputs.project import read_project
from accelres.model.demand import DeclaredMetadata, Demand
from accelres.support.text import read_bytes
from accelres.support.versions import matches


def stated_metadata(folder: Path) -> CoreMetadata | None:
    """Return a folder's metadata, or None if the build computes its name, its version or a requirement."""
    project = read_project(folder)
    if not (project.name and project.version) or project.dependencies is None or project.extras is None:
        return None
    requirements = []
    for extra, lines in {"": project.dependencies, **project.extras}.items():
        for line in lines:
            demand = None if line.text.startswith("-") else parse_line(line, (folder,))
            if not (demand and demand.name):
                return None
            requirements.append(_requires_dist(demand, extra))
    return CoreMetadata(project.name, project.version, tuple(requirements), (*project.extras,), project.python_range)


def sdist_metadata(folder: Path) -> CoreMetadata | None:
    """Return an unpacked sdist's `PKG-INFO`, if it promises the requirements of the wheel."""
    found = parse_core_metadata(read_bytes(folder / "PKG-INFO")) if has_file(folder, "PKG-INFO") else None
    return found if found and found.is_static else None


def substitute_metadata(folder: Path, name: str, substitutes: Iterable[DeclaredMetadata]) -> CoreMetadata | None:
    """Return the metadata that the user declared in place of a build, if it or the project gives a version."""
    project = read_project(folder)
    for substitute in substitutes:
        version = project.version or substitute.specifier.removeprefix("==")
        fits = version[:1].isdigit() and matches(substitute.specifier, version)
        if substitute.name == (name or project.name) and fits:
            return CoreMetadata(
                substitute.name,
                version,
                requires_dist=substitute.requires_dist,
                extras=substitute.extras,
                requires_python=substitute.requires_python,
            )
    return None


def _requires_dist(demand: Demand, extra: str) -> str:
    extras = f"[{','.join(demand.extras)}]" if demand.extras else ""
    wanted = f" @ {requirement_url(demand.direct)}" if demand.direct else demand.specifier
    marker = all_of(demand.marker, extra and f'extra == "{extra}"')
    return f"{demand.name}{extras}{wanted}{f' ; {marker}' if marker else ''}"
