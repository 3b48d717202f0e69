"""Read the output of any hardware tool, or of several pasted one after another."""

from functools import reduce

from accelres.host.readers import amd, nvidia, pci, torch
from accelres.host.reading import Reading
from accelres.support.text import without_colour

# Where two say different things, the earlier one wins.
_READERS = (
    nvidia.read_smi_query,
    torch.read_collect_env,
    nvidia.read_smi,
    nvidia.read_kernel_module,
    nvidia.read_tegra_release,
    nvidia.read_nvcc,
    amd.read_rocminfo,
    amd.read_amd_smi,
    amd.read_kfd,
    amd.read_gfx_list,
    amd.read_rocm_version,
    pci.read_xpu_smi,
    pci.read_pci,
    torch.read_version_file,
)
_LONGEST_LINE = 500


def read_pasted(text: str) -> Reading:
    lines = without_colour(text).splitlines()
    plain = "\n".join(line.lstrip("> \t")[:_LONGEST_LINE].rstrip() for line in lines)
    return reduce(Reading.completed_by, (read(plain) for read in _READERS))
