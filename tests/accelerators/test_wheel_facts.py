import subprocess
import sys
from pathlib import Path

import pytest
from kit.index import Wheel
from kit.torch_index import folders, serve_torch, torch_wheel

from accelres.accelerators.torch.wheel_facts import read_companion, read_torch_build
from accelres.index.client import IndexConfig, PackageIndex
from accelres.knowledge.companions import Companion
from accelres.knowledge.database import Knowledge
from accelres.model.build import Backend
from accelres.model.errors import BadMetadataError
from accelres.model.release import DistFile
from accelres.model.target import Platform, Target

TARGET = Target("3.12", Platform.parse("linux"))
ROCM = Backend.parse("rocm6.4")
TAG = "cp312-cp312-manylinux_2_28_x86_64"
OLD_ABI = b"\0_ZN3c106detail14torchCheckFailEPKcS2_jRKSs\0"
NEW_ABI = b"\0_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcEE\0"
CUBIN_12_4 = b"\x7fELF\x02\x01\x01\x33\x07" + bytes(7) + b"\x02\x00\xbe\x00\x7c\x00"


@pytest.fixture
def opened(tmp_path):
    with PackageIndex(IndexConfig(None, cache_dir=tmp_path / "cache"), TARGET) as index:
        yield lambda wheel: index.open_archive(DistFile(wheel.filename, wheel.save(tmp_path).as_uri()))


@pytest.mark.parametrize(
    ("backend", "library", "archs"),
    [
        ("cu134", b"ipc_hsm_75 sm_90a sm_120 compute_120\0", ("7.5", "9.0a", "12.0+PTX")),
        ("rocm7.2", b"\0gfx90a gfx1100\0", ("gfx90a", "gfx1100")),
        ("cpu", b"\0sm_75 sm_80\0", ()),
    ],
)
def test_a_torch_wheel_says_what_it_was_built_for(opened, backend, library, archs):
    wheel = torch_wheel("3.0.0", backend, TAG, labelled=False)
    wheel.files["torch/lib/libtorch_python.so"] = NEW_ABI + bytes(5 * 2**20) + library
    build = read_torch_build(opened(wheel), "3.0.0", "pypi")
    assert (str(build.backend), build.archs, build.cxx11_abi, build.glibc) == (backend, archs, True, "2.28")


def test_a_wheel_that_is_not_torch_is_bad_metadata(opened):
    with pytest.raises(BadMetadataError, match=r"version\.py"):
        read_torch_build(opened(Wheel("torch", "3.0.0")), "3.0.0", "pypi")


@pytest.mark.parametrize(
    ("name", "requires", "files", "expected"),
    [
        (
            "vllm",
            ["torch==3.0.0", "torch==1; extra == 'old'"],
            {"vllm/_C.so": OLD_ABI + b"libcudart.so.12\0" + CUBIN_12_4},
            Companion("==3.0.0", "==3.0.0", "cuda", (12, 4), "major", False),
        ),
        (
            "torchaudio",
            [],
            {
                "torchaudio/lib/a.so": b"libtorch_cuda.so\0Cuda compilation tools, release 13.2",
                "torchaudio/_extension/utils.py": "if ta_version != t_version:",
            },
            Companion(">=2.13", None, "cuda", (13, 2), "minor"),
        ),
        ("torchvision", [], {"torchvision/_C.so": NEW_ABI}, Companion(family="cpu", cxx11_abi=True)),
        ("torchcodec", [], {"torchcodec/core.so": NEW_ABI}, Companion(">=2.11", cxx11_abi=True)),
        ("torchao", [], {"torchao/_C.so": b"libcudart.so.12"}, Companion()),
        ("xformers", ["torch>=3"], {}, Companion(">=3", ">=3")),
        (
            "bitsandbytes",
            [],
            {f"bitsandbytes/libbitsandbytes_{kind}.so": b"" for kind in ("cpu", "cuda130", "rocm714", "xpu2026")},
            Companion(libraries=tuple(map(Backend.parse, ("cu130", "rocm7.14", "xpu")))),
        ),
    ],
)
def test_a_companion_wheel_says_what_it_was_built_for(opened, name, requires, files, expected):
    assert read_companion(Knowledge(), name, opened(Wheel(name, "9.0", requires, TAG, files))) == expected


def test_the_stand_in_serves_the_catalogue(tmp_path):
    with serve_torch(folders(versions=("2.8.0",))) as server:
        config = IndexConfig(None, torch_index_url=f"{server.url}/whl", cache_dir=tmp_path)
        with PackageIndex(config, TARGET) as index:
            assert list(index.torch_listing("torchvision", ROCM).versions) == ["0.23.0+rocm6.4"]
            file = index.torch_listing("torch", ROCM).files(0)[0]
            assert read_torch_build(index.open_archive(file), "2.8.0", "index").backend == ROCM


@pytest.mark.live
def test_a_closed_table_is_reproduced_from_the_real_wheels(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "mine_companions.py"
    command = [sys.executable, script, "--check", "--cache-dir", tmp_path, "torchtext"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "torchtext.json: unchanged"), done.stderr
