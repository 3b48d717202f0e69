"""Read the PCI ids of devices from sysfs listings and Intel's xpu-smi."""

import re

from accelres.host.reading import Reading, every

DISPLAY_CLASS = 0x03


def read_pci(text: str) -> Reading:
    """Read the output of `grep . */class */vendor */device` in `/sys/bus/pci/devices`."""
    devices: dict[str, dict[str, int]] = {}
    for address, field, value in re.findall(r"([0-9a-f]{2}:[0-9a-f]{2}\.\d)/(\w+):(0x[0-9a-f]+)", text):
        devices.setdefault(address, {})[field] = int(value, 16)
    displays = [fields for fields in devices.values() if fields.get("class", 0) >> 16 == DISPLAY_CLASS]
    return Reading(pci_ids=tuple(f"{one.get('vendor', 0):04x}:{one.get('device', 0):04x}" for one in displays))


def read_xpu_smi(text: str) -> Reading:
    names = every(r"Device Name: (Intel[^|\n]*)", text)
    if not names:
        return Reading()
    ids = every(r"PCI Device ID: 0x([0-9a-fA-F]{1,4})\b", text)
    return Reading(vendor="intel", names=names, pci_ids=tuple(f"8086:{int(one, 16):04x}" for one in ids))
