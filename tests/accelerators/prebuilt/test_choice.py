"""Which prebuilt wheel a lock takes, what that may cost, and what is said about it."""

import json
import sys

import pytest
from kit.environments import buildable
from kit.hosts import TAG
from kit.index import Wheel
from kit.torch_index import torch_wheel

CUDA_12 = "a100 --driver 575.57.08"


def test_without_consent_no_host_is_asked_and_the_flag_is_named(lock, hosts, project):
    lock("torch==2.8.0, flash-attn", "").expect(0, "`--prebuilt publishers` (for torch 2.8) or `--prebuilt astral`")
    lock("vllm==0.24.0", "-o a.lock", CUDA_12).expect(1, "`--prebuilt publishers` finds vllm 0.24.0+cu129")
    lock("sglang-kernel", "-o a.lock", CUDA_12).expect(1, "`--prebuilt publishers` looks for sglang-kernel")
    lock("pyg-lib", "-o a.lock").expect(1, "looks for wheels of pyg-lib")
    assert project.pins["flash-attn"] == "2.8.3" and not hosts.requests


@pytest.mark.parametrize(
    ("requirements", "gpu", "absent"),
    [
        ("torch==2.8.0, flash-attn", "t4", "--prebuilt"),
        ("torch==2.8.0, flash-attn==2.7.4.post1", "h100", "--prebuilt"),
        ("torch==2.6.0, flash-attn==2.7.4.post1", "h100", "astral"),
        ("vllm==0.24.0", "mi300x --rocm 6.4", "--prebuilt"),
        ("vllm==0.24.0", "v100 --driver 575.57.08", "0.24.0+cu129"),
    ],
)
def test_a_source_is_not_offered_for_what_it_is_known_to_lack(lock, requirements, gpu, absent):
    assert absent not in lock(requirements, "", gpu).text


def test_a_wheel_holds_torch_back_and_the_summary_says_so(lock, project, hosts):
    lock("torch, flash-attn").expect(0, "the cost: torch 2.8.0 (cu128) instead of 2.11.0")
    assert project.pins == {"torch": "2.8.0", "flash-attn": "2.8.3+cu12torch2.8cxx11abitrue", "einops": "0.8.0"}
    assert not hosts.asked("astral")
    report = json.loads(lock("torch, flash-attn", "--prebuilt astral,publishers -o both.lock --format json").out)
    assert "2.8.3+cu.12.8.torch.2.9" in project.read("both.lock")
    assert '"prebuilt": {"flash-attn": "astral"}' in json.dumps(report)


@pytest.mark.parametrize("order", [("astral", "publishers"), ("publishers", "astral")])
def test_within_a_release_the_source_that_is_named_first_wins(lock, order):
    lock("torch==2.8.0, flash-attn", f"--prebuilt {order[0]} --prebuilt {order[1]}").expect(0, f"from {order[0]}")


def test_but_by_no_more_than_a_year(lock, project):
    lock("torch, flash-attn<2.8").expect(
        0, "will be built from source", "the nearest is flash-attn 2.7.4.post1+cu12torch2.6"
    )
    assert (project.pins["torch"], project.pins["flash-attn"]) == ("2.11.0", "2.7.4.post1")


def test_a_pinned_or_locked_torch_is_never_moved(lock, project):
    lock("torch==2.9.1, flash-attn").expect(0, "no prebuilt wheel goes with torch 2.9.1", "for torch 2.8")
    lock("torch, flash-attn").expect(0, "--upgrade-package torch")
    assert (project.pins["torch"], project.pins["flash-attn"]) == ("2.9.1", "2.8.3")
    project.run("lock --upgrade-package torch --allow-torch-change").expect(0)
    assert project.pins["torch"] == "2.8.0"


def test_no_wheel_is_worth_a_package_that_is_years_old(lock, project, indexes):
    old, new = Wheel("tool", "1", uploaded="2020-01-01"), Wheel("tool", "2", ["torch>=2.9"], uploaded="2026-01-01")
    indexes.add("simple", old, new)
    lock("tool, torch, flash-attn").expect(0, "will be built from source")
    assert project.pins["tool"] == "2"


def test_nor_one_that_only_escapes_a_rule(lock, project, indexes):
    indexes.add("simple", Wheel("mmdet", "2.28.2"), Wheel("mmdet", "3.3.0"))
    lock("torch==2.6.0, mmdet, mmcv").expect(0, "mmcv will be built from source")
    assert (project.pins["mmdet"], project.pins["mmcv"]) == ("3.3.0", "2.1.0")


