"""`[tool.poetry]`, translated into standard requirements."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelres.inputs.alternatives import enclosing_range, python_range
from accelres.inputs.collector import Collector
from accelres.inputs.declared import Declared, all_of
from accelres.inputs.evaluate import clean_specifier
from accelres.inputs.lines import Line
from accelres.inputs.toml_nodes import Node
from accelres.inputs.torch_hints import torch_index
from accelres.model.demand import Demand
from accelres.support.names import normalise, suggestion
from accelres.support.versions import release_of

_CLAUSE = r"(\^|~=|~|<>|[<>=!]=?|) *v?(\*|[xX]|\d[\w.*+!-]*)"
_ENTRY_KEYS = (
    *("version", "extras", "optional", "source", "python", "platform", "markers", "allow-prereleases"),
    *("git", "rev", "tag", "branch", "subdirectory", "url", "path", "file", "develop", "allows-prereleases"),
)


def read_poetry(poetry: Node) -> Declared:
    table = poetry.get("dependencies")
    optional: dict[str, list[Line]] = {}
    for name, entry in _entries(table):
        optional.setdefault(name, []).extend([_line(name, entry)] if _is_optional(entry) else [])
    extras = {
        extra: [line for name in names.texts() for line in optional.get(normalise(name.partition("[")[0]), ())]
        for extra, names in poetry.get("extras").table().items()
    }
    python = table.get("python")
    alternatives = _alternatives(python)
    if len(alternatives) > 1:
        alternatives = [python_range(alternatives)]
    required = [_line(name, entry) for name, entry in _entries(table) if not _is_optional(entry)]
    name, version = poetry.get("name").text(), poetry.get("version").text() or None
    return Declared(name, version, Line(alternatives[0], python.place), required, extras)


def poetry_groups(poetry: Node) -> list[tuple[str, Node]]:
    """Return each group's name and its table of dependencies. `dev` may have two tables."""
    legacy = [("dev", poetry.get("dev-dependencies"))] if poetry.get("dev-dependencies").exists else []
    return legacy + [(normalise(name), node.get("dependencies")) for name, node in poetry.get("group").table().items()]


def poetry_group_lines(poetry: Node, group: str) -> list[Line]:
    return [_line(*entry) for name, table in poetry_groups(poetry) if name == group for entry in _entries(table)]


def included_poetry_groups(poetry: Node, group: str) -> list[Node]:
    own = (node for name, node in poetry.get("group").table().items() if normalise(name) == group)
    return [entry for node in own for entry in node.get("include-groups").entries()]


def with_poetry_details(poetry: Node, demands: Sequence[Demand], collector: Collector) -> list[Demand]:
    """Apply what a requirement's text cannot hold: the gaps between alternatives, and `develop`."""
    entries = {(name, entry.place, _marker(entry)): entry for name, entry in _all_entries(poetry)}
    detailed = []
    for demand in demands:
        entry = entries.get((demand.name, demand.place, demand.marker))
        if entry and demand.direct and _field(entry, "develop").flag() and demand.direct.kind != "archive":
            demand = demand._replace(direct=demand.direct._replace(editable=True))
        elif entry and len(alternatives := _alternatives(_version(entry))) > 1 and all(alternatives):
            collector.add(demand._replace(specifier=" || ".join(alternatives), extras=()), "constraint")
        detailed.append(demand)
    return detailed


def report_poetry_extras(poetry: Node, collector: Collector) -> None:
    declared = {name for name, _ in _entries(poetry.get("dependencies"))}
    for extra, names in poetry.get("extras").table().items():
        for entry in names.entries():
            if (name := normalise(entry.text().partition("[")[0])) not in declared:
                cause = f"the extra {extra} names {name}, which `tool.poetry.dependencies` lacks, so it is left out"
                fix = suggestion(name, declared, "declare it there with `optional = true`")
                collector.report_mistake(entry.place, cause, fix)


def apply_poetry_sources(poetry: Node, demands: Sequence[Demand], collector: Collector) -> None:
    sources = {source.get("name").text().lower(): source for source in poetry.get("source").entries()}
    wanted: Mapping[str, Demand] = {demand.name: demand for demand in demands}
    folder = Path(poetry.file).parent
    used = set()
    for name, entry in _all_entries(poetry):
        source = _field(entry, "source").text().lower()
        if source not in ("", "pypi", *sources):
            fix = suggestion(source, sources, "declare it in a [[tool.poetry.source]] table")
            raise entry.error(f"names the source {source!r}, which is not declared", fix)
        if source in sources and name in wanted and (url := sources[source].get("url").text()):
            collector.bind(wanted[name]._replace(marker=_marker(entry)), url, entry.place, folder)
        used.add(source)
    for name, index in sources.items():
        url = index.get("url").text()
        if url and index.get("priority").text() != "explicit" and not (name in used and torch_index(url)):
            collector.add_index(url, "extra", index.get("url").place, folder)


