"""Whether a torch build runs on a target, and which of several to prefer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import (
    cuda_facts,
    driver_need,
    driver_supports,
    native_driver,
    rocm_facts,
    rocm_range,
)
from accelres.knowledge.tables import Numbers, dotted, numbers
from accelres.model.build import FAMILY_NAMES, Backend, Build, Family
from accelres.model.cause import Obstacle, Reason
from accelres.model.finding import Finding
from accelres.model.target import Target
from accelres.support.versions import has_label

_FAMILY_OF_VENDOR: dict[str | None, Family] = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu"}


class Fit(NamedTuple):
    misfit: Obstacle | None = None
    warnings: tuple[Finding, ...] = ()


def wanted_family(target: Target) -> Family:
    """Return the family of backends for the target. Apple's GPU uses the ordinary macOS wheel, which is `cpu`."""
    return _FAMILY_OF_VENDOR.get(target.vendor, "cpu")


def fit(knowledge: Knowledge, build: Build, target: Target) -> Fit:
    if build.family != wanted_family(target):
        reason = Reason.CANNOT_USE_GPU if target.gpus else Reason.NO_GPU
        return Fit(Obstacle(reason, (FAMILY_NAMES[build.family], *target.gpus[:1])))
    if target.vendor == "apple" and target.platform.system != "macos":
        return Fit(Obstacle(Reason.APPLE_ELSEWHERE))
    verdict = Fit()
    if build.family in ("cuda", "rocm"):
        archs = build.archs or _official_archs(knowledge, build, target)
        verdict = (_fit_cuda if build.family == "cuda" else _fit_rocm)(knowledge, build, archs, target)
    platform = target.platform
    if build.glibc and not verdict.misfit and platform.system in ("linux", "musl"):
        too_old = platform.system == "musl" or platform.effective_version < numbers(build.glibc)
        return Fit(Obstacle(Reason.GLIBC, (build.glibc,))) if too_old else verdict
    return verdict


def preference(knowledge: Knowledge, backend: Backend, target: Target) -> tuple[int, ...]:
    """Return a key that sorts backends best first: the newest that the driver fully supports, then the next above."""
    runtime = backend.version
    if backend.family == "cuda":
        native = driver_supports(knowledge, runtime, target) == "native"
    else:
        native = not target.rocm or runtime[:2] <= numbers(target.rocm)[:2]
    padded = (*runtime, 0, 0, 0)[:3]
    return (0, *(-part for part in padded)) if native else (1, *padded)


def backends_for(knowledge: Knowledge, target: Target, further: Iterable[Backend] = ()) -> tuple[Backend, ...]:
    """Return the known and the further backends that the vendor and the driver allow, best first."""
    own = (backend for backend in (*knowledge.catalogue.backends, *further) if backend.family == wanted_family(target))
    allowed = (backend for backend in own if _driver_misfit(knowledge, backend, target) is None)
    return tuple(sorted(allowed, key=lambda backend: preference(knowledge, backend, target)))


def fitting_builds_of(knowledge: Knowledge, version: str, target: Target) -> list[Build]:
    """Return the catalogued builds of one release that fit, best first, one for each backend."""
    fitting: dict[Backend, Build] = {}
    for build in knowledge.catalogue.builds(version, target):
        if build.backend not in fitting and fit(knowledge, build, target).misfit is None:
            fitting[build.backend] = build
    return sorted(
        fitting.values(), key=lambda build: (build.origin != "pypi", preference(knowledge, build.backend, target))
    )


def fitting_builds(knowledge: Knowledge, target: Target) -> list[Build]:
    """Return every catalogued build that fits, newest release first."""
    return [
        build
        for version in reversed(knowledge.catalogue.releases)
        for build in fitting_builds_of(knowledge, version, target)
    ]


def first_fitting(knowledge: Knowledge, target: Target) -> Build | None:
    """Return the best build of the oldest release that fits."""
    return next(
        (build for version in knowledge.catalogue.releases for build in fitting_builds_of(knowledge, version, target)),
        None,
    )


def without_kernels(knowledge: Knowledge, archs: tuple[str, ...], cuda: Numbers, target: Target) -> list[str]:
    """Return the target's GPUs that neither a compiled kernel nor PTX serves, or none if the kernels are unknown."""
    compiles_ptx = driver_supports(knowledge, cuda, target) != "minor"
    ptx = [numbers(arch) for arch in archs if arch.endswith("+PTX") and compiles_ptx]
    left = _without_cubin(knowledge, archs, cuda, target)
    return [gpu for gpu in left if not any(version <= _capability(knowledge, gpu) for version in ptx)]


def ptx_warning(knowledge: Knowledge, subject: str, cuda: Numbers, target: Target) -> Finding:
    native = None if target.jetpack else native_driver(knowledge, cuda, target)
    return Finding(
        "driver-minor-version",
        "warning",
        f"{subject} is built for CUDA {dotted(cuda)}, which this driver runs only by minor-version compatibility: "
        "compiled kernels work, but PTX cannot be compiled",
        f"if a kernel fails to load, update the driver{f' to {native} or newer' if native else ''}",
    )


