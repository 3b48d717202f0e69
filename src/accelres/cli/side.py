"""The parts of `accelres run` that use an environment in the cache: PEP 723 scripts, and `--with`."""

from __future__ import annotations

import argparse
import os
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelres.cli.options import flags
from accelres.cli.requests import checksum_of
from accelres.model.options import Trait, variable_of
from accelres.model.settings import options_with
from accelres.project.root import find_root
from accelres.support.files import default_cache_dir
from accelres.sync.record import Launch
from accelres.sync.side import SideEnvironment

if TYPE_CHECKING:
    from accelres.project.project import Project
    from accelres.sync.command import Synced, SyncRequest

    Filler = Callable[[Project, SideEnvironment, SyncRequest], tuple[Synced, Launch]]


def for_script(arguments: argparse.Namespace, script: str, text: bytes, block: bytes) -> Launch:
    """Return the launch of the script's own environment. A change to its block gives it a new one."""

    def fill(project: Project, side: SideEnvironment, request: SyncRequest) -> tuple[Synced, Launch]:
        from accelres.sync.scripts import sync_script

        return sync_script(script, project, side, request)

    imports = zlib.crc32(b"".join(re.findall(rb"(?m)^[ \t]*(?:import|from) .*", text)))
    return _launch(arguments, [os.path.realpath(script), block.hex()], str(imports), fill)


def with_packages(arguments: argparse.Namespace, base: Launch) -> Launch:
    """Return the launch of an environment that adds the packages of `--with` to that of `base`."""
    # As in uv, a comma separates packages, but not the extras or the limits of one.
    packages = [each.strip() for text in arguments.lent for each in re.split(r",(?=\s*[A-Za-z])(?![^\[]*\])", text)]

    def fill(project: Project, side: SideEnvironment, request: SyncRequest) -> tuple[Synced, Launch]:
        from accelres.sync.command import Synced
        from accelres.sync.lending import lend

        report, launch = lend(packages, base, project, side, request)
        return Synced(report=report), launch

    has_paths = any(re.search(r"^\.|[/\\]|\.whl$", package) for package in packages)
    return _launch(arguments, [base.prefix, sorted(packages), has_paths and str(Path.cwd())], "", fill)


def _launch(arguments: argparse.Namespace, identity: list[object], request: str, fill: Filler) -> Launch:
    given, root = flags(arguments), find_root()
    renewing = options_with(Trait.RELOCKS | Trait.REINSTALLS)
    lasting = {name: value for name, value in given.items() if name not in (*renewing, "refresh", "frozen")}
    identity = [*identity, str(root.resolve()), checksum_of(lasting)]
    side = SideEnvironment.of(_usual_cache(given), identity, request)
    is_renewed = bool(given.keys() & renewing)
    if launch := None if is_renewed else side.launch():
        side.hold()
        return launch

    from accelres.cli import output, sync  # The fast path does without all of this.
    from accelres.cli.loading import load_project
    from accelres.index.cache import Cache
    from accelres.inputs.settings import cache_dir
    from accelres.sync.command import one_at_a_time

    with output.progress() as progress:
        project = load_project(given, root=root)
        Cache(cache := cache_dir(project.settings)).mark()
        side = SideEnvironment.of(cache, identity, request)
        side.folder.mkdir(parents=True, exist_ok=True)
        side.hold()
        with one_at_a_time(side.folder, progress):
            if launch := None if is_renewed else side.launch():
                return launch  # Another rank has just done the work.
            synced, launch = fill(project, side, sync.request_of(arguments, project, progress, is_exact=False))
    sync.show_before_running(synced)
    return launch


def _usual_cache(given: Mapping[str, Any]) -> Path:
    """Return the cache, unless pyproject.toml names another. The slow path then finds that one."""
    named = given.get("cache_dir") or os.environ.get(variable_of("cache_dir"))
    return Path(named).expanduser() if named else default_cache_dir()