@pytest.mark.parametrize(
    ("requirements", "target", "pins"),
    [
        # The FALSE file of 2.8.3 for torch 2.6 really has the new ABI, which PyPI's torch 2.6.0 lacks.
        ("torch==2.6.0, flash-attn", {}, {"flash-attn": "2.7.4.post1+cu12torch2.6cxx11abifalse"}),
        ("torch==2.6.0+cu126, trainer", {}, {"flash-attn": "2.8.3+cu12torch2.6cxx11abitrue"}),
        ("torch==2.6.0+cu126, trainer", {"glibc": "2_31"}, {"flash-attn": "2.7.4.post1+cu12torch2.6cxx11abitrue"}),
        ("torch==2.8.0, flash-attn", {"gpu": "t4"}, {"flash-attn": "2.8.3"}),
        ("flash-attn==2.7.4.post1+cu12torch2.5cxx11abiFALSE", {}, {"torch": "2.5.1"}),
        ("vllm", {"gpu": CUDA_12}, {"vllm": "0.24.0+cu129", "torch": "2.11.0+cu129"}),
        ("vllm", {"gpu": "none"}, {"vllm": "0.24.0+cpu", "torch": "2.11.0+cpu"}),
        ("vllm==0.24.0", {}, {"vllm": "0.24.0", "torch": "2.11.0"}),
        ("sglang-kernel", {"gpu": CUDA_12}, {"sglang-kernel": "0.4.4+cu129", "torch": "2.11.0+cu129"}),
        ("flashinfer-python, flashinfer-jit-cache, flashinfer-cubin", {}, {"flashinfer-cubin": "0.6.15"}),
        ("torch==2.8.0, torch-scatter", {"gpu": "none"}, {"torch-scatter": "2.1.2+pt28cpu"}),
        ("torch==2.8.0+cu126, torch-scatter", {}, {"torch-scatter": "2.1.2+pt28cu126"}),
        ("torch, natten", {}, {"natten": "0.21.0+torch280cu128", "torch": "2.8.0"}),
    ],
)
def test_the_wheel_that_fits_is_taken_and_kept(lock, project, requirements, target, pins):
    lock(requirements, **target).expect(0)
    assert pins.items() <= project.pins.items()
    before = project.read()
    project.run("lock --upgrade").expect(0)
    assert project.read() == before
    assert "error" not in project.run("check").expect(0).text


def test_a_wheel_that_only_an_assumed_glibc_rules_out_is_pointed_out(lock, project):
    project.write("requirements.in", "torch==2.8.0\nflash-attn\n")
    told = project.run("lock --gpu h100 --python-platform linux --prebuilt publishers").expect(0, "needs glibc 2.32")
    told.expect(0, "--python-platform x86_64-manylinux_2_32")


def test_a_wheel_needs_no_toolkit_and_older_sources_are_not_read_for_one(lock, project, indexes):
    lock("torch, flash-attn", "--prebuilt publishers --cuda-toolkit 11.8").expect(0)
    assert project.pins["flash-attn"].startswith("2.8.3+cu12")
    assert not [path for path in indexes.requests if path.endswith("2.7.4.post1.tar.gz")]


def test_vllm_is_not_taken_for_a_gpu_that_it_has_no_kernels_for(lock):
    lock("vllm==0.24.0", gpu="v100 --driver 575.57.08").expect(1, "0.24.0+cu129 has no kernels for sm_70")


def test_check_knows_of_the_projects_consent(project):
    text = '[project]\nname = "app"\ndependencies = ["vllm==0.24.0"]\n[tool.accelres]\ngpu = "a100"\ndriver = "575"\n'
    project.write("pyproject.toml", text)
    project.run("check").expect(1, "--prebuilt publishers")
    project.write("pyproject.toml", f'{text}prebuilt = ["publishers"]\n')
    project.run("check --strict").expect(0)


def test_wheels_of_one_name_are_told_apart_by_their_page(lock, project):
    lock("torch==2.5.1, mmcv").expect(0)
    assert "/cu124/torch2.5.0/mmcv-2.2.0-" in project.read()
    lock("torch==2.6.0, mmcv").expect(0)
    assert "/cu124/torch2.6.0/mmcv-2.2.0-" in project.read()


