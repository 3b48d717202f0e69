"""`[tool.poetry]`, translated into standard requirements."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelres.inputs.collector import Collector
from accelres.inputs.declared import Declared, NotDeclaredError, all_of
from accelres.inputs.lines import Line
from accelres.inputs.toml_nodes import Node
from accelres.inputs.torch_hints import torch_index
from accelres.model.demand import Demand
from accelres.support.names import normalise, suggestion

_CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=?|) ?([\w.*+!-]+)")


def read_poetry(poetry: Node) -> Declared:
    declared = Declared(poetry.get("name").text(), poetry.get("version").text() or None)
    table = poetry.get("dependencies")
    try:
        optional: dict[str, list[Line]] = {}
        for name, entry in _entries(table):
            if isinstance(entry.value, dict) and entry.get("optional").flag():
                optional.setdefault(name, []).append(_line(name, entry))
        extras = {
            extra: [line for name in names.texts() for line in optional.get(normalise(name), ())]
            for extra, names in poetry.get("extras").table().items()
        }
        python = Line(",".join(_clauses(table.get("python").text())), table.get("python").place)
        return declared._replace(requires_python=python, dependencies=_required(table), extras=extras)
    except NotDeclaredError:
        return declared._replace(dependencies=None, extras=None)


def poetry_groups(poetry: Node) -> dict[str, Node]:
    groups = {normalise(name): group.get("dependencies") for name, group in poetry.get("group").table().items()}
    return {"dev": poetry.get("dev-dependencies"), **groups} if poetry.get("dev-dependencies").exists else groups


def poetry_group_lines(group: Node) -> list[Line]:
    try:
        return _required(group)
    except NotDeclaredError:
        raise group.error("has a range with `||`, which no requirement can express", "write one range") from None


def apply_poetry_sources(poetry: Node, demands: Sequence[Demand], collector: Collector) -> None:
    sources = {source.get("name").text().lower(): source for source in poetry.get("source").entries()}
    wanted: Mapping[str, Demand] = {demand.name: demand for demand in demands}
    folder = Path(poetry.file).parent
    used = set()
    for table in (poetry.get("dependencies"), *poetry_groups(poetry).values()):
        for name, entry in _entries(table):
            source = entry.get("source").text().lower() if isinstance(entry.value, dict) else ""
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
    """Beside `project.dependencies`, Poetry's table refines them. Of that, only `source` is applied."""
    for name, entry in _entries(poetry.get("dependencies")):
        if not isinstance(entry.value, dict) or entry.value.keys() & {"version", "git", "url", "path"}:
            cause = f"the version or location that `tool.poetry.dependencies` gives {name} is not applied"
            collector.report(entry.place, cause, "say it in project.dependencies")


def _entries(table: Node) -> list[tuple[str, Node]]:
    named = {normalise(name): node for name, node in table.table().items() if name.lower() != "python"}
    return [(name, entry) for name, node in named.items() for entry in node.one_or_more()]


def _required(table: Node) -> list[Line]:
    return [
        _line(name, entry)
        for name, entry in _entries(table)
        if not (isinstance(entry.value, dict) and entry.get("optional").flag())
    ]


def _line(name: str, entry: Node) -> Line:
    if not isinstance(entry.value, dict):
        return Line(name + ",".join(_clauses(entry.text())), entry.place)
    extras = ",".join(entry.get("extras").texts())
    location = entry.get("url").text() or entry.get("path").text()
    if entry.get("path").exists and not location.startswith((".", "/")):
        location = f"./{location}"
    if git := entry.get("git").text():
        revision = entry.get("rev").text() or entry.get("tag").text() or entry.get("branch").text()
        subdirectory = entry.get("subdirectory").text()
        location = f"git+{git}{revision and f'@{revision}'}{subdirectory and f'#subdirectory={subdirectory}'}"
    wanted = f" @ {location}" if location else ",".join(_clauses(entry.get("version").text()))
    marker = _marker(entry)
    return Line(f"{name}{extras and f'[{extras}]'}{wanted}{f' ; {marker}' if marker else ''}", entry.place)


def _marker(entry: Node) -> str | None:
    alternatives = (
        " and ".join(re.sub(r"([<>=!~]+)(.*)", _python_marker, clause) for clause in _clauses(alternative))
        for alternative in entry.get("python").text().split("||")
    )
    platform = entry.get("platform").text()
    return all_of(entry.get("markers").text(), platform and f"sys_platform == '{platform}'", " or ".join(alternatives))


def _python_marker(clause: re.Match[str]) -> str:
    return f"{'python_full_version' if clause[2].count('.') > 1 else 'python_version'} {clause[1]} '{clause[2]}'"


def _clauses(constraint: str) -> list[str]:
    if "|" in constraint:
        raise NotDeclaredError
    clauses = []
    for operator, version in _CLAUSE.findall(constraint):
        release = re.match(r"\d{1,18}(?:\.\d{1,18})*", version)
        if operator in ("^", "~") and release:
            numbers = [int(number) for number in release[0].split(".")]
            first_nonzero = next((position for position, number in enumerate(numbers) if number), len(numbers) - 1)
            raised = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            limit = ".".join(map(str, (*numbers[:raised], numbers[raised] + 1)))
            clauses += [f">={version.partition('+')[0]}", f"<{limit}"]
        elif version != "*":
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return clauses
