"""Explain errors from compiled code, working out the right build from the version or symbol that they name."""

import re
from collections.abc import Iterator

from accelres.doctor.advice import switch_to_fitting
from accelres.doctor.case import Case
from accelres.doctor.paste import Paste
from accelres.knowledge.drivers import driver_need, native_driver
from accelres.knowledge.fit import first_fitting, fitting_builds
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding
from accelres.model.target import Gpu, Platform, Target
from accelres.support.names import normalise

_ANY_MACHINE = Target("3.12", Platform("linux", "x86_64"))
_NO_KERNELS = r"with CUDA capability (sm_\d{2,3}) is not compatible|which is of cuda capability (\d{1,2})\.(\d)"
_OLD_DRIVER = r"NVIDIA driver on your system is too old \(found version (\d{4,5})\)"
# The same words after `dlerror` are TensorFlow's harmless notice that it will run without a GPU.
_NO_RUNTIME = (
    r"(?<!dlerror: )\b(lib(?:cudart|cublas|cublasLt|nvrtc)\.so\.(1\d))(?:\.\d+)*: cannot open shared object file"
)
_TORCH_SYMBOL = r"(?:(?<!\S)(\S+\.so)\S*: )?undefined symbol: (_ZNK?(?:2at|3c10|4c10d|5torch|6caffe2)\w*)"
# The same fault on macOS: https://github.com/pyg-team/pyg-lib/issues/217
_MACOS_SYMBOL = r"dlopen\(([^,\n]+), \w+\): Symbol not found: _(_ZNK?(?:2at|3c10|4c10d|5torch)\w*)"
_PACKAGE_FOLDER = r"(?:site|dist)-packages/([A-Za-z]\w*)"
_FRAMES_SHOWING_THE_IMPORTER = 12


def binary_findings(paste: Paste, case: Case) -> Iterator[Finding]:
    for match, line in paste.matches(_NO_KERNELS):
        yield _no_kernels(match[1] or f"sm_{match[2]}{match[3]}", case)._replace(place=paste.place(line))
    for match, line in paste.matches(_OLD_DRIVER):
        yield _old_driver(int(match[1]), case)._replace(place=paste.place(line))
    for match, line in paste.matches(_NO_RUNTIME):
        importers = re.findall(_PACKAGE_FOLDER, paste.before(line, _FRAMES_SHOWING_THE_IMPORTER))
        importer = next((name for name in reversed(importers) if name != TORCH), None)
        if importer or not importers:
            yield _no_runtime(match[1], int(match[2]), importer, case)._replace(place=paste.place(line))
    for match, line in (*paste.matches(_TORCH_SYMBOL), *paste.matches(_MACOS_SYMBOL)):
        yield _other_torch(match[1], match[2], case)._replace(place=paste.place(line))


def _no_kernels(arch: str, case: Case) -> Finding:
    known = case.stack.target or _ANY_MACHINE
    target = known._replace(gpus=(Gpu("nvidia", arch),))
    cause = f"torch {case.torch}" if case.torch else "this torch"
    cause += f" has no kernels for {arch}"
    oldest, builds = first_fitting(case.knowledge, target), fitting_builds(case.knowledge, target)
    if oldest is None:
        fix = "build torch from source for it; no version change will help"
        return Finding("torch-kernels", "error", f"{cause}, and no published build does", fix)
    cause += f"; the builds that have them run from {oldest} to {builds[0]}"
    return Finding("torch-kernels", "error", cause, switch_to_fitting(case, target))


def _old_driver(encoded: int, case: Case) -> Finding:
    """Explain a driver that is too old. `encoded` is its CUDA version, such as 12090 for 12.9."""
    cuda, later = (encoded // 1000, encoded % 1000 // 10), (encoded // 1000 + 1, 0)
    known = case.stack.target or _ANY_MACHINE
    target = known._replace(
        gpus=known.gpus or (Gpu("nvidia"),), driver=known.driver or native_driver(case.knowledge, cuda, known)
    )
    torch = case.torch
    cause = f"the driver supports CUDA {cuda[0]}.{cuda[1]}, and torch{f' {torch}' if torch else ''} needs a later one"
    catalogue = case.knowledge.catalogue
    on_pypi = (catalogue.pypi_build(version, target.platform) for version in catalogue.releases)
    if moved := next((one for one in on_pypi if one.family == "cuda" and one.backend.version >= later), None):
        cause += f"; from {moved.release}, PyPI's torch is built for CUDA {moved.backend.major} or later"
    ways = [f"install {driver_need(case.knowledge, later, target)}", target.driver and switch_to_fitting(case, target)]
    return Finding("torch-driver", "error", cause, ", or keep this one: ".join(filter(None, ways)))


def _no_runtime(library: str, major: int, importer: str | None, case: Case) -> Finding:
    subject, build = importer or "a compiled package (such as vllm or torchaudio)", case.stack.build
    cause = f"{subject} is built for CUDA {major}, and "
    if build and build.family == "cuda" and build.backend.major == major:
        fix = "import torch first, or reinstall torch with its nvidia-* packages; no version change will help"
        return Finding("cuda-runtime", "error", f"{cause}so is torch {build}, but {library} was not found", fix)
    cause += f"torch {build} does not bring {library}" if build else f"the torch beside it does not bring {library}"
    command = f"accelres pip install -U {importer}" if importer else "accelres doctor  # there, to name the package"
    fix = (
        "take a release made for torch's CUDA, or such a wheel from its publisher's own index; beside an image's "
        f"torch, build it from source; or move torch to CUDA {major} if the driver allows\nrun: {command}"
    )
    return Finding("cuda-runtime", "error", cause, fix)


def _other_torch(path: str | None, symbol: str, case: Case) -> Finding:
    folder = re.search(_PACKAGE_FOLDER, path or "")
    subject = folder[1] if folder else (path or "").rpartition("/")[2].partition(".")[0]
    if subject == TORCH:
        cause = "torch's own libraries come from different builds, through LD_LIBRARY_PATH or a half-replaced install"
        return Finding(
            "torch-abi", "error", cause, "take other copies of torch off LD_LIBRARY_PATH, or reinstall torch"
        )
    # Packages name their extension `_C`, which tells the reader nothing.
    subject = subject if subject and not subject.startswith("_") else "a compiled extension"
    torch = f"torch {case.torch}" if case.torch else "the installed torch"
    cause = f"{subject} was compiled against another torch build than {torch}"
    if "__cxx11" in symbol:
        cause += ": another version, or one with the C++11 ABI"
    elif re.search(r"(?:RK|E)Ss", symbol):
        cause += ": another version, or one with the pre-C++11 ABI (such as 2.6.0+cu124, unlike 2.6.0+cu126)"
    fix = "put back the torch that it was built for (in a vendor's image, the image's own), or "
    if normalise(subject) in case.knowledge.companions.names:
        fix += f"take the release made for this torch\nrun: accelres pip install -U {normalise(subject)}"
    else:
        options = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary"
        fix += f"rebuild it from source:\npip install {options} NAME NAME"
    return Finding("torch-abi", "error", cause, fix)
