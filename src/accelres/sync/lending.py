"""`run --with`: install packages into a venv that sees another environment, and leave that one as it is."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from accelres.environment.choosing import named_python
from accelres.environment.interpreter import Interpreter
from accelres.environment.venv import create_bare_venv
from accelres.inputs.requirements import parse_requirement
from accelres.install.environment import Environment
from accelres.install.transaction import InstallReport
from accelres.install.wrapper.command import install_request
from accelres.install.wrapper.request import Request
from accelres.install.wrapper.solve import CONSENT_HINT
from accelres.model.demand import Inputs
from accelres.model.errors import HostError, InputError, RefusalError
from accelres.model.finding import Place
from accelres.model.settings import Settings
from accelres.project.project import Project
from accelres.sync.command import SyncRequest, launch_in
from accelres.sync.record import Launch
from accelres.sync.side import SideEnvironment

_LONGEST_LAUNCHER = 2**16


def lend(
    packages: Sequence[str], base: Launch, project: Project, side: SideEnvironment, request: SyncRequest
) -> tuple[InstallReport, Launch]:
    """Install the packages over the environment of `base`, around its torch."""
    demands = tuple(parse_requirement(package, Place("--with")) for package in packages)
    below = named_python(base.prefix)
    interpreter = _venv_over(below, side.venv)
    inputs, settings = _places_of(project)
    options = request.install._replace(exact=False, project=False, guard=False)
    wanted = Request(inputs._replace(requirements=demands), settings, options, Settings(), upgrade=settings.upgrade)
    try:
        report = install_request(wanted, interpreter, request.progress)
    except RefusalError as error:
        error.hint = error.hint and error.hint.replace(CONSENT_HINT, "--with never changes torch; `accelres add` may")
        raise
    _copy_commands(below, interpreter)
    own = launch_in(Environment.read(interpreter, project.knowledge), project.knowledge)
    paths = {name: [*own.paths.get(name, ()), *base.paths.get(name, ())] for name in {*own.paths, *base.paths}}
    launch = own._replace(paths=paths, constraints=base.constraints)
    if not report.exit_code:
        side.remember(launch, [interpreter.executable, *interpreter.site_packages, *below.site_packages])
    return report, launch


def _places_of(project: Project) -> tuple[Inputs, Settings]:
    """Return the project's indexes and limits, which hold for a lent package too."""
    file, inputs = project.locks[0], Inputs()
    settings = file.settings._replace(allow_torch_change=False, keep_torch=False, no_scan=True, scan=(), profile=())
    with suppress(InputError):  # An image may have only the lock.
        inputs = file.header.indexes if file.header else inputs
        inputs = file.inputs._replace(projects=(), backend_hints=(), findings=(), requires_python="")
    return inputs, settings


def _venv_over(below: Interpreter, folder: Path) -> Interpreter:
    """Make the venv afresh, since what it held was chosen for the other environment as that was then."""
    shutil.rmtree(folder, ignore_errors=True)
    if complaint := create_bare_venv(below.executable, folder):
        raise HostError(f"cannot create {folder}: {complaint}", "name a writable cache with --cache-dir")
    interpreter = named_python(folder)
    sites = list(map(str, below.import_order or below.site_packages))
    # accelres follows the plain lines. `addsitedir` also runs the .pth files there, as editable installs need.
    lines = [*sites, *(f"import site; site.addsitedir({site!a})" for site in sites)]
    (interpreter.site_packages[0] / "accelres-below.pth").write_bytes(os.fsencode("\n".join(lines) + "\n"))
    return interpreter


def _copy_commands(below: Interpreter, over: Interpreter) -> None:
    """Have the other environment's commands, such as torchrun, start this Python, so that they see what is lent."""
    old, new = (os.fsencode(each.executable.parent / "python") for each in (below, over))
    for command in below.scripts.iterdir():
        copy = over.scripts / command.name
        with suppress(OSError):
            if command.stat().st_size < _LONGEST_LAUNCHER and not os.path.lexists(copy):
                # A long path stands on the second line, after `#!/bin/sh`.
                *head, rest = command.read_bytes().split(b"\n", 2)
                if head and head[0].startswith(b"#!") and any(old in line for line in head):
                    copy.write_bytes(b"\n".join([*(line.replace(old, new) for line in head), rest]))
                    shutil.copymode(command, copy)
