"""Read what torch says about itself: `collect_env` (vllm's variant too) and `torch/version.py`."""

import re

from accelres.host.readers.nvidia import DRIVER
from accelres.host.reading import VERSION, Reading, every, first, oldest
from accelres.knowledge.gpus import GFX
from accelres.model.build import CPU, XPU, Backend, backend_named
from accelres.support.versions import label_of, series_of


def read_version_file(text: str) -> Reading:
    def value(name: str) -> str | None:
        return first(rf"""^{name}(?: *:[^=\n]*)? *= *['"]([^'"\n]+)['"]""", text)

    return Reading(
        torch=value("__version__"),
        torch_cuda=value("cuda"),
        torch_hip=value("hip"),
        torch_rocm=value("rocm"),
        torch_xpu=value("xpu"),
    )


def backend_of(reading: Reading) -> Backend:
    """Return the backend of the torch that a reading describes: its label, else what it was built with."""
    label = label_of(reading.torch or "")
    if labelled := backend_named(label):
        return labelled
    # `hip` is HIP's own version, which can differ from ROCm's.
    rocm = first(r"^(\d+\.\d+)", reading.torch_rocm or "") or first(r"rocm(\d+\.\d+)", label)
    if rocm := rocm or first(r"^(\d+\.\d+)", reading.torch_hip or ""):
        return Backend.parse(f"rocm{rocm}")
    if cuda := first(r"^(\d{1,2}\.\d)", reading.torch_cuda or ""):
        return Backend("cuda", tuple(map(int, cuda.split("."))))
    return backend_named(first(r"^(cu\d{2,3})\b", label) or "") or (XPU if reading.torch_xpu else CPU)


def read_collect_env(text: str) -> Reading:
    def field(label: str, shape: str = r"\d\S*") -> str | None:
        return first(rf"^{label} *: *({shape})", text)

    if not re.search(r"(?m)^(CUDA used to build PyTorch|Is CUDA available|Python platform) *:", text):
        return Reading()
    torch, toolkit = field("PyTorch version"), field("CUDA runtime version", VERSION)
    described = f"{field('Python platform', '.+')} {field('OS', '.+')}"
    system = first(r"(macOS|Windows|Linux)", described.replace("Darwin", "macOS"))
    machine = Reading(
        torch=torch,
        torch_cuda=field("CUDA used to build PyTorch"),
        torch_hip=field("ROCM used to build PyTorch"),
        toolkit_cuda=toolkit and series_of(toolkit),
        os=system and system.lower(),
        os_version=first(rf"^OS *: macOS ({VERSION})", text),
        arch=first(r"\b(x86_64|aarch64|arm64|ppc64le)\b", described),
        python=field("Python version", VERSION),
        glibc=first(rf"^Libc version *: glibc-({VERSION})", text),
    )
    return machine.completed_by(_accelerators(text, machine))


def _accelerators(text: str, machine: Reading) -> Reading:
    amd = re.findall(rf"(?m)^GPU models and configuration *: *(.*?) ?\(({GFX})[:)]", text)
    if amd:
        return Reading(vendor="amd", names=tuple(name for name, _ in amd), gfx=tuple(gfx for _, gfx in amd))
    names = every(r"^(?:GPU models and configuration *: *)?GPU \d+: (.+)", text)
    driver = oldest(every(rf"^Nvidia driver version *: *({DRIVER})", text))
    if names or driver:
        return Reading(vendor="nvidia", names=names, driver=driver)
    if machine.torch_hip and (name := first(r"^GPU models and configuration *: *(.*(?:AMD|Radeon).*)", text)):
        return Reading(vendor="amd", names=(name.removesuffix("NoGCNArchNameOnOldPyTorch"),))
    if intel := every(r"_XpuDeviceProperties\(name='([^'\n]+)'", text):
        return Reading(vendor="intel", names=intel)
    if (machine.os, machine.arch) == ("macos", "arm64"):
        return Reading(vendor="apple", names=every(r"^(Apple M\d.*)", text)[:1] or ("Apple silicon",))
    if re.search(r"(?m)^Is CUDA available *: *(True|Yes)", text):
        # Without nvidia-smi, as on a Jetson, the GPU works and is not named.
        return Reading(vendor="amd" if machine.torch_hip else "nvidia")
    return Reading()
