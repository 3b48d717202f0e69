"""Explain what a paste says is missing, with the index's help if that is allowed and the index answers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.doctor.case import Case
from accelres.doctor.disagreements import disagreement
from accelres.doctor.missing import Missing
from accelres.doctor.releases import Releases
from accelres.environment.choosing import find_interpreter
from accelres.environment.packages import installed_packages
from accelres.index.opening import open_index
from accelres.model.errors import HostError, NetworkError
from accelres.model.finding import Finding
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.model.target import Platform, Target
from accelres.verify.wording import unread_index

_MOST_EXPLAINED = 10


class Lookups(NamedTuple):
    settings: Settings
    progress: Progress = SILENT
    is_online: bool = False

    def explain(self, things: Sequence[Missing], case: Case) -> tuple[list[tuple[Missing, Finding]], list[Finding]]:
        """Return a finding for each thing that can be explained, and notes on what could not be looked up."""
        if not things:
            return [], []
        things, pins, is_online = things[:_MOST_EXPLAINED], case.stack.pins, self.is_online
        if not pins and (installed := _versions_here(things, self.settings)):
            pins, is_online = installed, True
        notes = []
        if is_online:
            target = case.stack.target or Target(case.python, Platform.parse("linux"))
            try:
                with open_index(self.settings, target, self.progress, knowledge=case.knowledge) as index:
                    releases = Releases(index, case.knowledge, pins, self.progress)
                    return [(each, found) for each in things if (found := disagreement(each, pins, releases))], []
            except NetworkError as error:
                notes = [unread_index(error)]
        return [(each, found) for each in things if (found := disagreement(each, pins, None))], notes


def _versions_here(things: Sequence[Missing], settings: Settings) -> Mapping[str, str]:
    """Return the versions in the active environment, provided that the traceback's files are in it."""
    frames = [frame for each in things for frame in (each.caller, each.home) if frame and frame.folder]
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
