from pathlib import Path

import pytest

from accelres.host import detection
from accelres.host.profile_files import render_profile
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.model.target import Gpu, Platform, Target
from accelres.project.targeting import choose_target

FIXTURES = Path(__file__).parents[2] / "fixtures"
SAVED = FIXTURES / "formats" / "profile-v1.toml"
LINUX, MAC = Platform.parse("x86_64-manylinux_2_31"), Platform.parse("macos")
CLUSTER = Target("3.10", LINUX, (Gpu("nvidia", "sm_80", "A100"),), "535.104.05", cuda_toolkit="12.2")
LOCAL = detection.Detection((Gpu("nvidia", "sm_86"),), "580.95.05", source="nvidia-smi")


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    def has(found):
        monkeypatch.setattr(detection, "detect", lambda: found)

    monkeypatch.setattr(detection, "detect", lambda: pytest.fail("nothing should be probed"))
    return has


def choose(profile=None, recorded=None, **fields):
    return choose_target(Settings(**fields), profile=profile and str(profile), recorded=recorded)


def test_the_lock_outranks_this_machine():
    assert choose(recorded=CLUSTER).target == CLUSTER
    assert choose(recorded=CLUSTER, driver="570").target == CLUSTER._replace(driver="570")


def test_a_named_gpu_drops_the_recorded_driver_and_keeps_the_python():
    assert choose(recorded=CLUSTER, gpu=("sm_90",)).target == Target("3.10", LINUX, (Gpu("nvidia", "sm_90"),))


def test_auto_detects_afresh(machine):
    machine(LOCAL)
    chosen = choose(recorded=CLUSTER, gpu=("auto",))
    assert (chosen.target.gpus, chosen.target.driver, chosen.detected) == (LOCAL.gpus, LOCAL.driver, True)


def test_seeing_no_gpu_warns_and_naming_none_does_not(machine):
    machine(detection.Detection(cuda_toolkit="12.4"))
    chosen = choose()
    assert (chosen.target.hardware, [finding.rule for finding in chosen.findings]) == ("no GPU", ["no-gpu"])
    assert choose(gpu=("none",)).findings == ()
    with pytest.raises(InputError, match="no GPU was seen"):
        choose(driver="570.86.15")


def test_a_mac_locking_for_linux_does_not_take_its_own_gpu(machine):
    machine(detection.Detection((Gpu("apple"),)))
    assert [finding.rule for finding in choose(python_platform="linux").findings] == ["gpu-unused", "no-gpu"]


@pytest.mark.parametrize(
    ("before", "gpu", "after"),
    [
        (MAC, "h100", "linux_x86_64"),
        (MAC, "mi300x", "linux_x86_64"),
        (MAC, "gh200", "linux_aarch64"),
        (LINUX, "orin", "linux_aarch64"),
        (LINUX, "apple", "macos_arm64"),
    ],
)
def test_a_gpu_implies_its_platform(before, gpu, after):
    chosen = choose(recorded=Target("3.12", before), gpu=(gpu,))
    assert (chosen.target.platform.key, [finding.rule for finding in chosen.findings]) == (after, ["platform-implied"])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gpu": ("h100", "mi250")}, "both AMD and NVIDIA"),
        ({"gpu": ("h100", "none")}, "cannot be combined"),
        ({"gpu": ("h100",), "driver": "12.4"}, "is a CUDA version"),
        ({"gpu": ("h100",), "rocm": "6.4"}, "describes an AMD machine"),
        ({"gpu": ("mi250",), "driver": "570"}, "describes an NVIDIA machine"),
        ({"gpu": ("mi250",), "rocm": "latest"}, "6.4.1"),
        ({"gpu": ("h100",), "cuda_toolkit": "cu121"}, "12.8"),
        ({"gpu": ("h100",), "python_platform": "macos"}, "does not run on"),
        ({"gpu": ("apple",), "python_platform": "linux"}, "does not run on"),
        ({"gpu": ("none",), "python_version": "312"}, "3.12"),
        ({"gpu": ("none",), "python_version": "3.6"}, "too old"),
        ({"gpu": ("none",), "python": "3.99"}, "--python-version 3.99"),
    ],
)
def test_impossible_targets(fields, words):
    with pytest.raises(InputError) as caught:
        choose(**fields)
    assert words in f"{caught.value} {caught.value.hint}"


