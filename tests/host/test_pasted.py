import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accelres.host.pasted import read_pasted
from accelres.host.profile_files import profile_from_output
from accelres.host.reading import Reading
from accelres.model.errors import InputError

HARDWARE = Path(__file__).parents[2] / "fixtures" / "hardware"
FILES = {
    "smi-banner": Reading("nvidia", ("NVIDIA A100-SXM4-80GB",) * 2, driver="570.86.15", driver_cuda="12.8"),
    "smi-banner-cut-name": Reading("nvidia", ("NVIDIA GeForce ...",), driver="535.104.05", driver_cuda="12.2"),
    "smi-banner-jetson": Reading("nvidia", ("Orin (nvgpu)",), driver_cuda="12.6", jetson=True),
    "smi-banner-windows-610": Reading(
        "nvidia", ("NVIDIA GeForce RTX 4070 ...",), driver="610.47", driver_cuda="13.3", os="windows"
    ),
    "smi-query": Reading("nvidia", ("Tesla V100-PCIE-32GB", "NVIDIA L40S"), ("7.0", ""), driver="550.54.14"),
    "kfd-nodes": Reading("amd", gfx=("gfx1036", "gfx90a"), is_gpu=True),
    "rocminfo": Reading("amd", ("AMD Instinct MI325X",), gfx=("gfx942",), driver="6.12.12"),
    "amd-smi": Reading("amd", ("AMD Radeon PRO W7900",), gfx=("gfx1100",), driver="6.14.14"),
    "xpu-smi": Reading("intel", ("Intel(R) Arc(TM) A770 Graphics",), pci_ids=("8086:56a0",)),
    "collect-env-rocm": Reading(
        "amd",
        ("AMD Instinct MI210",),
        gfx=("gfx90a",),
        torch="2.8.0+rocm6.4",
        torch_hip="6.4.43482-0000000",
        os="linux",
        arch="x86_64",
        python="3.12.9",
        glibc="2.35",
    ),
}
LINES = sorted({line for file in HARDWARE.glob("*.txt") for line in file.read_text().splitlines()})


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("line", ["{}\n", "{}\r\n", "> {}  \n", "\x1b[32m{}\x1b[0m\n"])
def test_tool_output_however_it_was_pasted(name, line):
    lines = (HARDWARE / f"{name}.txt").read_text().splitlines()
    assert read_pasted("".join(map(line.format, lines))) == FILES[name]


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("NVIDIA L4, 535.54.03, 8.9", Reading("nvidia", ("NVIDIA L4",), ("8.9",), driver="535.54.03")),
        ('"Name";"Driver Version"\n;\n"Tesla T4";"535.54.03"', Reading("nvidia", ("Tesla T4",), driver="535.54.03")),
        (
            "name, driver_version, compute_cap\nTesla T4, [N/A], 7.5\nCuda compilation tools, release 12.4, V12.4.1",
            Reading("nvidia", ("Tesla T4",), ("7.5",), toolkit_cuda="12.4"),
        ),
        ("==NVSMI LOG==\n    Product Name    : NVIDIA L4", Reading("nvidia", ("NVIDIA L4",))),
        ("GPU 0: Tesla T4 (UUID: GPU-0)", Reading("nvidia", ("Tesla T4",))),
        ("NVIDIA-SMI version : 550.1\nDRIVER version : 560.35.03", Reading("nvidia", driver="560.35.03")),
        (
            "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  580.65.06  Release Build",
            Reading("nvidia", driver="580.65.06"),
        ),
        ("# R36 (release), REVISION: 4.3, GCID: 1", Reading("nvidia", jetson=True, jetpack="6.2")),
        ("# R36 (release), REVISION: 9.9, GCID: 1", Reading("nvidia", jetson=True, jetpack="6")),
        ("Cuda compilation tools, release 12.4, V12.4.131", Reading(toolkit_cuda="12.4")),
        ("gfx000\ngfx1100\ngfx11-generic", Reading("amd", gfx=("gfx1100",))),
        ("6.4.1-83", Reading(toolkit_rocm="6.4.1")),
        ("03:00.0/class:0x030200\n03:00.0/vendor:0x10de\n03:00.0/device:0x20b5", Reading(pci_ids=("10de:20b5",))),
        ("Failed to initialize NVML: Driver/library version mismatch", Reading(error="driver-library-mismatch")),
        ("name, age\nAda, 36", Reading()),
    ],
)
def test_short_outputs(text, reading):
    assert read_pasted(text) == reading


def test_a_missing_capability_comes_from_the_name():
    assert [gpu.arch for gpu in FILES["smi-query"].gpus()] == ["sm_70", "sm_89"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES) | st.text(max_size=20), max_size=25))
def test_any_jumble_is_a_profile_or_a_clear_error(lines):
    with contextlib.suppress(InputError):
        profile = profile_from_output("\n".join(lines), "pasted.txt")
        assert len({gpu.vendor for gpu in profile.gpus or ()}) <= 1


def banner(gpu, driver, cuda):
    return (
        f"| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda} |\n"
        f"|   0  {gpu}   On  |   00000000:01:00.0  On |   N/A |\n"
    )


@pytest.mark.parametrize(
    "process",
    [
        r"|    0   N/A  N/A      4120    C+G   C:\Windows\explorer.exe        N/A      |",
        "|    0   N/A  N/A        31      G   /Xwayland                      N/A      |",
        r"|    0      4120    C+G   ...\Application\browser.exe   N/A      |",
    ],
)
def test_a_process_is_not_a_gpu(process):
    assert read_pasted(f"{banner('NVIDIA L4', '560.94', '12.6')}{process}\n{process}\n").names == ("NVIDIA L4",)


@pytest.mark.parametrize("prefix", ["0: ", "node07: ", "2026-03-01T10:00:00Z ", "# "])
def test_a_banner_from_a_job_log(prefix):
    text = banner("NVIDIA L4", "560.94", "12.6")
    assert read_pasted("".join(prefix + line for line in text.splitlines(True))) == read_pasted(text)


@pytest.mark.parametrize(
    "text",
    [
        banner("NVIDIA H100", "580.95.05", "13.0") + banner("Tesla V100", "535.104.05", "12.2"),
        "NVIDIA H100, 580.95.05, 9.0\nTesla V100, 535.104.05, 7.0",
        "name, driver_version\nNVIDIA H100, 580.95.05\nname, driver_version\nTesla V100, 535.104.05",
    ],
)
def test_several_nodes_give_every_gpu_and_the_oldest_driver(text):
    profile = profile_from_output(text, "nodes.txt")
    assert [gpu.arch for gpu in profile.gpus] == ["sm_70", "sm_90"]
    assert (profile.driver, profile.cuda_compat) == ("535.104.05", None)


def test_a_jetsons_driver_is_no_desktop_driver():
    assert profile_from_output("name, driver_version, compute_cap\nOrin (nvgpu), 540.4.0, 8.7", "p").driver is None


def test_an_amd_name_as_an_old_torch_reports_it():
    text = (
        "ROCM used to build PyTorch: 5.7.0\nIs CUDA available: True\n"
        "GPU models and configuration: AMD Instinct MI210NoGCNArchNameOnOldPyTorch"
    )
    assert read_pasted(text).gpus()[0].arch == "gfx90a"
