"""`accelres add` and `remove`: edit the source, relock and sync, or else change nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from accelres.edit.files import UserFiles, all_or_nothing
from accelres.edit.pyproject import PyprojectEditor, start_project
from accelres.edit.requirement import NewRequirement
from accelres.edit.requirements import RequirementsEditor
from accelres.environment.choosing import usual_python
from accelres.environment.interpreter import python_series
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.locations import relative_path
from accelres.inputs.project import read_project
from accelres.inputs.reading import default_sources, read_inputs
from accelres.inputs.settings import PYPROJECT
from accelres.inputs.workspace import members_in
from accelres.knowledge.vocabulary import in_family
from accelres.lock.command import Locked
from accelres.model.demand import MAIN, Part, extra_part, group_part
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.project.parts import PartNames, group_of_profile, profile_of_group
from accelres.project.project import Project
from accelres.project.recording import rebased
from accelres.support.names import is_name, normalise, suggestion
from accelres.support.text import read_text
from accelres.sync.command import Synced, Syncer, SyncRequest

Editor = PyprojectEditor | RequirementsEditor

MAX_ADDED = 2000


class Section(NamedTuple):
    """A dependency group or an extra. With neither, the project's own dependencies."""

    group: str | None = None
    extra: str | None = None
    member: Path | None = None
    """The member of the workspace to edit, in place of its root."""
    profiles: tuple[str, ...] = ()
    """The profiles whose own groups to edit."""

    @property
    def each(self) -> "list[Section]":
        """The lists to edit: one for each profile, or else this one."""
        return [Section(group_of_profile(profile)) for profile in self.profiles] or [self]

    @property
    def part(self) -> Part:
        return group_part(self.group) if self.group else extra_part(self.extra) if self.extra else MAIN


class Edited(NamedTuple):
    files: tuple[str, ...]
    """Those that changed."""
    synced: Synced


def parse_requirements(words: Sequence[str], files: Sequence[Path], *, editable: bool) -> list[NewRequirement]:
    """Parse what was typed after `add`, and the files that `-r` names."""
    wanted = [NewRequirement.parse(Line(word, Place("add")), Path(), editable=editable) for word in words]
    for file in files:
        for line in logical_lines(read_text(file), str(file)):
            if len(wanted) >= MAX_ADDED:
                hint = f"keep the file as the project's source: accelres lock {file}"
                raise InputError(f"at most {MAX_ADDED:,} requirements can be added at once", hint, line.place)
            if re.search(r"^-|\s--[a-z]|\s-[a-zA-Z]\s", line.text):
                hint = f"leave it out, or keep the file as the project's source: accelres lock {file}"
                raise InputError("only requirements can be added, and this line has an option", hint, line.place)
            wanted.append(NewRequirement.parse(line, Path()))
    return wanted


def add(
    project: Project, request: SyncRequest, wanted: Sequence[NewRequirement], section: Section, *, is_raw: bool = False
) -> Edited:
    """Add requirements. Unless `is_raw`, a bare name in pyproject.toml gets a lower bound, and no login is kept."""
    if (label := section.group or section.extra) and not is_name(label):
        raise InputError(f"{label!r} is not a valid name", "use letters, digits, `-`, `_` and `.`")
    added = PartNames(tuple(filter(None, [section.group])), tuple(filter(None, [section.extra])))
    wanted = _among_members(wanted, project.root)
    with all_or_nothing() as files:
        if section.profiles:
            project = _with_own_groups(project, section.profiles, files)
        syncer = Syncer(project, request, added)
        bare = [(each, _add_to(each, wanted, syncer, files)) for each in section.each]
        locks = _relocked(syncer, files)
        has_changed = files.save()
        bounded = [_bound(shares, each, locks, project) for each, shares in bare if not is_raw]
        if any(bounded) or has_changed:
            locks = _locked_again(syncer, locks, files)
        synced = _synced(syncer, locks)
        # The lock and the install read a login from the source, so it is taken out last.
        public = [stripped for new in wanted if (stripped := new.without_login()) != new]
        if public and not is_raw:
            for each in section.each:
                _add_to(each, public, syncer, files)
            files.save()
            synced = synced._replace(findings=(*synced.findings, _login_left_out(public)))
        return Edited(files.changed, synced)


