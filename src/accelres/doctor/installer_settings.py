"""Find settings of pip and uv that would swap torch at the next install."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from accelres.environment.state import is_guard_file
from accelres.inputs.evaluate import applies
from accelres.inputs.installers.files import pip_settings
from accelres.inputs.installers.terms import Terms
from accelres.inputs.requirements import parse_requirements
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build, backend_named, backend_of_label
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Severity
from accelres.model.target import Target
from accelres.support.names import ON, variable_for
from accelres.support.text import read_text
from accelres.support.versions import matches

RULE = "installer-setting"
_TORCH_INDEX = re.compile(r"(?:/whl|/pytorch[\w-]*)(?:/(nightly|test))?/([\w.]+)(?:/|$)")
# For each option of pip, these are the values that matter and what pip then does.
_SWITCHES = {
    "force-reinstall": (ON, "reinstall torch from the default index with any package that needs it"),
    "ignore-installed": (ON, "overwrite torch from the default index with any package that needs it"),
    "upgrade-strategy": (("eager",), "upgrade torch with any package that needs it"),
    "pre": (ON, "take pre-releases of every package"),
}
_IN_A_FILE = "remove it there (`pip config debug` lists pip's files)"
_LOCATION_VARIABLES = re.compile(r"(?:PIP|UV)_(?:\w*INDEX(?:_URL)?|FIND_LINKS|CONSTRAINT|OVERRIDE)")


def setting_findings(build: Build, target: Target, prefix: Path) -> Iterator[Finding]:
    terms, configured = Terms.read(prefix=prefix), pip_settings(prefix)
    # Each tool uses its own default index.
    defaults = [index.url for tool in ("uv", "pip") if (index := terms.only(tool=tool).default_index)]
    others = (index.url for index in terms.indexes if index.kind != "default" and not index.explicit)
    for url in dict.fromkeys((*defaults, *others)):
        yield from _source(url, build, alone=url in defaults)
    for file in (*terms.texts("constraint"), *terms.texts("override")):
        if not is_guard_file(file):
            yield from _constraints(file, build, target)
    backend = backend_named(os.environ.get("UV_TORCH_BACKEND", ""))
    if backend and backend != build.backend:
        cause = f"UV_TORCH_BACKEND makes uv take {backend} builds, and torch is {build}"
        yield Finding(RULE, "error", cause, "run: unset UV_TORCH_BACKEND")
    if os.environ.get("UV_PRERELEASE") == "allow":
        cause = "UV_PRERELEASE makes uv take pre-releases of every package"
        yield Finding(RULE, "warning", cause, "run: unset UV_PRERELEASE")
    for option, (values, effect) in _SWITCHES.items():
        variable = variable_for("pip", option)
        if os.environ.get(variable, "").lower() in values:
            yield Finding(RULE, "warning", f"{variable} makes pip {effect}", f"run: unset {variable}")
        elif variable not in os.environ and configured.get(option, "").lower() in values:
            yield Finding(RULE, "warning", f"`{option}` in pip's configuration makes pip {effect}", _IN_A_FILE)


def _source(url: str, build: Build, *, alone: bool) -> Iterator[Finding]:
    index = _TORCH_INDEX.search(url)
    if index and (backend := backend_named(index[2])):
        if backend != build.backend:
            yield _finding(url, "error", f"offers {index[2]} builds, which can replace torch {build}")
        elif not alone:
            yield _finding(url, "warning", f"does not hold torch to {build.backend}: a higher version on PyPI wins")
    elif "://" not in url or url.startswith("file://"):
        wheels = Path(unquote(url.removeprefix("file://"))).glob("torch-*+*.whl")
        backends = {backend_of_label(wheel.name.split("-")[1]) for wheel in wheels}
        if others := sorted(map(str, backends - {None, build.backend})):
            yield _finding(url, "error", f"holds a {' and a '.join(others)} torch, which can replace torch {build}")


def _constraints(file: str, build: Build, target: Target) -> Iterator[Finding]:
    if "://" in file and not file.startswith("file://"):
        return
    path = unquote(file.removeprefix("file://"))
    try:
        demands = parse_requirements(read_text(path), path).requirements
    except InputError as error:
        yield _finding(file, "warning", f"cannot be read, so pip and uv may fail: {error}")
        return
    for demand in demands:
        if demand.name == TORCH and applies(demand.marker, target) and not matches(demand.specifier, build.version):
            yield _finding(file, "error", f"demands {demand}, which would replace torch {build}")


def _finding(location: str, severity: Severity, effect: str) -> Finding:
    setters = [name for name, value in os.environ.items() if _LOCATION_VARIABLES.fullmatch(name) and location in value]
    origin = " and ".join(sorted(setters)) or "pip's or uv's configuration"
    undo = f"run: unset {' '.join(sorted(setters))}" if setters else _IN_A_FILE
    return Finding(RULE, severity, f"{location}, set by {origin}, {effect}", undo)
