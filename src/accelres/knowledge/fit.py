"""Whether a torch build runs on a target, and which of several to prefer."""

from collections.abc import Iterator
from typing import NamedTuple

from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.drivers import (
    cuda_facts,
    driver_need,
    driver_supports,
    minimum_driver,
    native_driver,
    rocm_facts,
    rocm_range,
)
from accelres.knowledge.tables import Numbers, dotted, numbers
from accelres.model.build import Build, Family, family_of, runtime_of
from accelres.model.finding import Finding
from accelres.model.target import Target

__all__ = [
    "FAMILY_NAMES",
    "Fit",
    "backends_for",
    "driver_supports",
    "first_fitting",
    "fit",
    "fitting_builds",
    "fitting_builds_of",
    "minimum_driver",
    "preference",
    "ptx_warning",
    "wanted_family",
]

FAMILY_NAMES = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}
_FAMILY_OF_VENDOR: dict[str | None, Family] = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu"}


class Fit(NamedTuple):
    misfit: str | None = None
    """Completes "torch 2.6.0 ...", in the same words for the same cause."""
    warnings: tuple[Finding, ...] = ()


def wanted_family(target: Target) -> Family:
    """Apple's GPU is served by the ordinary macOS wheel, which is the `cpu` backend."""
    return _FAMILY_OF_VENDOR.get(target.vendor, "cpu")


def fit(build: Build, target: Target) -> Fit:
    if build.family != wanted_family(target):
        instead = f"cannot use the {target.gpus[0]}" if target.gpus else "the target has no GPU"
        return Fit(f"is built for {FAMILY_NAMES[build.family]}, and {instead}")
    if target.vendor == "apple" and target.platform.system != "macos":
        return Fit("can use an Apple GPU only on macOS")
    verdict = Fit()
    if build.family in ("cuda", "rocm"):
        archs = build.archs or _official_archs(build, target)
        verdict = (_fit_cuda if build.family == "cuda" else _fit_rocm)(build, archs, target)
    platform = target.platform
    if build.glibc and not verdict.misfit and platform.system in ("linux", "musl"):
        too_old = platform.system == "musl" or platform.effective_version < numbers(build.glibc)
        return Fit(f"needs glibc {build.glibc} or newer") if too_old else verdict
    return verdict


def preference(backend: str, target: Target) -> tuple[int, ...]:
    """Sorts backends best first: the newest that the driver supports natively, then the nearest above it."""
    runtime = runtime_of(backend)
    if family_of(backend) == "cuda":
        native = driver_supports(runtime, target) == "native"
    else:
        native = not target.rocm or runtime[:2] <= numbers(target.rocm)[:2]
    padded = (*runtime, 0, 0, 0)[:3]
    return (0, *(-part for part in padded)) if native else (1, *padded)


def backends_for(target: Target) -> tuple[str, ...]:
    """The known backends that the vendor and the driver allow, best first."""
    own = (backend for backend in catalogue().backends if family_of(backend) == wanted_family(target))
    allowed = (backend for backend in own if _driver_misfit(backend, target) is None)
    return tuple(sorted(allowed, key=lambda backend: preference(backend, target)))


def fitting_builds_of(version: str, target: Target) -> list[Build]:
    """The catalogued builds of one release that fit, best first, each backend once."""
    fitting: dict[str, Build] = {}
    for build in catalogue().builds(version, target):
        if build.backend not in fitting and fit(build, target).misfit is None:
            fitting[build.backend] = build
    return sorted(fitting.values(), key=lambda build: (build.origin != "pypi", preference(build.backend, target)))


def fitting_builds(target: Target) -> list[Build]:
    """Newest release first."""
    return [build for version in reversed(catalogue().releases) for build in fitting_builds_of(version, target)]


def first_fitting(target: Target) -> Build | None:
    """The best build of the oldest release that fits."""
    return next((build for version in catalogue().releases for build in fitting_builds_of(version, target)), None)


def ptx_warning(rule: str, subject: str, cuda: Numbers, target: Target) -> Finding:
    native = None if target.jetpack else native_driver(cuda, target)
    return Finding(
        rule,
        "warning",
        f"{subject} is built for CUDA {dotted(cuda)}, which this driver runs only by minor-version compatibility: "
        "compiled kernels work, but PTX cannot be compiled, which packages such as vllm need at times",
        f"if a kernel fails to load, update the driver{f' to {native} or newer' if native else ''}",
    )


