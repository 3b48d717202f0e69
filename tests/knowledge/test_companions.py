import pytest

from accelres.accelerators.torch.wheel_facts import curated_range
from accelres.knowledge.constraints import WheelNeed
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, companion_findings
from accelres.knowledge.publishers import publisher_offer
from accelres.model.build import Backend
from accelres.model.target import Gpu, Platform, Target
from accelres.support.versions import matches

KNOWLEDGE = Knowledge()
COMPANIONS = KNOWLEDGE.companions
LINUX, MAC = Platform.parse("x86_64-manylinux_2_35"), Platform.parse("macos")
A100 = Target("3.12", LINUX, (Gpu("nvidia", "sm_80"),), "570.86.15")
MI300 = Target("3.12", LINUX, (Gpu("amd", "gfx942"),), rocm="7.0")


def torch(version, platform=LINUX):
    release, _, backend = version.partition("+")
    known = KNOWLEDGE.catalogue
    return (
        known.index_build(release, Backend.parse(backend), platform) if backend else known.pypi_build(release, platform)
    )


def mismatch(name, version, platform, build):
    obstacle = WheelNeed("rule", COMPANIONS.lookup(name, version, platform)).obstacle(build)
    return obstacle and str(obstacle)


@pytest.mark.parametrize(
    ("name", "version", "works", "fails"),
    [
        ("vllm", "0.2.2", "2.1.2", "2.2.0"),
        ("vllm", "0.1.3", "2.0.1", "2.2.0"),
        ("vllm", "0.3.3", "2.1.2+cu118", "2.2.1"),
        ("torchvision", "0.2.2", "1.1.0", "2.0.0"),
        ("torchaudio", "2.11.0", "2.13.0", "2.9.1"),
        ("torchcodec", "0.5.0", "2.7.1", "2.8.0"),
        ("torchtext", "0.18.0", "2.3.1", "2.4.0"),
        ("sgl-kernel", "0.3.21", "2.9.1", "2.10.0"),
    ],
)
def test_the_torch_range_is_the_real_one(name, version, works, fails):
    built_for = COMPANIONS.lookup(name, version, LINUX).torch
    assert matches(built_for, works)
    assert not matches(built_for, fails)


@pytest.mark.parametrize(
    ("name", "version", "build", "words"),
    [
        ("vllm", "0.20.0", "2.11.0+cu129", "CUDA 13"),
        ("vllm", "0.35.0", "2.14.0", None),
        ("vllm", "0.8.2", "2.6.0+cu126", "pre-C++11 ABI"),
        ("vllm", "0.10.2", "2.8.0+rocm6.4", "CUDA only"),
        ("xformers", "0.0.33", "2.9.0", "CUDA 13"),
        ("xformers", "0.0.36", "2.14.0+rocm7.2", None),
        ("torchaudio", "2.11.0", "2.15.0", "CUDA 13.0"),
        ("torchaudio", "2.11.1", "2.14.0", None),
        ("torchvision", "0.15.2", "2.0.1+cu118", "CUDA 11.7"),
        ("torchvision", "0.20.1", "2.5.1+cpu", "CUDA only"),
        ("torchcodec", "0.7.0", "2.8.0+rocm6.4", None),
        ("torchcodec", "0.11.1", "2.11.0+cpu", None),
        ("torchcodec", "0.14.0", "2.12.0+cu126", "CUDA 13"),
        ("torchtext", "0.18.0", "2.3.1+cpu", None),
        ("torchao", "0.9.0", "2.6.0+rocm6.1", None),
        ("bitsandbytes", "0.43.0", "2.5.1", "no library for CUDA 12.4"),
        ("bitsandbytes", "0.43.0", "2.5.1+cpu", None),
        ("bitsandbytes", "0.45.5", "2.6.0+rocm6.1", "none for ROCm"),
        ("bitsandbytes", "0.49.0", "2.8.0+rocm6.4", None),
        ("bitsandbytes", "0.50.2", "2.15.0+cu134", None),
        ("bitsandbytes", "0.50.2", "2.15.0+rocm10.0", None),
    ],
)
def test_a_mismatch_is_as_wide_as_the_fault(name, version, build, words):
    reason = mismatch(name, version, LINUX, torch(build))
    assert reason is None if words is None else words in reason