def _official_archs(knowledge: Knowledge, build: Build, target: Target) -> tuple[str, ...]:
    """Look up the kernels of a build known only by name. A vendor's or a later build may hold any, so it gets none."""
    if build.release not in knowledge.catalogue.releases:
        return ()
    if build.origin == "index" or build.is_labelled:
        return knowledge.catalogue.index_build(build.version, build.backend, target.platform).archs
    on_pypi = knowledge.catalogue.pypi_build(build.version, target.platform)
    return on_pypi.archs if not has_label(build.version) and on_pypi.backend == build.backend else ()


def _driver_misfit(knowledge: Knowledge, backend: Backend, target: Target) -> Obstacle | None:
    runtime = backend.version[:2]
    if backend.family == "cuda" and driver_supports(knowledge, runtime, target) == "no":
        return Obstacle(Reason.DRIVER, (driver_need(knowledge, runtime, target),))
    if backend.family == "rocm" and (supported := rocm_range(knowledge, target)):
        oldest, newest = supported
        if runtime < oldest or (newest and runtime > newest):
            span = f"{dotted(oldest)} to {dotted(newest)}" if newest else f"{dotted(oldest)} and newer"
            return Obstacle(Reason.ROCM_DRIVER, (target.rocm, span))
    return None


def _fit_cuda(knowledge: Knowledge, build: Build, archs: tuple[str, ...], target: Target) -> Fit:
    cuda = build.backend.version
    if stranded := without_kernels(knowledge, archs, cuda, target):
        return Fit(Obstacle(Reason.NO_KERNELS, (" and ".join(stranded),)))
    if misfit := _driver_misfit(knowledge, build.backend, target):
        return Fit(misfit)
    return Fit(None, tuple(_cuda_warnings(knowledge, build, _without_cubin(knowledge, archs, cuda, target), target)))


def _without_cubin(knowledge: Knowledge, archs: tuple[str, ...], cuda: Numbers, target: Target) -> list[str]:
    gpus = [gpu.arch for gpu in target.gpus if gpu.arch and archs]
    return [
        gpu
        for gpu in gpus
        if not any(_cubin_runs(knowledge, arch, _capability(knowledge, gpu), cuda) for arch in archs)
    ]


def _cuda_warnings(knowledge: Knowledge, build: Build, by_ptx: list[str], target: Target) -> Iterator[Finding]:
    cuda = build.backend.version
    if by_ptx:
        cause = f"torch {build} reaches {' and '.join(by_ptx)} only through PTX, which is compiled at first use"
        yield Finding("torch-ptx-only", "warning", cause, "prefer a build with kernels for this GPU")
    ptxas = numbers(cuda_facts(knowledge, "triton")["cuda"])
    has_triton = target.platform.key == "linux_x86_64" and numbers(build.version) >= (2,)
    if has_triton and driver_supports(knowledge, ptxas, target) == "no":
        cause = f"torch {build} runs on this driver, but torch.compile does not: triton assembles for CUDA {ptxas[0]}"
        fix = f"set TRITON_PTXAS_PATH to a CUDA {cuda[0]} ptxas, or install {driver_need(knowledge, ptxas, target)}"
        yield Finding("driver-triton", "warning", cause, fix)


def _capability(knowledge: Knowledge, gpu: str) -> Numbers:
    """Return a GPU's compute capability: (12, 0) for `sm_120`."""
    return _current_name(knowledge, divmod(numbers(gpu.removeprefix("sm_"))[0], 10))


def _current_name(knowledge: Knowledge, capability: Numbers) -> Numbers:
    return numbers(cuda_facts(knowledge, "jetson")["renamed"].get(dotted(capability), "")) or capability


def _cubin_runs(knowledge: Knowledge, arch: str, gpu: Numbers, cuda: Numbers) -> bool:
    compiled = _current_name(knowledge, numbers(arch))
    until = cuda_facts(knowledge, "jetson")["exact_until"].get(dotted(gpu))
    exact_gpu = until is not None and not (until and cuda >= numbers(until))
    if exact_gpu or arch.removesuffix("+PTX").endswith("a"):
        return compiled == gpu
    return compiled[0] == gpu[0] and compiled <= gpu


def _fit_rocm(knowledge: Knowledge, build: Build, archs: tuple[str, ...], target: Target) -> Fit:
    gpus = [gpu.arch for gpu in target.gpus if gpu.arch]
    if archs and (stranded := [gpu for gpu in gpus if gpu not in archs]):
        return Fit(Obstacle(Reason.NO_KERNELS, (" and ".join(stranded),)))
    if misfit := _driver_misfit(knowledge, build.backend, target):
        return Fit(misfit)
    warnings = (
        Finding(
            "rocm-libraries",
            "warning",
            f"torch {build} lists {gpu}, but its rocBLAS is reported to fail there",
            f"choose a backend older than rocm{since} with --torch-backend",
        )
        for gpu, since in rocm_facts(knowledge, "doubtful")["since"].items()
        if gpu in gpus and build.backend.version >= numbers(since)
    )
    return Fit(None, tuple(warnings))