def _official_archs(build: Build, target: Target) -> tuple[str, ...]:
    """For a build known only by name. A vendor's or a later build may hold any kernels, so none are assumed."""
    if build.release not in catalogue().releases:
        return ()
    if build.origin == "index" or build.version.endswith(f"+{build.backend}"):
        return catalogue().index_build(build.version, build.backend, target.platform).archs
    on_pypi = catalogue().pypi_build(build.version, target.platform)
    return on_pypi.archs if "+" not in build.version and on_pypi.backend == build.backend else ()


def _driver_misfit(backend: str, target: Target) -> str | None:
    runtime = runtime_of(backend)[:2]
    if family_of(backend) == "cuda" and driver_supports(runtime, target) == "no":
        return f"needs {driver_need(runtime, target)}"
    if family_of(backend) == "rocm" and (supported := rocm_range(target)):
        oldest, newest = supported
        if runtime < oldest or (newest and runtime > newest):
            span = f"{dotted(oldest)} to {dotted(newest)}" if newest else f"{dotted(oldest)} and newer"
            return f"is outside what the driver of ROCm {target.rocm} runs (ROCm {span})"
    return None


def _fit_cuda(build: Build, archs: tuple[str, ...], target: Target) -> Fit:
    cuda = runtime_of(build.backend)
    support = driver_supports(cuda, target)
    gpus = [gpu.arch for gpu in target.gpus if gpu.arch and archs]
    without_cubin = [gpu for gpu in gpus if not any(_cubin_runs(arch, _capability(gpu), cuda) for arch in archs)]
    ptx = [numbers(arch) for arch in archs if arch.endswith("+PTX") and support != "minor"]
    stranded = [gpu for gpu in without_cubin if not any(version <= _capability(gpu) for version in ptx)]
    if stranded:
        return Fit(f"has no kernels for {' and '.join(stranded)}")
    if misfit := _driver_misfit(build.backend, target):
        return Fit(misfit)
    return Fit(None, tuple(_cuda_warnings(build, without_cubin, target)))


def _cuda_warnings(build: Build, by_ptx: list[str], target: Target) -> Iterator[Finding]:
    cuda = runtime_of(build.backend)
    if driver_supports(cuda, target) == "minor":
        yield ptx_warning("driver-minor-version", f"torch {build}", cuda, target)
    if by_ptx:
        cause = f"torch {build} reaches {' and '.join(by_ptx)} only through PTX, which is compiled at first use"
        yield Finding("torch-ptx-only", "warning", cause, "prefer a build with kernels for this GPU")
    ptxas = numbers(cuda_facts("triton")["cuda"])
    has_triton = target.platform.key == "linux_x86_64" and numbers(build.version) >= (2,)
    if has_triton and driver_supports(ptxas, target) == "no":
        cause = f"torch {build} runs on this driver, but torch.compile does not: triton assembles for CUDA {ptxas[0]}"
        fix = f"set TRITON_PTXAS_PATH to a CUDA {cuda[0]} ptxas, or install {driver_need(ptxas, target)}"
        yield Finding("driver-triton", "warning", cause, fix)


def _capability(gpu: str) -> Numbers:
    """`sm_120` is (12, 0)."""
    return _current_name(divmod(numbers(gpu.removeprefix("sm_"))[0], 10))


def _current_name(capability: Numbers) -> Numbers:
    return numbers(cuda_facts("jetson")["renamed"].get(dotted(capability), "")) or capability


def _cubin_runs(arch: str, gpu: Numbers, cuda: Numbers) -> bool:
    compiled = _current_name(numbers(arch))
    until = cuda_facts("jetson")["exact_until"].get(dotted(gpu))
    exact_gpu = until is not None and not (until and cuda >= numbers(until))
    if exact_gpu or arch.removesuffix("+PTX").endswith("a"):
        return compiled == gpu
    return compiled[0] == gpu[0] and compiled <= gpu


def _fit_rocm(build: Build, archs: tuple[str, ...], target: Target) -> Fit:
    gpus = [gpu.arch for gpu in target.gpus if gpu.arch]
    if archs and (stranded := [gpu for gpu in gpus if gpu not in archs]):
        return Fit(f"has no kernels for {' and '.join(stranded)}")
    if misfit := _driver_misfit(build.backend, target):
        return Fit(misfit)
    warnings = (
        Finding(
            "rocm-libraries",
            "warning",
            f"torch {build} lists {gpu}, but its rocBLAS is reported to fail there",
            f"choose a backend older than rocm{since} with --torch-backend",
        )
        for gpu, since in rocm_facts("doubtful")["since"].items()
        if gpu in gpus and runtime_of(build.backend) >= numbers(since)
    )
    return Fit(None, tuple(warnings))
