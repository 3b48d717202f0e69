"""Detect this machine's GPUs. A broken GPU is an error, and is never reported as no GPU."""

from accelres.host.pasted import read_pasted
from accelres.host.probes.adapters import AMD, INTEL, NVIDIA, Adapter, fitted_adapters
from accelres.host.probes.amd import probe_amd, with_rocm
from accelres.host.probes.machine import NAME_IT, Detection, Machine
from accelres.host.probes.nvidia import cuda_toolkit, probe_nvidia
from accelres.knowledge import gpus as table
from accelres.model.errors import HostError
from accelres.model.finding import Finding
from accelres.model.target import Gpu


def detect(machine: Machine | None = None) -> Detection:
    machine = machine or Machine()
    if machine.system == "darwin":
        return _apple(machine)
    return _accelerator(machine)._replace(cuda_toolkit=cuda_toolkit(machine))


def without_spare_graphics(gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
    """Drop integrated graphics beside a card, since they only drive the screen."""
    return tuple(gpu for gpu in gpus if not table.is_integrated(gpu)) or gpus


def _apple(machine: Machine) -> Detection:
    # Unlike the processor that Python reports, this is the real one under Rosetta too.
    sysctl = machine.find("sysctl", "/usr/sbin")
    name = machine.run(sysctl, "-n", "machdep.cpu.brand_string").stdout.strip() if sysctl else ""
    return Detection((Gpu("apple", name=name),), source="sysctl") if name.startswith("Apple") else Detection()


def _accelerator(machine: Machine) -> Detection:
    broken = None
    try:
        if nvidia := probe_nvidia(machine):
            return nvidia
    except HostError as error:
        broken = error
    adapters = fitted_adapters(machine)
    if broken is None and any(adapter.vendor_id == NVIDIA for adapter in adapters):
        broken = HostError("an NVIDIA GPU is fitted, but its driver is not loaded", f"install the driver, {NAME_IT}")
    amd = probe_amd(machine) or _amd_by_name(adapters)
    found = _best_of(amd, _intel(machine, adapters), machine)
    if broken is None:
        return found or _nothing(amd, adapters)
    if found is None or all(map(table.is_integrated, found.gpus)):
        raise broken
    return found._replace(findings=(*found.findings, Finding("gpu-unused", "warning", broken.message, broken.hint)))


def _best_of(amd: Detection | None, intel: Detection | None, machine: Machine) -> Detection | None:
    if amd is None:
        return intel
    gpus = without_spare_graphics(amd.gpus)
    too_small = all(map(table.is_small_integrated, gpus)) and "HSA_OVERRIDE_GFX_VERSION" not in machine.variables
    if too_small or (intel and all(map(table.is_integrated, gpus))):
        return intel
    return with_rocm(amd._replace(gpus=gpus), machine)


def _amd_by_name(adapters: list[Adapter]) -> Detection | None:
    listed = (table.product(adapter.name) for adapter in adapters if adapter.vendor_id == AMD)
    gpus = tuple(dict.fromkeys(gpu for gpu in listed if gpu and gpu.vendor == "amd"))
    return Detection(gpus, source="display adapters") if gpus else None


def _intel(machine: Machine, adapters: list[Adapter]) -> Detection | None:
    cards = (table.intel_card(adapter.device_id) for adapter in adapters if adapter.vendor_id == INTEL)
    if gpus := tuple(dict.fromkeys(filter(None, cards))):
        return Detection(gpus, source="PCI devices")
    tool = machine.find("xpu-smi")
    gpus = read_pasted(machine.run(tool, "discovery").stdout).gpus() if tool else ()
    return Detection(gpus, source="xpu-smi") if gpus else None


def _nothing(amd: Detection | None, adapters: list[Adapter]) -> Detection:
    """Report that there is no usable GPU, and say what was passed over."""
    radeons = [adapter for adapter in adapters if adapter.vendor_id == AMD]
    if any(adapter.is_accelerator for adapter in radeons):
        raise HostError("an AMD accelerator is fitted, but amdgpu does not list it", f"load the driver, {NAME_IT}")
    passed_over = [(f"the integrated {gpu}", str(gpu.arch)) for gpu in (amd.gpus if amd else ())]
    if radeons and not amd:
        passed_over.append(("an AMD display adapter with no compute driver", "NAME"))
    if any(one.vendor_id == INTEL and table.is_intel_integrated_arc(one.device_id) for one in adapters):
        passed_over.append(("the integrated Intel Arc graphics", "xpu"))
    return Detection(
        findings=tuple(
            Finding("gpu-unused", "note", f"passed over {what}", f"to use it, pass --gpu {name}")
            for what, name in passed_over
        )
    )
