"""Detect NVIDIA GPUs on Linux, WSL, Windows and Jetson, and the CUDA toolkit."""

from pathlib import Path

from accelres.host.pasted import read_pasted
from accelres.host.probes.machine import NAME_IT, Detection, Machine
from accelres.host.reading import VERSION, Reading, every, first
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import driver_supports, is_new_driver, jetpack_with_cuda, jetpack_with_driver
from accelres.knowledge.gpus import jetson_with_chip
from accelres.model.errors import HostError
from accelres.model.target import Platform, Target
from accelres.support.process import Completed

_SMI_FOLDERS = ("/usr/lib/wsl/lib", "/Windows/System32", "/Program Files/NVIDIA Corporation/NVSMI")
# nvidia-smi ends with this after a full answer, and the GPU computes as usual.
_DAMAGED_INFOROM = 14
_REMEDIES = {
    "driver-library-mismatch": "the driver was updated while its old kernel module is loaded: reboot",
    "driver-unreachable": "install or load the NVIDIA driver",
    "no-devices": "check that the GPU is given to this job or container, and look in dmesg",
}


def probe_nvidia(machine: Machine) -> Detection | None:
    if jetson := _jetson(machine):
        return jetson
    if smi := machine.find("nvidia-smi", *_SMI_FOLDERS):
        return _by_smi(machine, smi)
    driver = _loaded_driver(machine)
    if driver is None:
        return None
    # A container sees the host's /proc even when it was given no GPU.
    if not machine.glob("/dev/nvidia[0-9]*"):
        message = f"NVIDIA driver {driver} is loaded, but no GPU can be reached from here, as in an image build"
        raise HostError(message, f"give the container its GPUs (docker run --gpus all), {NAME_IT}")
    listed = "\n".join(map(machine.read, machine.glob("/proc/driver/nvidia/gpus/*/information")))
    return _detection(Reading("nvidia", every(r"^Model:(.*)", listed), driver=driver), "/proc/driver/nvidia")


def cuda_toolkit(machine: Machine) -> str | None:
    """Return the version of the toolkit that a build would use: in CUDA_HOME, on PATH, or in the usual folder."""
    home = machine.variables.get("CUDA_HOME") or machine.variables.get("CUDA_PATH")
    preferred = machine._replace(variables={"PATH": str(Path(home) / "bin")}).find("nvcc") if home else None
    nvcc = preferred or machine.find("nvcc", "/usr/local/cuda/bin")
    return read_pasted(machine.run(nvcc, "--version").stdout).toolkit_cuda if nvcc else None


def forward_compatibility(reading: Reading) -> str | None:
    """Return the CUDA version that nvidia-smi reports, if it is above what this branch of the driver has by itself."""
    if not (reading.driver and reading.driver_cuda) or reading.os == "windows":
        return None

    last_of_branch = f"{reading.driver.partition('.')[0]}.999"
    target = Target("3.12", Platform("linux", "x86_64"), reading.gpus(), last_of_branch)
    cuda = tuple(int(part) for part in reading.driver_cuda.split("."))
    return None if driver_supports(Knowledge(), cuda, target) == "native" else reading.driver_cuda


def cuda_limit(reading: Reading) -> str | None:
    """Return the CUDA version that nvidia-smi reports, if the driver is too new for the tables to tell."""
    return reading.driver_cuda if reading.driver and is_new_driver(Knowledge(), reading.driver) else None


def jetpack_shown(reading: Reading) -> str | None:
    """Infer a Jetson's JetPack from its release file, or else its driver, or else the CUDA that nvidia-smi prints."""
    if reading.jetpack:
        return reading.jetpack
    if reading.driver:
        return jetpack_with_driver(Knowledge(), reading.driver)
    return jetpack_with_cuda(Knowledge(), reading.driver_cuda) if reading.driver_cuda else None


def _jetson(machine: Machine) -> Detection | None:
    release = read_pasted(machine.read("/etc/nv_tegra_release"))
    chip = first(r"nvidia,(tegra\d+)", machine.read("/proc/device-tree/compatible"))
    gpu = jetson_with_chip(chip) if chip else None
    if gpu:
        return Detection((gpu,), jetpack=release.jetpack, source="/proc/device-tree/compatible")
    if not release.jetson:
        return None
    smi = machine.find("nvidia-smi")
    if smi is None:
        raise HostError("this is a Jetson, but its chip cannot be read", "name it, as in --gpu 'Jetson Orin'")
    return _by_smi(machine, smi)._replace(driver=None, jetpack=release.jetpack)


def _loaded_driver(machine: Machine) -> str | None:
    version = first(rf"^({VERSION})$", machine.read("/sys/module/nvidia/version"))
    return version or read_pasted(machine.read("/proc/driver/nvidia/version")).driver


def _by_smi(machine: Machine, smi: str) -> Detection:
    for fields in ("name,driver_version,compute_cap", "name,kmd_version,compute_cap", "name,driver_version"):
        answer = machine.run(smi, f"--query-gpu={fields}", "--format=csv")
        reading = read_pasted(answer.stdout)
        if reading.error != "unsupported-field":
            break
    if reading.error or answer.status not in (0, _DAMAGED_INFOROM) or not reading.gpus():
        remedy = _REMEDIES.get(reading.error or "", "run nvidia-smi to see what is wrong")
        raise HostError(f"nvidia-smi failed: {_complaint(answer)}", f"{remedy}, {NAME_IT}")
    reading = reading._replace(driver=reading.driver or _loaded_driver(machine))
    found = _detection(reading, "nvidia-smi")
    if found.driver and is_new_driver(Knowledge(), found.driver):
        return found._replace(driver_cuda=read_pasted(machine.run(smi).stdout).driver_cuda)
    if "compat" in machine.variables.get("LD_LIBRARY_PATH", "") or machine.glob("/usr/local/cuda*/compat"):
        return found._replace(
            cuda_compat=forward_compatibility(reading.completed_by(read_pasted(machine.run(smi).stdout)))
        )
    return found


def _complaint(answer: Completed) -> str:
    """Pick out nvidia-smi's error. If one GPU of several is lost, it comes after the rows of the others."""
    said = (line.strip() for line in answer.stdout.splitlines() if line.count(", ") < 2 and line.strip())
    return next(said, f"{'' if answer.stdout.strip() else 'no output, '}exit status {answer.status}")


def _detection(reading: Reading, source: str) -> Detection:
    gpus = reading.gpus()
    unknown = next((gpu.name for gpu in gpus if gpu.arch is None), None)
    if unknown or not gpus:
        message = f"{source} does not give the compute capability of {unknown or 'the GPU'}"
        raise HostError(
            message, "name it, as in --gpu sm_86" + (f" --driver {reading.driver}" if reading.driver else "")
        )
    return Detection(gpus, reading.driver, source=source)
