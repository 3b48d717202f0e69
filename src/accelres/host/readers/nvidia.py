"""Read nvidia-smi in its several forms, the kernel module's version, nvcc and a Jetson's release file."""

import re

from accelres.host.reading import VERSION, Reading, every, first, oldest
from accelres.knowledge.gpus import jetpack_of

DRIVER = r"\d{3,4}(?:\.\d+){1,2}"
FAILURES = {
    "unsupported-field": "is not a valid field to query",
    "driver-library-mismatch": "Driver/library version mismatch",
    "driver-unreachable": "couldn't communicate with the NVIDIA driver",
    "no-devices": "No devices were found",
    "nvml-failed": "Failed to initialize NVML",
    "device-lost": "Unable to determine the device handle",
}
_CAPABILITY = r"\d{1,2}\.\d"
# |   0  NVIDIA A100-SXM4-80GB          On  |   00000000:07:00.0 Off |
# A row of the process list can end in N/A too, but no cell follows it. A log may put its own prefix before the row.
_BANNER_ROW = r"^[^|\n]*\| +\d+ +([A-Za-z][^|\n]*?) (?:On|Off|N/A|WDDM|TCC|MCDM|ERR!) *\| *\S"


def read_smi(text: str) -> Reading:
    """Read the banner, `--version`, `-q` or `-L`. The number after `NVIDIA-SMI` is not the driver's version."""
    names = (
        every(_BANNER_ROW, text)
        or every(r"^GPU \d+: ([^\n(]+(?:\(nvgpu\) )?)\(UUID", text)
        or (every(r"^Product Name *: (.+)", text) if "NVSMI LOG" in text else ())
    )
    if not names and not re.search(r"NVIDIA-SMI (\d|version)|NVSMI LOG", text):
        return Reading(error=next((error for error, words in FAILURES.items() if words in text), None))
    return Reading(
        vendor="nvidia",
        names=names,
        driver=oldest(every(rf"(?i)(?:Driver|KMD) Version *: *({DRIVER})", text)),
        driver_cuda=oldest(every(rf"(?i)CUDA (?:UMD )?Version *: *({VERSION})", text)),
        jetson="(nvgpu)" in text or None,
        os="windows" if re.search(r" (WDDM|TCC|MCDM) *\|", text) else None,
    )


def read_smi_query(text: str) -> Reading:
    """Read `--query-gpu=... --format=csv`, finding columns by their header, or by their shape under `noheader`."""
    rows = [[cell.strip(' "') for cell in re.split(r"[,;\t]", line)] for line in text.splitlines() if line]
    start = next((at for at, row in enumerate(rows) if {"name", "compute_cap"} & set(map(_column, row))), None)
    if start is None:
        records = [record for row in rows if len(row) > 1 and (record := _by_shape(row))]
    else:
        header = [_column(cell) for cell in rows[start]]
        as_wide = (dict(zip(header, row, strict=True)) for row in rows[start + 1 :] if len(row) == len(header))
        records = list(filter(_describes_a_gpu, as_wide))
    capabilities = tuple(first(rf"^({_CAPABILITY})$", record.get("compute_cap", "")) or "" for record in records)
    names = tuple(record["name"] for record in records if "name" in record)
    if not any(capabilities) and not any(re.search(r"\d|nvgpu|TITAN|Thor", name) for name in names):
        return Reading()
    drivers = "\n".join(record.get("driver_version") or record.get("kmd_version", "") for record in records)
    return Reading(
        vendor="nvidia",
        names=names,
        compute_caps=capabilities if any(capabilities) else (),
        driver=oldest(every(rf"^({DRIVER})$", drivers)),
    )


def _column(heading: str) -> str:
    return heading.lower().replace(" ", "_").removeprefix("gpu_")


def _describes_a_gpu(record: dict[str, str]) -> bool:
    """Tell whether a row is a GPU's. Another tool's line, pasted below the table, may have as many commas."""
    figures = (record[column] for column in ("driver_version", "compute_cap") if column in record)
    is_named = re.search(r"\w", record.get("name", "") + record.get("compute_cap", ""))
    return bool(is_named) and all(re.fullmatch(r"[\d.]*|\[.*\]|N/A", figure) for figure in figures)


def _by_shape(row: list[str]) -> dict[str, str]:
    shapes = {
        "name": r"(NVIDIA|Tesla|Quadro|GeForce) [\w ()-]{2,60}",
        "driver_version": DRIVER,
        "compute_cap": _CAPABILITY,
    }
    record = {column: cell for column, shape in shapes.items() for cell in row if re.fullmatch(shape, cell)}
    return record if len(record) > 1 else {}


def read_kernel_module(text: str) -> Reading:
    """Read `/proc/driver/nvidia/version`."""
    line = first(r"^NVRM version:(.*)", text)
    if line is None:
        return Reading()
    return Reading(vendor="nvidia", driver=first(rf" ({DRIVER})\b", line))


def read_nvcc(text: str) -> Reading:
    return Reading(toolkit_cuda=first(rf"Cuda compilation tools, release ({VERSION}), V\d", text))


def read_tegra_release(text: str) -> Reading:
    """Read `/etc/nv_tegra_release`, as in `# R36 (release), REVISION: 4.3, ...`."""
    match = re.search(rf"# R(\d+) \(release\), REVISION: ({VERSION})", text)
    return Reading(vendor="nvidia", jetson=True, jetpack=jetpack_of(f"{match[1]}.{match[2]}")) if match else Reading()
