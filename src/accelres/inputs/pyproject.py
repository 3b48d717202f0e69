"""Read a project or a PEP 723 script: its requirements, with the chosen extras and groups."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from accelres.inputs.collector import Collector
from accelres.inputs.declared import Declared, NotDeclaredError, project_file, spelled_out
from accelres.inputs.installers.entries import entries_of
from accelres.inputs.installers.terms import Terms
from accelres.inputs.lines import Line
from accelres.inputs.locations import PROJECT_FILES, has_file, is_project, relative_path
from accelres.inputs.poetry import (
    apply_poetry_sources,
    included_poetry_groups,
    poetry_group_lines,
    poetry_groups,
    report_poetry_additions,
    report_poetry_extras,
    with_poetry_details,
)
from accelres.inputs.project import parse_pyproject, read_project, read_pyproject, rooted
from accelres.inputs.requirements import RequirementsReader
from accelres.inputs.toml_nodes import Node
from accelres.inputs.uv_settings import apart_from_base, apply_uv_settings, reject_conflicting_choices
from accelres.inputs.uv_sources import UvSources
from accelres.inputs.workspace import is_package, members_of
from accelres.model.demand import DEV, MAIN, Demand, Part, extra_part, group_part
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.release import Direct
from accelres.support.names import NAME, names, normalise, suggestion
from accelres.support.text import reject_merge_markers

_OTHER_TOOLS = (
    *(("pdm", "source"), ("pdm", "resolution"), ("rye", "sources")),
    *(("pixi", "dependencies"), ("pixi", "pypi-dependencies"), ("pixi", "pypi-options")),
)
_RESOLVING_KEYS = ("dependencies", "optional-dependencies", "requires-python")


class ProjectSource:
    """A project or a script that was named as a source."""

    def __init__(
        self, document: Node, folder: Path, declared: Declared | None = None, root: Node | None = None
    ) -> None:
        """Takes the `[tool.uv]` of the workspace's `root` if this is one of its members."""
        self._root = root
        self._document = document
        self._folder = folder
        self._uv = document.get("tool", "uv")
        self._poetry = document.get("tool", "poetry")
        self._standard_groups = {
            normalise(name): node for name, node in document.get("dependency-groups").table().items()
        }
        self._pdm_groups = {
            normalise(name): node for name, node in document.get("tool", "pdm", "dev-dependencies").table().items()
        }
        self.declared = declared or read_project(folder, document)

    @property
    def uv_table(self) -> Node:
        return self._uv

    @property
    def groups(self) -> list[str]:
        legacy = ["dev"] if self._uv.get("dev-dependencies").exists else []
        return list(
            dict.fromkeys([*self._standard_groups, *legacy, *self._pdm_groups, *dict(poetry_groups(self._poetry))])
        )

    @property
    def default_groups(self) -> list[str]:
        """The groups that uv installs unasked: `tool.uv.default-groups`, or else dev."""
        stated = self._uv.get("default-groups")
        if stated.value == "all":
            return self.groups
        return [name for name in (names(tuple(stated.texts())) if stated.exists else [DEV]) if name in self.groups]

    def members(self, collector: Collector) -> "list[ProjectSource]":
        """Open the members of the workspace, if this is the root of one."""
        return [open_project(folder, collector, self._uv) for folder in members_of(self._uv).values()]

    def is_apart_from_base(self, kind: str, name: str) -> bool:
        return (kind, name) in apart_from_base(self._uv, self.declared.name)

    def add_to(self, collector: Collector, extras: Collection[str], groups: Collection[str]) -> None:
        """Add the project's demands and settings. An extra or group that it lacks may be another source's."""
        reject_conflicting_choices(self._uv, self.declared.name, extras, groups)
        group_lines, all_groups = self._group_lines(groups)
        found = self._demands(group_lines, extras)
        sources = UvSources(self._uv, collector, {*extras, *(extra for _, extra in found)}, all_groups, self._root)
        parts = self._parts(extras, groups)
        member = self.declared.name if self._root else ""
        for demand in with_poetry_details(self._poetry, [demand for demand, _ in found], collector):
            own = parts.get((demand.place, demand.name), demand.parts)
            sources.add(demand._replace(parts=tuple(part._replace(member=member) for part in own)))
        has_unread_requirements = any(not demand.name for demand, _ in found)
        if has_unread_requirements or not self._root:
            sources.constrain_the_rest(has_unread_requirements=has_unread_requirements)
        if self._root:
            # As in uv, a member's overrides and constraints do not count.
            sources.add_indexes(Terms(entries_of(self._uv, "project")).indexes)
        else:
            apply_uv_settings(self._uv, collector, sources)
        apply_poetry_sources(self._poetry, [demand for demand, _ in found], collector)
        if self.declared.dependencies is not None and self.declared.extras is not None:
            sources.report_unused(self._mentioned_names)
        self._report_unread(collector)
        reached = dict.fromkeys((*extras, *(extra for _, extra in found)))
        sections = [self.declared.dependencies or (), *((self.declared.extras or {}).get(x, ()) for x in reached)]
        lines = [line for section in (*sections, group_lines) for line in section]
        collector.files += [line.place.file for line in lines]
        RequirementsReader(collector).read_lines([x for x in lines if x.text.startswith("-")], (self._folder,))
        collector.requires_python.append(self.declared.python_range)

    def add_as_package(self, collector: Collector, workspace: "Sequence[ProjectSource]") -> None:
        """Require this member itself, if it is one that is installed."""
        name = self.declared.name
        collector.members.append(name)
        is_required = any(name in other._mentioned_names() for other in workspace if other is not self)
        if is_package(self._folder, is_required=is_required):
            stated = (each.direct for each in collector.demands["requirement"] if each.name == name and each.direct)
            direct = next(stated, Direct("directory", relative_path(self._folder), editable=True))
            place = self._document.get("project", "name").place
            collector.add(Demand(name, "", place, direct=direct, parts=(MAIN._replace(member=name),)))

    def add_sources_of_extras(self, collector: Collector, extras: Collection[str]) -> list[Demand]:
        """Apply this member's sources to extras that another one requires, and return what those require."""
        found = self._demands((), extras)
        demands = [demand for demand, extra in found if extra]
        sources = UvSources(self._uv, collector, {extra for _, extra in found}, (), self._root)
        sources.constrain({demand.name for demand in demands})
        return demands

    def _parts(self, extras: Collection[str], groups: Collection[str]) -> dict[tuple[Place, str], tuple[Part, ...]]:
        """Return the parts that ask for each requirement, by the requirement's place and name."""
        if not (extras or groups):
            return {}

        def listed(lines: Sequence[Line], extras: Collection[str]) -> set[tuple[Place, str]]:
            return {(demand.place, demand.name) for demand, _ in self._demands(lines, extras)}

        main = listed((), ())
        members = {MAIN: main} | {extra_part(extra): listed((), [extra]) - main for extra in extras}
        for group in groups:
            lines, _ = self._group_lines([group])
            has_project = any(_leading_name(line.text) == self.declared.name for line in lines)
            members[group_part(group)] = listed(lines, ()) - (set() if has_project else main)
        parts: dict[tuple[Place, str], tuple[Part, ...]] = {}
        for part, requirements in members.items():
            parts |= {key: (*parts.get(key, ()), part) for key in requirements}
        return parts

    def _mentioned_names(self) -> set[str]:
        """Return the packages in all of the project's lists, whether chosen or not."""
        lists = [self.declared.dependencies or (), *(self.declared.extras or {}).values()]
        texts = [line.text for lines in lists for line in lines]
        groups = (*self._standard_groups.values(), self._uv.get("dev-dependencies"))
        texts += [str(entry.value) for group in groups for entry in group.entries()]
        return set(filter(None, map(_leading_name, texts)))

    def _report_unread(self, collector: Collector) -> None:
        project = self._document.get("project")
        if project.get("dependencies").exists:
            report_poetry_additions(self._poetry, collector)
        else:
            report_poetry_extras(self._poetry, collector)
        self._report_undeclared_lists(collector)
        for keys in _OTHER_TOOLS:
            if (table := self._document.get("tool", *keys)).exists:
                collector.report(
                    table.place, f"`{table.name}` is not applied", "say the same in [project] or [tool.uv]"
                )
        # A script has these keys at the top.
        for key, node in (project if project.exists else self._document).table().items():
            if key not in _RESOLVING_KEYS and re.search(r"(?i)depend(?!ency-groups)|require", key):
                fix = suggestion(key.lower(), _RESOLVING_KEYS, f"the keys are {', '.join(_RESOLVING_KEYS)}")
                collector.report_mistake(node.place, f"`{node.name}` is not a standard key, and is not read", fix)

    def _report_undeclared_lists(self, collector: Collector) -> None:
        """Report a list that no tool installs: one under the wrong heading, or one that `dynamic` does not name."""
        project = self._document.get("project")
        for key in ("dependencies", "optional-dependencies"):
            headings = (self._document.get("build-system"), *map(project.get, ("urls", "scripts", "gui-scripts")))
            for node in (heading.get(key) for heading in (*headings, *([self._document] if project.exists else []))):
                if isinstance(node.value, list | dict):
                    collector.report_mistake(node.place, f"`{node.name}` is not read", "move it under [project]")
            listed = self._document.get("tool", "setuptools", "dynamic", key)
            if listed.exists and not project.get(key).exists and key not in project.get("dynamic").texts():
                fix = f'add "{key}" to `project.dynamic`'
                collector.report_mistake(listed.place, f"`{listed.name}` is not read", fix)

    def _demands(self, group_lines: Sequence[Line], extras: Collection[str]) -> list[tuple[Demand, str]]:
        declared = self.declared
        try:
            if declared.dependencies is None:
                raise NotDeclaredError
            return list(spelled_out([*declared.dependencies, *group_lines], declared, self._folder, extras))
        except NotDeclaredError:
            others = [demand for demand, _ in spelled_out(group_lines, Declared(), self._folder)]
        own = {extra for demand in others if demand.name == declared.name for extra in demand.extras}
        own |= {extra for extra in extras if declared.extras is None or extra in declared.extras}
        file = "setup.py" if has_file(self._folder, "setup.py") else Path(self._document.file).name
        whole = Direct("directory", relative_path(self._folder))
        project = Demand("", "", Place(project_file(self._folder, file)), tuple(sorted(own)), direct=whole)
        return [(project, ""), *((demand, "") for demand in others if not demand.name or demand.name != declared.name)]

    def _group_lines(self, groups: Collection[str]) -> tuple[list[Line], set[str]]:
        """Return the lines of the groups and of the groups that they include, and the names of all of these."""
        lines: list[Line] = []
        pending, seen = list(groups), set(groups)
        for group in pending:
            if group == "dev":
                lines += self._uv.get("dev-dependencies").lines()
            lines += poetry_group_lines(self._poetry, group)
            lines += self._pdm_groups[group].lines() if group in self._pdm_groups else ()
            includes = included_poetry_groups(self._poetry, group)
            for entry in self._standard_groups[group].entries() if group in self._standard_groups else ():
                if isinstance(entry.value, dict):
                    includes.append(entry.get("include-group")._replace(path=entry.path))
                else:
                    lines.append(Line(entry.text(), entry.place))
            for included in map(self._included_group, includes):
                if included not in seen:
                    pending.append(included)
                    seen.add(included)
        return rooted(lines, self._folder), seen

    def _included_group(self, entry: Node) -> str:
        name = normalise(entry.text())
        if name not in self._standard_groups and name not in self.groups:
            fix = suggestion(name, self.groups, 'write {include-group = "NAME"} with a declared group')
            raise entry.error(f"includes the group {name!r}, which is not declared", fix)
        return name


