"""Arms the guard around whichever torch an environment holds."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from accelres.index.addresses import is_remote, local_path
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.settings import load_knowledge
from accelres.install.environment import Environment
from accelres.install.guard.limits import library_versions, limits
from accelres.install.guard.record import Guard, HeldTorch, wheel_folder
from accelres.install.guard.switch import arm
from accelres.install.libraries import ranged_needs
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build
from accelres.model.errors import NetworkError, RefusalError
from accelres.model.progress import Progress
from accelres.model.release import DistFile
from accelres.model.settings import Settings
from accelres.support.untrusted import without_credentials


def guard_on(environment: Environment, settings: Settings, progress: Progress, project: Path | None = None) -> Guard:
    """Arm the guard, accepting the environment's packages as they are."""
    held = find_torch(environment, settings, progress)
    return arm(environment, with_surroundings(held, environment, settings, environment.packages), project)


def with_surroundings(
    held: HeldTorch, environment: Environment, settings: Settings, accepted: Collection[str]
) -> HeldTorch:
    """Add torch's libraries and limits. A library that has drifted stays a fault unless it is `accepted`."""
    libraries, old = library_versions(environment), Guard.load(environment.prefix)
    earlier = {}
    if old and old.held.is_build(held.version, held.backend) and TORCH not in accepted:
        libraries |= {name: version for name, version in old.held.libraries.items() if name not in accepted}
        ranged = ranged_needs(environment)
        earlier = {name: each for name, each in old.held.limits.items() if name in ranged and name not in accepted}
    return held._replace(libraries=libraries, limits=earlier | limits(environment, libraries, load_knowledge(settings)))


def find_torch(environment: Environment, settings: Settings, progress: Progress) -> HeldTorch:
    """Describe the installed torch, with its wheel if that can be found."""
    torch, interpreter, prefix = environment.torch, environment.interpreter, environment.prefix
    if torch is None or environment.has_partial_torch:
        hint = "install it first, with `accelres install` or `accelres pip install torch`"
        raise RefusalError(f"there is {'only part of a' if torch else 'no'} torch to guard in {prefix}", hint)
    old, origin = Guard.load(prefix), environment.packages[TORCH].direct
    if old and old.held.wheel and old.held.is_build(torch.version, torch.backend):
        if is_remote(old.held.wheel):
            return old.held
        return _with_own_wheel(torch, local_path(old.held.wheel), prefix, may_copy=True)
    if origin and origin.kind == "archive" and origin.location.endswith(".whl"):
        if origin.is_local:
            return _with_own_wheel(torch, Path(origin.location), prefix, may_copy=False)
        return HeldTorch(torch.version, torch.backend, origin.location, origin.location)
    if torch.is_labelled:
        channel = "nightly" if ".dev" in torch.version else settings.torch_channel
        settings = settings._replace(torch_channel=channel)
        with open_index(settings, interpreter.target(), progress) as index, suppress(NetworkError):
            listing = index.torch_listing(TORCH, torch.backend)
            if torch.version in listing.versions:
                file = listing.files(listing.versions.index(torch.version))[0]
                return held_from(torch, file, index.torch_page(TORCH, torch.backend), index, prefix)
    return HeldTorch(torch.version, torch.backend)


def held_from(torch: Build, file: DistFile, page: str, index: PackageIndex, prefix: Path) -> HeldTorch:
    """Describe a torch from the PyTorch index. No password is stored, so a wheel behind a login is kept locally."""
    root = index.config.torch_index_url
    if not is_remote(file.url):
        return _with_own_wheel(torch, local_path(file.url), prefix, may_copy=False)
    if "${" in root or without_credentials(root) != root:
        return _with_own_wheel(torch, index.path(file), prefix, may_copy=True)
    return HeldTorch(torch.version, torch.backend, page, file.url)


def _with_own_wheel(torch: Build, wheel: Path, prefix: Path, *, may_copy: bool) -> HeldTorch:
    """Keep the wheel in the environment, since a cache may go at any time and pip would then complain on every run."""
    own = wheel_folder(prefix) / wheel.name
    with suppress(OSError):
        if wheel.is_file() and not own.exists():
            own.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(wheel.resolve(), own)
            except OSError:
                if may_copy:
                    Path(shutil.copyfile(wheel, own.with_suffix(".tmp"))).replace(own)
    address = own.as_uri() if own.is_file() else None
    return HeldTorch(torch.version, torch.backend, address, address)
