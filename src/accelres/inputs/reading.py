"""Read every input that a command names: requirements files, projects, scripts, notebooks and conda environments."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from accelres.inputs.collector import Collector, Role
from accelres.inputs.declared import project_file
from accelres.inputs.installers.entries import uv_table
from accelres.inputs.installers.files import uv_files_in
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.locations import has_file, is_project
from accelres.inputs.project import read_pyproject
from accelres.inputs.pyproject import ProjectSource, open_project, open_script
from accelres.inputs.requirements import RequirementsReader
from accelres.inputs.toml_nodes import Node
from accelres.inputs.uv_settings import apply_folders_uv_settings, rivals_of
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.settings import Settings
from accelres.support.names import split_extras, suggestion
from accelres.support.text import read_text

STDIN = "<stdin>"

_USUAL_FILES = ("requirements.in", "requirements.txt", "setup.py", "environment.yml", "environment.yaml", "setup.cfg")
_LIST_OF_REQUIREMENTS = re.compile(r"(?i)requirements|pipfile|.*(req|dep).*\.(txt|in|pip)|.*(env|conda).*\.ya?ml")


class NoSourcesError(InputError):
    """The folder has no file of requirements under a usual name."""


def default_sources(folder: Path = Path()) -> tuple[str, ...]:
    """Choose the file in `folder` to read when none is named. Its path starts with `folder`."""
    present = [name for name in _USUAL_FILES if has_file(folder, name)]
    if has_file(folder, "pyproject.toml"):
        document = read_pyproject(folder)
        project = document.get("project")
        if (
            project.get("dependencies").value
            or document.get("tool", "uv", "workspace", "members").value
            or "dependencies" in project.get("dynamic").texts()
            or document.get("tool", "poetry", "dependencies").table().keys() - {"python"}
        ):
            return (project_file(folder, "pyproject.toml"),)
        if project.exists or document.get("dependency-groups").exists:
            present.append("pyproject.toml")
    if present:
        return (project_file(folder, present[0]),)
    others = ", ".join(likely_lists(folder))
    raise NoSourcesError(
        "there is no requirements.in, requirements.txt or pyproject.toml with dependencies here",
        f"name the file to read, as in `accelres lock FILE`; these may list requirements: {others}"
        if others
        else "name the file to read, or `-` for standard input",
    )


def likely_lists(folder: Path) -> list[str]:
    """Return the files and folders whose names suggest that they list requirements."""
    return sorted(path.name for path in folder.glob("*") if _LIST_OF_REQUIREMENTS.fullmatch(path.name))


def read_inputs(
    sources: Sequence[str],
    *,
    constraints: Sequence[str] = (),
    overrides: Sequence[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    text: str = "",
    root: Path | None = None,
    with_members: bool = False,
) -> Inputs:
    """Read the sources, without using the network or building anything.

    `constraints` and `overrides` are files, or ranges like `numpy<2`. `text` holds requirements that are in no file.
    Files are named from the working directory. `root` is where pip would run, and paths inside them start there.
    If a `root` is given, uv's settings there count too. `with_members` reads the whole of a workspace.
    """
    collector = Collector(root or Path())
    reader = RequirementsReader(collector)
    wanted_extras, wanted_groups = split_extras(",".join(extras)), split_extras(",".join(groups))
    projects = []
    for source in dict.fromkeys(sources):
        if project := _open_project(source, collector):
            workspace = [project, *(project.members(collector) if with_members else ())]
            for each in workspace:
                each.add_to(collector, wanted_extras, wanted_groups)
            _add_members(workspace, collector)
            projects += workspace
        elif source.lower().endswith((".yml", ".yaml")):
            from accelres.inputs.conda import read_environment  # It loads yaml.

            read_environment(source, collector)
        elif source.lower().endswith(".ipynb"):
            from accelres.inputs.notebook import read_notebook

            read_notebook(source, collector)
        else:
            _read_requirements(reader, source, "requirement")
    if text:
        reader.read_text(text, "<requirements>", "requirement")
    _read_limits(reader, constraints, overrides)
    if root:
        apply_folders_uv_settings(collector)
    if all(project.declared.extras is not None for project in projects):
        _reject_unknown("extra", wanted_extras, [name for each in projects for name in each.declared.extras or ()])
    _reject_unknown("group", wanted_groups, [name for project in projects for name in project.groups])
    _report_sources_of_dependencies(collector)
    return collector.finish()


def read_sources(sources: Sequence[str], settings: Settings, *, with_members: bool = True) -> Inputs:
    """Read the sources with the constraints, overrides, extras and groups that the settings name."""
    return read_inputs(
        sources,
        constraints=settings.constraint,
        overrides=settings.override,
        extras=settings.extra,
        groups=settings.group,
        root=settings.root,
        with_members=with_members,
    )


def declared_choices(source: str, *, with_members: bool = False) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the extras and the groups that can be chosen from a source without building it."""
    projects = _projects_of(source, with_members=with_members)
    extras = tuple(extra for project in projects for extra in project.declared.extras or ())
    return extras, tuple(group for project in projects for group in project.groups)


def default_groups_of(source: str) -> list[str]:
    """Return the groups that uv installs unasked for a source, or for any member of its workspace."""
    return [group for project in _projects_of(source, with_members=True) for group in project.default_groups]


def conflicting_choices(source: str, extras: Collection[str], groups: Collection[str]) -> set[tuple[str, str]]:
    """Return the kind and name of each extra and group that cannot be locked together with these."""
    projects = _projects_of(source, with_members=True) if extras or groups else []
    return {rival for each in projects for rival in rivals_of(each.uv_table, each.declared.name, extras, groups)}