def _leading_name(requirement: str) -> str | None:
    name = re.match(rf"\s*({NAME})", requirement)
    return normalise(name[1]) if name else None


def open_project(path: Path, collector: Collector, root: Node | None = None) -> ProjectSource:
    """Open a project, given its folder or one of its files."""
    is_folder = is_project(path)
    folder = path if is_folder else path.parent
    text = "" if is_folder else collector.read(path.as_posix())
    is_toml = not is_folder and path.suffix.lower() == ".toml"
    collector.files += [project_file(folder, name) for name in PROJECT_FILES if has_file(folder, name)]
    collector.projects.append(relative_path(folder))
    document = parse_pyproject(text, path.as_posix()) if is_toml else read_pyproject(folder)
    return ProjectSource(document, folder, root=root)


def open_script(path: Path, collector: Collector) -> ProjectSource:
    file = path.as_posix()
    document = Node.parse(_inline_metadata(collector.read(file), file), file)
    python = document.get("requires-python")
    declared = Declared("", None, Line(python.text(), python.place), document.get("dependencies").lines())
    collector.projects.append(relative_path(path))
    return ProjectSource(document, path.parent, declared)


def _inline_metadata(text: str, file: str) -> str:
    """Return the TOML of the `script` block, padded so that its lines keep their numbers."""
    lines = [line.rstrip() for line in text.split("\n")]
    if "# /// script" not in lines:
        fix = "declare its dependencies in one (`uv add --script` writes it), or lock a requirements file"
        raise InputError("the script has no `# /// script` block", fix, Place(file))
    start = lines.index("# /// script") + 1
    end = None
    for number in range(start, len(lines)):
        if not re.match(r"#( |$)", lines[number]) or (end and lines[number].startswith("# /// ")):
            break
        if lines[number] == "# ///":
            end = number
    if end is None:
        reject_merge_markers(text, file)
        fix = "start each of its lines with `# `, and end it with `# ///`"
        raise InputError("the `# /// script` block is not closed", fix, Place(file, start))
    if "# /// script" in lines[end:]:
        place = Place(file, lines.index("# /// script", end) + 1)
        raise InputError("the script has a second `# /// script` block", "join the two", place)
    return "\n" * start + "\n".join(line[2:] for line in lines[start:end])
