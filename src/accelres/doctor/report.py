"""Work out the environment that a paste came from, as far as the paste says."""

import re
from collections.abc import Mapping

from accelres.doctor.case import UNSTATED_PYTHON, Case, is_vendor_version
from accelres.doctor.listing import Listed, Mention, PastedPackages
from accelres.doctor.paste import Paste
from accelres.host.pasted import read_pasted
from accelres.host.profile import Profile
from accelres.host.profile_files import profile_from_output
from accelres.host.readers.torch import backend_of
from accelres.host.reading import Reading, first
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.build import CPU, Backend, Build, backend_of_label
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.model.target import Platform, Target
from accelres.project.targeting import choose_target
from accelres.support.versions import has_label, parse_version, release_of

_SIGNS_OF_A_SYSTEM = {
    "windows": r"[A-Z]:\\\w|win_amd64|\bpywin32\b|\btriton.windows\b",
    "macos": r"macosx_\d|/opt/homebrew/|\bappnope\b",
    "linux": r"linux_(?:x86_64|aarch64)|manylinux|-linux-gnu|\.so\b|\bnvidia.nccl|\+rocm|\btriton[= ]|/dist-packages",
}
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(?:-cu\d+)?|cuda-toolkit")


def case_of(
    knowledge: Knowledge,
    paste: Paste,
    listing: PastedPackages,
    settings: Settings,
    profile_file: str | None,
    locked_for: Target | None = None,
) -> Case:
    """Build the case from what the paste says. The options that describe a target take precedence."""
    reading, packages = read_pasted(paste.text), dict(listing.packages)
    if reading.torch and parse_version(reading.torch) and TORCH not in (*packages, *listing.ambiguous):
        line = next((line for _, line in paste.matches(r"^(?:PyTorch version|__version__)")), 1)
        # `__version__` is also what other packages call their version.
        if reading.python or reading.torch_cuda or reading.torch_hip or "PyTorch version" in paste.text:
            packages[TORCH] = Listed(TORCH, reading.torch, line, Mention.IN_PASSING)
    pins = {name: _labelled(listed) for name, listed in packages.items()}
    profile = _profile(paste)
    python = profile.python or first(r"(?:/python|\bPython )(3\.\d{1,2})\b", paste.text)
    target = locked_for or _target(profile, python, paste)
    if settings.gpu or profile_file or (target and any((settings.driver, settings.rocm, settings.python_platform))):
        stated = target or Target(python or UNSTATED_PYTHON, Platform.parse("linux"))
        target = choose_target(settings, profile=profile_file, recorded=stated).target
    build = _build(knowledge, packages, reading, target) if TORCH in packages else None
    stack = Stack(pins, build, target, places={name: paste.place(one.line) for name, one in packages.items()})
    vendor = TORCH in pins and is_vendor_version(pins[TORCH])
    foreign = frozenset(name for name, listed in packages.items() if listed.build)
    python = settings.python_version or python
    return Case(
        knowledge,
        stack,
        vendor_torch=vendor,
        not_from_index=foreign,
        python_known=bool(python),
        python=python or UNSTATED_PYTHON,
    )


def _labelled(listed: Listed) -> str:
    """Return the version with the label that a wheel would have, taken from a conda build such as `py310_cu121`."""
    backend = re.fullmatch(r"py\d+_(cpu|cu\d+)", listed.build)
    return f"{listed.version}+{backend[1]}" if backend and in_family(listed.name) else listed.version


def _profile(paste: Paste) -> Profile:
    try:
        return profile_from_output(paste.text, paste.name)
    except InputError:
        return Profile()


def _target(profile: Profile, python: str | None, paste: Paste) -> Target | None:
    gpus = profile.gpus or ()
    platform = profile.platform or _platform(paste, bool(profile.driver) or any(gpu.vendor == "amd" for gpu in gpus))
    if platform is None:
        return None
    return Target(
        python or UNSTATED_PYTHON,
        platform,
        gpus=gpus,
        driver=profile.driver,
        cuda_compat=profile.cuda_compat,
        cuda_toolkit=profile.cuda_toolkit,
    )


def _platform(paste: Paste, has_linux_driver: bool) -> Platform | None:
    text = "\n".join(paste.lines)
    systems = [system for system, signs in _SIGNS_OF_A_SYSTEM.items() if re.search(signs, text)]
    systems = systems or (["linux"] if has_linux_driver else [])
    if len(systems) != 1:
        return None
    platform = Platform.parse(systems[0])
    return platform._replace(machine="aarch64") if "aarch64" in text else platform


def _build(
    knowledge: Knowledge, packages: Mapping[str, Listed], reading: Reading, target: Target | None
) -> Build | None:
    torch = packages[TORCH]
    backend = _stated_backend(torch, reading)
    if backend is None and target and not has_label(torch.version) and not torch.build:
        # An unlabelled torch is PyPI's, if the platform has no other or its CUDA libraries lie beside it.
        on_pypi = knowledge.catalogue.pypi_build(torch.version, target.platform)
        runtimes = {listed.version.split(".")[0] for name, listed in packages.items() if _CUDA_RUNTIME.fullmatch(name)}
        agrees = (
            str(on_pypi.backend.major) in runtimes if on_pypi.family == "cuda" else target.platform.system != "linux"
        )
        backend = on_pypi.backend if agrees and not on_pypi.assumed_from else None
    return Build(torch.version, backend, "environment") if backend else None


def _stated_backend(torch: Listed, reading: Reading) -> Backend | None:
    if labelled := backend_of_label(torch.version):
        return labelled
    if reading.torch and release_of(reading.torch) == release_of(torch.version):
        return backend_of(reading)
    if cuda := re.search(r"cuda(1\d)\.?(\d)", torch.build):
        return Backend("cuda", (int(cuda[1]), int(cuda[2])))
    if re.search(r"(?:^|_)cpu_", torch.build):
        return CPU
    by_label = backend_of(Reading(torch=torch.version))
    return None if by_label == CPU else by_label