def _projects_of(source: str, *, with_members: bool) -> list[ProjectSource]:
    collector = Collector()
    project = _open_project(source, collector)
    return [project, *(project.members(collector) if with_members else ())] if project else []


def _add_members(workspace: Sequence[ProjectSource], collector: Collector) -> None:
    """Require the members themselves, and apply their sources to the extras that they require of each other."""
    members = {member.declared.name: member for member in workspace[1:]}
    waiting, seen = list(collector.demands["requirement"]), set()
    for demand in waiting:
        if demand.extras and demand.name in members and (demand.name, demand.extras) not in seen:
            seen.add((demand.name, demand.extras))
            waiting += members[demand.name].add_sources_of_extras(collector, demand.extras)
    for member in members.values():
        member.add_as_package(collector, workspace)


def read_each_choice(
    source: str, constraints: Sequence[str], overrides: Sequence[str], root: Path = Path()
) -> Iterator[Inputs]:
    """Read the source with each of its extras and groups in turn, as far as those are known without building it."""
    opening = Collector(root)
    if not (project := _open_project(source, opening)):
        return

    def read(extras: Sequence[str], groups: Sequence[str]) -> Inputs:
        collector = Collector(root)
        collector.files, collector.projects = list(opening.files), list(opening.projects)
        project.add_to(collector, extras, groups)
        _read_limits(RequirementsReader(collector), constraints, overrides)
        return collector.finish()

    base = {(demand.place, demand.name) for demand in read((), ()).requirements}
    for kind, names in (("extra", project.declared.extras or ()), ("group", project.groups)):
        for name in names:
            inputs = read([name], ()) if kind == "extra" else read((), [name])
            if project.is_apart_from_base(kind, name):
                own = tuple(demand for demand in inputs.requirements if (demand.place, demand.name) not in base)
                inputs = inputs._replace(requirements=own)
            yield inputs


def uv_tables_of(inputs: Inputs) -> list[Node]:
    """Return uv's tables in the projects and scripts that the inputs were read from."""
    tables: list[Node] = []
    for path in map(Path, inputs.projects):
        path = path.parent if path.suffix.lower() == ".ipynb" else path
        tables += [open_script(path, Collector()).uv_table] if path.is_file() else map(uv_table, uv_files_in(path))
    return tables


def is_unread_project(demand: Demand, inputs: Inputs) -> bool:
    """Whether the demand stands for a source that must be built to learn its requirements."""
    return demand.direct is not None and demand.place.line is None and demand.direct.location in inputs.projects


def _open_project(source: str, collector: Collector) -> ProjectSource | None:
    path = Path(source)
    name = path.name.lower()
    if name in ("uv.lock", "poetry.lock", "pipfile", "pipfile.lock") or (
        name.startswith("pylock.") and name.endswith(".toml")
    ):
        raise InputError(
            f"{source} is not a kind of file that can be locked", "name a pyproject.toml or a requirements file"
        )
    is_folder = os.path.isdir(source)  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
    if is_folder and not is_project(path):
        raise InputError(f"{source} has no pyproject.toml, setup.py or setup.cfg", "name a requirements file in it")
    is_script = not is_folder and ((name.endswith(".py") and name != "setup.py") or _is_executable_script(path))
    if not (is_folder or is_script or name.endswith((".toml", "setup.py", "setup.cfg"))):
        return None
    return open_script(path, collector) if is_script else open_project(path, collector)


def _is_executable_script(path: Path) -> bool:
    """Whether a file without a suffix is a PEP 723 script, as one that runs by its `#!` line may be."""
    return not path.suffix and has_file(Path(), str(path)) and "\n# /// script" in read_text(path.absolute())


def _read_limits(reader: RequirementsReader, constraints: Sequence[str], overrides: Sequence[str]) -> None:
    for file in constraints:
        _read_requirements(reader, file, "constraint")
    for file in overrides:
        _read_requirements(reader, file, "override")


def _read_requirements(reader: RequirementsReader, file: str, role: Role) -> None:
    if file == "-":
        reader.read_lines(logical_lines(_standard_input(), STDIN), (Path(),), role)
    elif role != "requirement" and re.search(r"[<>]|[=!~]=", file) and not has_file(Path(), file):
        reader.read_lines([Line(file, Place(f"--{role}"))], (reader.root,), role)
    else:
        reader.read_file(file, role)


@cache
def _standard_input() -> str:
    """Read standard input once, since the sources are read again for each profile."""
    return read_text("-")


def _reject_unknown(kind: str, wanted: Iterable[str], declared: Collection[str]) -> None:
    for name in wanted:
        if name not in declared:
            listed = (
                f"choose from {', '.join(sorted({*declared})[:30])}"
                if declared
                else "name a pyproject.toml that has it"
            )
            raise InputError(f"no source declares the {kind} `{name}`", suggestion(name, declared, listed))


def _report_sources_of_dependencies(collector: Collector) -> None:
    """Warn that the `[tool.uv.sources]` of a required folder are not applied. uv applies them, but pip does not."""
    for demand in collector.demands["requirement"]:
        direct = demand.direct
        if not (direct and direct.kind == "directory" and direct.location not in collector.projects):
            continue
        sources = read_pyproject(Path(direct.location)).get("tool", "uv", "sources")
        if sources.exists:
            cause = f"`tool.uv.sources` of the required project {direct.location} is not applied"
            collector.report(sources.place, cause, f"name {sources.file} as a source too")
