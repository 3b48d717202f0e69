"""Explain what a paste says is missing, with the index's help if that is allowed and the index answers."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.doctor.case import Case
from accelres.doctor.disagreements import disagreement
from accelres.doctor.missing import Missing
from accelres.doctor.owners import package_of
from accelres.doctor.releases import Releases
from accelres.environment.choosing import find_interpreter
from accelres.environment.packages import installed_packages
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.model.errors import HostError, NetworkError
from accelres.model.finding import Finding
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.model.target import Platform, Target
from accelres.support.tracebacks import StackFrame
from accelres.verify.report import Gap
from accelres.verify.wording import unread_index

_MOST_EXPLAINED = 10


class Wanting(NamedTuple):
    """A package that wants a missing thing, and the run of its releases that do."""

    importer: str
    gap: Gap


class Lookups(NamedTuple):
    settings: Settings
    progress: Progress = SILENT
    is_online: bool = False

    def explain(self, things: Sequence[Missing], case: Case) -> tuple[list[tuple[Missing, Finding]], list[Finding]]:
        """Return a finding for each thing that can be explained, and notes on what could not be looked up."""
        if not things:
            return [], []
        things, notes = things[:_MOST_EXPLAINED], []
        frames = [frame for each in things for frame in (each.caller, each.home) if frame and frame.folder]
        pins, lookups = self.with_versions_here(frames, case.stack.pins)
        if lookups.is_online:
            try:
                with self.opened(case) as index:
                    releases = Releases(index, case.knowledge, pins, self.progress)
                    return [(each, found) for each in things if (found := disagreement(each, pins, releases))], []
            except NetworkError as error:
                notes = [unread_index(error)]
        return [(each, found) for each in things if (found := disagreement(each, pins, None))], notes

    def wanting(self, missing: Missing, case: Case) -> Wanting | None:
        """Find the importer's releases that want the thing, if the index may be asked and answers."""
        caller = missing.caller
        if not (caller and caller.top):
            return None
        pins, lookups = self.with_versions_here([caller], case.stack.pins)
        importer, gap = package_of(caller.module, pins), None
        if lookups.is_online:
            with suppress(NetworkError), self.opened(case) as index:
                gap = Releases(index, case.knowledge, pins, self.progress).wanting(importer, missing)
        return Wanting(importer, gap) if gap else None

    def with_versions_here(
        self, frames: Sequence[StackFrame], pins: Mapping[str, str]
    ) -> tuple[Mapping[str, str], "Lookups"]:
        """Return the versions to go by. A traceback from this machine needs no list of them, and no `--online`."""
        installed = {} if pins else _versions_here(frames, self.settings)
        return (installed, self._replace(is_online=True)) if installed else (pins, self)

    def opened(self, case: Case) -> PackageIndex:
        target = case.stack.target or Target(case.python, Platform.parse("linux"))
        return open_index(self.settings, target, self.progress, knowledge=case.knowledge)


def _versions_here(frames: Sequence[StackFrame], settings: Settings) -> Mapping[str, str]:
    """Return the versions in the active environment, provided that the traceback's files are in it."""
    if not frames or not all(map(os.path.isfile, (frame.path for frame in frames))):
        return {}
    try:
        interpreter = find_interpreter(settings.python, settings.root)
    except (HostError, OSError):
        return {}
    folders = {Path(frame.folder).resolve() for frame in frames}
    if not folders <= {folder.resolve() for folder in interpreter.site_packages}:
        return {}
    return {name: package.version for name, package in installed_packages(interpreter).items()}
