"""List the display adapters and accelerators that are fitted, whether or not a driver runs them."""

import re
from typing import NamedTuple

from accelres.host.probes.machine import Machine
from accelres.host.readers.pci import DISPLAY_CLASS

NVIDIA, AMD, INTEL = "10de", "1002", "8086"
_ACCELERATOR_CLASS = 0x12
_WINDOWS_QUERY = "Get-CimInstance Win32_VideoController | ForEach-Object { $_.PNPDeviceID + ' ' + $_.Name }"


class Adapter(NamedTuple):
    vendor_id: str
    device_id: str
    name: str = ""
    is_accelerator: bool = False


def fitted_adapters(machine: Machine) -> list[Adapter]:
    if machine.system == "win32":
        shell = machine.find("powershell")
        text = machine.run(shell, "-NoProfile", "-NonInteractive", "-Command", _WINDOWS_QUERY).stdout if shell else ""
        rows = re.findall(r"VEN_(\w{4})&DEV_(\w{4})\S* (.*)", text)
        return [Adapter(vendor.lower(), device.lower(), name.strip()) for vendor, device, name in rows]
    adapters = []
    for folder in machine.glob("/sys/bus/pci/devices/*"):
        kind = _number(machine.read(folder / "class")) >> 16
        if kind in (DISPLAY_CLASS, _ACCELERATOR_CLASS):
            vendor, device = (f"{_number(machine.read(folder / name)):04x}" for name in ("vendor", "device"))
            adapters.append(Adapter(vendor, device, is_accelerator=kind == _ACCELERATOR_CLASS))
    return adapters


def _number(text: str) -> int:
    return int(text, 16) if re.fullmatch(r"0x[0-9a-fA-F]+\s*", text) else 0
