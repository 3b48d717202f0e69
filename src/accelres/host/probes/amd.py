"""Detect AMD GPUs, from the kernel where possible, and the installed ROCm."""

import re

from accelres.host.pasted import read_pasted
from accelres.host.probes.machine import NAME_IT, Detection, Machine
from accelres.host.readers.amd import gfx_name
from accelres.model.errors import HostError
from accelres.model.finding import Finding
from accelres.model.target import Gpu

_KFD = "/sys/class/kfd/kfd/topology/nodes"
_TOOLS = (("rocm_agent_enumerator",), ("rocminfo",), ("amd-smi", "static", "--asic"), ("amdgpu-arch",))


def probe_amd(machine: Machine) -> Detection | None:
    kernel = read_pasted("\n".join(map(machine.read, machine.glob(f"{_KFD}/*/properties"))))
    if kernel.gfx:
        return Detection(kernel.gpus(), source=_KFD)
    for name, *arguments in _TOOLS:
        tool = machine.find(name, f"{_rocm_home(machine)}/bin")
        gpus = read_pasted(machine.run(tool, *arguments).stdout).gpus() if tool else ()
        if gpus and all(gpu.arch for gpu in gpus):
            return Detection(gpus, source=name)
    if kernel.is_gpu:
        message = "the kernel lists an AMD GPU but not its architecture, and no ROCm tool answers"
        raise HostError(message, f"install rocminfo, {NAME_IT}")
    return None


def with_rocm(found: Detection, machine: Machine) -> Detection:
    """Add the ROCm version, and the architecture that ROCm programs are told to use instead of the real one."""
    files = (f"{_rocm_home(machine)}/{folder}/version" for folder in (".info", "core/.info"))
    versions = (read_pasted(machine.read(file)).toolkit_rocm for file in files)
    found = found._replace(rocm=next(filter(None, versions), None))
    override = re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{1,2})", machine.variables.get("HSA_OVERRIDE_GFX_VERSION", ""))
    if override is None:
        return found
    gfx = gfx_name(*map(int, override.groups()))
    cause = f"HSA_OVERRIDE_GFX_VERSION makes {' + '.join(map(str, found.gpus))} run kernels for {gfx}"
    return found._replace(gpus=(Gpu("amd", gfx),), findings=(*found.findings, Finding("gfx-override", "note", cause)))


def _rocm_home(machine: Machine) -> str:
    return machine.variables.get("ROCM_PATH") or machine.variables.get("HIP_PATH") or "/opt/rocm"
