"""Read what a source package needs in order to be built, without running its code."""

import ast
import configparser
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from accelres.index.client import PackageIndex
from accelres.inputs.installers.constraints import configured_build_constraints, demand_line
from accelres.install.artifacts import Artifact
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import InputError
from accelres.support.names import normalise
from accelres.support.text import decode, parse_toml, read_text
from accelres.support.versions import matches

# setuptools 82 removed pkg_resources.
_LAST_WITH_PKG_RESOURCES, _WITH_PKG_RESOURCES = "81.0.0", "setuptools<82"
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PEP_517_DEFAULT = ("setuptools>=40.8",)
# What each backend may ask for once it runs, where the machine lacks it.
_ASKED_BY_BACKEND = {
    "setuptools": ("wheel",),
    "hatchling": ("editables",),
    "scikit-build-core": ("cmake", "ninja"),
    "meson-python": ("ninja", "patchelf; sys_platform == 'linux'"),
}


class BuildNeeds(NamedTuple):
    requires: tuple[Requirement, ...]
    needs_torch: bool
    constraints: tuple[str, ...] = ()
    """The build is known to fail without these bounds on its tools."""
    may_ask_for: tuple[Requirement, ...] = ()
    """The backend may ask for these when it runs, as with `setup_requires`."""


def read_build_needs(artifact: Artifact, index: PackageIndex) -> BuildNeeds:
    texts = _build_files(artifact, index)
    where = f"{artifact.package.name}'s pyproject.toml"
    document = parse_toml(texts.get("pyproject.toml", ""), where)
    try:
        requires = tuple(map(Requirement, document.get("build-system", {}).get("requires", _PEP_517_DEFAULT)))
    except (AttributeError, TypeError, InvalidRequirement):
        raise InputError("`build-system.requires` is not a list of requirements", "tell its authors", where) from None
    terms, name = index.config.installers, artifact.package.name
    try:
        requires += tuple(map(Requirement, terms.build_requirements(name)))
    except InvalidRequirement as error:
        raise InputError(f"`extra-build-dependencies` of {name} is not valid: {error}", "correct it") from None
    ranges = {normalise(each.name): str(each.specifier) for each in requires}
    script = texts.get("setup.py", "")
    constraints = [demand_line(each) for each in configured_build_constraints(terms) if each.name in ranges]
    if _imports(script, "pkg_resources") and matches(ranges.get("setuptools", ""), _LAST_WITH_PKG_RESOURCES):
        constraints.append(_WITH_PKG_RESOURCES)
    lines = [line for name in ranges for line in _ASKED_BY_BACKEND.get(name, ())]
    lines += [*_of_script(script), *_of_setup_cfg(texts.get("setup.cfg", "")), *_of_hatch_hooks(document)]
    later = []
    for line in dict.fromkeys(lines):
        with suppress(InvalidRequirement):
            later.append(Requirement(line))
    return BuildNeeds(requires, TORCH in ranges or _imports(script, TORCH), tuple(constraints), tuple(later))


def _imports(script: str, module: str) -> bool:
    return (
        re.search(rf"(?m)(?:^|[;:])[ \t]*(?:import[ \t]+(?:[\w. ]+,[ \t]*)*|from[ \t]+){module}\b", script) is not None
    )


def _of_script(script: str) -> Iterator[str]:
    """Find the strings that are given as `setup_requires`, directly or through a variable."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(script)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "setup_requires"]
    variables = {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}
    values += [
        node.value for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in variables
    ]
    for listed in (node for value in values for node in ast.walk(value) if isinstance(node, ast.List | ast.Tuple)):
        yield from (str(each.value) for each in listed.elts if isinstance(each, ast.Constant))


def _of_setup_cfg(text: str) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read_string(text)
    return parser.get("options", "setup_requires", fallback="").splitlines()


def _of_hatch_hooks(document: Mapping[str, Any]) -> Iterator[str]:
    with suppress(AttributeError, TypeError):
        build = document.get("tool", {}).get("hatch", {}).get("build", {})
        for table in (build, build.get("targets", {}).get("wheel", {})):
            for holder in (table, *table.get("hooks", {}).values()):
                yield from map(str, holder.get("dependencies", ()))


def _build_files(artifact: Artifact, index: PackageIndex) -> dict[str, str]:
    if artifact.file is None:
        return {name: read_text(artifact.path / name) for name in _BUILD_FILES if (artifact.path / name).is_file()}
    direct = artifact.package.direct
    inside = f"{direct.subdirectory}/" if direct and direct.subdirectory else ""
    archive = index.open_archive(artifact.file._replace(url=artifact.path.as_uri()))
    wanted = {f"{inside}{name}": name for name in _BUILD_FILES}
    below_top = {member: member.removeprefix("./").partition("/")[2] for member in archive.names()}
    contents = archive.read_many(member for member, name in below_top.items() if name in wanted)
    return {wanted[below_top[member]]: decode(data) for member, data in contents.items()}