def test_the_first_profile_format_is_read_and_written():
    assert render_profile(choose(SAVED, recorded=CLUSTER).target) == SAVED.read_text()


@pytest.mark.parametrize("gpu", ["none", "apple", "xpu", "orin", "gfx942", "RTX 5090"])
def test_profiles_round_trip(tmp_path, gpu):
    target = choose(gpu=(gpu,)).target
    (tmp_path / "saved").write_text(render_profile(target))
    assert choose(tmp_path / "saved")[:2] == (target, ())


@pytest.mark.parametrize("source", [SAVED, FIXTURES / "hardware" / "collect-env-nvidia.txt"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_profiles_as_people_save_them(tmp_path, source, encoding):
    text = "# café\n" + source.read_text().replace(" = ", "\xa0= ")
    (tmp_path / "my node").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert choose(tmp_path / "my node").target == choose(source).target


@pytest.mark.parametrize(
    ("name", "hardware", "platform", "python"),
    [
        ("nvidia", "NVIDIA H200 (sm_90), driver 550.90.07, CUDA toolkit 12.4", "x86_64-manylinux_2_34", "3.10.14"),
        ("rocm", "AMD Instinct MI210 (gfx90a)", "x86_64-manylinux_2_35", "3.12.9"),
        ("apple", "Apple M3 Pro", "aarch64-macosx_15_3", "3.13.2"),
    ],
)
def test_collect_env_describes_a_whole_target(name, hardware, platform, python):
    target = choose(FIXTURES / "hardware" / f"collect-env-{name}.txt").target
    assert (target.hardware, str(target.platform), target.python) == (hardware, platform, python)


def test_a_linux_driver_pasted_on_windows_means_linux():
    chosen = choose(FIXTURES / "hardware" / "smi-banner.txt", Target("3.12", Platform.parse("windows")))
    assert chosen.target.platform.system == "linux"


def test_a_cut_name_needs_a_gpu_and_still_gives_the_driver():
    file = FIXTURES / "hardware" / "smi-banner-cut-name.txt"
    with pytest.raises(InputError, match="architecture"):
        choose(file)
    assert choose(file, gpu=("3090",)).target.hardware == "RTX 3090 (sm_86), driver 535.104.05"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('gpus = ["h100"]\ndriver = 570.86', "p:2: driver: 570.86 is not text"),
        ('gpus = ["h100"]\ndirver = "570"', "p:2: dirver: unknown key"),
        ("profile-version = 2", "p:1: profile-version: this accelres reads version 1"),
        ('\n[[gpus]]\nvendor = "amd"\narch = "sm_90"', "p:2: gpus: sm_90 is made by NVIDIA"),
        ("gpus = [7]", "p:1: gpus: 7 is not a GPU"),
        ('<<<<<<< ours\ngpus = ["h100"]', "p:1: an unresolved merge conflict"),
        ('gpu = "mi250"\nDriver = "570"', "p:2: driver does not describe MI250"),
        ('gpu = "auto"', "p:1: gpu: a profile cannot ask for detection"),
        ("Python version: 3.11.4\nIs CUDA available: True", "p: it does not say which GPU"),
        ("No devices were found", "nvidia-smi failing"),
        ("", "neither a saved profile"),
    ],
)
def test_bad_profiles(tmp_path, text, words):
    (tmp_path / "p").write_text(text)
    with pytest.raises(InputError) as caught:
        choose(tmp_path / "p")
    assert words in str(caught.value)


@pytest.mark.parametrize(("names", "archs"), [("None", []), ("cpu", []), ("h100, A100", ["sm_80", "sm_90"])])
def test_a_profile_names_gpus_as_the_option_does(tmp_path, names, archs):
    (tmp_path / "p").write_text(f'gpu = "{names}"')
    assert [gpu.arch for gpu in choose(tmp_path / "p").target.gpus] == archs


def test_an_option_replaces_a_pasted_python_that_is_too_old(tmp_path):
    (tmp_path / "p").write_text("Python version: 3.6.4\nIs CUDA available: True\nGPU 0: Tesla T4")
    with pytest.raises(InputError, match=r"p: Python 3\.6\.4 is too old"):
        choose(tmp_path / "p")
    assert choose(tmp_path / "p", python_version="3.10").target.python == "3.10"
