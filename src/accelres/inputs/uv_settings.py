"""Make a project's own uv settings, in `[tool.uv]` or `uv.toml`, part of its inputs."""

from collections.abc import Collection
from pathlib import Path

from accelres.inputs.collector import Collector, Role
from accelres.inputs.declared import checked_range
from accelres.inputs.evaluate import check_marker
from accelres.inputs.installers.entries import entries_of, uv_table
from accelres.inputs.installers.files import uv_files_in
from accelres.inputs.installers.indexes import literal
from accelres.inputs.installers.table import ADVICE, USUAL_VALUES, UV_KEYS
from accelres.inputs.installers.terms import Terms
from accelres.inputs.lines import Line, parse_line
from accelres.inputs.toml_nodes import Node
from accelres.inputs.uv_sources import UvSources
from accelres.model.build import backend_named
from accelres.model.demand import BackendHint, DeclaredMetadata
from accelres.support.names import normalise, suggestion

_DEMAND_LISTS: dict[str, Role] = {"constraint-dependencies": "constraint", "override-dependencies": "override"}
_USERS_ONLY = ("http-proxy", "https-proxy", "no-proxy")


def apply_uv_settings(uv: Node, collector: Collector, sources: UvSources) -> None:
    """Add the settings that a lock depends on, so that it is stale when they change, and report those not followed."""
    terms = Terms(entries_of(uv, "project"))
    collector.only_binary.update(terms.only_binary)
    collector.no_binary.update(terms.no_binary)
    collector.exclude_newer = terms.exclude_newer or collector.exclude_newer
    # The user's variables outrank the default index of a uv.toml, and no lock records it.
    is_shared = Path(uv.file).name != "uv.toml"
    collector.no_index |= is_shared and terms.no_index
    sources.add_indexes([index for index in terms.indexes if is_shared or index.kind != "default"])
    for key, node in (*uv.table().items(), *uv.get("pip").table().items()):
        _collect(key, node, collector, sources)
        if key in _USERS_ONLY:
            collector.report(node.place, f"`{node.name}` is not applied", "set it in your own uv.toml")
        elif (key in ADVICE or key not in UV_KEYS) and node.value not in (False, USUAL_VALUES.get(key)):
            advice = ADVICE.get(key) or suggestion(key, UV_KEYS, "")
            collector.report(node.place, f"`{node.name}` is not applied", advice or None)


def apply_folders_uv_settings(collector: Collector) -> None:
    """Add uv's settings in the project's root, which hold whichever files list the requirements."""
    read = {Path(folder, "pyproject.toml").resolve() for folder in collector.projects}
    for file in uv_files_in(collector.root):
        if file.resolve() not in read and (table := uv_table(file)).value:
            collector.files.append(file.as_posix())
            apply_uv_settings(table, collector, UvSources(table._replace(value={}), collector, (), ()))


def reject_conflicting_choices(uv: Node, project: str, extras: Collection[str], groups: Collection[str]) -> None:
    wanted = {*(("extra", name) for name in extras), *(("group", name) for name in groups)}
    for conflict in uv.get("conflicts").entries():
        chosen = [f"--{kind} {name}" for kind, name in _own_parts(conflict, project) if (kind, name) in wanted]
        if len(chosen) > 1:
            raise conflict.error(f"forbids {' together with '.join(chosen)}", "choose one of them")


def rivals_of(uv: Node, project: str, extras: Collection[str], groups: Collection[str]) -> set[tuple[str, str]]:
    wanted = {*(("extra", name) for name in extras), *(("group", name) for name in groups)}
    sets = (_own_parts(conflict, project) for conflict in uv.get("conflicts").entries())
    return {part for parts in sets if wanted.intersection(parts) for part in parts} - wanted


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


def _collect(key: str, node: Node, collector: Collector, sources: UvSources) -> None:
    if key in _DEMAND_LISTS or key == "exclude-dependencies":
        for entry in node.entries():
            if isinstance(entry.value, dict):
                collector.report(entry.place, f"an entry of `{node.name}` for one dependant is not applied")
            elif key in _DEMAND_LISTS:
                _add_demand(entry, _DEMAND_LISTS[key], collector, sources)
            else:
                collector.exclusions.append(normalise(entry.text()))
    elif key == "dependency-metadata":
        collector.declared_metadata += map(_declared_metadata, node.entries())
    elif key == "environments":
        collector.environments += map(_environment, node.one_or_more())
    elif key == "prerelease" and node.text() == "allow":
        collector.pre = True
    elif key == "torch-backend" and (backend := backend_named(node.text())):
        collector.hints.stated.append(BackendHint(backend, node.place))


def _add_demand(entry: Node, role: Role, collector: Collector, sources: UvSources) -> None:
    demand = parse_line(Line(literal(entry.text()), entry.place), (Path(entry.file).parent,))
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
