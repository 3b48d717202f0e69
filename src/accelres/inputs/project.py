"""A project's own metadata, read from its files without running any of them."""

import re
from collections.abc import Sequence
from pathlib import Path

from accelres.inputs.declared import Declared, listed_in_files, project_file, under_marker
from accelres.inputs.lines import Line
from accelres.inputs.locations import has_file
from accelres.inputs.poetry import read_poetry
from accelres.inputs.setuptools_files import read_setup_cfg, read_setup_py
from accelres.inputs.toml_nodes import Node
from accelres.support.exported import blank_exported
from accelres.support.names import normalise
from accelres.support.text import read_text

# Hatch's and PDM's ways to name the project's folder in a URL.
_ROOT = r"\{root:uri\}|file:///?\$\{PROJECT_ROOT\}"


def read_pyproject(folder: Path) -> Node:
    """Read the folder's pyproject.toml. If it has none, the document is empty."""
    file = project_file(folder, "pyproject.toml")
    return parse_pyproject(read_text(file) if has_file(folder, "pyproject.toml") else "", file)


def parse_pyproject(text: str, file: str) -> Node:
    """Parse a pyproject.toml without the lines that `accelres export uv` wrote, which are results and not demands."""
    return Node.parse(blank_exported(text), file)


def read_project(folder: Path, document: Node | None = None) -> Declared:
    document = document or read_pyproject(folder)
    project = document.get("project")
    if project.exists:
        declared = _standard(document, folder)
    elif document.get("tool", "poetry").exists:
        declared = read_poetry(document.get("tool", "poetry"))
    elif document.get("tool", "flit", "metadata").exists:
        declared = Declared(dependencies=None, extras=None)
    else:
        declared = _from_setuptools_files(folder)
    return _tidied(declared, folder)


def _standard(document: Node, folder: Path) -> Declared:
    project = document.get("project")
    python = project.get("requires-python")
    declared = Declared(
        name=project.get("name").text(),
        version=project.get("version").text() or None,
        requires_python=Line(python.text(), python.place),
        dependencies=project.get("dependencies").lines(),
        extras={name: node.lines() for name, node in project.get("optional-dependencies").table().items()},
    )
    dynamic = project.get("dynamic").texts()
    poetry = document.get("tool", "poetry")
    if poetry.get("dependencies").exists and not project.get("dependencies").exists:
        dynamic += ["dependencies"] if declared.extras else ["dependencies", "optional-dependencies"]
    if not {"dependencies", "optional-dependencies"} & {*dynamic}:
        return declared
    supplied = _supplied_by_backend(document, folder)
    if "dependencies" in dynamic:
        declared = declared._replace(dependencies=supplied.dependencies)
    if "optional-dependencies" in dynamic:
        declared = declared._replace(extras=supplied.extras)
    return declared if python.exists else declared._replace(requires_python=supplied.requires_python)


def _supplied_by_backend(document: Node, folder: Path) -> Declared:
    """Read the dynamic fields that the build backend is told to copy from a file or from another table."""
    if document.get("tool", "poetry", "dependencies").exists:
        return read_poetry(document.get("tool", "poetry"))
    supplied = Declared(dependencies=None, extras=None)
    backend = document.get("build-system", "build-backend").text()
    if backend.startswith("setuptools") or not backend:
        supplied = _from_setuptools_files(folder) if has_file(folder, "setup.py") else supplied

    def listed(names: Node) -> list[Line]:
        return listed_in_files(folder, [name.text() for name in names.one_or_more()], names.place)

    setuptools = document.get("tool", "setuptools", "dynamic")
    hatch = document.get("tool", "hatch", "metadata", "hooks", "requirements_txt")
    for files in (setuptools.get("dependencies", "file"), hatch.get("files")):
        if files.exists:
            supplied = supplied._replace(dependencies=listed(files))
    if extras := setuptools.get("optional-dependencies").table():
        supplied = supplied._replace(extras={name: listed(node.get("file")) for name, node in extras.items()})
    if extras := hatch.get("optional-dependencies").table():
        supplied = supplied._replace(extras={name: listed(node) for name, node in extras.items()})
    return supplied


def _from_setuptools_files(folder: Path) -> Declared:
    if not (has_file(folder, "setup.cfg") or has_file(folder, "setup.py")):
        return Declared()
    declared = read_setup_cfg(folder) if has_file(folder, "setup.cfg") else Declared()
    return read_setup_py(folder, declared) if has_file(folder, "setup.py") else declared


def rooted(lines: Sequence[Line], folder: Path) -> list[Line]:
    return [line._replace(text=re.sub(_ROOT, lambda _: folder.absolute().as_uri(), line.text)) for line in lines]


def _tidied(declared: Declared, folder: Path) -> Declared:
    """Normalise the names, fill in `{root:uri}`, and split setuptools' `extra:marker` keys."""
    sections: dict[str, list[Line]] = {"": rooted(declared.dependencies or (), folder)}
    for key, lines in (declared.extras or {}).items():
        extra, _, marker = key.partition(":")
        sections.setdefault(normalise(extra), []).extend(under_marker(line, marker) for line in rooted(lines, folder))
    dependencies = sections.pop("")
    return declared._replace(
        name=normalise(declared.name),
        dependencies=None if declared.dependencies is None else dependencies,
        extras=None if declared.extras is None else sections,
    )
