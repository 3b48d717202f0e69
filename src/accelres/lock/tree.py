"""`accelres tree`: the packages of a lock, arranged by what needs what."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.lock.drafting import start_of
from accelres.lock.job import job_of
from accelres.lock.reasons import Reasons, Requirer, held_back
from accelres.lock.session import session
from accelres.lockfile.parts import chosen
from accelres.model.demand import MAIN
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import LockedPackage
from accelres.model.progress import Progress
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.names import suggestion


class View(NamedTuple):
    """Which part of a tree to show."""

    tops: tuple[str, ...] = ()
    is_inverted: bool = False
    depth: int | None = None


class Tree(NamedTuple):
    path: Path
    packages: Mapping[str, LockedPackage]
    """Those that the view shows."""
    tops: Sequence[str]
    edges: Mapping[str, Sequence[str]]
    outdated: Mapping[str, Reasons]
    findings: tuple[Finding, ...]


def trees_of(project: Project, named: Sequence[str], view: View, progress: Progress, *, outdated: bool) -> list[Tree]:
    """Arrange the named locks, or else the project's. Only `outdated` asks an index."""
    files = list(map(project.lock_file, dict.fromkeys(named))) or project.written_locks()
    locked = {name for file in files for name in file.lock.pins}
    for name in view.tops:
        if name not in locked:
            raise InputError(f"{name} is not in {files[0].path}", suggestion(name, locked, "`accelres tree` lists all"))
    trees = [_tree(file, project, view) for file in files]
    if not outdated:
        return trees
    return [_with_outdated(tree, file, project, progress) for tree, file in zip(trees, files, strict=True)]


def branches(tree: Tree, view: View) -> list[Requirer]:
    """Word the tree. What lies below a package is spelt out once, and later stands as `(*)`."""
    expanded: dict[str, int] = {}

    def branch(name: str, level: int) -> Requirer:
        text, below = _label(tree, name, is_top=level == 1), () if level == view.depth else tree.edges[name]
        # A package that the depth has cut short is spelt out again nearer the top.
        if below and name in expanded and (view.depth is None or expanded[name] <= level):
            return Requirer(f"{text} (*)")
        expanded[name] = min(level, expanded.get(name, level))
        return Requirer(text, tuple(branch(other, level + 1) for other in below))

    return [branch(name, 1) for name in tree.tops]


def _tree(file: LockFile, project: Project, view: View) -> Tree:
    packages = {package.name: package for package in chosen(file.lock, project.settings).packages}
    edges: dict[str, list[str]] = {name: [] for name in packages}
    for name, package in packages.items():
        for parent in package.via.packages:
            if parent in packages and parent != name:
                above, below = (name, parent) if view.is_inverted else (parent, name)
                edges[above].append(below)
    if view.tops:
        tops = [name for name in view.tops if name in packages]
    else:
        needed, asked = {name for below in edges.values() for name in below}, set(file.lock.asked)
        tops = [name for name in packages if name not in needed or (name in asked and not view.is_inverted)]
        while unreached := packages.keys() - _reach(tops, edges, None):  # Packages that need only each other.
            tops.append(min(unreached))
    shown = _reach(tops, edges, view.depth)
    findings: tuple[Finding, ...] = ()
    if file.has_sources and file.status.state == "stale":
        cause = f"the lock is shown as it stands, though {file.status.reason}"
        findings = (Finding("lock-stale", "warning", cause, "run: accelres lock", Place(str(file.path))),)
    return Tree(file.path, {name: packages[name] for name in sorted(shown)}, tops, edges, {}, findings)


def _reach(tops: Iterable[str], edges: Mapping[str, Sequence[str]], depth: int | None) -> set[str]:
    reached = set(tops)
    level = reached.copy()
    for _ in range((depth or len(edges)) - 1):
        level = {below for name in level for below in edges[name]} - reached
        reached |= level
    return reached


def _with_outdated(tree: Tree, file: LockFile, project: Project, progress: Progress) -> Tree:
    if tree.findings:
        raise RefusalError(f"{file.path} is stale: {file.status.reason}", "run `accelres lock` first")
    job = job_of(project, file)
    with session(job.inputs, job.chosen.target, job.settings, progress, start_of(job, file.lock)) as opened:
        held = held_back(list(tree.packages), opened, file.lock, file.path, progress)
        return tree._replace(outdated={each.name: each for each in held})


def _label(tree: Tree, name: str, *, is_top: bool) -> str:
    package = tree.packages[name]
    extras = f"[{','.join(package.extras)}]" if package.extras else ""
    remarks: list[str] = []
    if is_top and MAIN not in package.parts:
        remarks += map(str, package.parts)
    if not package.via.files:
        remarks += [f"imported in {file}" for file in package.via.imports]
        remarks += [f"rule {rule}" for rule in package.via.rules]
    if held := tree.outdated.get(name):
        remarks.append(f"newest: {held.newest}")
    return f"{name}{extras} {package.version}" + (f" ({', '.join(remarks)})" if remarks else "")