def test_on_apple_only_cuda_packages_are_refused():
    build = torch("2.8.0", MAC)
    assert "CUDA only" in mismatch("vllm", "0.10.2", MAC, build)
    assert mismatch("torchvision", "0.23.0", MAC, build) is None


def test_releases_built_alike_are_equal_and_later_ones_unknown():
    assert len({COMPANIONS.lookup("vllm", version, LINUX) for version in ("0.8.0", "0.8.5.post1")}) == 1
    assert COMPANIONS.lookup("vllm", "9.0.0", LINUX) is COMPANIONS.lookup("flask", "1.0", LINUX) is None
    assert [COMPANIONS.is_pure_python("xformers", version) for version in ("0.0.35", "0.0.36")] == [False, True]


@pytest.mark.parametrize(
    ("pins", "target", "expected"),
    [
        ({"torch": "2.8.0", "torchvision": "0.21.0"}, A100, [("torchvision-torch", "error")]),
        ({"torch": "2.5.1+cu121", "torchvision": "0.20.1+cpu"}, None, [("torchvision-backend", "error")]),
        ({"torch": "2.11.0+cu128", "vllm": "0.22.0"}, A100, [("vllm-backend", "error")]),
        ({"torch": "2.11.0+cu128", "vllm": "0.22.0+cu129"}, A100, [("driver-minor-version", "warning")]),
        ({"torch": "2.10.0", "vllm": "0.19.1"}, A100, [("driver-minor-version", "warning")]),
        ({"torch": "2.14.0", "torchvision": "0.29.2"}, A100._replace(driver="580.95.05"), []),
        ({"torch": "2.6.0+cu126", "xformers": "0.0.29.post3"}, A100, []),
        ({"torch": "2.5.1", "vllm": "0.3.3+git1234"}, A100, []),
        ({"torch": "2.9.1+rocm6.4", "vllm": "0.18.0+rocm700"}, MI300, []),
    ],
)
def test_findings(pins, target, expected):
    found = companion_findings(KNOWLEDGE, Stack(pins, torch(pins["torch"]), target))
    assert [(finding.rule, finding.severity) for finding in found] == expected


def test_the_publishers_build_is_offered_where_the_driver_holds_vllm_back():
    assert "vllm 0.32.0+cu129" in publisher_offer(KNOWLEDGE, "vllm", "0.35.0", None, A100)
    assert "vllm 0.24.0+cu129" in publisher_offer(KNOWLEDGE, "vllm", "0.24.0", torch("2.11.0+cu128"), A100)


def test_the_publishers_build_must_fit():
    assert "vllm 0.15.0+rocm700" in publisher_offer(KNOWLEDGE, "vllm", "0.15.0", None, MI300)
    assert publisher_offer(KNOWLEDGE, "vllm", "0.15.0", None, MI300._replace(python="3.11")) is None
    assert publisher_offer(KNOWLEDGE, "vllm", "0.15.0", None, MI300._replace(rocm="6.0")) is None
    assert publisher_offer(KNOWLEDGE, "xformers", "0.0.30", None, MI300) is None


def test_the_tables_hold_what_is_curated():
    curated = {name: entry for name, entry in KNOWLEDGE.tables.load("curated.toml").items() if name != "format"}
    assert set(COMPANIONS.names) == set(curated)
    for name, entry in curated.items():
        used = []
        for record in KNOWLEDGE.tables.load(f"companions/{name}.json")["records"]:
            if override := curated_range(entry, record["version"], record.get("pin")):
                assert record["torch"] == override["torch"], (name, record["version"])
                used.append(override)
        assert all(each in used and each["evidence"] for each in entry.get("ranges", ())), name
