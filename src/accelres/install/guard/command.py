"""Arms the guard around whichever torch an environment holds."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.settings import load_knowledge
from accelres.install.destination import chosen_environment, find_interpreter
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, HeldTorch
from accelres.install.guard.switch import arm
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build
from accelres.model.errors import NetworkError, RefusalError
from accelres.model.progress import Progress
from accelres.model.release import DistFile
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.support.untrusted import without_credentials


def active_environment(settings: Settings) -> Environment:
    return Environment.read(
        chosen_environment(settings.python) or find_interpreter(settings.python), load_knowledge(settings)
    )


def guard_on(environment: Environment, settings: Settings, progress: Progress, project: Path | None = None) -> Guard:
    torch, interpreter = environment.torch, environment.interpreter
    if torch is None:
        hint = "install it first, with `accelres install` or `accelres pip install torch`"
        raise RefusalError(f"there is no torch to guard in {interpreter.prefix}", hint)
    old = Guard.load(interpreter.prefix)
    if old and old.held.wheel and (old.held.version, old.held.backend) == (torch.version, torch.backend):
        return arm(environment, old.held, project)
    held = HeldTorch(torch.version, torch.backend)
    origin = environment.packages[TORCH].direct
    if origin and origin.kind == "archive" and origin.location.endswith(".whl"):
        # Images delete the wheel once it is installed, and pip would complain of that on every run.
        if not origin.is_local or Path(origin.location).is_file():
            wheel = Path(origin.location).as_uri() if origin.is_local else origin.location
            held = held._replace(find_links=wheel, wheel=wheel)
    elif torch.is_labelled:
        channel = "nightly" if ".dev" in torch.version else settings.torch_channel
        target = Target(interpreter.python, interpreter.platform)
        with open_index(settings._replace(torch_channel=channel), target, progress) as index, suppress(NetworkError):
            listing = index.torch_listing(TORCH, torch.backend)
            if torch.version in listing.versions:
                file = listing.files(listing.versions.index(torch.version))[0]
                held = held_from(torch, file, index.torch_page(TORCH, torch.backend), index)
    return arm(environment, held, project)


def held_from(torch: Build, file: DistFile, page: str, index: PackageIndex) -> HeldTorch:
    """For a wheel of the PyTorch index. No password is stored, so behind a login the cache's copy is named."""
    root = index.config.torch_index_url
    if "${" in root or without_credentials(root) != root:
        copy = index.path(file).absolute().as_uri()
        return HeldTorch(torch.version, torch.backend, copy, copy)
    return HeldTorch(torch.version, torch.backend, page, file.url)
