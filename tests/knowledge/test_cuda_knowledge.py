import re

import pytest

from accelres.accelerators.cuda.loader import library_folders
from accelres.knowledge.cuda import CudaUse, GpuPackage, cuda_misfit
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, evaluate
from accelres.knowledge.vocabulary import cuda_in_name, gpu_packages, is_gpu_package
from accelres.model.target import Gpu, Platform, Target

KNOWLEDGE = Knowledge.load()
LINUX, WINDOWS = Platform.parse("linux"), Platform.parse("windows")
ENTRIES = KNOWLEDGE.tables.load("cuda.toml")["packages"]
RECORDS = KNOWLEDGE.tables.load("gpu_wheels.json")["records"]


def on(arch, driver="580.95.05"):
    return Target("3.12", LINUX, (Gpu("nvidia", arch),), driver)


def test_the_tables_speak_of_the_same_packages():
    for name in {*gpu_packages(), *(record["package"] for record in RECORDS)}:
        assert is_gpu_package(name)
        assert sum(bool(re.fullmatch(entry["names"], name)) for entry in ENTRIES.values()) == 1, name
    assert all(entry["evidence"] for entry in ENTRIES.values())


def test_every_mined_release_has_a_cuda_major():
    for record in RECORDS:
        for version in (record["first"], record["last"]):
            assert GpuPackage(KNOWLEDGE, record["package"]).use(version, LINUX).cuda, record


@pytest.mark.parametrize(
    ("name", "cuda"),
    [
        ("cudf-cu12", 12),
        ("cupy-cuda13x", 13),
        ("spconv-cu118", 11),
        ("jax-cuda12-plugin", 12),
        ("pytest-cucumber", None),
    ],
)
def test_a_name_states_its_cuda(name, cuda):
    assert cuda_in_name(name) == cuda


@pytest.mark.parametrize(
    ("name", "extra", "version", "runtime"),
    [
        ("onnxruntime-gpu", "", "1.12.1", (11, 8)),
        ("onnxruntime-gpu", "", "1.17.1", (11, 8)),
        ("onnxruntime-gpu", "", "1.30.0", (13, 9)),
        ("ctranslate2", "", "4.6.3", (12, None)),
        ("cupy-cuda12x", "", "13.6.0", (12, None)),
        ("tensorflow", "and-cuda", "2.22.0", (12, 9)),
        ("jax", "cuda", "0.9.2", (12, 9)),
        ("jax", "cuda13-local", "0.9.2", (13, None)),
        ("transformer-engine", "core-cu12", "2.15.0", (12, 9)),
        ("tensorrt", "", "10.13.0.35", (12, None)),
        ("tensorrt-cu12", "", "11.4.0.106", (12, None)),
        ("faiss-gpu", "", "1.7.2", (None, None)),
    ],
)
def test_what_a_release_uses(name, extra, version, runtime):
    assert GpuPackage(KNOWLEDGE, name, [extra]).use(version, LINUX)[:2] == runtime


@pytest.mark.parametrize(
    ("use", "arch", "fits"),
    [
        (CudaUse(12, archs=("8.6+PTX",)), "sm_120", True),
        (CudaUse(13, archs=("9.0", "12.0")), "sm_100", False),
        (CudaUse(13), "sm_70", False),
        (CudaUse(12, floor="7.0"), "sm_61", False),
        (CudaUse(12, floor="7.0"), "sm_120", True),
    ],
)
def test_kernels_and_floors(use, arch, fits):
    assert (cuda_misfit(KNOWLEDGE, use, on(arch)) is None) == fits


def findings(pins, target, **fields):
    stack = Stack(dict(pin.split("==") for pin in pins.split()), target=target, is_complete=True, **fields)
    return [(finding.rule, finding.severity) for finding in evaluate(KNOWLEDGE, stack)]


@pytest.mark.parametrize(
    ("pins", "arch", "expected"),
    [
        ("jax==0.9.2 jax-cuda13-plugin==0.9.2 jax-cuda13-pjrt==0.9.2", "sm_70", [("jax-cuda", "error")]),
        ("jax==0.9.2 jax-cuda12-plugin==0.9.2 nvidia-cudnn-cu12==9.19.0.56", "sm_61", [("cudnn-floor", "warning")]),
        ("jax==0.4.13 jaxlib==0.4.13+cuda12.cudnn89", "sm_80", []),
        ("cudf-cu12==25.6.0 rmm-cu12==25.6.0", "sm_61", [("rapids-cuda", "error")]),
        ("onnxruntime-gpu==1.28.0 nvidia-cudnn-cu12==9.10.2.21", "sm_80", [("onnxruntime-cuda", "error")]),
        ("ctranslate2==4.7.1", "sm_80", [("ctranslate2-cuda", "warning")]),
        ("ctranslate2==4.7.1 nvidia-cublas-cu12==12.9.1.4", "sm_80", []),
        ("tensorflow==2.20.0", "sm_80", [("tensorflow-cuda", "warning")]),
        ("tensorflow==2.20.0 nvidia-cuda-nvcc-cu12==12.9.86", "sm_80", []),
        ("tensorflow==2.20.0 nvidia-cuda-nvcc-cu12==12.9.86", "sm_120", [("tensorflow-cuda", "warning")]),
        ("onnxruntime-gpu==99 nvidia-cudnn-cu12==9.10.2.21", "sm_80", []),
    ],
)
def test_findings_on_pins(pins, arch, expected):
    assert findings(pins, on(arch)) == expected


def test_what_another_package_brings_is_at_most_a_warning():
    assert findings("cupy-cuda13x==14.0.1 jax==0.9.2", on("sm_70"), asked=()) == [("cupy-cuda", "warning")]


@pytest.mark.parametrize(
    ("pins", "platform", "expected"),
    [
        ({"ctranslate2": "4.7.1", "nvidia-cublas-cu12": "12.9", "nvidia-cublas": "13.1"}, LINUX, ["nvidia/cublas/lib"]),
        ({"ctranslate2": "4.7.1", "nvidia-cublas-cu12": "12.9"}, WINDOWS, ["nvidia/cublas/bin"]),
        ({"onnxruntime-gpu": "1.28.0", "nvidia-cublas": "13.1"}, WINDOWS, ["nvidia/cu13/bin/x86_64"]),
        ({"cupy-cuda12x": "14.0.1", "nvidia-cublas-cu12": "12.9"}, LINUX, []),
        ({"torch": "2.10.0", "nvidia-cublas-cu12": "12.9"}, LINUX, []),
    ],
)
def test_the_folders_for_the_loader(pins, platform, expected):
    assert library_folders(KNOWLEDGE, pins, platform) == expected


def test_a_clash_is_a_warning_where_no_gpu_is_known():
    assert findings("onnxruntime-gpu==1.28.0 nvidia-cudnn-cu12==9.10.2.21", None) == [("onnxruntime-cuda", "warning")]


@pytest.mark.parametrize("word", ["jax", "jax-cuda", "jax-cuda13-plugin"])
def test_db_shows_the_table(project, word):
    project.run(f"db show {word}").expect(0, "jax-cuda: jax-cuda13-plugin", "CUDA 13 with cuDNN 9; kernels 7.5")
