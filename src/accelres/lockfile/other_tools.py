"""The pins of `uv.lock` and `poetry.lock`. Both cover many targets, so they are read for one."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from accelres.inputs.evaluate import applies, with_extras_decided
from accelres.inputs.locations import file_name
from accelres.inputs.toml_nodes import Node
from accelres.inputs.torch_hints import torch_index
from accelres.lockfile.safety import VERSION
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.lock import LockedPackage
from accelres.model.release import Direct, DistFile
from accelres.model.target import Target
from accelres.support.names import is_name, normalise
from accelres.support.text import parse_toml
from accelres.support.versions import matches

_UV_FORMAT = 1


def parse_tool_pins(text: str, file: str, target: Target, extras: Collection[str] = ()) -> tuple[LockedPackage, ...]:
    """Read the pins of every group and extra. Where extras disagree on a version, `extras` win, and then the first."""
    # These files run to megabytes, so lines are worked out only for an error.
    document = Node(parse_toml(text, file), (), file, {})
    try:
        return _pins(document, target, extras)
    except InputError:
        return _pins(Node.parse(text, file), target, extras)


def allowed_python(text: str, file: str) -> str:
    """Return the range of Pythons that the lock covers, or "" if it is in Poetry's own notation."""
    document = Node(parse_toml(text, file), (), file, {})
    written = document.get("requires-python").text() or document.get("metadata", "python-versions").text()
    if caret := re.fullmatch(r"\^(3\.[\d.]+)", written):
        return f">={caret[1]}"
    return written.replace(" ", "") if re.fullmatch(r"(?:(?:[<>]=?|[=!~]=) ?[\d.*]+,? ?)+", written) else ""


def _pins(document: Node, target: Target, extras: Collection[str]) -> tuple[LockedPackage, ...]:
    if document.get("metadata").exists:
        packages = _poetry_packages(document, target, extras)
    elif document.get("version").value == _UV_FORMAT:
        packages = _uv_packages(document, target, extras)
    else:
        message = f"this is neither a poetry.lock nor a uv.lock of version {_UV_FORMAT}"
        raise InputError(message, "write it again with its tool, or upgrade accelres", Place(document.file))
    pins: dict[str, LockedPackage] = {}
    for package in packages:
        pins.setdefault(package.name, package)
    return tuple(pins[name] for name in sorted(pins))


def _uv_packages(document: Node, target: Target, extras: Collection[str]) -> Iterator[LockedPackage]:
    by_name: dict[str, list[Node]] = {}
    for entry in document.get("package").entries():
        by_name.setdefault(entry.get("name").text(), []).append(entry)
    members = document.get("manifest", "members").texts()
    projects = [
        entry
        for name, entries in by_name.items()
        for entry in entries
        if name in members or "." in (entry.get("source", "virtual").text(), entry.get("source", "editable").text())
    ]
    # A script's lock, and that of a workspace with no project at its root, list requirements in the manifest.
    main = [edge for project in projects for edge in project.get("dependencies").entries()]
    main += document.get("manifest", "requirements").entries()
    if not (projects or document.get("manifest").exists):  # An excerpt, as people paste one.
        main = list(document.get("package").entries())
    optional = {
        "": [
            edge for group in document.get("manifest", "dependency-groups").table().values() for edge in group.entries()
        ]
    }
    wanted = []
    for project in projects:
        name = project.get("name").text()
        for kind, key in (("extra", "optional-dependencies"), ("group", "dev-dependencies")):
            for part, edges in project.get(key).table().items():
                # This is how uv's markers name a part that conflicts with another.
                label = f"{kind}-{len(name)}-{name}-{part}"
                optional[label] = edges.entries()
                wanted += [label] if kind == "extra" and part in extras else []

    taken: dict[str, Node] = {}
    for labels in (wanted, *([label] for label in optional)):
        reached = _reached([*main, *(edge for label in labels for edge in optional[label])], by_name, target, labels)
        if all(taken.get(name, entry).path == entry.path for name, entry in reached.items()):
            taken |= reached
    for entry in taken.values():
        source = entry.get("source")
        files = [*entry.get("wheels").entries(), *entry.get("sdist").one_or_more()]
        if source.get("registry").exists or source.get("url").exists:
            yield _package(entry, files, source.get("registry").text(), source.get("url").text())


