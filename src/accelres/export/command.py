"""`export uv`: hand the decision of one lock, or of one lock for each profile, to `uv lock`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.edit.files import UserFile
from accelres.export.decision import Decision, decide, with_pins
from accelres.export.editor import ExportEditor
from accelres.export.parts import extra_for
from accelres.export.writer import write_decisions
from accelres.inputs.settings import PYPROJECT
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.job import jobs_of
from accelres.lock.pipeline import solve_jobs
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import REVISIONS, Lock
from accelres.model.options import flag_of
from accelres.model.progress import Progress
from accelres.project.project import Project
from accelres.project.recording import recorded_options, recorded_profile
from accelres.support.exported import exported_pins
from accelres.support.text import parse_toml

# Options that shaped a lock, but that uv reads only from its own settings.
_UV_KEYS = {
    "constraint": "constraint-dependencies",
    "override": "override-dependencies",
    "exclude": "exclude-dependencies",
    "exclude-newer": "exclude-newer",
    "index-url": "index",
    "extra-index-url": "index",
    "find-links": "find-links",
}


class ExportedLock(NamedTuple):
    path: Path
    profile: str | None
    lock: Lock
    knowledge: Knowledge
    findings: tuple[Finding, ...] = ()
    for_this_machine: bool = False
    """Whether it was solved just now, for hardware that nobody named."""


class Exported(NamedTuple):
    decisions: Mapping[str, Decision]
    """By the name of its extra; a single decision has no extra, and its key is empty."""
    changed: bool
    findings: list[Finding]


def export_uv(
    project: Project, lock_files: Sequence[str], progress: Progress, *, write: bool, pins: bool = False
) -> Exported:
    """Write the decisions of the named locks, or else of the project's, into pyproject.toml.

    With `pins`, uv is held to every locked version.
    """
    if not (project.root / PYPROJECT).is_file():
        raise InputError(f"there is no {PYPROJECT} here", "run this in the project's folder, or start with `uv init`")
    file = UserFile(project.root / PYPROJECT)
    text = file.text
    editor = ExportEditor(text, file.name)

    locks = _locks_by_extra(project, lock_files, progress)
    decisions = {extra: _decide(each, pins=pins) for extra, each in locks.items()}
    findings = [
        finding for each in locks.values() for finding in (*each.findings, *_left_out(each, editor, project.root))
    ]
    findings += _torch_changes(text, list(locks.values()), has_consent="allow_torch_change" in project.settings.typed)
    findings += [finding for each in locks.values() if pins for finding in _moving_commits(each.lock)]
    findings += write_decisions(editor, decisions)

    edited = editor.text()
    changed = parse_toml(edited, PYPROJECT) != parse_toml(text, PYPROJECT)
    if changed and write:
        file.text = edited
        file.save()
    return Exported(decisions, changed, list(dict.fromkeys(findings)))


def _locks_by_extra(project: Project, files: Sequence[str], progress: Progress) -> dict[str, ExportedLock]:
    """Give each lock the name of its extra. A single lock needs no extra, and its name is empty."""
    locks = _named(project, files) if files else _of_project(project, progress)
    if not files and len({(each.lock.target, each.lock.build) for each in locks}) == 1 and not locks[0].profile:
        locks = locks[:1]  # the same decision in both formats
    if len(locks) == 1:
        return {"": locks[0]}
    extras = {extra_for(each.path, each.profile, each.lock): each for each in locks}
    if len(extras) < len(locks):
        listed = ", ".join(str(each.path) for each in locks)
        raise InputError(f"two of these locks would become the same extra: {listed}", "name the ones to export")
    return dict(sorted(extras.items()))


def _named(project: Project, files: Sequence[str]) -> list[ExportedLock]:
    if solving := sorted(project.settings.typed - {"rules", "cache_dir", "offline"}):
        option = flag_of(solving[0])
        raise InputError(f"{option} cannot change a lock that is named", "give it to `accelres lock`, or name no lock")
    locks = dict.fromkeys(map(project.lock_file, files))
    return [ExportedLock(file.path, recorded_profile(file.lock), file.lock, file.knowledge) for file in locks]


def _of_project(project: Project, progress: Progress) -> list[ExportedLock]:
    jobs = jobs_of(project)
    if all(job.is_answered for job in jobs):
        return [ExportedLock(job.path, job.profile, job.previous, job.knowledge) for job in jobs if job.previous]
    locks = []
    for job, solved in zip(jobs, solve_jobs(jobs, progress), strict=True):
        if error := solved.error:
            raise RefusalError(error.cause, error.fix, error.place)
        findings = solved.findings
        if job.previous:
            cause = f"{job.path} was made for other inputs or options, so the decision was made again"
            findings += (Finding("export-uv", "warning", cause, "run `accelres lock` to bring it into line"),)
        locks.append(ExportedLock(job.path, job.profile, solved.lock, job.knowledge, findings, job.chosen.detected))
    return locks


def _decide(exported: ExportedLock, *, pins: bool) -> Decision:
    lock = exported.lock
    if lock.build and lock.build.origin == "environment":
        hint = "use `accelres install`, or lock again without --keep-torch"
        raise RefusalError(f"torch {lock.build} comes from the environment, and `uv sync` would replace it", hint)
    decision = decide(lock, exported.knowledge)
    return with_pins(decision) if pins else decision


def _moving_commits(lock: Lock) -> Iterator[Finding]:
    """Warn of each git package that follows a branch or a tag, since a constraint cannot hold its commit."""
    for package in lock.packages:
        direct = package.direct
        if direct and direct.kind == "git" and lock.options.get(REVISIONS, {}).get(package.name) != direct.revision:
            cause = f"uv will look up the commit of {package.name} again"
            fix = f'set rev = "{direct.revision}" in its source'
            yield Finding("export-uv", "warning", cause, fix, Place(PYPROJECT))


def _torch_changes(text: str, locks: list[ExportedLock], *, has_consent: bool) -> Iterator[Finding]:
    """Warn if the export changes torch, and refuse if only this machine's hardware is the cause."""
    before = [pin.partition(" ")[0] for pin in exported_pins(text, TORCH)]
    after = [each.lock.build.version for each in locks if each.lock.build]
    if not set(before) - set(after):
        return
    change = f"torch changes from {', '.join(before)} to {', '.join(after) or 'none'}"
    if any(each.for_this_machine for each in locks) and not has_consent:
        hint = "name the target with --gpu or --profile, or pass --allow-torch-change"
        raise RefusalError(f"for this machine's hardware, {change}", hint)
    yield Finding("export-uv", "warning", change, None, Place(PYPROJECT))


