"""The settings of `[tool.uv]`: each is honoured, known not to affect the result, or reported."""

import re
from collections.abc import Collection
from pathlib import Path

from accelres.inputs.collector import Collector, IndexKind, Role
from accelres.inputs.declared import checked_range
from accelres.inputs.evaluate import check_marker
from accelres.inputs.lines import Line, parse_line
from accelres.inputs.toml_nodes import Node
from accelres.inputs.uv_sources import UvSources
from accelres.model.build import backend_named
from accelres.model.demand import BackendHint, DeclaredMetadata
from accelres.support.names import normalise

_DEMAND_LISTS: dict[str, Role] = {"constraint-dependencies": "constraint", "override-dependencies": "override"}
_INDEX_LISTS: dict[str, IndexKind] = {"index-url": "default", "extra-index-url": "extra", "find-links": "flat"}
_READ_ELSEWHERE = {"sources", "index", "workspace", "dev-dependencies", "conflicts"}
# About the tool itself, about installing, or about locking for several platforms at once.
_WITHOUT_EFFECT = re.compile(
    r"(no-)?(cache|concurrent|publish|python-(preference|downloads|install)|emit|compile|link|native|system|preview)\b.*"
    r"|package|managed|required-version|required-environments|fork-strategy|build-backend|add-bounds|offline"
    r"|trusted-publishing|check-url|keyring-provider|reinstall.*|generate-hashes|universal|dependency-groups"
)
_FOR_BUILDS = re.compile(r"no-build-isolation.*|extra-build-.*|build-constraint-dependencies|config-settings.*")
_AS_ACCELRES_BEHAVES = {
    "resolution": ("highest",),
    "index-strategy": ("first-index",),
    "prerelease": ("if-necessary-or-explicit", "if-necessary", "explicit"),
    "torch-backend": ("auto",),
}
_ADVICE = {
    "resolution": "the newest versions that fit are taken",
    "index-strategy": "a package comes from the first index that has it",
    "exclude-newer": "give a date, such as 2025-06-30",
    "exclude-newer-package": "cap those packages with constraints",
    "python-version": "pass --python-version",
    "python-platform": "pass --python-platform",
}


def apply_uv_settings(uv: Node, collector: Collector, sources: UvSources) -> None:
    for key, node in uv.table().items():
        if key == "pip":
            apply_uv_settings(node, collector, sources)
        elif _honour(key, node, collector, sources) or key in _READ_ELSEWHERE or _WITHOUT_EFFECT.fullmatch(key):
            continue
        elif _FOR_BUILDS.fullmatch(key):
            collector.report(node.place, f"`{node.name}` is about building, and is not kept in the lock", None, "note")
        elif key == "default-groups":
            collector.report(node.place, f"`{node.name}` is not applied", "choose groups with --group", "note")
        elif node.value is not False and node.value not in _AS_ACCELRES_BEHAVES.get(key, ()):
            collector.report(node.place, f"`{node.name}` is not applied", _ADVICE.get(key))


def reject_conflicting_choices(uv: Node, project: str, extras: Collection[str], groups: Collection[str]) -> None:
    wanted = {*(("extra", name) for name in extras), *(("group", name) for name in groups)}
    for conflict in uv.get("conflicts").entries():
        chosen = [f"--{kind} {name}" for kind, name in _own_parts(conflict, project) if (kind, name) in wanted]
        if len(chosen) > 1:
            raise conflict.error(f"forbids {' together with '.join(chosen)}", "choose one of them")


def apart_from_base(uv: Node, project: str) -> set[tuple[str, str]]:
    """Return the kind and name of each extra and group that conflicts with the project's own dependencies."""
    sets = (_own_parts(conflict, project) for conflict in uv.get("conflicts").entries())
    return {part for parts in sets if ("package", project) in parts for part in parts}


def _own_parts(conflict: Node, project: str) -> list[tuple[str, str]]:
    parts = []
    for item in conflict.entries():
        kind = next((kind for kind in ("extra", "group") if item.get(kind).exists), "package")
        if normalise(item.get("package").text()) in ("", project):
            parts.append((kind, normalise(item.get(kind).text())))
    return parts


def _honour(key: str, node: Node, collector: Collector, sources: UvSources) -> bool:
    folder = Path(node.file).parent
    if key in _DEMAND_LISTS or key == "exclude-dependencies":
        for entry in node.entries():
            if isinstance(entry.value, dict):
                collector.report(entry.place, f"an entry of `{node.name}` for one dependant is not applied")
            elif key in _DEMAND_LISTS:
                _add_demand(entry, _DEMAND_LISTS[key], collector, sources)
            else:
                collector.exclusions.append(normalise(entry.text()))
    elif key in _INDEX_LISTS:
        for entry in node.one_or_more():
            collector.add_index(entry.text(), _INDEX_LISTS[key], entry.place, folder)
    elif key == "dependency-metadata":
        collector.declared_metadata += map(_declared_metadata, node.entries())
    elif key in ("no-build", "no-build-package", "only-binary"):
        collector.only_binary.update(_packages(node))
    elif key in ("no-binary", "no-binary-package"):
        collector.no_binary.update(_packages(node))
    elif key == "allow-insecure-host":
        collector.trusted_hosts += node.texts()
    elif key == "environments":
        collector.environments += map(_environment, node.one_or_more())
    elif key == "no-index":
        collector.no_index |= node.flag()
    elif key == "prerelease" and node.text() == "allow":
        collector.pre = True
    elif key == "torch-backend" and (backend := backend_named(node.text())):
        collector.hints.stated.append(BackendHint(backend, node.place))
    elif key == "exclude-newer" and re.match(r"\d{4}-\d\d-\d\d", str(node.value)):
        collector.exclude_newer = str(node.value).replace(" ", "T")
    else:
        return False
    return True


def _add_demand(entry: Node, role: Role, collector: Collector, sources: UvSources) -> None:
    demand = parse_line(Line(entry.text(), entry.place), (Path(entry.file).parent,))
    if not demand.name:
        raise entry.error("has an entry that names no package", f"write NAME @ {demand}")
    if role == "override":
        sources.add(demand, role)
    else:
        collector.add(demand, role)


def _environment(entry: Node) -> str:
    try:
        check_marker(entry.text())
    except ValueError as error:
        raise entry.error(f"is not usable: {error}", "correct the marker") from None
    return entry.text()


def _packages(node: Node) -> list[str]:
    if isinstance(node.value, bool):
        return [":all:"] if node.value else []
    return [normalise(name) for name in node.texts() if name != ":none:"]


def _declared_metadata(entry: Node) -> DeclaredMetadata:
    name, version, python = entry.get("name").text(), entry.get("version"), entry.get("requires-python")
    if not name:
        raise entry.error("has an entry without a `name`", "add one")
    lines = entry.get("requires-dist").lines()
    for line in lines:
        parse_line(line, (Path(entry.file).parent,))
    return DeclaredMetadata(
        normalise(name),
        checked_range(Line(f"=={version.text()}", version.place)) if version.exists else "",
        tuple(line.text for line in lines),
        tuple(entry.get("provides-extra").texts() or entry.get("provides-extras").texts()),
        checked_range(Line(python.text(), python.place)),
    )