def report_poetry_additions(poetry: Node, collector: Collector) -> None:
    """Report what Poetry's table adds to `project.dependencies`, since only its `source` is applied."""
    for name, entry in _entries(poetry.get("dependencies")):
        if not isinstance(entry.value, dict) or entry.value.keys() & {"version", "git", "url", "path"}:
            cause = f"the version or location that `tool.poetry.dependencies` gives {name} is not applied"
            collector.report(entry.place, cause, "say it in project.dependencies")


def _all_entries(poetry: Node) -> list[tuple[str, Node]]:
    groups = (table for _, table in poetry_groups(poetry))
    return [entry for table in (poetry.get("dependencies"), *groups) for entry in _entries(table)]


def _entries(table: Node) -> list[tuple[str, Node]]:
    named = ((normalise(name), node) for name, node in table.table().items() if name.lower() != "python")
    return [(name, entry) for name, node in named for entry in node.one_or_more() or [node]]


def _field(entry: Node, key: str) -> Node:
    """Return a field of an entry. An entry that is just a range has none."""
    return entry.get(key) if isinstance(entry.value, dict) else entry._replace(value=None)


def _version(entry: Node) -> Node:
    return entry.get("version") if isinstance(entry.value, dict) else entry


def _is_optional(entry: Node) -> bool:
    return _field(entry, "optional").flag()


def _line(name: str, entry: Node) -> Line:
    for key in entry.table() if isinstance(entry.value, dict) else ():
        if key not in _ENTRY_KEYS:
            fix = suggestion(key, _ENTRY_KEYS, f"if the package is {name}.{key}, write its name in quotes")
            raise entry.get(key).error("is not a key of a Poetry dependency", fix)
    extras = ",".join(_field(entry, "extras").texts())
    location = _location(entry) if isinstance(entry.value, dict) else ""
    alternatives = _alternatives(_version(entry))
    if len(alternatives) > 1:
        alternatives = [enclosing_range(alternatives)]
    wanted = f" @ {location}" if location else alternatives[0]
    marker = _marker(entry)
    return Line(f"{name}{extras and f'[{extras}]'}{wanted}{f' ; {marker}' if marker else ''}", entry.place)


def _location(entry: Node) -> str:
    if git := entry.get("git").text():
        revision = entry.get("rev").text() or entry.get("tag").text() or entry.get("branch").text()
        location = f"git+{git.removeprefix('git+')}{revision and f'@{revision}'}"
    elif path := entry.get("path").text() or entry.get("file").text():
        return path if path.startswith((".", "/")) else f"./{path}"
    else:
        location = entry.get("url").text()
    subdirectory = entry.get("subdirectory").text()
    return f"{location}#subdirectory={subdirectory}" if location and subdirectory else location


def _marker(entry: Node) -> str | None:
    pythons = (
        " and ".join(re.sub(r"([<>=!~]+)(.*)", _python_marker, clause) for clause in alternative.split(","))
        for alternative in _alternatives(_field(entry, "python"))
    )
    platforms = (
        " and ".join(f"sys_platform {sign or '=='} '{name}'" for sign, name in re.findall(r"(!=)? *(\w+)", alternative))
        for alternative in _field(entry, "platform").text().split("|")
    )
    return all_of(_field(entry, "markers").text(), *(" or ".join(filter(None, each)) for each in (platforms, pythons)))


def _python_marker(clause: re.Match[str]) -> str:
    return f"{'python_full_version' if clause[2].count('.') > 1 else 'python_version'} {clause[1]} '{clause[2]}'"


def _alternatives(node: Node) -> list[str]:
    """Return a standard range for each side of a `||`."""
    alternatives = []
    for text in re.split(r"\|\|?", node.text()):
        try:
            if re.sub(_CLAUSE, "", text).strip(", "):
                raise ValueError
            clauses = (clause for found in re.findall(_CLAUSE, text) for clause in _standard_clauses(*found))
            alternatives.append(clean_specifier(",".join(clauses), True))
        except ValueError:
            fix = 'write one such as "^1.2", ">=1.2,<2" or "*"'
            raise node.error(f"has {node.text()[:80]!r}, which is not a version range", fix) from None
    return alternatives


def _standard_clauses(operator: str, version: str) -> list[str]:
    release = re.match(r"\d{1,18}(?:\.\d{1,18})*", version)
    if not release:
        return []
    if operator not in ("^", "~"):
        return [{"": "==", "=": "==", "<>": "!="}.get(operator, operator) + re.sub(r"(\.[*xX])+$", ".*", version)]
    numbers = [int(number) for number in release[0].split(".")]
    first_nonzero = next((position for position, number in enumerate(numbers) if number), len(numbers) - 1)
    raised = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
    limit = ".".join(map(str, (*numbers[:raised], numbers[raised] + 1)))
    return [f">={release_of(version)}", f"<{limit}"]