def remove(project: Project, request: SyncRequest, names: Sequence[str], section: Section) -> Edited:
    names = list(dict.fromkeys(normalise(name.partition("[")[0]) for name in names))
    with all_or_nothing() as files:
        syncer = Syncer(project.without(flags=["profile"]) if section.profiles else project, request)
        for each in section.each:
            _remove_from(each, names, syncer, files)
        locks = _relocked(syncer, files)
        if files.save():
            locks = _locked_again(syncer, locks, files)
        synced = _synced(syncer, locks, names)
        return Edited(files.changed, synced)


def _add_to(
    section: Section, wanted: Sequence[NewRequirement], syncer: Syncer, files: UserFiles
) -> dict[Editor, list[NewRequirement]]:
    """Write the requirements into one section, and return the bare names that each pyproject.toml gained."""
    editors = _editors(syncer, section, files, may_start=True)
    listed = {editor: editor.listed() for editor in editors}
    shares: dict[Editor, list[NewRequirement]] = {}
    for new in wanted:
        holder = next((editor for editor in editors if (new.name, section.part) in listed[editor]), editors[0])
        shares.setdefault(holder, []).append(new)
    bare: dict[Editor, list[NewRequirement]] = {}
    for editor, share in shares.items():
        if isinstance(editor, PyprojectEditor):
            if section.part == MAIN:
                _reject_own_name(editor, share)
            new_names = (new for new in share if (new.name, section.part) not in listed[editor])
            bare[editor] = [new for new in new_names if new.is_bare and not new.is_member]
        editor.add(share, section.part)
    return bare


def _remove_from(section: Section, names: Sequence[str], syncer: Syncer, files: UserFiles) -> None:
    listed = {editor: editor.listed() for editor in _editors(syncer, section, files, may_start=False)}
    for name in names:
        if not any((name, section.part) in own for own in listed.values()):
            raise _not_listed(name, section, listed)
    for editor, own in listed.items():
        if share := [name for name in names if (name, section.part) in own]:
            editor.remove(share, section.part)


def _among_members(wanted: Sequence[NewRequirement], root: Path) -> list[NewRequirement]:
    """Mark what names a member of the workspace, by its name or by its folder."""
    members = members_in(root)

    def is_member(new: NewRequirement) -> bool:
        folder = members.get(new.name)
        return folder is not None and not new.url and Path(new.folder or folder).resolve() == folder.resolve()

    return [new._replace(folder=None, is_member=True) if is_member(new) else new for new in wanted]


def _with_own_groups(project: Project, profiles: Sequence[str], files: UserFiles) -> Project:
    """Have each profile take a group of its own, and return the project as it is then.

    The option no longer names these profiles, since this machine may be of another kind.
    """
    root = project.root
    editor = PyprojectEditor(files.open(root / PYPROJECT))
    for profile in profiles:
        editor.extend_profile(profile, "group", [group_of_profile(profile)])
        sources = project.settings_for(profile).sources or project.sources.default
        relative = [rebased(source, Path(), root) for source in sources]
        if not {PYPROJECT, "."}.intersection(relative):
            editor.extend_profile(profile, "sources", [*relative, PYPROJECT])
    files.save()
    return project.without(flags=["profile"]).with_settings_reread()


def _reject_own_name(editor: PyprojectEditor, wanted: Sequence[NewRequirement]) -> None:
    name = read_project(editor.file.path.parent).name
    if any(new.name == name for new in wanted):
        raise InputError(f"the project is itself named {name}, so it cannot depend on it", "rename the project")


def _editors(syncer: Syncer, section: Section, files: UserFiles, *, may_start: bool) -> list[Editor]:
    """Open the sources and what they include. New lines go to the first. With `may_start`, a project may be made."""
    if section.member:
        return list(_of_project(relative_path(section.member / PYPROJECT), section, files))
    root, sources = syncer.project.root, syncer.locks.sources
    if may_start and not sources:
        series = syncer.settings.python_version or syncer.locks.first_python("") or usual_python(None, root).python
        start_project(files.open(root / PYPROJECT), python_series(series).rstrip("t"))
        files.save()
    editors: list[Editor] = []
    sources = sources or default_sources(root)
    for source in sources:
        file = str(Path(source, PYPROJECT)) if Path(source).is_dir() else source
        if Path(file).name == PYPROJECT:
            editors += _of_project(file, section, files)
        elif (
            section.part == MAIN
            and file != "-"
            and not file.lower().endswith((".py", ".ipynb", ".cfg", ".yml", ".yaml", ".toml"))
        ):
            included = {demand.place.file for demand in read_inputs([file], root=root).requirements}
            editors += (RequirementsEditor(files.open(each), root) for each in (file, *sorted(included - {file})))
    if editors:
        return editors
    if section.part != MAIN:
        message = f"{', '.join(sources)} cannot hold the {section.part}"
        raise InputError(message, "groups and extras need a pyproject.toml among the lock's sources")
    message = f"only pyproject.toml and requirements files can be edited, and the source is {', '.join(sources)}"
    raise InputError(message, "make the change there, then run `accelres sync`")


