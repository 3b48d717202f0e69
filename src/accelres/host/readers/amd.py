"""Read the kernel's KFD topology and the output of the ROCm tools."""

import re

from accelres.host.reading import VERSION, Reading, every, first
from accelres.knowledge.gpus import GFX

_AMD_VENDOR_ID = "4098"


def gfx_name(major: int, minor: int, step: int) -> str:
    return f"gfx{major}{minor:x}{step:x}"


def read_kfd(text: str) -> Reading:
    """Read the `properties` of one node, or of several one after another."""
    nodes = [dict(re.findall(r"(?m)^(\w+) (\d{1,20})$", node)) for node in text.split("cpu_cores_count")]
    nodes = [node for node in nodes if "simd_count" in node]
    gpus = [node for node in nodes if int(node["simd_count"]) and node.get("vendor_id") == _AMD_VENDOR_ID]
    if not gpus:
        return Reading(is_gpu=False) if nodes else Reading()
    targets = filter(None, (int(node.get("gfx_target_version", 0)) for node in gpus))
    gfx = tuple(gfx_name(target // 10000, target // 100 % 100, target % 100) for target in targets)
    return Reading(vendor="amd", is_gpu=True, gfx=gfx)


def read_rocminfo(text: str) -> Reading:
    agents = re.findall(rf"(?m)^Name: +({GFX})$(?:\nUuid:.*)?(?:\nMarketing Name: *(.*))?", text)
    if not agents:
        return Reading()
    return Reading(
        vendor="amd",
        gfx=tuple(gfx for gfx, _ in agents),
        names=tuple(name for _, name in agents if name),
        driver=first(rf"ROCk module version ({VERSION})", text),
    )


def read_amd_smi(text: str) -> Reading:
    """Read the output of `amd-smi static` or `rocm-smi --showproductname`."""
    gfx = every(rf"(?:TARGET_GRAPHICS_VERSION|GFX Version):[ \t]+({GFX})\b", text)
    names = every(r"(?:MARKET_NAME|Card [Ss]eries):[ \t]+(.+)", text)
    if not gfx and not names:
        return Reading()
    return Reading(vendor="amd", gfx=gfx, names=names, driver=first(rf"NAME: amdgpu\nVERSION: ({VERSION})", text))


def read_gfx_list(text: str) -> Reading:
    """Read the output of `rocm_agent_enumerator` or `amdgpu-arch`."""
    gfx = every(rf"^({GFX})(?::\w+[+-])*$", text)
    return Reading(vendor="amd", gfx=gfx) if gfx else Reading()


def read_rocm_version(text: str) -> Reading:
    """Read `/opt/rocm/.info/version`, a line with only a version. A driver's version does not fit the pattern."""
    return Reading(toolkit_rocm=first(r"^((?:[3-9]|1\d)\.\d{1,2}\.\d{1,2})(?:-\d+)?$", text))
