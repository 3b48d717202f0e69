"""The real probes, on a made-up file system with shell scripts for tools."""

import sys

import pytest

from accelres.host.detection import detect
from accelres.host.probes.machine import Machine
from accelres.model.errors import HostError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in tools are shell scripts")
QUERY = 'echo "name, driver_version, compute_cap"; echo "NVIDIA H100 PCIe, 535.104.05, 9.0"'


class Host:
    def __init__(self, root):
        self.root = root

    def file(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def tool(self, name, script, folder="bin"):
        self.file(f"{folder}/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def pci(self, vendor, device, kind="0x030000"):
        for name, value in {"class": kind, "vendor": vendor, "device": device}.items():
            self.file(f"sys/bus/pci/devices/{device}/{name}", f"{value}\n")

    def kfd(self, *targets):
        for node, target in enumerate(targets):
            text = f"cpu_cores_count 0\nsimd_count 8\ngfx_target_version {target}\nvendor_id 4098\n"
            self.file(f"sys/class/kfd/kfd/topology/nodes/{node}/properties", text)

    def detect(self, system="linux", limit=20, **variables):
        return detect(Machine(self.root, system, {"PATH": str(self.root / "bin"), **variables}, limit))


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def archs(found):
    return [gpu.arch for gpu in found.gpus]


def test_a_toolkit_alone_is_no_gpu(host):
    host.tool("nvcc", "echo 'Cuda compilation tools, release 12.4, V12.4.131'", "usr/local/cuda/bin")
    found = host.detect()
    assert (found.gpus, found.cuda_toolkit) == ((), "12.4")


@pytest.mark.parametrize("folder", ["bin", "usr/lib/wsl/lib"])
def test_every_nvidia_gpu_counts(host, folder):
    host.tool("nvidia-smi", QUERY + '; echo "Tesla T4, 535.104.05, 7.5"', folder)
    found = host.detect(CUDA_VISIBLE_DEVICES="0")
    assert (archs(found), found.driver, found.source) == (["sm_90", "sm_75"], "535.104.05", "nvidia-smi")


def test_a_warning_about_the_inforom_is_no_failure(host):
    host.tool("nvidia-smi", QUERY + "; echo 'WARNING: infoROM is corrupted at gpu 0000:01:00.0'; exit 14")
    assert archs(host.detect()) == ["sm_90"]


def test_an_old_nvidia_smi_is_asked_again(host):
    refuse = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
    answer = 'echo "name, driver_version"; echo "Tesla V100-SXM2-16GB, 470.57.02"'
    host.tool("nvidia-smi", f'case "$1" in *compute_cap*) {refuse};; *) {answer};; esac')
    assert archs(host.detect()) == ["sm_70"]


@pytest.mark.parametrize(("reported", "compat"), [("12.2", None), ("13.0", "13.0")])
def test_forward_compatibility_shows_in_the_banner(host, reported, compat):
    banner = f"echo '| NVIDIA-SMI 535.104.05 Driver Version: 535.104.05 CUDA Version: {reported} |'"
    host.tool("nvidia-smi", f'if [ -n "$1" ]; then {QUERY}; else {banner}; fi')
    host.file("usr/local/cuda/compat/libcuda.so.1")
    assert host.detect().cuda_compat == compat


@pytest.mark.parametrize(("driver", "limit"), [("580.95.05", None), ("900.10", "13.0")])
def test_the_banner_limits_only_a_driver_that_the_tables_lack(host, driver, limit):
    query = f"echo 'name, driver_version, compute_cap'; echo 'NVIDIA H100, {driver}, 9.0'"
    banner = f"echo '| NVIDIA-SMI {driver} Driver Version: {driver} CUDA Version: 13.0 |'"
    host.tool("nvidia-smi", f'if [ -n "$1" ]; then {query}; else {banner}; fi')
    assert host.detect().driver_cuda == limit


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'Failed to initialize NVML: Driver/library version mismatch' >&2; exit 18", "reboot"),
        ("echo 'No devices were found'", "dmesg"),
        (QUERY + "; echo 'Unable to determine the device handle for GPU1'; exit 15", "failed: Unable to determine"),
        ("kill -SEGV $$", "no output"),
        ('echo "name, driver_version"; echo "NVIDIA Z9000, 700.1.1"', "--gpu sm_86 --driver 700.1.1"),
    ],
)
def test_a_broken_driver_is_an_error(host, script, words):
    host.tool("nvidia-smi", script)
    with pytest.raises(HostError) as caught:
        host.detect()
    assert words in f"{caught.value.message} {caught.value.hint}"