def test_an_undated_wheel_is_as_old_as_the_release_that_it_goes_with(lock, project, indexes):
    for name, version in (("flashinfer-cubin", "0.6.13"), ("flashinfer-python", "0.6.13")):
        indexes.add("simple", Wheel(name, version, uploaded="2026-01-01"))
    for wheel in indexes.folders["simple"]:
        wheel.uploaded = {"0.6.15": "2026-05-01", "0.6.16": "2026-07-01"}.get(wheel.version, wheel.uploaded)
    lock("flashinfer-python, flashinfer-cubin", "--prebuilt publishers --exclude-newer 2026-06-01").expect(0)
    assert project.pins["flashinfer-cubin"] == "0.6.15"


def test_consent_is_recorded_and_can_be_withdrawn(lock, project, hosts):
    project.write("pyproject.toml", '[tool.accelres]\nprebuilt = ["astral"]\n')
    lock("torch==2.8.0, flash-attn", "").expect(0, "from astral")
    (project.path / "pyproject.toml").unlink()
    project.run("lock --upgrade").expect(0)
    assert "+cu.12.8" in project.pins["flash-attn"]
    hosts.requests.clear()
    project.run("lock --forget prebuilt").expect(0)
    assert project.pins["flash-attn"] == "2.8.3" and not hosts.requests
    project.run("lock --prebuilt astrl").expect(2, "did you mean astral?")


def test_why_names_the_source_and_the_wheel_that_holds_torch(lock, project, indexes, hosts):
    indexes.add("simple", buildable("flash-attn", "2.8.3.post1", ["torch"], ["torch"]))
    lock("torch, flash-attn").expect(0)
    origin = f"a wheel from `--prebuilt publishers`: {hosts.url}/github.com/"
    project.run("why flash-attn").expect(
        0, origin, "2.8.3.post1 would be compiled", "requiring flash-attn>=2.8.3.post1"
    )
    told = project.run("why torch").expect(0, "is prebuilt for torch 2.8", "flash-attn is then built from source")
    assert "--upgrade-package" not in told.text


@pytest.mark.parametrize(
    ("rocm", "vllm", "torch"),
    [("7.0.2", "0.15.0+rocm700", "2.9.1+git8907517"), ("7.2", "0.24.0+rocm723", "2.11.0+git6bbd260")],
)
def test_the_rocm_index_brings_its_own_torch_for_the_installed_rocm(lock, project, rocm, vllm, torch):
    lock("vllm, flash-attn", gpu=f"mi300x --rocm {rocm}").expect(0)
    own = {"triton": "3.5.1+gitf0b55c07", "amdsmi": "26.1.0+5df6c765", "flash-attn": "2.8.3"}
    assert project.pins == {"vllm": vllm, "torch": torch, "einops": "0.8.0", **own}
    assert project.read().count("/wheels.vllm.ai/rocm/") == 5
    project.run("check --strict").expect(0)
    project.run("why torch").expect(0, "a wheel from `--prebuilt publishers`")


def test_what_rules_out_the_rocm_index_is_said(lock):
    lock("vllm", gpu="mi300x --rocm 6.4").expect(1, "needs ROCm 7.2 installed, and the target has 6.4")
    lock("vllm", gpu="rx6800 --rocm 7.2").expect(1, "has no kernels for gfx1030")
    lock("vllm, torch==2.8.0", gpu="mi300x").expect(1, "brings a torch of its own")
    other = "3.10" if sys.version_info[:2] == (3, 13) else "3.13"
    lock("vllm", f"--prebuilt publishers --python-version {other}", "mi300x").expect(1, "another Python or platform")
    lock("vllm", gpu="mi300x").expect(0, "vllm 0.24.0+rocm723 needs ROCm 7.2 installed")


def test_a_stack_is_followed_through_extras_and_loose_requirements(lock, project, hosts):
    device = ['amd-torch-device-gfx942==2.11.0; extra == "device-gfx942"']
    stack = [
        Wheel("vllm", "0.25.0+rocm100", ["torch[device-gfx942]==2.11.0+rocm10.0.0", "amd-aiter"], TAG),
        Wheel("torch", "2.11.0+rocm10.0.0", device, TAG, torch_wheel("2.11.0", "rocm10.0").files, ["device-gfx942"]),
        Wheel("amd-torch-device-gfx942", "2.11.0", [], TAG),
        Wheel("amd-aiter", "0.1.13", [], TAG),
    ]
    hosts.vllm("rocm/0.25.0", {"rocm100": stack})
    assert "warning" not in lock("vllm", gpu="mi300x").expect(0).text
    assert project.pins == {wheel.name: wheel.version for wheel in stack}
