import json

import pytest
from kit.environments import buildable

from accelres.install.compilation import arch_variables
from accelres.knowledge.database import Knowledge
from accelres.model.target import Gpu, Platform, Target

FLEET = "--gpu a100 --gpu h100 --driver 535.104.05"


def fake_nvcc(venv, release):
    banner = f"nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release {release}, V{release}.1"
    script = f"#!/bin/sh\necho '{banner}'\n"
    venv.project.write("cuda/bin/nvcc", script).chmod(0o755)
    venv.project.env |= {"CUDA_HOME": str(venv.project.path / "cuda"), "CXX": "sh"}


def test_built_against_the_locked_torch_once_for_each_torch(venv, tool, request):
    venv.lock("torch==2.2.1, kernels", "--gpu none -o first.lock")
    venv.lock("torch==2.3.0, kernels", "--gpu none -o second.lock")
    for lock, torch, builds in (("first", "2.2.1", 1), ("second", "2.3.0", 2), ("first", "2.2.1", 2)):
        venv.run(f"install {lock}.lock --installer {tool} --allow-torch-change").expect(0, "built against torch")
        assert venv.seen_by("kernels") == {"torch": f"{torch}+cpu", "helper": "2"}
        assert len(venv.builds) == builds
    assert "helper" not in venv.installed
    sample = request.config.rootpath / "fixtures" / "formats" / "accelres_build.v1.json"
    stamp = venv.site / "kernels-1.dist-info" / "accelres_build.json"
    assert json.loads(stamp.read_text()) == json.loads(sample.read_text())


def test_the_toolchain_is_checked_before_any_download_and_the_build_gets_the_architectures(venv):
    venv.lock("torch==2.2.1, flash-attn", FLEET)
    venv.server.requests.clear()
    venv.project.env["CXX"] = "no-such-compiler"
    venv.run("install").expect(3, "flash-attn", "no C++ compiler")
    fake_nvcc(venv, "11.8")
    venv.run("install").expect(3, "CUDA 12 toolkit", "CUDA 11.8")
    assert not [path for path in venv.server.requests if path.endswith((".whl", ".tar.gz"))]
    fake_nvcc(venv, "12.1")
    venv.run("install").expect(0)
    seen = venv.seen_by("flash_attn")
    assert (seen["TORCH_CUDA_ARCH_LIST"], seen["FLASH_ATTN_CUDA_ARCHS"]) == ("8.0;9.0", "80;90")


def test_a_package_is_built_after_those_that_its_build_imports(venv):
    needed = buildable("second", build_requires=["torch"])
    module = needed.files["backend.py"].replace('f"seen = ', 'f"__version__ = 1; seen = ')
    needed.files = {**needed.files, "backend.py": module}
    for source in (needed, buildable("first", build_requires=["torch", "second"])):
        source.save(venv.project.path / "sources")
    venv.lock("torch==2.2.1, first, second", "--gpu none --find-links sources")
    venv.run("install").expect(0)
    assert venv.builds == ["second", "first"]


def test_a_failed_build_against_the_new_torch_puts_the_old_one_back(venv):
    venv.lock("torch==2.2.1, kernels")
    venv.run("install").expect(0)
    venv.lock("torch==2.3.0, kernels")
    before = venv.snapshot()
    venv.project.env["BREAK_BUILD"] = "1"
    venv.run("install").expect(3, "could not build kernels", "the compiler gave up", "the environment is as it was")
    assert venv.snapshot() == before
    del venv.project.env["BREAK_BUILD"]
    venv.run("install").expect(0, "Installed 2 packages")
    assert venv.installed == venv.project.pins


def test_a_failed_build_that_needs_no_torch_changes_nothing(venv):
    venv.lock("torch==2.2.1, pure")
    venv.project.env["BREAK_BUILD"] = "1"
    before = venv.snapshot()
    venv.run("install").expect(3, "the compiler gave up")
    assert venv.snapshot() == before


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ([], {}),
        (["sm_120", "sm_86", "sm_89"], {"TORCH_CUDA_ARCH_LIST": "8.6;8.9;12.0", "FLASH_ATTN_CUDA_ARCHS": "80;120"}),
        (["gfx942", "gfx90a"], {"PYTORCH_ROCM_ARCH": "gfx90a;gfx942", "GPU_ARCHS": "gfx90a;gfx942"}),
    ],
)
def test_architecture_variables(gpus, expected, monkeypatch):
    for name in expected:
        monkeypatch.delenv(name, raising=False)
    fleet = tuple(Gpu("amd" if arch.startswith("gfx") else "nvidia", arch) for arch in gpus)
    target, known = Target("3.12", Platform.parse("linux"), fleet), Knowledge.load().compiled("flash-attn")
    assert arch_variables(known, target) == expected
    for name in expected:
        monkeypatch.setenv(name, "mine")
    assert arch_variables(known, target) == dict.fromkeys(expected, "mine")