def _left_out(exported: ExportedLock, editor: ExportEditor, root: Path) -> Iterator[Finding]:
    def finding(cause: str, fix: str) -> Finding:
        return Finding("export-uv", "warning", cause, fix, Place(PYPROJECT))

    options, uv = recorded_options(exported.lock, exported.path), editor.get("tool", "uv")
    for option, key in _UV_KEYS.items():
        if options.get(option) and key not in uv:
            yield finding(f"--{option} is not passed on to uv", f"set `{key}` under [tool.uv]")
    if not exported.lock.build and editor.get("project", "optional-dependencies") | editor.get("dependency-groups"):
        fix = "if an extra or a group brings it, name that with --extra or --group"
        yield finding("the decision has no torch", fix)
    for source in options.get("sources", ()):
        if not source.endswith(PYPROJECT) and Path(source.partition("[")[0]).resolve() != root.resolve():
            yield finding(f"uv does not read {source}", f"move its requirements to the project: uv add -r {source}")
    for name in (package.name for package in exported.lock.packages if package.compiled):
        if not uv.keys() & {"no-build-isolation", "no-build-isolation-package", "extra-build-dependencies"}:
            fix = f'set no-build-isolation-package = ["{name}"] under [tool.uv]'
            yield finding(f"{name} must be compiled against the locked torch", fix)
    if (root / "uv.toml").is_file():
        cause = "uv.toml takes the place of the indexes and constraints in [tool.uv]"
        yield finding(cause, f"merge it into {PYPROJECT}")