def _reached(
    edges: list[Node], by_name: dict[str, list[Node]], target: Target, active: Collection[str]
) -> dict[str, Node]:
    reached: dict[str, Node] = {}
    followed = set()
    for edge in edges:
        if not _holds(edge.get("marker"), target, active):
            continue
        # An edge gives the version and the source only if the lock has several of that name.
        name, identity = edge.get("name").text(), {k: edge.value[k] for k in ("version", "source") if k in edge.value}
        entries = [
            entry for entry in by_name.get(name, ()) if all(entry.value.get(k) == v for k, v in identity.items())
        ]
        if not entries:
            raise edge.error(f"names {name}, which the lock does not have", "run `uv lock` again")
        entry = next((entry for entry in entries if _is_fork_for(entry, target, active)), entries[0])
        entry = reached.setdefault(name, entry)
        for extra in ("", *edge.get("extra").texts(), *edge.get("extras").texts()):
            if (name, extra) not in followed:
                followed.add((name, extra))
                edges += (entry.get("optional-dependencies", extra) if extra else entry.get("dependencies")).entries()
    return reached


def _is_fork_for(entry: Node, target: Target, active: Collection[str]) -> bool:
    return any(_holds(marker, target, active) for marker in entry.get("resolution-markers").entries())


def _poetry_packages(document: Node, target: Target, extras: Collection[str]) -> Iterator[LockedPackage]:
    declared = [normalise(extra) for extra in document.get("extras").table()]
    # Before Poetry 2 there are no markers, and of several versions only `python-versions` tells which applies.
    entries = sorted(document.get("package").entries(), key=lambda entry: not _allows_python(entry, target))
    for active in (extras, *([extra] for extra in declared)):
        for entry in entries:
            markers, kind, url = (
                entry.get("markers"),
                entry.get("source", "type").text(),
                entry.get("source", "url").text(),
            )
            conditions = map(markers.get, entry.get("groups").texts()) if isinstance(markers.value, dict) else [markers]
            if kind in ("", "legacy", "url") and any(_holds(marker, target, active) for marker in conditions):
                yield _package(entry, entry.get("files").entries(), url * (kind == "legacy"), url * (kind == "url"))


def _allows_python(entry: Node, target: Target) -> bool:
    with suppress(ValueError):
        return matches(entry.get("python-versions").text(), target.python_full_version)
    return True


def _holds(marker: Node, target: Target, extras: Collection[str]) -> bool:
    try:
        return applies(with_extras_decided(marker.text(), extras), target)
    except ValueError as error:
        raise marker.error(f"is not usable: {error}", "write the lock again with its tool") from None


def _package(entry: Node, files: Iterable[Node], index: str, url: str) -> LockedPackage:
    name, version = entry.get("name").text(), entry.get("version").text()
    if not (is_name(name) and re.fullmatch(VERSION, version)):
        raise entry.error("has no valid name and version", "write the lock again with its tool")
    page = f"{index.rstrip('/')}/{normalise(name)}/" if index and torch_index(index) else None
    hashed = tuple(filter(None, map(_file, files)))
    return LockedPackage(
        normalise(name), version, hashed, direct=Direct("archive", url) if url else None, find_links=page
    )


def _file(file: Node) -> DistFile | None:
    """Read a file entry without its address, so that it is looked up by its hash on the index in use."""
    kind, _, digest = file.get("hash").text().partition(":")
    name = file.get("file").text() or file_name(file.get("url").text())
    return DistFile(name, "", digest.lower()) if kind == "sha256" else None