def test_a_stuck_probe_is_abandoned(host):
    host.tool("nvidia-smi", "exec /bin/sleep 600")
    with pytest.raises(HostError, match="no answer"):
        host.detect(limit=0.2)


def test_a_card_without_a_driver_is_an_error(host):
    host.pci("0x10de", "0x2330", "0x030200")
    with pytest.raises(HostError, match="driver is not loaded"):
        host.detect()


def test_without_nvidia_smi_the_kernel_answers_only_if_a_gpu_is_reachable(host):
    host.file("sys/module/nvidia/version", "570.86.15\n")
    host.file("proc/driver/nvidia/gpus/0/information", "Model: \t\t NVIDIA L4\nIRQ: 1\n")
    with pytest.raises(HostError, match="image build"):
        host.detect()
    host.file("dev/nvidia0")
    assert (archs(host.detect()), host.detect().driver) == (["sm_89"], "570.86.15")


def test_jetson(host):
    host.file("etc/nv_tegra_release", "# R35 (release), REVISION: 5.0, GCID: 1\n")
    host.file("proc/device-tree/compatible", "nvidia,p3737-0000\0nvidia,tegra234\0")
    assert (archs(host.detect()), host.detect().jetpack) == (["sm_87"], "5.1.3")


@pytest.mark.parametrize(
    ("targets", "wanted"),
    [((100306, 110000), ["gfx1100"]), ((110501, 120001), ["gfx1201"]), ((110501,), ["gfx1151"]), ((100306,), [])],
)
def test_integrated_amd_graphics_give_way(host, targets, wanted):
    host.kfd(*targets)
    assert archs(host.detect()) == wanted


@pytest.mark.parametrize("file", ["opt/rocm/.info/version", "opt/rocm/core/.info/version"])
def test_rocm_version_and_override(host, file):
    host.kfd(100302)
    host.file(file, "6.4.1-83\n")
    found = host.detect(HSA_OVERRIDE_GFX_VERSION="10.3.0")
    assert (archs(found), found.rocm) == (["gfx1030"], "6.4.1")
    assert "gfx1032" in found.findings[0].cause


def test_an_old_kernel_needs_a_rocm_tool(host):
    host.kfd(0)
    with pytest.raises(HostError, match="architecture"):
        host.detect()
    host.tool("rocm_agent_enumerator", "exit 1", "opt/rocm/bin")
    host.tool("rocminfo", "echo '  Name:  gfx908'", "opt/rocm/bin")
    assert (archs(host.detect()), host.detect().source) == (["gfx908"], "rocminfo")


def test_a_working_card_is_used_beside_a_broken_one_with_a_warning(host):
    host.tool("nvidia-smi", "echo 'No devices were found'")
    host.kfd(90402)
    found = host.detect()
    assert (archs(found), found.findings[0].severity) == (["gfx942"], "warning")


@pytest.mark.parametrize(("device", "gpus", "notes"), [("0xe20b", 1, 0), ("0x64a0", 0, 1), ("0x0162", 0, 0)])
def test_only_an_intel_card_is_taken(host, device, gpus, notes):
    host.pci("0x8086", device)
    found = host.detect()
    assert (len(found.gpus), len(found.findings)) == (gpus, notes)


def test_windows_adapters(host):
    host.tool("powershell", "echo 'PCI/VEN_1002&DEV_744C&SUBSYS_0 AMD Radeon RX 7900 XTX'")
    assert archs(host.detect("win32")) == ["gfx1100"]


@pytest.mark.parametrize(("processor", "vendors"), [("Apple M3", ["apple"]), ("Intel(R) Core(TM) i9", [])])
def test_macs(host, processor, vendors):
    host.tool("sysctl", f"echo '{processor}'")
    assert [gpu.vendor for gpu in host.detect("darwin").gpus] == vendors