def _of_project(file: str, section: Section, files: UserFiles) -> Iterator[Editor]:
    """Open a pyproject.toml, after any files from which the build reads its dynamic dependencies."""
    lines = read_project(Path(file).parent).dependencies or () if section.part == MAIN else ()
    for other in dict.fromkeys(line.place.file for line in lines):
        if other.endswith((".txt", ".in")):
            yield RequirementsEditor(files.open(other), Path(file).parent)
    yield PyprojectEditor(files.open(file))


def _not_listed(name: str, section: Section, listed: Mapping[Editor, set[tuple[str, Part]]]) -> InputError:
    where = "the dependencies" if section.part == MAIN else f"the {section.part}"
    everything = sorted(set().union(*listed.values()))
    elsewhere = next((part for other, part in everything if other == name), None)
    if elsewhere is None:
        hint = suggestion(name, [other for other, _ in everything], f"`accelres why {name}` shows what needs it")
    elif elsewhere == MAIN:
        hint = "it is among the project's own dependencies: name no group or extra"
    elif elsewhere.kind == "group" and (profile := profile_of_group(elsewhere.name)):
        hint = f"only one profile has it: add --profile {profile}"
    else:
        option = "--group" if elsewhere.kind == "group" else "--optional"
        hint = f"it is in the {elsewhere}: add {option} {elsewhere.name}"
    return InputError(f"{name} is not in {where} of {next(iter(listed)).file.name}", hint)


def _relocked(syncer: Syncer, files: UserFiles, *, keep_pins: bool = False) -> list[Locked]:
    files.save()
    if syncer.settings.frozen:
        return []
    request = syncer.request
    return syncer.locks.relock(request.progress, None if keep_pins else request.trial, keep_pins=keep_pins)


def _locked_again(syncer: Syncer, locks: Sequence[Locked], files: UserFiles) -> list[Locked]:
    """Bring the locks into line with a second edit of the sources, and keep the report of the first solve."""
    again = _relocked(syncer, files, keep_pins=True)
    return [
        first._replace(solved=first.solved._replace(lock=second.lock), changed=first.changed or second.changed)
        for first, second in zip(locks, again, strict=True)
    ]


def _bound(
    bare: Mapping[Editor, Sequence[NewRequirement]], section: Section, locks: Sequence[Locked], project: Project
) -> bool:
    """Give each bare name a lower bound, and tell whether any got one.

    A package that follows the hardware gets none, or an older GPU could not be locked later.
    """
    knowledge, changed = project.knowledge, False
    follows_hardware = {*knowledge.pinners, *knowledge.companions.names}
    all_pins = [result.lock.pins for result in locks]
    for editor, share in bare.items():
        bounded = []
        for new in share:
            versions = [Version(pins[new.name]) for pins in all_pins if new.name in pins]
            if versions and not (in_family(new.name) or new.name in follows_hardware):
                bounded.append(new._replace(specifier=f">={min(versions).public}"))
        if bounded:
            editor.add(bounded, section.part)
            changed = True
    return changed


def _synced(syncer: Syncer, locks: Sequence[Locked], removed: Sequence[str] = ()) -> Synced:
    is_skipped = syncer.settings.frozen or syncer.settings.no_sync
    synced = Synced() if is_skipped else syncer.install(removed=removed)
    return synced._replace(locks=locks)


def _login_left_out(added: Sequence[NewRequirement]) -> Finding:
    cause = f"the login for {', '.join(new.name for new in added)} was used and not saved, since the file may be shared"
    return Finding("login-not-saved", "note", cause, "for later installs, put it in ~/.netrc; --raw saves it as typed")
